"""UGAL with local information: the source switch weighs the minimal route against one of
Valiant's, each by its length times the queue of its first hop."""

from typing import Any, NamedTuple

from optnet.compiled import inlined, kernel, wide
from optnet.routing.dragonfly.intact import DragonflyTables
from optnet.simulator.adaptive.definition import AdaptiveRouting, AdaptiveSetup, Parameter
from optnet.simulator.adaptive.sensing import head_of, minimal_port, queued
from optnet.simulator.adaptive.valiant import draw_detour, rising_hop
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Router
from optnet.simulator.links import watch
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import HOST_LINK, WENT_GLOBAL, Hop, State

PARAMETERS = {
    "offset": Parameter(0, (0, 1, 2, 4, 8, 16)),
    "weight": Parameter(100, (25, 50, 75, 100, 150, 200)),
}


class Ugal(NamedTuple):
    tables: DragonflyTables
    offset: int  # packets by which the minimal route may be worse
    weight: int  # on the detour's cost, in percent
    detours_inside: bool = False


@inlined
def detour_is_cheaper(rule: Any, state: State, port: int, packet: Any) -> bool:
    tables = rule.tables
    direct = minimal_port(tables, state, port, packet.destination)
    around = minimal_port(tables, state, port, packet.tag)
    watch(state, port, direct)
    watch(state, port, around)
    short = queued(state, direct, 0) * _length(tables, state, port, packet.destination, packet)
    long = queued(state, around, 0) * _length(tables, state, port, packet.tag, packet)
    return 100 * (short - rule.offset) > rule.weight * long


@inlined
def _length(tables: DragonflyTables, state: State, port: int, via: int, packet: Any) -> int:
    """The links of the route into the group of `via`, and on to the destination."""
    ports = state.network.ports
    links = 0
    heading = wide(via)
    port = wide(port)
    while True:
        if tables.group[ports[port].switch] == tables.host_group[via]:
            heading = wide(packet.destination)
        output = ports[minimal_port(tables, state, port, heading)]
        if output.link == HOST_LINK:
            return links
        port, links = wide(output.peer), links + 1


@inlined
def next_hop(rule: Ugal, state: State, port: int, lane: int) -> Hop:
    packet = head_of(state, port, lane)
    detours = packet.marks & WENT_GLOBAL != 0
    if packet.hops == 0 and packet.tag != packet.destination:
        detours = detour_is_cheaper(rule, state, port, packet)
    return rising_hop(rule.tables, state, port, lane, detours)


@kernel
def advance(state: State, rule: Ugal, until: int) -> None:
    run_cycles(state, rule, draw_detour, next_hop, until)


def _router(setup: AdaptiveSetup, settings: SimulationSettings) -> Router:
    return Router(advance, Ugal(setup.tables, **setup.parameters), setup.lanes, settings)


UGAL = AdaptiveRouting(PARAMETERS, _router)
