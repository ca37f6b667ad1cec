"""A running network as the subnet manager can act on it."""

from bisect import insort
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import LaneChannel
from optnet.routing.by_table import TableRouting
from optnet.routing.table_forwarding import SimulatedTables
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.simulation import Simulation
from optnet.simulator.state import NEVER
from optnet.simulator.voq import unqueue
from optnet.traffic.model import LAST_CYCLE, Pattern
from optnet.workflows.reconfigure import rule

MOST_SAMPLES = 400  # Past this, every other sample is dropped.
FIRST_WINDOW = 50  # cycles between samples


class Deadlock(Exception):
    """Raised when the simulated network has deadlocked, to end the method that is under way."""


class LiveNetwork:
    """A running simulation in which links can fail, tables change, and hosts stop."""

    def __init__(
        self,
        design: TableRouting,
        router: Forwarding,
        traffic: Pattern,
        load: float,
        seed: int,
        watch: Callable[[int], None],
    ) -> None:
        """The router's rule must have a field `failed_at`. `watch` is told the cycle at times."""
        self.design = design
        self._watch = watch
        self.simulation = Simulation(design.fabric, router, traffic, load, seed)
        self.state, wiring = self.simulation.state, self.simulation.wiring
        self.change_rule(failed_at=np.full(len(wiring.ports), NEVER))
        if isinstance(self.rule, rule.TwoTables):
            self.change_rule(takes_new=np.ones(len(wiring.buffers), bool))
        self._events: list[tuple[int, Callable[[], None]]] = []
        self.samples = [(0, 0, 0, 0)]  # cycle, and the packets injected, delivered and dropped
        self.waiting_cycle: list[LaneChannel] = []
        self.stopped_cycles = 0
        self._window = FIRST_WINDOW

    @property
    def now(self) -> int:
        return self.simulation.now

    @property
    def rule(self) -> Any:
        """The named tuple of tables and flags by which the compiled router forwards."""
        return self.simulation.router.rule

    @property
    def counts(self) -> tuple[int, int, int]:
        """The packets that have been created, delivered and dropped so far."""
        return self.state.counters[["created", "delivered", "dropped"]][0].item()

    def change_rule(self, **changed: Any) -> None:
        """Replace fields of the rule, and have every waiting packet routed again."""
        unqueue(self.state)
        self.simulation.router = self.simulation.router._replace(rule=self.rule._replace(**changed))
        wheel = self.state.network.wheel
        ports = len(self.state.network.ports)
        everyone = np.packbits(np.arange(64 * wheel.shape[1]) < ports, bitorder="little")
        wheel[self.now % len(wheel)] = everyone.view(np.int64)

    def at(self, cycle: int, event: Callable[[], None]) -> None:
        """Schedule an event, which happens during whichever `wait` reaches that cycle."""
        insort(self._events, (cycle, event), key=itemgetter(0))

    def fail(self, channels: Array, switch: int | None) -> None:
        """Kill these channels now, and all ports of the switch if one is given."""
        dead = self.state.network.ports["switch"] == switch
        dead[self.simulation.wiring.channel_ports[channels]] = True
        self.change_rule(failed_at=np.minimum(self.rule.failed_at, np.where(dead, self.now, NEVER)))

    def take_new_as_old(self) -> None:
        """Count the new tables and their packets as the old ones, ready for another failure."""
        self.design = TableRouting(self.design.fabric, *self.rule.new)
        self.state.network.packets["marks"] &= ~np.uint8(rule.NEW)
        self.state.network.buffers["out_marks"] &= ~np.uint8(rule.NEW)
        self.change_rule(old=self.rule.new, hosts_are_new=False)

    def start_new_packets(self, routing: TableRouting) -> None:
        """Have the hosts mark their packets from now on, so that they follow `routing`."""
        self.change_rule(new=writable_tables(routing), hosts_are_new=True)

    def wait(self, cycles: int) -> None:
        """Simulate so many cycles, with the events that fall due. It raises `Deadlock` on one."""
        end = self.now + int(cycles)
        if end > LAST_CYCLE:
            raise InputError(
                f"this would run past the limit of {LAST_CYCLE:,} cycles. Lower the costs."
            )
        while True:
            while self._events and self._events[0][0] <= self.now:
                _, event = self._events.pop(0)
                event()
            if self.now >= end:
                return
            due = self.samples[-1][0] + self._window
            self.simulation.advance(min(end, due, *(cycle for cycle, _ in self._events[:1])))
            if self.now == due:
                self._sample()

    def stop_hosts(self) -> Array:
        """Stop the hosts from sending, and return the times that `resume_hosts` needs.

        The packets that they would have sent queue up meanwhile.
        """
        due = self.state.sources.hosts["next_creation"]
        before = due.copy()
        due[:] = NEVER
        self._stopped_at = self.now
        return before

    def resume_hosts(self, due: Array) -> None:
        """Let the hosts send again, beginning with the packets that have fallen `due`."""
        self.state.sources.hosts["next_creation"] = due
        self.stopped_cycles += self.now - self._stopped_at
        self.change_rule()

    def drain(self) -> None:
        """Simulate until every packet has been delivered or dropped."""
        while self.counts[0] > sum(self.counts[1:]):
            self.wait(self.state.timing.packet_flits)

    def _sample(self) -> None:
        """Record the counts for the load history. Raise `Deadlock` if packets wait in a ring."""
        self.samples.append((self.now, *self.counts))
        if len(self.samples) > MOST_SAMPLES:
            self.samples, self._window = self.samples[::2], 2 * self._window
        self._watch(self.now)
        self.waiting_cycle = self.simulation.waiting_cycle()
        if self.waiting_cycle:
            raise Deadlock


def managed_router(routing: TableRouting, lanes: int, settings: SimulationSettings) -> Forwarding:
    """A router that holds old and new tables side by side. Both start as those of `routing`."""
    tables = writable_tables(routing)
    start = rule.TwoTables(tables, tables, False, False, np.empty(0, int), np.empty(0, bool))
    return Forwarding(rule.advance, start, lanes, settings, lanes)


def writable_tables(routing: TableRouting) -> SimulatedTables:
    """A copy of a routing's tables that a simulated upload may change."""
    return SimulatedTables(routing.ports.copy(), routing.lane_rule)
