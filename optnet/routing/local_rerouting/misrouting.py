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
from optnet.routing.walking import Walks, WalkTask, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.state import WENT_LOCAL, Hop, SimulationState

UP, DOWN = 1, -1
TURNING = 8  # a mark, from a U-turn up to the switch below the fault


class Misrouting(NamedTuple):
    """A fat tree's table and shape from before its faults, with the links that are alive, as the
    compiled `hop` reads them."""

    ports: Array  # the table from before the faults
    host_switch: Array
    rise: Array  # [switch, port] -> UP, DOWN, or 0 for no link
    peer: Array  # [switch, port]
    is_below: Array  # [switch, leaf], before the faults
    alive: Array  # [switch, port]; a switch reads its own row alone
    extra_lane: int  # 1; or 0, to show that it is needed


def tree_levels(fabric: Fabric) -> Array:
    """Return each switch's distance from the nearest switch with hosts. A fabric with a link inside
    one level is no fat tree, and is refused."""
    levels = fabric.distances[fabric.edge_switches].min(axis=0)
    channels = fabric.channels
    level_links = np.flatnonzero(levels[channels.source] == levels[channels.target])
    if len(level_links):
        flat = level_links[0]
        raise InputError(
            "misrouting needs a fat tree, with hosts on its lowest level alone, but "
            f"{fabric.describe_channel(flat)} joins two switches of one level. Use another method."
        )
    return levels


@inlined
def hop(rule: Misrouting, at: Position, index: int) -> CandidateHop:
    """Return a packet's next hop: by the old table where that is alive, and else round the fault,
    with U-turns on the extra lane."""
    port, turns = _choose_port(rule, at.switch, at.came_by, at.destination, at.marks & TURNING != 0)
    if turns:
        return CandidateHop(port, rule.extra_lane, TURNING | WENT_LOCAL, at.tag, 1)
    return CandidateHop(port, 0, at.marks & WENT_LOCAL, at.tag, 1)


@inlined
def _choose_port(
    rule: Misrouting, switch: int, port_in: int, destination: int, is_turning: bool
) -> tuple[int, bool]:
    """Choose a packet's output port, or NO_PORT if it is stuck. Return that, and whether the hop is
    part of a U-turn."""
    leaf = rule.host_switch[destination]
    wanted = wide(rule.ports[destination, switch])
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
    """Return a live port other than `but_for` that goes UP or DOWN as `way` says, and towards
    `leaf` unless that is -1.

    It is `wanted` if that will do, or else one that the destination picks, or NO_PORT if there is
    none.
    """
    count = 0
    for port in range(rule.rise.shape[1]):
        if port != but_for and _is_usable(rule, switch, port, way, leaf):
            if port == wanted:
                return port
            count += 1
    place = (destination * 40503 >> 8) % max(1, count)  # the table has used up its plain remainders
    for port in range(rule.rise.shape[1]):
        if port != but_for and _is_usable(rule, switch, port, way, leaf):
            if place == 0:
                return port
            place -= 1
    return NO_PORT


@inlined
def _is_usable(rule: Misrouting, switch: int, port: int, way: int, leaf: int) -> bool:
    """Tell whether a port is alive, goes UP or DOWN as `way` says, and leads to a switch above
    `leaf`, unless that is -1."""
    leads_there = leaf < 0 or rule.is_below[rule.peer[switch, port], leaf]
    return rule.rise[switch, port] == way and rule.alive[switch, port] and leads_there


@inlined
def _has_links_up(rule: Misrouting, switch: int) -> bool:
    """Tell whether a switch had any link upwards before the faults."""
    found = False
    for way in rule.rise[switch]:
        found |= way == UP
    return found


@inlined
def _next_above(rule: Misrouting, switch: int, port_in: int, has_come_back: bool) -> int:
    """Return the live port to the next switch above that a U-turn should try, in the order of their
    numbers, or NO_PORT.

    The first try is the lowest other than the one that the packet came from. Once it has come back,
    only higher ones remain.
    """
    peers = rule.peer[switch]
    best = NO_PORT
    for port in range(len(peers)):
        is_next = peers[port] > peers[port_in] or (
            peers[port] < peers[port_in] and not has_come_back
        )
        if is_next and _is_usable(rule, switch, port, UP, -1):
            best = port if best == NO_PORT or peers[port] < peers[best] else best
    return best


@inlined
def _next_hop(rule: LocalRule, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet with U-turns round faults, or drop it at a dead link."""
    return local_hop(rule, hop, state, port, lane)


@kernel
def _advance(state: SimulationState, rule: LocalRule, until: int) -> None:
    """Simulate misrouting up to the cycle `until`."""
    run_cycles(state, rule, on_any_lane, _next_hop, until)


@kernel
def _walk(rule: Misrouting, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes of misrouting; see `walk_all`."""
    return walk_all(rule, hop, task, walks)


class MisroutingRouting(LocalRouting):
    """A fat tree's routing that gets round failed links by U-turns."""

    walk = _walk
    advance = _advance


def misrouted(before: TableRouting, known: Fabric, extra_lane: int = 1) -> MisroutingRouting:
    """Build the routing that follows the tables from `before` the faults, with U-turns round dead
    links. The switches take the links of `known` to be alive."""
    fabric = before.fabric
    channels = before.fabric.channels
    levels = tree_levels(fabric)
    ends = (channels.source, channels.port)
    rise, peer = np.zeros((2, fabric.switch_count, fabric.highest_port + 1), np.int32)
    rise[ends] = levels[channels.target] - levels[channels.source]
    peer[ends] = channels.target
    is_below = fabric.distances == levels[:, None]
    rule = Misrouting(
        before.ports, fabric.host_switch, rise, peer, is_below, known.is_cabled, extra_lane
    )
    return MisroutingRouting(known, "misrouting", rule, 1 + extra_lane)
