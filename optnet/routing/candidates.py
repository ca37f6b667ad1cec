"""The one function of a routing that is no table, and how the simulator asks it.

`hop(rule, position, index)` is compiled, and gives one of the hops that a packet may take next.
Index 0 is the escape: the routing is safe if, from wherever a packet can get, those hops alone
reach its host and close no cycle.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from optnet.helpers.compiling.kernels import inlined, wide
from optnet.routing.tables import first_of_block
from optnet.simulator.links import watch
from optnet.simulator.sensing import (
    credits_of,
    draw,
    head_of,
    is_idle,
    queued,
    roomiest_lane,
    sibling,
)
from optnet.simulator.state import HOST_LINK, NEVER, Hop, SimulationState

NO_PORT = 0  # a packet that came by it came from a host, and one that is sent to it is given up
# The use of the escape. A packet never queues for another hop, unless those close no cycle either.
NOT_NEEDED, ONE_OF_ALL, LAST_RESORT = range(3)
NOWHERE = -1  # as the destination, in a walk that is to end with the detour


class Position(NamedTuple):
    switch: int
    came_by: int
    lane: int  # of the routing's own; 0 from a host
    destination: int
    marks: int  # see `state.WENT_GLOBAL`
    tag: int  # a host that the routing keeps in the packet


class CandidateHop(NamedTuple):
    port: int
    lane: int
    marks: int  # after the hop, as is the tag
    tag: int
    among: int  # how many candidates there are


HopFunction = Callable[[Any, Position, int], CandidateHop]


@inlined
def position_of(state: SimulationState, port: int, lane: int) -> Position:
    """Of the packet at the head of a buffer."""
    here, packet, timing = state.network.ports[port], head_of(state, port, lane), state.timing
    came_by, own_lane = wide(here.number), wide(lane)
    if here.link == HOST_LINK:
        came_by, own_lane = NO_PORT, 0
    elif timing.own_lanes < timing.lanes:
        own_lane = own_lane * timing.own_lanes // timing.lanes
    carried = wide(packet.destination), wide(packet.marks), wide(packet.tag)
    return Position(wide(here.switch), came_by, own_lane, *carried)


@inlined
def block_of(state: SimulationState, lane: int) -> tuple[int, int]:
    """The range of a port's lanes that stands for one of the routing's own."""
    own, lanes = state.timing.own_lanes, state.timing.lanes
    if own == lanes:
        return lane, lane + 1
    return first_of_block(lane, own, lanes), first_of_block(lane + 1, own, lanes)


@inlined
def taken(state: SimulationState, port: int, candidate: CandidateHop) -> Hop:
    output, (first, end) = sibling(state, port, candidate.port), block_of(state, candidate.lane)
    return Hop(output, roomiest_lane(state, output, first, end), candidate.marks, 1, True)


@inlined
def least_backlog(
    rule: Any, hop: HopFunction, state: SimulationState, port: int, lane: int, escape_use: int
) -> Hop:
    """One that can be had goes before one that cannot. Ties are broken at random, so that no
    packet circles for ever in an idle network."""
    at = position_of(state, port, lane)
    escape = hop(rule, at, 0)
    best, least, ties = taken(state, port, escape), NEVER, 0
    for index in range(wide(escape_use == LAST_RESORT), escape.among if escape.among > 1 else 0):
        tried = taken(state, port, hop(rule, at, index))
        is_full = credits_of(state, tried.port, tried.lane) <= 0
        is_busy = not is_idle(state, tried.port)
        backlog = 2 * queued(state, tried.port, tried.lane) + is_busy + (wide(is_full) << 24)
        if not len(state.network.outputs):  # under `voq` it is asked only once
            watch(state, port, tried.port)
        may_queue = index == 0 or escape_use == NOT_NEEDED
        if backlog <= least and (may_queue or not is_full):
            ties = 1 + ties * (backlog == least)
            if ties == 1 or draw(state, ties) == 0:
                best, least = Hop(tried.port, tried.lane, tried.marks, 1, may_queue), backlog
    return best
