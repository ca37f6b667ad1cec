"""What the local rules share: packets are lost on links that die in mid-run."""

from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, wide
from optnet.routing.by_hop import HopRouting
from optnet.routing.candidates import NO_PORT, HopFunction, position_of, simulator_hop
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.sensing import head_of
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import ANY_LANE, DROPPED, Hop, SimulationState


class LocalRule(NamedTuple):
    """A local routing's own rule, with the cycles at which links fail during a simulation."""

    routes: Any
    failed_at: Array  # [port] -> a cycle, or NEVER; empty where no link fails in mid-run


class LocalRouting(HopRouting):
    """A routing in which switches get round dead links by themselves. Its fabric lacks the dead
    links, and its rule has the tables from before."""

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return the routing as the simulator runs it, with no link set to fail during the run."""
        return super().forwarding(settings)._replace(rule=LocalRule(self.rule, np.empty(0, int)))


@inlined
def was_on_the_wire(failed_at: Array, state: SimulationState, port: int, packet: Any) -> bool:
    """Tell whether the link into `port` failed before this packet had crossed it, so that the
    packet is lost."""
    return packet.arrives - state.timing.router_delay > failed_at[port]


@inlined
def on_any_lane(rule: LocalRule, state: SimulationState, packet: int) -> int:
    """Let a new packet enter the network on any lane."""
    return ANY_LANE


@inlined
def local_hop(
    rule: LocalRule, hop: HopFunction, state: SimulationState, port: int, lane: int
) -> Hop:
    """Route the head packet by `hop`, or have it dropped if it has no way on, or if the link that
    it came by or needs has failed."""
    packet = head_of(state, port, lane)
    step = hop(rule.routes, position_of(state, port, lane), 0)
    if step.port == NO_PORT or (
        len(rule.failed_at) and was_on_the_wire(rule.failed_at, state, port, packet)
    ):
        return Hop(wide(port), 0, DROPPED, 0, True)
    onward = simulator_hop(state, port, step)
    if len(rule.failed_at) and rule.failed_at[onward.port] <= state.counters[0].now:
        return Hop(onward.port, 0, DROPPED, 0, True)
    if step.tag != packet.tag:  # a waiting packet is asked again, and must not advance twice
        packet.tag, packet.marks = step.tag, step.marks
    return onward
