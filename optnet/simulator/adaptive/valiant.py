"""Valiant's routing: minimally into a random group, and minimally on from there.

The lane is the number of global links crossed so far, so lanes only rise.
"""

from typing import Any, NamedTuple

from optnet.compiled import inlined, kernel, wide
from optnet.routing.dragonfly.intact import DragonflyTables
from optnet.simulator.adaptive.definition import AdaptiveRouting, AdaptiveSetup, one_of
from optnet.simulator.adaptive.sensing import (
    draw,
    head_of,
    lane_by_destination,
    minimal_port,
)
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, HOST_LINK, WENT_GLOBAL, Hop, State


class Valiant(NamedTuple):
    tables: DragonflyTables
    detours_inside: bool  # whether traffic inside a group leaves it too


@inlined
def draw_detour(rule: Any, state: State, packet: int) -> int:
    """Tag a new packet with a host outside its group, or with its destination for no detour."""
    tables, record = rule.tables, state.network.packets[packet]
    home, target = tables.host_group[record.source], tables.host_group[record.destination]
    first, size = tables.group_start[home], tables.group_start[home + 1] - tables.group_start[home]
    record.tag = record.destination
    if size < len(tables.by_group) and (home != target or rule.detours_inside):
        drawn = draw(state, len(tables.by_group) - size)
        via = tables.by_group[drawn + size * (drawn >= first)]
        if tables.host_group[via] != target:
            record.tag = via
    return lane_by_destination(state, packet, state.timing.lanes)


@inlined
def rising_hop(tables: DragonflyTables, state: State, port: int, lane: int, detours: bool) -> Hop:
    packet = head_of(state, port, lane)
    link = state.network.ports[port].link
    crossed = 0 if link == HOST_LINK else wide(lane) + (link == GLOBAL_LINK)
    heading = packet.tag if detours and crossed == 0 else packet.destination
    return Hop(minimal_port(tables, state, port, heading), crossed, WENT_GLOBAL * detours, 1)


@inlined
def next_hop(rule: Valiant, state: State, port: int, lane: int) -> Hop:
    packet = head_of(state, port, lane)
    return rising_hop(rule.tables, state, port, lane, packet.tag != packet.destination)


@kernel
def advance(state: State, rule: Valiant, until: int) -> None:
    run_cycles(state, rule, draw_detour, next_hop, until)


def _router(setup: AdaptiveSetup, settings: SimulationSettings) -> Router:
    rule = Valiant(setup.tables, setup.parameters["inside"] == "detour")
    return Router(advance, rule, setup.lanes, settings)


VALIANT = AdaptiveRouting({"inside": one_of("detour", "minimal")}, _router)
