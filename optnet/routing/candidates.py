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
    backlog_of,
    credits_of,
    draw_below,
    head_of,
    is_idle,
    roomiest_lane,
    sibling_port,
)
from optnet.simulator.state import HOST_LINK, NEVER, Hop, SimulationState

NO_PORT = 0  # a packet that came by it came from a host, and one that is sent to it is given up
# The use of the escape. A packet never queues for another hop, unless those close no cycle either.
NOT_NEEDED, ONE_OF_ALL, LAST_RESORT = range(3)
_FULL_PENALTY = 1 << 24  # more than any backlog, so that a hop without a credit ranks last
NOWHERE = -1  # as the destination, in a walk that is to end with the detour


class Position(NamedTuple):
    """All that a hop function knows of a packet: where it is, how it came there, and what it
    carries."""

    switch: int
    came_by: int
    lane: int  # of the routing's own; 0 from a host
    destination: int
    marks: int  # see `state.WENT_GLOBAL`
    tag: int  # a host that the routing keeps in the packet


class CandidateHop(NamedTuple):
    """One hop that a packet may take next, and how many such hops it has to choose among."""

    port: int
    lane: int
    marks: int  # after the hop, as is the tag
    tag: int
    among: int  # how many candidates there are


HopFunction = Callable[[Any, Position, int], CandidateHop]


@inlined
def position_of(state: SimulationState, port: int, lane: int) -> Position:
    """Return the Position of the packet at the head of an input buffer, in the routing's own
    terms."""
    here = state.network.ports[port]
    packet = head_of(state, port, lane)
    timing = state.timing
    came_by = wide(here.number)
    own_lane = wide(lane)
    if here.link == HOST_LINK:
        came_by = NO_PORT
        own_lane = 0
    elif timing.own_lanes < timing.lanes:
        own_lane = own_lane * timing.own_lanes // timing.lanes
    return Position(
        wide(here.switch),
        came_by,
        own_lane,
        wide(packet.destination),
        wide(packet.marks),
        wide(packet.tag),
    )


@inlined
def block_of(state: SimulationState, lane: int) -> tuple[int, int]:
    """Return the range (first, end) of a port's lanes that stands for one of the routing's own
    lanes."""
    own, lanes = state.timing.own_lanes, state.timing.lanes
    if own == lanes:
        return lane, lane + 1
    return first_of_block(lane, own, lanes), first_of_block(lane + 1, own, lanes)


@inlined
def simulator_hop(state: SimulationState, port: int, candidate: CandidateHop) -> Hop:
    """Turn a candidate into the simulator's Hop, on the lane of its block that has the most
    room."""
    output = sibling_port(state, port, candidate.port)
    first, end = block_of(state, candidate.lane)
    return Hop(output, roomiest_lane(state, output, first, end), candidate.marks, 1, True)


@inlined
def least_backlog(
    rule: Any, hop: HopFunction, state: SimulationState, port: int, lane: int, escape_use: int
) -> Hop:
    """Choose the candidate hop with the least backlog for the packet at the head of a buffer.

    A hop with a credit goes before one without. Ties are broken at random, so that no packet
    circles for ever in an idle network. `escape_use` says how candidate 0, the escape, takes part.
    """
    at = position_of(state, port, lane)
    escape = hop(rule, at, 0)
    best = simulator_hop(state, port, escape)
    least = NEVER
    ties = 0
    first = 1 if escape_use == LAST_RESORT else 0
    end = escape.among if escape.among > 1 else 0  # A lone candidate needs no comparing.
    for index in range(first, end):
        tried = simulator_hop(state, port, hop(rule, at, index))
        is_full = credits_of(state, tried.port, tried.lane) <= 0
        backlog = 2 * backlog_of(state, tried.port, tried.lane)
        if not is_idle(state, tried.port):
            backlog += 1
        if is_full:
            backlog += _FULL_PENALTY
        if not len(state.network.outputs):  # under `voq` it is asked only once
            watch(state, port, tried.port)
        may_queue = index == 0 or escape_use == NOT_NEEDED
        if backlog <= least and (may_queue or not is_full):
            ties = ties + 1 if backlog == least else 1
            if ties == 1 or draw_below(state, ties) == 0:
                best = Hop(tried.port, tried.lane, tried.marks, 1, may_queue)
                least = backlog
    return best
