"""What the local rules share: packets are lost on links that die in mid-run."""

from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, wide
from optnet.routing.by_hop import HopRouting
from optnet.routing.candidates import NO_PORT, HopFunction, position_of, taken
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.sensing import head_of
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import ANY_LANE, DROPPED, Hop, SimulationState


class LocalRule(NamedTuple):
    routes: Any
    failed_at: Array  # [port] -> a cycle, or NEVER; empty where no link fails in mid-run


class LocalRouting(HopRouting):
    """Its fabric lacks the dead links, and its rule has the tables from before."""

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        return super().forwarding(settings)._replace(rule=LocalRule(self.rule, np.empty(0, int)))


@inlined
def was_on_the_wire(failed_at: Array, state: SimulationState, port: int, packet: Any) -> bool:
    return packet.arrives - state.timing.router_delay > failed_at[port]


@inlined
def on_any_lane(rule: LocalRule, state: SimulationState, packet: int) -> int:
    return ANY_LANE


@inlined
def local_hop(
    rule: LocalRule, hop: HopFunction, state: SimulationState, port: int, lane: int
) -> Hop:
    packet, step = head_of(state, port, lane), hop(rule.routes, position_of(state, port, lane), 0)
    if step.port == NO_PORT or (
        len(rule.failed_at) and was_on_the_wire(rule.failed_at, state, port, packet)
    ):
        return Hop(wide(port), 0, DROPPED, 0, True)
    onward = taken(state, port, step)
    if len(rule.failed_at) and rule.failed_at[onward.port] <= state.counters[0].now:
        return Hop(onward.port, 0, DROPPED, 0, True)
    if step.tag != packet.tag:  # a waiting packet is asked again, and must not advance twice
        packet.tag, packet.marks = step.tag, step.marks
    return onward
