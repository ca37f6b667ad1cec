"""Valiant's routing: minimally into a random group, and minimally on from there.

The lane is the number of global links crossed so far, so lanes only rise.
"""

from typing import Any, NamedTuple

from optnet.compiled import inlined, kernel, wide
from optnet.evaluators.simulator.adaptive.definition import AdaptiveRouting, one_of
from optnet.evaluators.simulator.adaptive.sensing import (
    draw,
    head_of,
    lane_by_destination,
    minimal_port,
)
from optnet.evaluators.simulator.engine import run_cycles
from optnet.evaluators.simulator.seam import Router
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.evaluators.simulator.state import GLOBAL_LINK, HOST_LINK, WENT_GLOBAL, Hop, State
from optnet.routing.adaptive_design import AdaptiveDesign
from optnet.routing.dragonfly.terrain import Atlas


class Valiant(NamedTuple):
    atlas: Atlas
    detours_inside: bool  # whether traffic inside a group leaves it too


@inlined
def draw_detour(rule: Any, state: State, packet: int) -> int:
    """Tag a new packet with a host outside its group, or with its destination for no detour."""
    atlas, record = rule.atlas, state.network.packets[packet]
    home, target = atlas.host_group[record.source], atlas.host_group[record.destination]
    first, size = atlas.group_start[home], atlas.group_start[home + 1] - atlas.group_start[home]
    record.tag = record.destination
    if size < len(atlas.by_group) and (home != target or rule.detours_inside):
        drawn = draw(state, len(atlas.by_group) - size)
        via = atlas.by_group[drawn + size * (drawn >= first)]
        if atlas.host_group[via] != target:
            record.tag = via
    return lane_by_destination(state, packet, state.timing.lanes)


@inlined
def rising_hop(atlas: Atlas, state: State, port: int, lane: int, detours: bool) -> Hop:
    packet = head_of(state, port, lane)
    link = state.network.ports[port].link
    crossed = 0 if link == HOST_LINK else wide(lane) + (link == GLOBAL_LINK)
    heading = packet.tag if detours and crossed == 0 else packet.destination
    return Hop(minimal_port(atlas, state, port, heading), crossed, WENT_GLOBAL * detours, 1)


@inlined
def next_hop(rule: Valiant, state: State, port: int, lane: int) -> Hop:
    packet = head_of(state, port, lane)
    return rising_hop(rule.atlas, state, port, lane, packet.tag != packet.destination)


@kernel
def advance(state: State, rule: Valiant, until: int) -> None:
    run_cycles(state, rule, draw_detour, next_hop, until)


def _router(design: AdaptiveDesign, settings: SimulationSettings) -> Router:
    rule = Valiant(design.atlas, design.parameters["inside"] == "detour")
    return Router(advance, rule, design.lanes, settings)


VALIANT = AdaptiveRouting({"inside": one_of("detour", "minimal")}, _router)
