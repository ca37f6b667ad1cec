"""OFAR's hops on its escape network, and the congestion management that watches it."""

from typing import Any

from optnet.compiled import inlined, wide
from optnet.simulator.adaptive.ofar_rule import Ofar
from optnet.simulator.adaptive.sensing import queued, roomiest_lane, sibling
from optnet.simulator.links import watch
from optnet.simulator.state import ESCAPING, State


@inlined
def escape_hop(rule: Ofar, state: State, port: int, packet: Any) -> tuple[int, int, int]:
    """The output, the lane and the room needed.

    A packet that joins a ring must leave a bubble, so that the ring never fills. One that turns
    round joins the ring of the other direction, and must leave one too.
    """
    switch = state.network.ports[port].switch
    output = sibling(state, port, rule.escape_ports[packet.destination, switch])
    goes_on = packet.marks & ESCAPING != 0 and output != port
    lane = rule.escape_lane or roomiest_lane(state, output, rule.local_lanes)
    return output, wide(lane), 1 if goes_on else 1 + rule.escape_bubble


@inlined
def injection_is_held(rule: Ofar, state: State, port: int) -> bool:
    """Whether all of the switch's escape lanes are fuller than the ceiling."""
    if rule.escape_ceiling == 100:
        return False
    network = state.network
    switch = network.ports[port].switch
    for index in range(rule.escape_exits.shape[1]):
        if rule.escape_exits[switch, index]:
            output = sibling(state, port, rule.escape_exits[switch, index])
            capacity = network.capacity[network.ports[output].link]
            if 100 * queued(state, output, rule.escape_lane) <= rule.escape_ceiling * capacity:
                return False
            watch(state, port, output)
    return True
