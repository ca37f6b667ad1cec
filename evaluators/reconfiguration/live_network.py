"""A running network as the subnet manager can act on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError
from optnet.evaluators.reconfiguration import rule
from optnet.network.traffic.model import LAST_CYCLE, Pattern
from optnet.routing.dependencies import LaneChannel
from optnet.routing.tables import Routing
from optnet.simulator.by_table import Tables
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.simulation import Simulation
from optnet.simulator.state import NEVER

MOST_SAMPLES = 400  # then every other one is let go
FIRST_WINDOW = 50


class Deadlock(Exception):
    """It ends a method wherever it is."""


class LiveNetwork:
    def __init__(
        self,
        design: Design,
        lanes: int,
        traffic: Pattern,
        load: float,
        settings: SimulationSettings,
        seed: int,
        watch: Callable[[int], None],
    ) -> None:
        self.design, self._watch = design, watch
        tables = writable_tables(design.routing)
        nothing = np.empty(0, bool)
        start = rule.TwoTables(tables, tables, False, False, NEVER, nothing, nothing)
        self.simulation = Simulation(
            design.fabric, Router(rule.advance, start, lanes, settings), traffic, load, seed
        )
        self.state, wiring = self.simulation.state, self.simulation.wiring
        self.set(
            dead=np.zeros(len(wiring.ports), bool), takes_new=np.ones(len(wiring.buffers), bool)
        )
        self.samples = [(0, 0, 0, 0)]  # cycle, and the packets injected, delivered and dropped
        self.waiting_cycle: list[LaneChannel] = []
        self.stopped_cycles, self._window = 0, FIRST_WINDOW

    @property
    def now(self) -> int:
        return self.simulation.now

    @property
    def rule(self) -> rule.TwoTables:
        return self.simulation.router.rule

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.state.counters[["created", "delivered", "dropped"]][0].item()

    def set(self, **changed: Any) -> None:
        """Change the rule, and have every port look again."""
        self.simulation.router = self.simulation.router._replace(rule=self.rule._replace(**changed))
        wheel = self.state.network.wheel
        ports = len(self.state.network.ports)
        everyone = np.packbits(np.arange(64 * wheel.shape[1]) < ports, bitorder="little")
        wheel[self.now % len(wheel)] = everyone.view(np.int64)

    def fail(self, channels: Array, switch: int | None) -> None:
        self.rule.dead[self.simulation.wiring.channel_ports[channels]] = True
        self.rule.dead[self.state.network.ports["switch"] == switch] = True
        self.set(failed_at=self.now)

    def start_new_packets(self, routing: Routing) -> None:
        self.set(new=writable_tables(routing), hosts_are_new=True)

    def wait(self, cycles: int) -> None:
        end = self.now + int(cycles)
        if end > LAST_CYCLE:
            raise InputError(
                f"this would run past the limit of {LAST_CYCLE:,} cycles. Lower the costs."
            )
        while self.now < end:
            due = self.samples[-1][0] + self._window
            self.simulation.advance(min(end, due))
            if self.now == due:
                self._sample()

    def stop_hosts(self) -> Array:
        """Their packets queue up meanwhile. `resume_hosts` takes what this returns."""
        due = self.state.sources.hosts["next_creation"]
        before = due.copy()
        due[:] = NEVER
        self._stopped_at = self.now
        return before

    def resume_hosts(self, due: Array) -> None:
        self.state.sources.hosts["next_creation"] = due
        self.stopped_cycles += self.now - self._stopped_at
        self.set()

    def drain(self) -> None:
        while self.counts[0] > sum(self.counts[1:]):
            self.wait(self.state.timing.packet_flits)

    def _sample(self) -> None:
        self.samples.append((self.now, *self.counts))
        if len(self.samples) > MOST_SAMPLES:
            self.samples, self._window = self.samples[::2], 2 * self._window
        self._watch(self.now)
        self.waiting_cycle = self.simulation.waiting_cycle()
        if self.waiting_cycle:
            raise Deadlock


def writable_tables(routing: Routing) -> Tables:
    """A copy, since uploads change it."""
    return Tables(routing.ports.copy(), routing.lane_rule)
