"""Intermediate nodes in a mesh or torus, after Gómez et al. (2006).

A source whose route is broken sends to an intermediate node, which sends on as if it were the
source. Each leg goes by dimension order on a set of lanes of its own, and a packet only ever moves
to a later set, so no cycle closes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Fabric
from optnet.routing.by_hop import HopRouting
from optnet.routing.by_table import TableRouting
from optnet.routing.candidates import NO_PORT, CandidateHop, Position
from optnet.routing.local_rerouting.broken_routes import (
    DIRECT,
    MOST_NODES,
    BrokenRoutes,
    dimension_order,
)
from optnet.routing.local_rerouting.dead_links import (
    LocalRouting,
    LocalRule,
    local_hop,
    on_any_lane,
)
from optnet.routing.tables import LaneRule
from optnet.routing.walking import Task, Walks, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import WENT_LOCAL, Hop, SimulationState

_SET_SHIFT = 3  # in a packet's marks


class Intermediate(NamedTuple):
    ports: Array  # dimension order on the whole grid
    lane_rule: LaneRule
    lanes_in_a_set: int
    sets: int
    homes: Array
    first_host: Array  # a switch's first host stands for it in the table
    via: Array  # [destination, switch] -> the next intermediate node, or DIRECT
    local_via: Array  # the same, for a packet that a switch cannot send on its way
    alive: Array  # [switch, port]


@inlined
def hop(rule: Intermediate, at: Position, index: int) -> CandidateHop:
    """A packet's tag is the host whose table it follows for now."""
    switch, port_in, destination, target = at.switch, at.came_by, at.destination, at.tag
    phase = at.marks >> _SET_SHIFT
    starts_a_leg = port_in == NO_PORT or (target != destination and rule.homes[target] == switch)
    if starts_a_leg:
        phase = 0 if port_in == NO_PORT else phase + 1
        target = _target(rule, rule.via[destination, switch], destination)
    if not rule.alive[switch, rule.ports[target, switch]]:
        phase += not starts_a_leg
        target = _target(rule, rule.local_via[destination, switch], destination)
    port, lanes = wide(rule.ports[target, switch]), rule.lane_rule
    marks = phase << _SET_SHIFT | WENT_LOCAL * (phase > 0 or target != destination)
    if switch == rule.homes[destination] and target == destination:
        return CandidateHop(port, 0, marks, target, 1)
    if phase >= rule.sets or not rule.alive[switch, port]:
        return CandidateHop(NO_PORT, 0, marks, target, 1)
    ring, first_lane = lanes.port_kind[switch, port], phase * rule.lanes_in_a_set
    # Past a dateline, the lane can no longer be told from where the packet is.
    if ring and ring == lanes.port_kind[switch, port_in] and at.lane >= first_lane:
        return CandidateHop(port, at.lane, marks, target, 1)
    lane = lanes.turn_lanes[lanes.levels[switch, rule.homes[target]], 0, ring]
    return CandidateHop(port, first_lane + wide(lane), marks, target, 1)


@inlined
def _target(rule: Intermediate, node: int, destination: int) -> int:
    return destination if node == DIRECT else wide(rule.first_host[node])


@inlined
def _next_hop(rule: LocalRule, state: SimulationState, port: int, lane: int) -> Hop:
    return local_hop(rule, hop, state, port, lane)


@kernel
def _advance(state: SimulationState, rule: LocalRule, until: int) -> None:
    run_cycles(state, rule, on_any_lane, _next_hop, until)


@kernel
def _walk(rule: Intermediate, task: Task, walks: Walks) -> bool:
    return walk_all(rule, hop, task, walks)


class IntermediateRouting(LocalRouting):
    rule: Intermediate
    kind, walk, advance = "intermediate", _walk, _advance

    def stored(self) -> dict[str, Any]:
        own = {"sets": self.rule.sets, "via": self.rule.via, "lanes": self.lanes}
        return {"fabric": self.fabric, **own}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> HopRouting:
        fabric, sets = stored["fabric"], min(stored["sets"], 1 + MOST_NODES)
        usual, last = dimension_order(fabric), fabric.switch_count - 1
        via = whole_numbers(stored["via"], "via", usual.ports.shape, np.int16, last, DIRECT)
        routing = through_nodes(fabric, usual, via, sets)
        return routing.on_lanes(stored["lanes"] or routing.lanes)


def through_nodes(
    known: Fabric, usual: TableRouting, via: Array, sets: int, local_via: Array | None = None
) -> IntermediateRouting:
    """The switches take the links of `known` to be alive."""
    tables = usual.ports, usual.lane_rule, usual.lane_rule.lane_count, sets
    nodes = via, via if local_via is None else local_via
    rule = Intermediate(*tables, known.host_switch, known.first_host, *nodes, known.is_cabled)
    return IntermediateRouting(known, "intermediate", rule, sets * rule.lanes_in_a_set)


def through_nearest_nodes(remains: Fabric) -> IntermediateRouting:
    usual = dimension_order(remains)
    broken = BrokenRoutes(remains, usual)
    return through_nodes(remains, usual, broken.via(), broken.sets)
