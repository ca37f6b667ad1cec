"""Fail part of a loaded network, let one method deal with it, and count."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError, suggest
from optnet.evaluators.reconfiguration.costs import Costs
from optnet.evaluators.reconfiguration.failure import Failure
from optnet.evaluators.reconfiguration.live_network import Deadlock, LiveNetwork
from optnet.evaluators.reconfiguration.methods import METHODS, Manager
from optnet.network.traffic.forms import as_demand
from optnet.network.traffic.model import Pattern
from optnet.network.traffic.workload import Workload
from optnet.routing.dependencies import LaneChannel
from optnet.routing.work import WORK
from optnet.simulator.settings import SimulationSettings

USUAL_SHARE = 0.3  # of the load at which the old routing's busiest link would be full


class LoadHistory(NamedTuple):
    """Loads in flits per host per cycle, in equal windows."""

    cycle: Array  # the end of each window, counted from the failure
    injected: Array
    delivered: Array
    dropped: Array


class Outcome(NamedTuple):
    """Times count from the failure, and are None if a deadlock came first."""

    cycles_to_valid_routes: int | None
    cycles_to_final_routes: int | None
    stopped_cycles: int
    injected: int
    delivered: int
    dropped: int
    waiting_cycle: list[LaneChannel]
    history: LoadHistory


@dataclass(frozen=True, eq=False)
class Experiment:
    design: Design
    failure: Failure
    engine: str  # of the final routing
    settings: SimulationSettings
    costs: Costs
    seed: int = 1

    def traffic(self) -> Pattern:
        workload = Workload(self.settings.traffic, self.settings.mapping)
        traffic = workload.traffic_on(self.failure.senders, has_load=True)
        if not isinstance(traffic, Pattern):
            raise InputError("a trace cannot lose packets. Use a pattern or a matrix.")
        if (
            self.failure.switch is not None
            and not self.failure.senders.computes[traffic.targets].all()
        ):
            raise InputError(
                "this traffic goes to a host of the failing switch. Leave that host out."
            )
        return traffic

    def usual_load(self) -> float:
        senders = self.failure.senders
        peak = self.design.peak_load(as_demand(self.traffic(), senders))
        return float(f"{USUAL_SHARE / max(1, peak / senders.computes.sum()):.2g}")

    def check(self, method: str) -> None:
        if method not in METHODS:
            raise InputError(f"unknown method '{method}'. {suggest(method, METHODS)}")
        if self.engine not in WORK:
            raise InputError(
                f"'{self.engine}' cannot route what is left. {suggest(self.engine, WORK)}"
            )
        if self.design.adapts or self.design.routing.outer_lanes or self.design.fault():
            raise InputError(
                "the routing before the failure must be by table, with equal lanes on all links, "
                "and safe. Choose another."
            )
        if method == "provisional" and self.engine != "updown":
            raise InputError("provisional routes can give way only to updown. Leave out --final.")
        if method == "froots" and (
            self.failure.switch is None or self.design.fallback(self.failure.switch) is None
        ):
            raise InputError(
                "froots needs --fail-switch, and --routing froots or a froots-layers run."
            )

    def run(
        self, method: str, load: float, watch: Callable[[int], None] = lambda cycle: None
    ) -> Outcome:
        """It goes on for `settings.cycles` under the final routes, and then drains."""
        self.check(method)
        if not 0 < load <= 1:
            raise InputError("give a load above 0 and at most 1, in flits per host per cycle.")
        settings = self.settings
        manager = Manager(self.failure, self.engine, self.costs)
        traffic = self.traffic()
        routings = [self.design.routing] + ([] if method == "froots" else [manager.final[0]])
        lanes = max(routing.lane_rule.lane_count for routing in routings)
        live = LiveNetwork(self.design, lanes, traffic, load, settings, self.seed, watch)
        valid = final = end = None
        with suppress(Deadlock):
            live.wait(settings.warmup)
            live.fail(self.failure.dead_channels(self.design), self.failure.switch)
            for _ in METHODS[method](live, manager):
                valid = live.now - settings.warmup
            final = live.now - settings.warmup
            live.wait(settings.cycles)
            end = live.now
            live.stop_hosts()
            live.drain()
        samples = np.array([row for row in live.samples if row[0] <= (end or live.now)])
        steps = np.diff(samples, axis=0).T
        loads = steps[1:] / steps[0] * settings.packet_flits / traffic.rate.sum()
        history = LoadHistory(samples[1:, 0] - settings.warmup, *loads)
        return Outcome(valid, final, live.stopped_cycles, *live.counts, live.waiting_cycle, history)
