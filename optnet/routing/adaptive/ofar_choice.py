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
    credits_of,
    draw,
    is_idle,
    lane_by_destination,
    queued,
    roomiest_lane,
    sibling,
    was_just_granted,
)
from optnet.simulator.state import ESCAPING, GLOBAL_LINK, NEVER, NONE, Hop, SimulationState

INJECTION_LANES = 3


@inlined
def _entry_lane(rule: OfarRule, state: SimulationState, packet: int) -> int:
    state.network.packets[packet].tag = state.network.packets[packet].source
    return lane_by_destination(state, packet, min(rule.local_lanes, INJECTION_LANES))


@inlined
def _next_hop(rule: OfarRule, state: SimulationState, port: int, lane: int) -> Hop:
    at = position_of(state, port, lane)
    choice, injects = hop(rule, at, MINIMAL), at.came_by == NO_PORT
    output, room = sibling(state, port, choice.port), 1 + rule.injection_bubble * injects
    if choice.among == 1:
        return Hop(output, 0, choice.marks, 1, True)
    if injects and _injection_is_held(rule, state, port):
        return Hop(output, 0, at.marks, NEVER, False)
    if must_go_global(rule, at):
        choice = hop(rule, at, _any_global_port(rule, state, port, at))
    elif choice.among > FIRST_MISROUTE and _is_triggered(rule, state, output, room):
        choice = hop(rule, at, _misroute_or_minimal(rule, state, port, at, output))
    output = sibling(state, port, choice.port)
    out_lane = _best_lane(rule, state, output)
    if credits_of(state, output, out_lane) or injects or not len(rule.escape_ports):
        return Hop(output, out_lane, choice.marks, room, False)
    watch(state, port, output)
    return _escape_hop(rule, state, port, at)


@inlined
def _escape_hop(rule: OfarRule, state: SimulationState, port: int, at: Position) -> Hop:
    """A packet that joins a ring must leave a bubble, so that the ring never fills. One that turns
    round joins the ring of the other direction, and must leave one too."""
    escape = hop(rule, at, ESCAPE)
    output = sibling(state, port, escape.port)
    goes_on = at.marks & ESCAPING != 0 and output != port
    lane = escape.lane or roomiest_lane(state, output, 0, rule.local_lanes)
    return Hop(output, lane, escape.marks, 1 if goes_on else 1 + rule.escape_bubble, False)


@inlined
def _injection_is_held(rule: OfarRule, state: SimulationState, port: int) -> bool:
    """Whether all of the switch's escape lanes are fuller than the ceiling."""
    if rule.escape_ceiling == 100:
        return False
    network = state.network
    for number in rule.escape_exits[network.ports[port].switch]:
        if number:
            output = sibling(state, port, number)
            capacity = link_type_of(network, output).capacity
            if 100 * queued(state, output, rule.escape_lane) <= rule.escape_ceiling * capacity:
                return False
            watch(state, port, output)
    return True


@inlined
def _is_eager(rule: OfarRule, state: SimulationState) -> bool:
    """With one round, no packet sees another win its port."""
    return rule.eager or state.timing.allocator_rounds == 1


@inlined
def _is_triggered(rule: OfarRule, state: SimulationState, minimal: int, room: int) -> bool:
    if not _is_eager(rule, state):
        return was_just_granted(state, minimal)
    lacks_credit = credits_of(state, minimal, _best_lane(rule, state, minimal)) < room
    return lacks_credit or not is_idle(state, minimal)


@inlined
def _misroute_or_minimal(
    rule: OfarRule, state: SimulationState, port: int, at: Position, minimal: int
) -> int:
    fullness = _percent_full(rule, state, minimal)
    if fullness < rule.least_fullness:
        return MINIMAL
    is_global = rule.link[at.switch, hop(rule, at, FIRST_MISROUTE).port] == GLOBAL_LINK
    limit = float(rule.global_limit if is_global else rule.local_limit)
    limit *= fullness / 100 if rule.relative else 1.0
    return _pick(rule, state, port, at, minimal, limit, _is_eager(rule, state))


@inlined
def _any_global_port(rule: OfarRule, state: SimulationState, port: int, at: Position) -> int:
    """A free one; else one to wait for. It lacks credit only if they all do, and then the packet
    is offered the escape, whatever room its minimal port has."""
    choice = _pick(rule, state, port, at, NONE, 100.0, True)
    if choice != MINIMAL:
        return choice
    for choice in range(FIRST_MISROUTE, hop(rule, at, MINIMAL).among):
        output = sibling(state, port, hop(rule, at, choice).port)
        if credits_of(state, output, _best_lane(rule, state, output)):
            break
    return choice


@inlined
def _pick(
    rule: OfarRule,
    state: SimulationState,
    port: int,
    at: Position,
    besides: int,
    limit: float,
    watches: bool,
) -> int:
    """At random, a misroute that is idle, has room and is at most `limit` percent full."""
    choice, found = MINIMAL, 0
    for index in range(FIRST_MISROUTE, hop(rule, at, MINIMAL).among):
        output = sibling(state, port, hop(rule, at, index).port)
        fullness = _percent_full(rule, state, output) if is_idle(state, output) else 100.0
        if output != besides and fullness <= limit and fullness < 100:
            found += 1
            if draw(state, found) == 0:
                choice = index
        elif watches:
            watch(state, port, output)
    return choice


@inlined
def _best_lane(rule: OfarRule, state: SimulationState, output: int) -> int:
    is_global = link_type_of(state.network, output).kind == GLOBAL_LINK
    return roomiest_lane(state, output, 0, rule.global_lanes if is_global else rule.local_lanes)


@inlined
def _percent_full(rule: OfarRule, state: SimulationState, output: int) -> float:
    capacity = link_type_of(state.network, output).capacity
    return 100 * queued(state, output, _best_lane(rule, state, output)) / capacity


@kernel
def advance(state: SimulationState, rule: OfarRule, until: int) -> None:
    run_cycles(state, rule, _entry_lane, _next_hop, until)
