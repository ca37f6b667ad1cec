"""Piggyback: UGAL, and a detour also if the group has heard that the minimal route's global
link is saturated."""

from typing import NamedTuple

from optnet.compiled import inlined, kernel, wide
from optnet.references import by_reference
from optnet.routing.dragonfly.intact import DragonflyTables
from optnet.routing.dragonfly.routes import GLOBAL
from optnet.simulator.adaptive.definition import AdaptiveRouting, AdaptiveSetup, Parameter
from optnet.simulator.adaptive.sensing import head_of, minimal_port, queued, sibling
from optnet.simulator.adaptive.ugal import PARAMETERS, detour_is_cheaper
from optnet.simulator.adaptive.valiant import draw_detour, rising_hop
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, WENT_GLOBAL, Hop, State


class Piggyback(NamedTuple):
    tables: DragonflyTables
    offset: int
    weight: int
    factor: int  # a link is saturated above this percentage of its switch's mean queue,
    margin: int  # plus this many packets
    detours_inside: bool = False


@inlined
def _mark_saturated_links(rule: Piggyback, state: State) -> None:
    """The notes have a row for each of the last cycles, as far back as a local link is long."""
    network, tables, port = state.network, rule.tables, 0
    row = state.counters[0].now % len(network.notes)
    for switch in range(len(tables.group)):
        while network.ports[port].switch < switch:
            port += 1
        count, total = tables.exit_count[switch, GLOBAL], 0
        for index in range(count):
            total += queued(state, sibling(state, port, tables.exits[switch, GLOBAL, index]), 0)
        for index in range(count):
            output = sibling(state, port, tables.exits[switch, GLOBAL, index])
            above_margin = queued(state, output, 0) - rule.margin
            network.notes[row, output] = 100 * count * above_margin > rule.factor * total


@inlined
def _is_marked(rule: Piggyback, state: State, port: int, destination: int) -> bool:
    network, row = state.network, state.counters[0].now
    output = minimal_port(rule.tables, state, port, destination)
    if network.ports[output].link != GLOBAL_LINK:  # another switch's, whose news is the oldest row
        output = minimal_port(rule.tables, state, wide(network.ports[output].peer), destination)
        row += 1
    return network.notes[row % len(network.notes), output] != 0


@inlined
def next_hop(rule: Piggyback, state: State, port: int, lane: int) -> Hop:
    packet = head_of(state, port, lane)
    detours = packet.marks & WENT_GLOBAL != 0
    if packet.hops == 0 and packet.tag != packet.destination:
        detours = detour_is_cheaper(rule, state, port, packet)
        detours |= _is_marked(rule, state, port, packet.destination)
    return rising_hop(rule.tables, state, port, lane, detours)


@kernel
def advance(state: State, rule: Piggyback, until: int) -> None:
    state, rule = by_reference(state), by_reference(rule)
    counters, last = state.counters[0], -1
    while last < counters.now < until:  # time stands still once a trace has ended
        last = counters.now
        _mark_saturated_links(rule, state)
        run_cycles(state, rule, draw_detour, next_hop, last + 1)


def _router(setup: AdaptiveSetup, settings: SimulationSettings) -> Router:
    rule = Piggyback(setup.tables, **setup.parameters)
    return Router(advance, rule, setup.lanes, settings, note_rows=settings.link_delay + 1)


PB = AdaptiveRouting(
    {
        **PARAMETERS,
        "factor": Parameter(200, (100, 125, 150, 200, 300)),
        "margin": Parameter(5, (0, 1, 2, 5, 10)),
    },
    _router,
)
