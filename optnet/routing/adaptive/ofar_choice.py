"""How an OFAR switch chooses among its candidates, by its queues."""

from optnet.helpers.compiling.kernels import inlined, kernel
from optnet.routing.adaptive.ofar_rule import (
    ESCAPE,
    FIRST_MISROUTE,
    MINIMAL,
    OfarRule,
    hop,
    must_go_global,
)
from optnet.routing.candidates import NO_PORT, Position, position_of
from optnet.simulator.engine import run_cycles
from optnet.simulator.links import link_type_of, watch
from optnet.simulator.sensing import (
    backlog_of,
    credits_of,
    draw_below,
    is_idle,
    lane_by_destination,
    roomiest_lane,
    sibling_port,
    was_just_granted,
)
from optnet.simulator.state import ESCAPING, GLOBAL_LINK, NEVER, NONE, Hop, SimulationState

INJECTION_LANES = 3


@inlined
def _entry_lane(rule: OfarRule, state: SimulationState, packet: int) -> int:
    """Tag a new packet with its source, and choose its injection lane by its destination."""
    state.network.packets[packet].tag = state.network.packets[packet].source
    return lane_by_destination(state, packet, min(rule.local_lanes, INJECTION_LANES))


@inlined
def _next_hop(rule: OfarRule, state: SimulationState, port: int, lane: int) -> Hop:
    """Choose OFAR's hop for the head packet: the minimal one, a misroute if that is congested, or
    the escape if the chosen output has no credit."""
    at = position_of(state, port, lane)
    choice = hop(rule, at, MINIMAL)
    injects = at.came_by == NO_PORT
    output = sibling_port(state, port, choice.port)
    room = 1 + rule.injection_bubble if injects else 1
    if choice.among == 1:
        return Hop(output, 0, choice.marks, 1, True)
    if injects and _injection_is_held(rule, state, port):
        return Hop(output, 0, at.marks, NEVER, False)
    if must_go_global(rule, at):
        choice = hop(rule, at, _any_global_port(rule, state, port, at))
    elif choice.among > FIRST_MISROUTE and _is_triggered(rule, state, output, room):
        choice = hop(rule, at, _misroute_or_minimal(rule, state, port, at, output))
    output = sibling_port(state, port, choice.port)
    out_lane = _best_lane(rule, state, output)
    if credits_of(state, output, out_lane) or injects or not len(rule.escape_ports):
        return Hop(output, out_lane, choice.marks, room, False)
    watch(state, port, output)
    return _escape_hop(rule, state, port, at)


@inlined
def _escape_hop(rule: OfarRule, state: SimulationState, port: int, at: Position) -> Hop:
    """Return the packet's hop on the escape network, with the room that it needs there.

    A packet that joins a ring must leave a bubble, so that the ring never fills. One that turns
    round joins the ring of the other direction, and must leave one too.
    """
    escape = hop(rule, at, ESCAPE)
    output = sibling_port(state, port, escape.port)
    goes_on = at.marks & ESCAPING != 0 and output != port
    lane = escape.lane or roomiest_lane(state, output, 0, rule.local_lanes)
    return Hop(output, lane, escape.marks, 1 if goes_on else 1 + rule.escape_bubble, False)


@inlined
def _injection_is_held(rule: OfarRule, state: SimulationState, port: int) -> bool:
    """Tell whether congestion management holds back the hosts' packets, because all of the switch's
    escape lanes are fuller than the ceiling."""
    if rule.escape_ceiling == 100:
        return False
    network = state.network
    for number in rule.escape_exits[network.ports[port].switch]:
        if number:
            output = sibling_port(state, port, number)
            capacity = link_type_of(network, output).capacity
            if 100 * backlog_of(state, output, rule.escape_lane) <= rule.escape_ceiling * capacity:
                return False
            watch(state, port, output)
    return True


@inlined
def _is_eager(rule: OfarRule, state: SimulationState) -> bool:
    """Tell whether a packet may misroute as soon as its minimal output is busy, and not only after
    losing it to another packet.

    That is always so with one allocator round, in which no packet sees another win its port.
    """
    return rule.eager or state.timing.allocator_rounds == 1


@inlined
def _is_triggered(rule: OfarRule, state: SimulationState, minimal: int, room: int) -> bool:
    """Tell whether the state of the `minimal` output lets a packet consider a misroute: it was just
    granted to another, or under the eager trigger it is busy or lacks room."""
    if not _is_eager(rule, state):
        return was_just_granted(state, minimal)
    lacks_credit = credits_of(state, minimal, _best_lane(rule, state, minimal)) < room
    return lacks_credit or not is_idle(state, minimal)


@inlined
def _misroute_or_minimal(
    rule: OfarRule, state: SimulationState, port: int, at: Position, minimal: int
) -> int:
    """Return the index of a misroute whose output is emptier than the threshold, or MINIMAL if
    there is none, or if the minimal output is not full enough."""
    fullness = _percent_full(rule, state, minimal)
    if fullness < rule.least_fullness:
        return MINIMAL
    is_global = rule.link[at.switch, hop(rule, at, FIRST_MISROUTE).port] == GLOBAL_LINK
    limit = float(rule.global_limit if is_global else rule.local_limit)
    if rule.relative:
        limit *= fullness / 100
    return _random_misroute(rule, state, port, at, minimal, limit, _is_eager(rule, state))


@inlined
def _any_global_port(rule: OfarRule, state: SimulationState, port: int, at: Position) -> int:
    """Return the index of a global port for a packet that must leave its group: a free one, or else
    one to wait for.

    That lacks credit only if they all do, and then the packet is offered the escape, whatever room
    its minimal port has.
    """
    choice = _random_misroute(rule, state, port, at, NONE, 100.0, True)
    if choice != MINIMAL:
        return choice
    for choice in range(FIRST_MISROUTE, hop(rule, at, MINIMAL).among):
        output = sibling_port(state, port, hop(rule, at, choice).port)
        if credits_of(state, output, _best_lane(rule, state, output)):
            break
    return choice


@inlined
def _random_misroute(
    rule: OfarRule,
    state: SimulationState,
    port: int,
    at: Position,
    besides: int,
    limit: float,
    watches: bool,
) -> int:
    """Return the index of a random misroute, other than the output `besides`, that is idle, has
    room and is at most `limit` percent full. Return MINIMAL if there is none.

    With `watches`, the input is woken when an output that it passed over changes.
    """
    choice = MINIMAL
    found = 0
    for index in range(FIRST_MISROUTE, hop(rule, at, MINIMAL).among):
        output = sibling_port(state, port, hop(rule, at, index).port)
        fullness = _percent_full(rule, state, output) if is_idle(state, output) else 100.0
        if output != besides and fullness <= limit and fullness < 100:
            found += 1
            if draw_below(state, found) == 0:
                choice = index
        elif watches:
            watch(state, port, output)
    return choice


@inlined
def _best_lane(rule: OfarRule, state: SimulationState, output: int) -> int:
    """Return the ordinary lane of an output that has the most room."""
    is_global = link_type_of(state.network, output).kind == GLOBAL_LINK
    return roomiest_lane(state, output, 0, rule.global_lanes if is_global else rule.local_lanes)


@inlined
def _percent_full(rule: OfarRule, state: SimulationState, output: int) -> float:
    """Return how full an output's roomiest ordinary lane is, in percent."""
    capacity = link_type_of(state.network, output).capacity
    return 100 * backlog_of(state, output, _best_lane(rule, state, output)) / capacity


@kernel
def advance(state: SimulationState, rule: OfarRule, until: int) -> None:
    """Simulate OFAR up to the cycle `until`."""
    run_cycles(state, rule, _entry_lane, _next_hop, until)
