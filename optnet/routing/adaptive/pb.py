"""Piggyback: UGAL, and a detour also if the group has heard that the minimal route's global
link is saturated."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import inlined, kernel, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Fabric
from optnet.routing.adaptive.ugal import PARAMETERS, detour_is_cheaper
from optnet.routing.adaptive.valiant import DETOUR, MINIMAL, Detours, Valiant, draw_detour, hop
from optnet.routing.candidates import position_of, simulator_hop
from optnet.routing.engines.dragonfly.intact import DragonflyTables, intact_dragonfly
from optnet.routing.engines.dragonfly.routes import GLOBAL
from optnet.routing.parameters import RoutingKind, RoutingParameter, Values
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.links import link_type_of
from optnet.simulator.sensing import backlog_of, sibling_port
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, Hop, SimulationState


class Piggyback(NamedTuple):
    """The data of Piggyback routing: UGAL's detours, the dragonfly's tables, and when a link counts
    as saturated."""

    detours: Detours
    tables: DragonflyTables
    factor: int  # a link is saturated above this percentage of its switch's mean queue,
    margin: int  # plus this many packets


@inlined
def _mark_saturated_links(rule: Piggyback, state: SimulationState) -> None:
    """Note, for this cycle, which global links have a queue well above the mean of their switch.

    The notes have a row for each of the last cycles, as far back as a local link is long.
    """
    network = state.network
    tables = rule.tables
    port = 0
    row = state.counters[0].now % len(network.notes)
    for switch in range(len(tables.group)):
        while network.ports[port].switch < switch:
            port += 1
        count = tables.exit_count[switch, GLOBAL]
        total = 0
        for index in range(count):
            total += backlog_of(
                state, sibling_port(state, port, tables.exits[switch, GLOBAL, index]), 0
            )
        for index in range(count):
            output = sibling_port(state, port, tables.exits[switch, GLOBAL, index])
            above_margin = backlog_of(state, output, 0) - rule.margin
            network.notes[row, output] = 100 * count * above_margin > rule.factor * total


@inlined
def _is_marked(rule: Piggyback, state: SimulationState, port: int, destination: int) -> bool:
    """Tell whether the global link of the minimal route to `destination` is saturated, as far as
    this switch has heard."""
    network = state.network
    row = state.counters[0].now
    ports = rule.tables.minimal[destination]
    output = sibling_port(state, port, ports[network.ports[port].switch])
    if link_type_of(network, output).kind != GLOBAL_LINK:
        # The global link is another switch's, whose news is the oldest row.
        port = wide(network.ports[output].peer)
        row = row + 1
        output = sibling_port(state, port, ports[network.ports[port].switch])
    return network.notes[row % len(network.notes), output] != 0


@inlined
def _entry_lane(rule: Piggyback, state: SimulationState, packet: int) -> int:
    """Draw a new packet's detour as Valiant's routing does, and return its entry lane."""
    return draw_detour(rule.detours, state, packet)


@inlined
def _next_hop(rule: Piggyback, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet. At its source it takes its detour if UGAL prefers that, or if the
    minimal route's global link is saturated."""
    at = position_of(state, port, lane)
    detours = (
        hop(rule.detours, at, DETOUR).among == 1
        or detour_is_cheaper(rule.detours, state, port, at)
        or _is_marked(rule, state, port, at.destination)
    )
    return simulator_hop(state, port, hop(rule.detours, at, DETOUR if detours else MINIMAL))


@kernel
def _advance(state: SimulationState, rule: Piggyback, until: int) -> None:
    """Simulate Piggyback routing up to the cycle `until`, and mark the saturated links before each
    cycle."""
    state, rule = by_reference(state), by_reference(rule)
    counters = state.counters[0]
    last = -1
    while last < counters.now < until:  # time stands still once a trace has ended
        last = counters.now
        _mark_saturated_links(rule, state)
        run_cycles(state, rule, _entry_lane, _next_hop, last + 1)


class Pb(Valiant):
    """Piggyback routing on a dragonfly."""

    is_adaptive = True

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return Piggyback as the simulator runs it. News of a saturated link takes as long as the
        mean local link."""
        tables = intact_dragonfly(self.fabric).tables
        values = self.values
        rule = Piggyback(self.rule, tables, values["factor"], values["margin"])
        usual = super().forwarding(settings)
        local_delays = usual.links_on(self.fabric).delays[~self.fabric.is_global]
        news_delay = round(local_delays.mean()) if len(local_delays) else 0
        return usual._replace(advance=_advance, rule=rule, note_rows=news_delay + 1)


def _pb(fabric: Fabric, values: Values) -> Pb:
    """Build Piggyback routing on a dragonfly, with these values of its parameters."""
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
