"""The simulator's fast path: a packet is routed once at each switch, by table."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.routing.tables import LaneRule, hop_lane, level_of
from optnet.simulator.engine import run_loop
from optnet.simulator.state import Hop, SimulationState

LEVEL_BITS = 8  # of a packet's tag; the rest is its path


class SimulatedTables(NamedTuple):
    """The forwarding tables and the lane rule, as the simulator's loop reads them."""

    ports: Array  # [path x hosts + destination, switch]
    lane_rule: LaneRule


@inlined
def entry_lane(tables: SimulatedTables, state: SimulationState, packet: int) -> int:
    """Choose a new packet's service level and path, keep both in its tag, and return the lane on
    which it leaves its host."""
    record = state.network.packets[packet]
    level = level_of(tables.lane_rule, record.source, record.destination)
    path = 0
    if len(state.sources.trace.pieces):
        unsent = state.sources.messages[record.message].unsent
        path = wide(unsent) % wide(state.sources.trace.pieces[record.message])
    record.tag = path << LEVEL_BITS | wide(level)
    return tables.lane_rule.entry_lanes[level]


@inlined
def next_hop(tables: SimulatedTables, state: SimulationState, port: int, lane: int) -> Hop:
    """Look up the output port and lane for the packet at the head of an input buffer."""
    network, rule = state.network, tables.lane_rule
    here = network.ports[port]
    packet = network.packets[network.buffers[port * state.timing.lanes + lane].head]
    path = wide(packet.tag) >> LEVEL_BITS
    level = wide(packet.tag) & (1 << LEVEL_BITS) - 1
    number = tables.ports[path * len(rule.target_class) + packet.destination, here.switch]
    kind_in = rule.port_kind[here.switch, here.number]
    kind_out = rule.port_kind[here.switch, number]
    out_lane = rule.turn_lanes[level, kind_in, kind_out]
    out_lane = wide(out_lane) + hop_lane(rule, packet.destination, here.switch)
    return Hop(wide(port - here.number + number), out_lane, 0, 1, True)


@kernel
def advance(state: SimulationState, tables: SimulatedTables, until: int) -> None:
    """Simulate a routing by table up to the cycle `until`."""
    run_loop(state, tables, entry_lane, next_hop, until, False)
