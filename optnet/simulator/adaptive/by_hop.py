"""Valiant and UGAL on any fabric. The nth link of a route is taken on lane n, so no wait can
close a cycle."""

from typing import NamedTuple

from optnet.compiled import Array, inlined, kernel, wide
from optnet.routing.tables import ANY_LANE
from optnet.simulator.adaptive.sensing import draw, head_of, queued, sibling
from optnet.simulator.engine import run_cycles
from optnet.simulator.links import watch
from optnet.simulator.state import WENT_GLOBAL, Hop, State

PAST_THE_DETOUR = 8  # a mark


class ByHop(NamedTuple):
    ports: Array  # shortest routes
    lengths: Array  # of those, as [destination, switch]
    homes: Array
    senders: Array  # the hosts whose switches a detour may go through
    weighs: bool  # UGAL; else it always detours
    offset: int = 0  # packets by which the minimal route may be worse
    weight: int = 100  # on the detour's cost, in percent


@inlined
def entry_lane(rule: ByHop, state: State, packet: int) -> int:
    state.network.packets[packet].tag = rule.senders[draw(state, len(rule.senders))]
    return ANY_LANE


@inlined
def next_hop(rule: ByHop, state: State, port: int, lane: int) -> Hop:
    packet, switch = head_of(state, port, lane), state.network.ports[port].switch
    marks, via, end = wide(packet.marks), rule.homes[packet.tag], rule.homes[packet.destination]
    if packet.hops == 0 and switch != end and via != switch and via != end:
        marks = WENT_GLOBAL * (not rule.weighs or _detour_is_cheaper(rule, state, port, lane))
    if marks and switch == via:
        marks |= PAST_THE_DETOUR
    heading = packet.tag if marks == WENT_GLOBAL else packet.destination
    out_lane = min(wide(packet.hops), state.timing.lanes - 1)  # only a host's link is past the last
    return Hop(sibling(state, port, rule.ports[heading, switch]), out_lane, marks, 1)


@inlined
def _detour_is_cheaper(rule: ByHop, state: State, port: int, lane: int) -> bool:
    packet, switch = head_of(state, port, lane), state.network.ports[port].switch
    direct = sibling(state, port, rule.ports[packet.destination, switch])
    around = sibling(state, port, rule.ports[packet.tag, switch])
    watch(state, port, direct)
    watch(state, port, around)
    hops = (
        rule.lengths[packet.tag, switch] + rule.lengths[packet.destination, rule.homes[packet.tag]]
    )
    short = queued(state, direct, 0) * rule.lengths[packet.destination, switch]
    return 100 * (short - rule.offset) > rule.weight * queued(state, around, 0) * hops


@kernel
def advance(state: State, rule: ByHop, until: int) -> None:
    run_cycles(state, rule, entry_lane, next_hop, until)
