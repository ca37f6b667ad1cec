"""UGAL with local information: the source switch weighs the minimal route against one of
Valiant's, each by its length times the queue of its first hop."""

from typing import Any, NamedTuple

from optnet.compiled import inlined, kernel, wide
from optnet.evaluators.simulator.adaptive.definition import AdaptiveRouting, Parameter
from optnet.evaluators.simulator.adaptive.sensing import head_of, minimal_port, queued
from optnet.evaluators.simulator.adaptive.valiant import draw_detour, rising_hop
from optnet.evaluators.simulator.engine import run_cycles
from optnet.evaluators.simulator.links import watch
from optnet.evaluators.simulator.seam import Router
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.evaluators.simulator.state import HOST_LINK, WENT_GLOBAL, Hop, State
from optnet.routing.adaptive_design import AdaptiveDesign
from optnet.routing.dragonfly.terrain import Atlas

PARAMETERS = {
    "offset": Parameter(0, (0, 1, 2, 4, 8, 16)),
    "weight": Parameter(100, (25, 50, 75, 100, 150, 200)),
}


class Ugal(NamedTuple):
    atlas: Atlas
    offset: int  # packets by which the minimal route may be worse
    weight: int  # on the detour's cost, in percent
    detours_inside: bool = False


@inlined
def detour_is_cheaper(rule: Any, state: State, port: int, packet: Any) -> bool:
    atlas = rule.atlas
    direct = minimal_port(atlas, state, port, packet.destination)
    around = minimal_port(atlas, state, port, packet.tag)
    watch(state, port, direct)
    watch(state, port, around)
    short = queued(state, direct, 0) * _length(atlas, state, port, packet.destination, packet)
    long = queued(state, around, 0) * _length(atlas, state, port, packet.tag, packet)
    return 100 * (short - rule.offset) > rule.weight * long


@inlined
def _length(atlas: Atlas, state: State, port: int, via: int, packet: Any) -> int:
    """The links of the route into the group of `via`, and on to the destination."""
    ports = state.network.ports
    links = 0
    heading = wide(via)
    port = wide(port)
    while True:
        if atlas.group[ports[port].switch] == atlas.host_group[via]:
            heading = wide(packet.destination)
        output = ports[minimal_port(atlas, state, port, heading)]
        if output.link == HOST_LINK:
            return links
        port, links = wide(output.peer), links + 1


@inlined
def next_hop(rule: Ugal, state: State, port: int, lane: int) -> Hop:
    packet = head_of(state, port, lane)
    detours = packet.marks & WENT_GLOBAL != 0
    if packet.hops == 0 and packet.tag != packet.destination:
        detours = detour_is_cheaper(rule, state, port, packet)
    return rising_hop(rule.atlas, state, port, lane, detours)


@kernel
def advance(state: State, rule: Ugal, until: int) -> None:
    run_cycles(state, rule, draw_detour, next_hop, until)


def _router(design: AdaptiveDesign, settings: SimulationSettings) -> Router:
    return Router(advance, Ugal(design.atlas, **design.parameters), design.lanes, settings)


UGAL = AdaptiveRouting(PARAMETERS, _router)
