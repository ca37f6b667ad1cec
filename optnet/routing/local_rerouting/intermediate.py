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
from optnet.routing.walking import Walks, WalkTask, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import WENT_LOCAL, Hop, SimulationState

_SET_SHIFT = 3  # in a packet's marks


class Intermediate(NamedTuple):
    """The tables of routing through intermediate nodes, as the compiled `hop` reads them."""

    ports: Array  # dimension order on the whole grid
    lane_rule: LaneRule
    lanes_in_a_set: int
    sets: int
    host_switch: Array
    first_host: Array  # a switch's first host stands for it in the table
    via: Array  # [destination, switch] -> the next intermediate node, or DIRECT
    local_via: Array  # the same, for a packet that a switch cannot send on its way
    alive: Array  # [switch, port]


@inlined
def hop(rule: Intermediate, at: Position, index: int) -> CandidateHop:
    """Return a packet's next hop, by dimension order towards its intermediate node or its
    destination, on the lanes of its present leg.

    A packet's tag is the host whose table it follows for now.
    """
    switch = at.switch
    port_in = at.came_by
    destination = at.destination
    target = at.tag
    phase = at.marks >> _SET_SHIFT
    starts_a_leg = port_in == NO_PORT or (
        target != destination and rule.host_switch[target] == switch
    )
    if starts_a_leg:
        phase = 0 if port_in == NO_PORT else phase + 1
        target = _target(rule, rule.via[destination, switch], destination)
    if not rule.alive[switch, rule.ports[target, switch]]:
        if not starts_a_leg:
            phase += 1
        target = _target(rule, rule.local_via[destination, switch], destination)
    port = wide(rule.ports[target, switch])
    lanes = rule.lane_rule
    marks = phase << _SET_SHIFT
    if phase > 0 or target != destination:
        marks |= WENT_LOCAL
    if switch == rule.host_switch[destination] and target == destination:
        return CandidateHop(port, 0, marks, target, 1)
    if phase >= rule.sets or not rule.alive[switch, port]:
        return CandidateHop(NO_PORT, 0, marks, target, 1)
    ring = lanes.port_kind[switch, port]
    first_lane = phase * rule.lanes_in_a_set
    # Past a dateline, the lane can no longer be told from where the packet is.
    if ring and ring == lanes.port_kind[switch, port_in] and at.lane >= first_lane:
        return CandidateHop(port, at.lane, marks, target, 1)
    lane = lanes.turn_lanes[lanes.levels[switch, rule.host_switch[target]], 0, ring]
    return CandidateHop(port, first_lane + wide(lane), marks, target, 1)


@inlined
def _target(rule: Intermediate, node: int, destination: int) -> int:
    """Return the host whose table a packet follows to reach an intermediate node, or its
    destination for DIRECT."""
    return destination if node == DIRECT else wide(rule.first_host[node])


@inlined
def _next_hop(rule: LocalRule, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet through intermediate nodes, or drop it at a dead link."""
    return local_hop(rule, hop, state, port, lane)


@kernel
def _advance(state: SimulationState, rule: LocalRule, until: int) -> None:
    """Simulate routing through intermediate nodes up to the cycle `until`."""
    run_cycles(state, rule, on_any_lane, _next_hop, until)


@kernel
def _walk(rule: Intermediate, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes through intermediate nodes; see `walk_all`."""
    return walk_all(rule, hop, task, walks)


class IntermediateRouting(LocalRouting):
    """A routing of a mesh or torus that gets round failed links through intermediate nodes."""

    rule: Intermediate
    kind = "intermediate"
    walk = _walk
    advance = _advance

    def stored(self) -> dict[str, Any]:
        """Return the fabric, the intermediate nodes and the numbers of sets and lanes, for
        saving."""
        own = {"sets": self.rule.sets, "via": self.rule.via, "lanes": self.lanes}
        return {"fabric": self.fabric, **own}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> HopRouting:
        """Make the routing again from what `stored` returned, after checking its nodes."""
        fabric = stored["fabric"]
        sets = min(stored["sets"], 1 + MOST_NODES)
        usual = dimension_order(fabric)
        last = fabric.switch_count - 1
        via = whole_numbers(stored["via"], "via", usual.ports.shape, np.int16, last, DIRECT)
        routing = through_nodes(fabric, usual, via, sets)
        return routing.on_lanes(stored["lanes"] or routing.lanes)


def through_nodes(
    known: Fabric, usual: TableRouting, via: Array, sets: int, local_via: Array | None = None
) -> IntermediateRouting:
    """Build the routing that follows `usual` through the intermediate nodes in `via`, on so many
    `sets` of lanes.

    The switches take the links of `known` to be alive. `local_via` has the nodes for a packet that
    meets a dead link on its way, by default the same.
    """
    rule = Intermediate(
        ports=usual.ports,
        lane_rule=usual.lane_rule,
        lanes_in_a_set=usual.lane_rule.lane_count,
        sets=sets,
        host_switch=known.host_switch,
        first_host=known.first_host,
        via=via,
        local_via=via if local_via is None else local_via,
        alive=known.is_cabled,
    )
    return IntermediateRouting(known, "intermediate", rule, sets * rule.lanes_in_a_set)


def through_nearest_nodes(remains: Fabric) -> IntermediateRouting:
    """Route what remains of a mesh or torus, with each broken route sent through the intermediate
    nodes that make it shortest."""
    usual = dimension_order(remains)
    broken = BrokenRoutes(remains, usual)
    return through_nodes(remains, usual, broken.via(), broken.sets)
