"""Routing by forwarding table and lane rule."""

from typing import NamedTuple

from optnet.compiled import Array, inlined, kernel
from optnet.evaluators.simulator.engine import run_cycles
from optnet.evaluators.simulator.state import State
from optnet.routing.tables import LaneRule, hop_lane, level_of


class Tables(NamedTuple):
    ports: Array
    lane_rule: LaneRule
    adaptive: bool = False


@inlined
def entry_lane(tables: Tables, state: State, packet: int) -> int:
    record = state.network.packets[packet]
    record.level = level_of(tables.lane_rule, record.source, record.destination)
    return tables.lane_rule.entry_lanes[record.level]


@inlined
def next_hop(tables: Tables, state: State, port: int, lane: int) -> tuple[int, int]:
    network, rule = state.network, tables.lane_rule
    here = network.ports[port]
    packet = network.packets[network.buffers[port * state.timing.lanes + lane].head]
    number = tables.ports[packet.destination, here.switch]
    kind_in, kind_out = (
        rule.port_kind[here.switch, here.number],
        rule.port_kind[here.switch, number],
    )
    out_lane = rule.turn_lanes[packet.level, kind_in, kind_out]
    return port - here.number + number, out_lane + hop_lane(rule, packet.destination, here.switch)


@kernel
def advance(state: State, tables: Tables, until: int) -> None:
    run_cycles(state, tables, entry_lane, next_hop, until)
