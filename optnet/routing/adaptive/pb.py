"""Piggyback: UGAL, and a detour also if the group has heard that the minimal route's global
link is saturated."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import inlined, kernel, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Fabric
from optnet.routing.adaptive.ugal import PARAMETERS, detour_is_cheaper
from optnet.routing.adaptive.valiant import DETOUR, MINIMAL, Detours, Valiant, draw_detour, hop
from optnet.routing.candidates import position_of, taken
from optnet.routing.engines.dragonfly.intact import DragonflyTables, intact_dragonfly
from optnet.routing.engines.dragonfly.routes import GLOBAL
from optnet.routing.parameters import RoutingKind, RoutingParameter, Values
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.links import link_type_of
from optnet.simulator.sensing import queued, sibling
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, Hop, SimulationState


class Piggyback(NamedTuple):
    detours: Detours
    tables: DragonflyTables
    factor: int  # a link is saturated above this percentage of its switch's mean queue,
    margin: int  # plus this many packets


@inlined
def _mark_saturated_links(rule: Piggyback, state: SimulationState) -> None:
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
def _is_marked(rule: Piggyback, state: SimulationState, port: int, destination: int) -> bool:
    network, row, ports = state.network, state.counters[0].now, rule.tables.minimal[destination]
    output = sibling(state, port, ports[network.ports[port].switch])
    if link_type_of(network, output).kind != GLOBAL_LINK:
        # The global link is another switch's, whose news is the oldest row.
        port, row = wide(network.ports[output].peer), row + 1
        output = sibling(state, port, ports[network.ports[port].switch])
    return network.notes[row % len(network.notes), output] != 0


@inlined
def _entry_lane(rule: Piggyback, state: SimulationState, packet: int) -> int:
    return draw_detour(rule.detours, state, packet)


@inlined
def _next_hop(rule: Piggyback, state: SimulationState, port: int, lane: int) -> Hop:
    at = position_of(state, port, lane)
    detours = (
        hop(rule.detours, at, DETOUR).among == 1
        or detour_is_cheaper(rule.detours, state, port, at)
        or _is_marked(rule, state, port, at.destination)
    )
    return taken(state, port, hop(rule.detours, at, DETOUR if detours else MINIMAL))


@kernel
def _advance(state: SimulationState, rule: Piggyback, until: int) -> None:
    state, rule = by_reference(state), by_reference(rule)
    counters, last = state.counters[0], -1
    while last < counters.now < until:  # time stands still once a trace has ended
        last = counters.now
        _mark_saturated_links(rule, state)
        run_cycles(state, rule, _entry_lane, _next_hop, last + 1)


class Pb(Valiant):
    is_adaptive = True

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        tables, values = intact_dragonfly(self.fabric).tables, self.values
        rule = Piggyback(self.rule, tables, values["factor"], values["margin"])
        usual = super().forwarding(settings)
        local_delays = usual.links_on(self.fabric).delays[~self.fabric.is_global]
        news_delay = round(local_delays.mean()) if len(local_delays) else 0
        return usual._replace(advance=_advance, rule=rule, note_rows=news_delay + 1)


def _pb(fabric: Fabric, values: Values) -> Pb:
    of_ugal = {key: values[key] for key in PARAMETERS}
    return Pb.on(intact_dragonfly(fabric).fabric, "pb", values, choices=2, **of_ugal)


PB = RoutingKind(
    _pb,
    {
        **PARAMETERS,
        "factor": RoutingParameter(200, (100, 125, 150, 200, 300)),
        "margin": RoutingParameter(5, (0, 1, 2, 5, 10)),
    },
)
