"""One simulation, from set-up to its Point."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optnet.errors import InputError
from optnet.evaluators.simulator import by_table
from optnet.evaluators.simulator.deadlock import waiting_cycle
from optnet.evaluators.simulator.point import Point
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.evaluators.simulator.start import start_state
from optnet.evaluators.simulator.state import State
from optnet.evaluators.simulator.wiring import wire
from optnet.network.fabric import Fabric
from optnet.network.traffic.model import LAST_CYCLE, Trace, Traffic
from optnet.routing.dependencies import LaneChannel
from optnet.routing.design import Design

# Python gets control back this often, to look for a deadlock and to see Ctrl-C.
PORT_CYCLES_PER_STRETCH = 20_000_000


class Router(NamedTuple):
    """A routing as the simulator runs it; see `engine.run_cycles`."""

    advance: Callable[[State, Any, int], None]
    rule: Any
    lanes: int
    outer_lanes: int | None = None


def router_for(design: Design) -> Router:
    if design.survey.unrouted_pairs:
        raise InputError(f"{design.fault()}. Only a complete routing can be simulated.")
    routing = design.routing
    tables = by_table.Tables(routing.ports, routing.lane_rule)
    return Router(by_table.advance, tables, routing.lane_rule.lane_count, routing.outer_lanes)


class Simulation:
    def __init__(
        self,
        fabric: Fabric,
        router: Router,
        traffic: Traffic,
        settings: SimulationSettings,
        load: float,
        seed: int,
    ) -> None:
        self.fabric, self.router, self.traffic, self.load = fabric, router, traffic, load
        self.wiring = wire(fabric, settings, router.lanes, router.outer_lanes or router.lanes)
        self.state = start_state(self.wiring, settings, traffic, load, seed)
        self.seconds = 0.0

    @property
    def now(self) -> int:
        return int(self.state.counters["now"][0])

    def advance(self, until: int) -> None:
        if self.now == 0 and not self.router.advance.signatures:  # type: ignore[attr-defined]
            self.router.advance(self.state, self.router.rule, 0)  # load the code off the clock
        started = time.perf_counter()
        self.router.advance(self.state, self.router.rule, until)
        self.seconds += time.perf_counter() - started

    def run(self) -> Point:
        """Simulate to the end, or until a deadlock shows."""
        state, is_trace = self.state, isinstance(self.traffic, Trace)
        end = state.timing.warmup + state.timing.cycles
        stretch = max(500, PORT_CYCLES_PER_STRETCH // len(state.network.ports))
        cycle: list[LaneChannel] = []
        while self.now < end and not cycle and not self._trace_finished():
            self.advance(min(end, self.now + stretch))
            cycle = self.waiting_cycle()
        if is_trace and not cycle and not self._trace_finished():
            raise InputError(f"the trace runs past the limit of {LAST_CYCLE:,} cycles. Shorten it.")
        if is_trace:
            cycles = measured = int(state.counters["last_delivery"][0]) if not cycle else self.now
        else:
            cycles, measured = self.now, max(0, self.now - state.timing.warmup)
        return Point(
            offered=None if is_trace else self.load,
            cycles=cycles,
            seconds=self.seconds,
            waiting_cycle=cycle,
            _measured=measured,
            _packet_flits=state.timing.packet_flits,
            _rates=self.fabric.computes if isinstance(self.traffic, Trace) else self.traffic.rate,
            _tally=state.tally,
            _channel_ports=self.wiring.channel_ports,
            _lanes=self.wiring.lanes,
        )

    def waiting_cycle(self) -> list[LaneChannel]:
        network, lanes = self.state.network, self.wiring.lanes
        ring = waiting_cycle(network.ports, network.buffers, network.packets, self.wiring.capacity)
        if not len(ring):
            return []
        channels = np.searchsorted(self.wiring.channel_ports, network.ports["peer"][ring // lanes])
        return [LaneChannel(int(c), int(n)) for c, n in zip(channels, ring % lanes, strict=True)]

    def _trace_finished(self) -> bool:
        messages = len(self.state.sources.messages)
        return messages > 0 and self.state.counters["finished_messages"][0] == messages
