"""Intermediate nodes in a mesh or torus, after Gómez et al. (2006).

A source whose route is broken sends to an intermediate node, which sends on as if it were the
source. Each leg goes by dimension order on a set of lanes of its own, and a packet only ever moves
to a later set, so no cycle closes.
"""

from typing import NamedTuple

import numpy as np

from optnet.compiled import Array, inlined, kernel, wide
from optnet.network.fabric import Fabric
from optnet.routing.local.walking import NO_PORT, Ends, Heading, Walks, cabled_ports, walk_all
from optnet.routing.tables import LaneRule, Routing

DIRECT = -1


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


def intermediate(routing: Routing, known: Fabric, via: Array, sets: int) -> Intermediate:
    """The switches take the links of `known` to be alive."""
    tables = routing.ports, routing.lane_rule, routing.lane_rule.lane_count, sets
    via = via.astype(np.int16)
    return Intermediate(*tables, known.host_switch, known.first_host, via, via, cabled_ports(known))


@inlined
def turn(
    rule: Intermediate, switch: int, port_in: int, destination: int, heading: Heading
) -> tuple[int, Heading]:
    """The phase is the set of lanes."""
    phase, target = heading.phase, heading.target
    starts_a_leg = port_in == NO_PORT or (target != destination and rule.homes[target] == switch)
    if starts_a_leg:
        phase = 0 if port_in == NO_PORT else phase + 1
        target = _target(rule, rule.via[destination, switch], destination)
    if not rule.alive[switch, rule.ports[target, switch]]:
        phase += not starts_a_leg
        target = _target(rule, rule.local_via[destination, switch], destination)
    port, lanes = wide(rule.ports[target, switch]), rule.lane_rule
    if switch == rule.homes[destination] and target == destination:
        return port, Heading(0, phase, target)
    if phase >= rule.sets or not rule.alive[switch, port]:
        return NO_PORT, heading
    ring, first_lane = lanes.port_kind[switch, port], phase * rule.lanes_in_a_set
    # Past a dateline, the lane can no longer be told from where the packet is.
    if ring and ring == lanes.port_kind[switch, port_in] and heading.lane >= first_lane:
        return port, Heading(heading.lane, phase, target)
    lane = lanes.turn_lanes[lanes.levels[switch, rule.homes[target]], 0, ring]
    return port, Heading(first_lane + wide(lane), phase, target)


@inlined
def _target(rule: Intermediate, node: int, destination: int) -> int:
    return destination if node == DIRECT else wide(rule.first_host[node])


@kernel
def walk(rule: Intermediate, ends: Ends, walks: Walks) -> int:
    return walk_all(rule, turn, ends, walks)
