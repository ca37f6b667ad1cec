"""UGAL with local information: the source switch weighs the minimal route against one of
Valiant's, each by its length times the queue of its first hop."""

from optnet.helpers.compiling.kernels import inlined, kernel, wide
from optnet.routing.adaptive.valiant import DETOUR, MINIMAL, Detours, Valiant, draw_detour, hop
from optnet.routing.candidates import Position, block_of, position_of, simulator_hop
from optnet.routing.parameters import RoutingKind, RoutingParameter
from optnet.simulator.engine import run_cycles
from optnet.simulator.links import watch
from optnet.simulator.sensing import backlog_of, sibling_port
from optnet.simulator.state import HOST_LINK, Hop, SimulationState

PARAMETERS = {
    "offset": RoutingParameter(0, (0, 1, 2, 4, 8, 16)),
    "weight": RoutingParameter(100, (25, 50, 75, 100, 150, 200)),
}


@inlined
def detour_is_cheaper(rule: Detours, state: SimulationState, port: int, at: Position) -> bool:
    """Tell whether a packet's detour costs less than its minimal route, with UGAL's weight and
    offset."""
    short, long = _cost(rule, state, port, at, MINIMAL), _cost(rule, state, port, at, DETOUR)
    return 100 * (short - rule.offset) > rule.weight * long


@inlined
def _cost(rule: Detours, state: SimulationState, port: int, at: Position, index: int) -> int:
    """Return UGAL's cost of the route that starts with candidate `index`: the backlog at its first
    output, times its length in links."""
    ports = state.network.ports
    step = hop(rule, at, index)
    output = sibling_port(state, port, step.port)
    backlog = 0
    links = 0
    watch(state, port, output)
    for lane in range(block_of(state, 0)[1]):
        backlog += backlog_of(state, output, lane)
    while backlog and ports[output].link != HOST_LINK:
        port = wide(ports[output].peer)
        links = links + 1
        there = wide(ports[port].switch), wide(ports[port].number)
        step = hop(rule, Position(*there, step.lane, at.destination, step.marks, at.tag), 0)
        output = sibling_port(state, port, step.port)
    return backlog * links


@inlined
def _next_hop(rule: Detours, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet. At its source it takes the cheaper of its detour and the minimal
    route, and then keeps to that."""
    at = position_of(state, port, lane)
    detours = hop(rule, at, DETOUR).among == 1 or detour_is_cheaper(rule, state, port, at)
    return simulator_hop(state, port, hop(rule, at, DETOUR if detours else MINIMAL))


@kernel
def _advance(state: SimulationState, rule: Detours, until: int) -> None:
    """Simulate UGAL up to the cycle `until`."""
    run_cycles(state, rule, draw_detour, _next_hop, until)


class Ugal(Valiant):
    """The routing that chooses between the minimal route and a random detour, by the queues at the
    source's switch."""

    is_adaptive = True
    advance = _advance


UGAL = RoutingKind(
    lambda fabric, values: Ugal.on(fabric, "ugal", values, choices=2, **values), PARAMETERS
)
