"""Simulate the rules by which switches get round dead links."""

from typing import Any, NamedTuple

from optnet.compiled import Array, inlined, kernel, wide
from optnet.routing.local import intermediate, misrouting
from optnet.routing.local.walking import NO_PORT, Heading, Turn
from optnet.routing.tables import ANY_LANE
from optnet.simulator.adaptive.sensing import head_of, sibling
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import DROPPED, HOST_LINK, WENT_LOCAL, Hop, State

_PHASE_SHIFT, _PHASES = 3, 16  # in a packet's marks


class LocalRule(NamedTuple):
    routes: Any
    failed_at: Array  # [port] -> a cycle, or NEVER; empty where no link fails in mid-run


@inlined
def was_on_the_wire(failed_at: Array, state: State, port: int, packet: Any) -> bool:
    return packet.arrives - state.timing.router_delay > failed_at[port]


@inlined
def _entry_lane(rule: LocalRule, state: State, packet: int) -> int:
    return ANY_LANE


@inlined
def _next_hop(rule: LocalRule, turn: Turn, state: State, port: int, lane: int) -> Hop:
    here, packet = state.network.ports[port], head_of(state, port, lane)
    port_in, destination = (
        NO_PORT if here.link == HOST_LINK else wide(here.number),
        wide(packet.destination),
    )
    heading = Heading(
        wide(lane), wide(packet.marks) >> _PHASE_SHIFT & _PHASES - 1, wide(packet.tag)
    )
    number, onward = turn(rule.routes, wide(here.switch), port_in, destination, heading)
    out = sibling(state, port, number)
    if number == NO_PORT or (
        len(rule.failed_at) and was_on_the_wire(rule.failed_at, state, port, packet)
    ):
        return Hop(wide(port), 0, DROPPED, 0)
    if len(rule.failed_at) and rule.failed_at[out] <= state.counters[0].now:
        return Hop(out, 0, DROPPED, 0)
    detours = WENT_LOCAL * (onward.phase > 0 or onward.target != destination)
    marks = onward.phase << _PHASE_SHIFT | detours | packet.marks & WENT_LOCAL
    if onward.target != packet.tag:  # a waiting packet is asked again, and must not advance twice
        packet.tag, packet.marks = onward.target, marks
    return Hop(out, onward.lane, marks, 1)


@inlined
def _misrouted_hop(rule: LocalRule, state: State, port: int, lane: int) -> Hop:
    return _next_hop(rule, misrouting.turn, state, port, lane)


@inlined
def _intermediate_hop(rule: LocalRule, state: State, port: int, lane: int) -> Hop:
    return _next_hop(rule, intermediate.turn, state, port, lane)


@kernel
def advance_misrouted(state: State, rule: LocalRule, until: int) -> None:
    run_cycles(state, rule, _entry_lane, _misrouted_hop, until)


@kernel
def advance_by_nodes(state: State, rule: LocalRule, until: int) -> None:
    run_cycles(state, rule, _entry_lane, _intermediate_hop, until)
