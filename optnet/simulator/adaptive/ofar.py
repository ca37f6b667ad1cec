"""OFAR (García et al., 2015): any switch may misroute a packet, on lanes that have no order.

A packet gets one global misroute, and one local misroute in each group. What keeps it from
deadlock is the escape network, which it may take whenever it has nowhere else to go.
"""

from typing import Any

from optnet.compiled import inlined, kernel, wide
from optnet.simulator.adaptive.definition import AdaptiveRouting
from optnet.simulator.adaptive.escaping import escape_hop, injection_is_held
from optnet.simulator.adaptive.ofar_rule import PARAMETERS, Ofar, avoidance, ofar_router
from optnet.simulator.adaptive.sensing import (
    credits_of,
    draw,
    head_of,
    is_idle,
    lane_by_destination,
    minimal_port,
    queued,
    roomiest_lane,
    sibling,
    was_just_granted,
)
from optnet.simulator.engine import run_cycles
from optnet.simulator.links import watch
from optnet.simulator.state import (
    ESCAPING,
    GLOBAL_LINK,
    HOST_LINK,
    LOCAL_LINK,
    NEVER,
    NONE,
    WENT_GLOBAL,
    WENT_LOCAL,
    Hop,
    State,
)

LOCAL_SPENT, MUST_GO_GLOBAL = 8, 16  # marks that hold until the packet leaves its group


@inlined
def entry_lane(rule: Ofar, state: State, packet: int) -> int:
    return lane_by_destination(state, packet, rule.local_lanes)


@inlined
def next_hop(rule: Ofar, state: State, port: int, lane: int) -> Hop:
    ports = state.network.ports
    packet = head_of(state, port, lane)
    output = minimal_port(rule.tables, state, port, packet.destination)
    injects = ports[port].link == HOST_LINK
    marks = wide(packet.marks) & ~ESCAPING
    if ports[output].link == HOST_LINK:
        return Hop(output, 0, marks, 1)
    if injects and injection_is_held(rule, state, port):
        return Hop(output, 0, marks, NEVER)
    room = 1 + rule.injection_bubble * injects
    if marks & MUST_GO_GLOBAL and rule.tables.exit_count[ports[port].switch, GLOBAL_LINK]:
        choice = _any_global_port(rule, state, port)
    else:
        kind = _permitted_misroute(rule, state, port, output, packet)
        choice = _misroute_or_minimal(rule, state, port, output, kind, room)
    out_lane = _best_lane(rule, state, choice)
    if credits_of(state, choice, out_lane) == 0 and rule.has_escape and not injects:
        watch(state, port, choice)
        choice, out_lane, room = escape_hop(rule, state, port, packet)
        marks |= ESCAPING
    elif choice != output and ports[choice].link == GLOBAL_LINK:
        marks |= WENT_GLOBAL
    elif choice != output:
        marks |= WENT_LOCAL | LOCAL_SPENT | MUST_GO_GLOBAL * _is_leaving(rule, state, port, packet)
    if ports[choice].link == GLOBAL_LINK:
        marks &= ~(LOCAL_SPENT | MUST_GO_GLOBAL)
    return Hop(choice, out_lane, marks, room)


@inlined
def _is_leaving(rule: Ofar, state: State, port: int, packet: Any) -> bool:
    """Whether it is in its source group, bound for another, and yet to misroute globally."""
    group, of_host = rule.tables.group[state.network.ports[port].switch], rule.tables.host_group
    at_home = of_host[packet.source] == group != of_host[packet.destination]
    return at_home and packet.marks & WENT_GLOBAL == 0


@inlined
def _permitted_misroute(rule: Ofar, state: State, port: int, minimal: int, packet: Any) -> int:
    """The kind of link that a misroute may take, or NONE."""
    came_by = state.network.ports[port].link
    if not _is_leaving(rule, state, port, packet):
        may = rule.misroutes_locally and state.network.ports[minimal].link == LOCAL_LINK
    elif came_by == HOST_LINK or not rule.mixed:
        return GLOBAL_LINK
    else:
        may = came_by == LOCAL_LINK and packet.marks & ESCAPING == 0
    return LOCAL_LINK if may and packet.marks & LOCAL_SPENT == 0 else NONE


@inlined
def _misroute_or_minimal(
    rule: Ofar, state: State, port: int, minimal: int, kind: int, room: int
) -> int:
    if kind == NONE:
        return minimal
    triggered = was_just_granted(state, minimal)
    if rule.eager:
        lacks_credit = credits_of(state, minimal, _best_lane(rule, state, minimal)) < room
        triggered = lacks_credit or not is_idle(state, minimal)
    if not triggered:
        return minimal
    fullness = _percent_full(rule, state, minimal)
    if fullness < rule.least_fullness:
        return minimal
    limit = float(rule.global_limit if kind == GLOBAL_LINK else rule.local_limit)
    limit *= fullness / 100 if rule.relative else 1.0
    choice = _pick(rule, state, port, minimal, kind, limit, rule.eager)
    return minimal if choice == NONE else choice


@inlined
def _any_global_port(rule: Ofar, state: State, port: int) -> int:
    """A free one; else one to wait for. It lacks credit only if they all do, and then the packet
    is offered the escape, whatever room its minimal port has."""
    choice = _pick(rule, state, port, NONE, GLOBAL_LINK, 100.0, True)
    if choice != NONE:
        return choice
    switch = state.network.ports[port].switch
    for index in range(rule.tables.exit_count[switch, GLOBAL_LINK]):
        choice = sibling(state, port, rule.tables.exits[switch, GLOBAL_LINK, index])
        if credits_of(state, choice, _best_lane(rule, state, choice)):
            break
    return choice


@inlined
def _pick(
    rule: Ofar, state: State, port: int, besides: int, kind: int, limit: float, watches: bool
) -> int:
    """At random, an idle output of a kind that has room and is at most `limit` percent full."""
    switch, choice, found = state.network.ports[port].switch, NONE, 0
    for index in range(rule.tables.exit_count[switch, kind]):
        output = sibling(state, port, rule.tables.exits[switch, kind, index])
        fullness = _percent_full(rule, state, output) if is_idle(state, output) else 100.0
        if output != besides and fullness <= limit and fullness < 100:
            found += 1
            if draw(state, found) == 0:
                choice = output
        elif watches:
            watch(state, port, output)
    return choice


@inlined
def _best_lane(rule: Ofar, state: State, output: int) -> int:
    is_global = state.network.ports[output].link == GLOBAL_LINK
    return roomiest_lane(state, output, rule.global_lanes if is_global else rule.local_lanes)


@inlined
def _percent_full(rule: Ofar, state: State, output: int) -> float:
    capacity = state.network.capacity[state.network.ports[output].link]
    return 100 * queued(state, output, _best_lane(rule, state, output)) / capacity


@kernel
def advance(state: State, rule: Ofar, until: int) -> None:
    run_cycles(state, rule, entry_lane, next_hop, until)


OFAR = AdaptiveRouting(PARAMETERS, ofar_router(advance, misroutes_locally=True), avoidance)
