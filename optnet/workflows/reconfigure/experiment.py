"""Fail part of a loaded network, let one method deal with it, and count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.by_table import TableRouting
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.forms import as_demand
from optnet.traffic.model import Pattern
from optnet.traffic.workload import Workload
from optnet.workflows.reconfigure.costs import ENGINE_STEPS, ManagerCosts
from optnet.workflows.reconfigure.failure import Failure
from optnet.workflows.reconfigure.live_network import Deadlock, LiveNetwork, managed_router
from optnet.workflows.reconfigure.local_methods import LOCAL_METHODS, Timetable
from optnet.workflows.reconfigure.methods import METHODS, Manager

USUAL_SHARE = 0.3  # of the load at which the old routing's busiest link would be full


class LoadHistory(NamedTuple):
    """The loads over time, in flits per host per cycle, in windows of equal length."""

    cycle: Array  # the end of each window, counted from the first failure
    injected: Array
    delivered: Array
    dropped: Array


class ReconfigurationOutcome(NamedTuple):
    """What one method did about a failure.

    Times count from the last failure, and are None if they never came. Counts are of packets.
    """

    cycles_to_valid_routes: int | None
    cycles_to_final_routes: int | None
    stopped_cycles: int
    injected: int
    delivered: int
    dropped: int
    waiting_cycle: list[LaneChannel]
    history: LoadHistory
    lanes: int
    unreachable_pairs: int = 0  # in the end
    unreachable: Sequence[tuple[str, str]] = ()  # by source switch and destination host


def check_method(method: str, fabric: Fabric) -> None:
    """Refuse a method that is unknown, or that does not suit this kind of fabric."""
    if method not in (names := METHODS | LOCAL_METHODS):
        raise InputError(f"unknown method '{method}'. {suggest(method, names)}")
    if method in LOCAL_METHODS:
        LOCAL_METHODS[method].check(fabric)


@dataclass(frozen=True, eq=False)
class Experiment:
    """A routing under load and a failure, on which methods of reconfiguration are tried."""

    design: TableRouting
    failure: Failure
    engine: str  # of the final routing
    settings: SimulationSettings
    costs: ManagerCosts
    seed: int = 1

    def traffic(self) -> Pattern:
        """The traffic to simulate. A trace, or traffic to a failing switch, is refused."""
        workload = Workload(self.settings.traffic, self.settings.mapping)
        traffic = workload.traffic_on(self.failure.with_surviving_senders, has_load=True)
        if not isinstance(traffic, Pattern):
            raise InputError("a trace cannot lose packets. Use a pattern or a matrix.")
        if (
            self.failure.switch is not None
            and not self.failure.with_surviving_senders.computes[traffic.targets].all()
        ):
            raise InputError(
                "this traffic goes to a host of the failing switch. Leave that host out."
            )
        return traffic

    def usual_load(self) -> float:
        """The default load, which fills a fixed share of the old routing's busiest link."""
        senders = self.failure.with_surviving_senders
        peak = self.design.max_load(as_demand(self.traffic(), senders))
        return float(f"{USUAL_SHARE / max(1, peak / senders.computes.sum()):.2g}")

    def check(self, method: str) -> None:
        """Refuse a method that cannot be used with this routing, failure and final engine."""
        check_method(method, self.design.fabric)
        if self.engine not in ENGINE_STEPS:
            raise InputError(
                f"'{self.engine}' cannot route what is left. {suggest(self.engine, ENGINE_STEPS)}"
            )
        if self.design.outer_lanes or self.design.fault():
            raise InputError(
                "the routing before the failure must be safe, with equal lanes on all links."
                " Choose another."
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
    ) -> ReconfigurationOutcome:
        """Simulate the failure and the method's reaction at this load. `watch` is told the cycle.

        The simulation goes on for `settings.cycles` under the final routes, and then drains.
        """
        self.check(method)
        if not 0 < load <= 1:
            raise InputError("give a load above 0 and at most 1, in flits per host per cycle.")
        settings, traffic = self.settings, self.traffic()
        last = None  # the routing that a local method ends with
        if method in LOCAL_METHODS:
            timetable = self._checked_timetable(method)
            router = timetable[0][1].forwarding(settings)
            last = timetable[-1][1]
            reaction = partial(self._react_locally, timetable)
        else:
            managers = [Manager(one, self.engine, self.costs) for one in self.failure.sequence]
            routings = [self.design]
            if method != "froots":
                routings += [one.final[0] for one in managers]
            lanes = max(routing.lane_rule.lane_count for routing in routings)
            router = managed_router(self.design, lanes, settings)
            reaction = partial(self._manage, method, managers)
        live = LiveNetwork(self.design, router, traffic, load, self.seed, watch)
        for one in self.failure.sequence:
            live.at(settings.warmup + one.cycle, partial(live.fail, one.dead_channels, one.switch))
        valid = final = end = None
        with suppress(Deadlock):
            for _ in reaction(live):
                valid = live.now - settings.warmup - self.failure.cycle
            final = live.now - settings.warmup - self.failure.cycle
            live.wait(settings.cycles)
            end = live.now
            live.stop_hosts()
            live.drain()
        samples = np.array([row for row in live.samples if row[0] <= (end or live.now)])
        steps = np.diff(samples, axis=0).T
        loads = steps[1:] / steps[0] * settings.packet_flits / traffic.rate.sum()
        history = LoadHistory(samples[1:, 0] - settings.warmup, *loads)
        lost = (last.unrouted_pairs, last.unreachable()) if last else ()
        counts = live.stopped_cycles, *live.counts
        return ReconfigurationOutcome(
            valid, final, *counts, live.waiting_cycle, history, router.lanes, *lost
        )

    def _manage(self, method: str, managers: list[Manager], live: LiveNetwork) -> Iterator[None]:
        """Let the manager react to the failures by `method`. Yield when routes are valid for good.

        The manager finishes one change, and then deals with all that has failed meanwhile.
        """
        while managers:
            live.wait(max(0, self.settings.warmup + managers[0].failure.cycle - live.now))
            now = live.now - self.settings.warmup
            due = [one for one in managers if one.failure.cycle <= now]
            manager = due[-1]
            managers = managers[len(due) :]
            noticing = (
                self.costs.switch_over_cycles if method == "froots" else self.costs.detection_cycles
            )
            live.wait(max(0, manager.failure.cycle + noticing - now))
            for _ in METHODS[method](live, manager):
                if not managers:
                    yield
            if managers:
                live.take_new_as_old()

    def _checked_timetable(self, method: str) -> Timetable:
        """A local method's routings over time, after a check that none can deadlock."""
        timetable = LOCAL_METHODS[method].timetable(self.design, self.failure, self.costs)
        if fault := timetable[0][1].fault():
            raise InputError(f"{method} does not suit this fabric: {fault}. Use another method.")
        if any(design.cycle for _, design in timetable):
            raise RuntimeError(f"{method} has a dependency cycle")
        return timetable

    def _react_locally(self, timetable: Timetable, live: LiveNetwork) -> Iterator[None]:
        """Put each routing of the timetable in force at its time.

        Yield once, when the routing in force knows of every failure and reaches every pair.
        """
        is_valid = False
        for cycle, design in timetable[1:]:
            live.wait(self.settings.warmup + cycle - live.now)
            live.change_rule(routes=design.rule)
            knows_all = len(design.fabric.links) == len(self.failure.without_dead_links.links)
            if knows_all and not is_valid and not design.incompleteness():
                is_valid = True
                yield
