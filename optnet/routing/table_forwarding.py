"""The simulator's fast path: a packet is routed once at each switch, by table."""

from typing import NamedTuple

from optnet.compiling.kernels import Array, inlined, kernel, wide
from optnet.routing.tables import LaneRule, hop_lane, level_of
from optnet.simulator.engine import run_loop
from optnet.simulator.state import Hop, State


class Tables(NamedTuple):
    ports: Array
    lane_rule: LaneRule


@inlined
def entry_lane(tables: Tables, state: State, packet: int) -> int:
    record = state.network.packets[packet]
    record.tag = level_of(tables.lane_rule, record.source, record.destination)
    return tables.lane_rule.entry_lanes[record.tag]


@inlined
def next_hop(tables: Tables, state: State, port: int, lane: int) -> Hop:
    network, rule = state.network, tables.lane_rule
    here = network.ports[port]
    packet = network.packets[network.buffers[port * state.timing.lanes + lane].head]
    number = tables.ports[packet.destination, here.switch]
    kind_in = rule.port_kind[here.switch, here.number]
    kind_out = rule.port_kind[here.switch, number]
    out_lane = rule.turn_lanes[packet.tag, kind_in, kind_out]
    out_lane = wide(out_lane) + hop_lane(rule, packet.destination, here.switch)
    return Hop(wide(port - here.number + number), out_lane, 0, 1, True)


@kernel
def advance(state: State, tables: Tables, until: int) -> None:
    run_loop(state, tables, entry_lane, next_hop, until, False)
