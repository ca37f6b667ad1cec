"""Misrouting with U-turns in a fat tree, after Sem-Jacobsen et al. (2006).

A packet whose way down is dead goes down another link. The switch there sends it up again, to one
switch above after the other, until one has a live link towards the destination. Those U-turns take
a lane of their own, and climb one order of the switches above, so they close no cycle.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.candidates import NO_PORT, CandidateHop, Position
from optnet.routing.local_rerouting.dead_links import (
    LocalRouting,
    LocalRule,
    local_hop,
    on_any_lane,
)
from optnet.routing.walking import Task, Walks, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import WENT_LOCAL, Hop, SimulationState

UP, DOWN = 1, -1
TURNING = 8  # a mark, from a U-turn up to the switch below the fault


class Misrouting(NamedTuple):
    ports: Array  # the table from before the faults
    homes: Array
    rise: Array  # [switch, port] -> UP, DOWN, or 0 for no link
    peer: Array  # [switch, port]
    is_below: Array  # [switch, leaf], before the faults
    alive: Array  # [switch, port]; a switch reads its own row alone
    extra_lane: int  # 1; or 0, to show that it is needed


def tree_levels(fabric: Fabric) -> Array:
    levels, channels = fabric.distances[fabric.edge_switches].min(axis=0), fabric.channels
    for flat in np.flatnonzero(levels[channels.source] == levels[channels.target])[:1]:
        raise InputError(
            "misrouting needs a fat tree, with hosts on its lowest level alone, but "
            f"{fabric.describe_channel(flat)} joins two switches of one level. Use another method."
        )
    return levels


@inlined
def hop(rule: Misrouting, at: Position, index: int) -> CandidateHop:
    port, turns = _way(rule, at.switch, at.came_by, at.destination, at.marks & TURNING != 0)
    marks = at.marks & WENT_LOCAL | (TURNING | WENT_LOCAL) * turns
    return CandidateHop(port, rule.extra_lane * turns, marks, at.tag, 1)


@inlined
def _way(
    rule: Misrouting, switch: int, port_in: int, destination: int, is_turning: bool
) -> tuple[int, bool]:
    """The port, and whether the packet is turning on it."""
    leaf, wanted = rule.homes[destination], wide(rule.ports[destination, switch])
    from_above = rule.rise[switch, port_in] == UP
    is_on_trial = is_turning and not from_above
    if switch == leaf:
        return wanted, False
    if rule.is_below[switch, leaf]:
        port = _live_port(rule, switch, DOWN, wanted, destination, leaf, NO_PORT)
        if port != NO_PORT:
            return port, is_on_trial
    if is_on_trial:
        return port_in, True
    if rule.is_below[switch, leaf] or not _has_links_up(rule, switch):
        port = _live_port(rule, switch, DOWN, NO_PORT, destination, -1, port_in)
        return port if port != NO_PORT or from_above else port_in, False
    if from_above:
        return _next_above(rule, switch, port_in, is_turning), True
    return _live_port(rule, switch, UP, wanted, destination, -1, NO_PORT), False


@inlined
def _live_port(
    rule: Misrouting, switch: int, way: int, wanted: int, destination: int, leaf: int, but_for: int
) -> int:
    """`wanted` if it will do, or else one that the destination picks; towards `leaf`, if any."""
    count = 0
    for port in range(rule.rise.shape[1]):
        if port != but_for and _will_do(rule, switch, port, way, leaf):
            if port == wanted:
                return port
            count += 1
    place = (destination * 40503 >> 8) % max(1, count)  # the table has used up its plain remainders
    for port in range(rule.rise.shape[1]):
        if port != but_for and _will_do(rule, switch, port, way, leaf):
            if place == 0:
                return port
            place -= 1
    return NO_PORT


@inlined
def _will_do(rule: Misrouting, switch: int, port: int, way: int, leaf: int) -> bool:
    leads_there = leaf < 0 or rule.is_below[rule.peer[switch, port], leaf]
    return rule.rise[switch, port] == way and rule.alive[switch, port] and leads_there


@inlined
def _has_links_up(rule: Misrouting, switch: int) -> bool:
    found = False
    for way in rule.rise[switch]:
        found |= way == UP
    return found


@inlined
def _next_above(rule: Misrouting, switch: int, port_in: int, has_come_back: bool) -> int:
    peers, best = rule.peer[switch], NO_PORT
    for port in range(len(peers)):
        is_next = peers[port] > peers[port_in] or (
            peers[port] < peers[port_in] and not has_come_back
        )
        if is_next and _will_do(rule, switch, port, UP, -1):
            best = port if best == NO_PORT or peers[port] < peers[best] else best
    return best


@inlined
def _next_hop(rule: LocalRule, state: SimulationState, port: int, lane: int) -> Hop:
    return local_hop(rule, hop, state, port, lane)


@kernel
def _advance(state: SimulationState, rule: LocalRule, until: int) -> None:
    run_cycles(state, rule, on_any_lane, _next_hop, until)


@kernel
def _walk(rule: Misrouting, task: Task, walks: Walks) -> bool:
    return walk_all(rule, hop, task, walks)


class MisroutingRouting(LocalRouting):
    walk, advance = _walk, _advance


def misrouted(before: TableRouting, known: Fabric, extra_lane: int = 1) -> MisroutingRouting:
    """The switches take the links of `known` to be alive."""
    fabric, channels = before.fabric, before.fabric.channels
    levels, ends = tree_levels(fabric), (channels.source, channels.port)
    rise, peer = np.zeros((2, fabric.switch_count, fabric.highest_port + 1), np.int32)
    rise[ends], peer[ends] = levels[channels.target] - levels[channels.source], channels.target
    is_below = fabric.distances == levels[:, None]
    tables = before.ports, fabric.host_switch, rise, peer, is_below, known.is_cabled
    return MisroutingRouting(known, "misrouting", Misrouting(*tables, extra_lane), 1 + extra_lane)
