"""What all models of a switch share: how a routing is asked, and how a packet leaves."""

from collections.abc import Callable
from typing import Any

from optnet.helpers.compiling.kernels import inlined, wide
from optnet.simulator.hosts import deliver, drop
from optnet.simulator.links import return_credit, send
from optnet.simulator.state import DROPPED, HOST_LINK, INTERNAL_LINK, Hop, SimulationState
from optnet.simulator.statistics import count_escape, count_internal_hop

# (rule, state, port, lane) -> the hop for the packet at the head of that buffer
NextHop = Callable[[Any, SimulationState, int, int], Hop]


@inlined
def pass_on(
    state: SimulationState,
    adaptive: bool,
    packet: int,
    came_by: tuple[int, int],
    leaves_by: tuple[int, int],
    marks: int,
    waited: int,
) -> None:
    """A packet leaves a switch of any model. Both ends are a port and a lane."""
    network, now, (port, lane) = state.network, state.counters[0].now, leaves_by
    output = network.ports[port]
    if now >= state.timing.warmup:
        state.statistics.by_lane[port * state.timing.lanes + lane, 0] += 1
        state.statistics.by_lane[port * state.timing.lanes + lane, 1] += waited
    return_credit(state, came_by[0], came_by[1], now)
    if adaptive and marks & DROPPED:
        drop(state, packet)
    elif output.link == HOST_LINK:
        deliver(state, packet, output.output_free + 1)
    else:
        network.packets[packet].hops += 1
        if adaptive:
            network.packets[packet].marks = marks
            count_escape(state, marks)
        if network.link_types[output.link].kind == INTERNAL_LINK:
            count_internal_hop(state, packet, came_by[0])
        send(state, port, lane, packet, now)


@inlined
def lanes_in_turn(occupied: int, last_served: int) -> int:
    """A mask in which the lanes above the last one come first: the others are in the upper half."""
    later = wide(occupied) & (-2 << last_served)
    return later | (wide(occupied) ^ later) << 32
