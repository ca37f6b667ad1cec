"""One spanning tree for all multicast groups, and the dependencies that multicast adds.

A tree is a mask of channels. A packet that arrives on one of them may leave on every other.
"""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.deadlock.acyclic import ABSENT, PRESENT, Layers, make_room
from optnet.routing.deadlock.dependencies import DependencyGraph
from optnet.routing.deadlock.turns import all_turns, layer_with
from optnet.routing.levels import leaves_of
from optnet.routing.tables import LaneRule

ROOTS_TRIED = 8


def tree_roots(fabric: Fabric) -> Array:
    """The most central leaves, which are the switches to try as the root of a multicast tree.

    Around a leaf, turns from down to up close no cycle in a fat tree.
    """
    leaves = leaves_of(fabric)
    return leaves[np.argsort(fabric.distances[leaves].sum(axis=1), kind="stable")[:ROOTS_TRIED]]


def shortest_tree(fabric: Fabric, root: int) -> Array:
    """A spanning tree of shortest paths from the switch `root`."""
    tree = fitting_tree(fabric, layer_with(fabric), root)
    assert tree is not None
    return tree


def fitting_tree(
    fabric: Fabric, layer: Layers, root: int, preferred: Array | None = None
) -> Array | None:
    """Grow a tree breadth first, by links whose turns close no cycle, and add those to `layer`.

    The channels of the mask `preferred` are taken first. The result is None if a switch is left
    out.
    """
    tree = np.zeros(len(fabric.channels.source), bool)
    first = np.ones_like(tree) if preferred is None else preferred.copy()
    layer = layer._replace(added=np.empty(2 * fabric.highest_port, np.int64))
    return tree if _grow_tree(fabric.channels, layer, int(root), first, tree) else None


def multicast_turns(channels: Channels, tree: Array) -> Array:
    """A mask of the turns that a multicast packet can take along a tree."""
    held, wanted = all_turns(channels)
    return tree[held] & tree[wanted] & (wanted != channels.reverse[held])


def multicast_dependencies(
    fabric: Fabric, tree: Array, rule: LaneRule, level: int
) -> DependencyGraph:
    """The dependencies of multicast along a tree, on the SL `level`.

    Any host may send, so a channel is held on the lane of every way into its switch.
    """
    channels, lanes = fabric.channels, rule.turn_lanes[level]
    turns = np.flatnonzero(multicast_turns(channels, tree))
    held, wanted = (ends[turns] for ends in all_turns(channels))
    kind = rule.port_kind[channels.source, channels.port]
    onward = np.uint32(1) << lanes[kind[channels.reverse[held]], kind[wanted]]
    holding = np.where(tree, np.uint32(1) << lanes[0, kind], 0).astype(np.uint32)
    np.bitwise_or.at(holding, wanted, onward)
    waits = np.zeros((channels.turn_count, rule.lane_count), np.uint32)
    waits[turns] = (holding[held, None] >> np.arange(rule.lane_count) & 1) * onward[:, None]
    return DependencyGraph(channels, waits, int(np.bitwise_or.reduce(holding)))


def ports_along(fabric: Fabric, tree: Array) -> Array:
    """The port for each [target switch, switch] on the route that keeps to the tree."""
    ports = np.zeros((fabric.switch_count,) * 2, np.uint8)
    _fill_ports_along(fabric.channels, tree, ports)
    return ports


@kernel
def _fill_ports_along(channels: Channels, tree: Array, table: Array) -> None:
    """Fill the zeroed `table` for `ports_along`, by a walk of the tree from each target."""
    queue = np.empty(len(table), np.int32)
    for target in range(len(table)):
        queue[0], found = target, 1
        for done in range(len(table)):
            for channel in range(channels.first[queue[done]], channels.first[queue[done] + 1]):
                peer = channels.target[channel]
                if tree[channel] and peer != target and table[target, peer] == 0:
                    table[target, peer] = channels.port[channels.reverse[channel]]
                    queue[found] = peer
                    found += 1


@kernel
def _grow_tree(channels: Channels, layer: Layers, root: int, preferred: Array, tree: Array) -> bool:
    """Fill the mask `tree` for `fitting_tree`, and return whether it reaches every switch."""
    count = len(channels.at)
    joined, queue = np.zeros(count, np.bool_), np.empty(count, np.int32)
    joined[root], queue[0], found = True, root, 1
    done = np.zeros(2, np.int64)  # how many switches tried their preferred links, and the others
    while done[1] < found < count:
        tier = 0 if done[0] < found else 1
        switch = queue[done[tier]]
        done[tier] += 1
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            offered = not joined[peer] and preferred[channel] == (tier == 0)
            if offered and _add_branch(channels, layer, tree, channel):
                tree[channel] = tree[channels.reverse[channel]] = joined[peer] = True
                queue[found] = peer
                found += 1
    return found == count


@inlined
def _add_branch(channels: Channels, layer: Layers, tree: Array, channel: int) -> bool:
    """Add to `layer` the turns between a new link and the tree's other links at its switch.

    If one of them would close a cycle, add none and return False.
    """
    switch, turns, added = channels.source[channel], layer.turns[0], 0
    for other in range(channels.first[switch], channels.first[switch + 1]):
        for way in range(2 if tree[other] else 0):
            held = channels.reverse[other if way else channel]
            wanted = channel if way else other
            turn = channels.turn_base[held] + wanted
            if turns[turn] == PRESENT:
                continue
            if not make_room(channels, layer, 0, held, wanted):
                for index in range(added):
                    turns[layer.added[index]] = ABSENT
                return False
            turns[turn], layer.added[added] = PRESENT, turn
            added += 1
    return True
