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
    """Send a packet out of a switch: return its credit upstream, count it, and then forward,
    deliver or drop it.

    `came_by` and `leaves_by` are each a port and a lane. All models of a switch end with this.
    """
    network = state.network
    now = state.counters[0].now
    port, lane = leaves_by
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
    """Reorder a mask of occupied lanes for round robin, so that its set bits, from the lowest, give
    the order of service.

    The lanes above `last_served` keep their bits, and the others move up by 32.
    """
    later = wide(occupied) & (-2 << last_served)
    return later | (wide(occupied) ^ later) << 32
