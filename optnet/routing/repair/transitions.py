"""Change a subnet's routing on one lane in steps, each of which may be uploaded in any order.

Every step routes every pair. Three facts make that possible:
- If the turns of two routings together close no cycle, they climb one order of the channels. Then
  the entries can be changed so that every mixture climbs it too.
- Two routings that both have room for one spanning tree have a routing between them, which climbs
  the orders of both: at worst it keeps to the tree. The multicast tree is such a one.
- A tree becomes any other level by level, and two trees that follow each other close no cycle.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.deadlock.dependencies import DependencyGraph
from optnet.routing.deadlock.turns import all_turns, keep_to_turns
from optnet.routing.paths import switches_of_rows
from optnet.routing.repair.subnet import usual_turns
from optnet.routing.subnet.multicast import multicast_turns, ports_along, tree_roots
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import layer_of_turns
from optnet.routing.tables import NO_ROUTE, delivering


def is_safe_change(old: SubnetRouting, new: SubnetRouting) -> bool:
    """Whether every mixture of two routings' entries and trees is free of cycles, on one lane.

    `old` may have gaps.
    """
    fabric = new.fabric
    turns = _mixed_turns(fabric, old.ports, new.ports)
    return not _has_cycle(fabric, turns | multicast_turns(fabric.channels, old.tree | new.tree))


def _mixed_turns(fabric: Fabric, old: Array, new: Array) -> Array:
    """A mask of the turns that a packet can take while each entry may be the old or the new one."""
    turns = np.zeros(fabric.channels.turn_count, bool)
    _mark_mixtures(fabric.channels, old, new, turns)
    return turns


def steps_towards(old: SubnetRouting, goal: SubnetRouting) -> Iterator[SubnetRouting]:
    """Yield routings that lead from `old` to `goal`, each a safe change from the one before.

    The last is `goal`. Both must be whole and safe on any lanes, and have the same rows.
    """
    fabric = goal.fabric
    wished = _turns_of(goal)
    here = old
    for tree in _trees_between(fabric, old.tree, goal.tree):
        needed = multicast_turns(fabric.channels, here.tree)
        if not _has_cycle(fabric, needed | wished):
            break
        needed |= multicast_turns(fabric.channels, tree)
        permitted = _climbing_turns(fabric, _channel_order(fabric, needed, wished, _turns_of(here)))
        waypoint = _kept_to_turns(replace(goal, tree=tree), permitted)
        yield from _steps_around_tree(here, waypoint)
        here = waypoint
    yield from _steps_around_tree(here, goal)


def _trees_between(fabric: Fabric, old: Array, new: Array) -> Iterator[Array]:
    """Yield spanning trees that turn `old` into `new`, a level at a time from the root down."""
    channels, root = fabric.channels, tree_roots(fabric)[0]

    def depths(tree: Array) -> Array:
        ends = channels.source[tree], channels.target[tree]
        graph = csr_array((np.ones(len(ends[0])), ends), shape=(fabric.switch_count,) * 2)
        return csgraph.dijkstra(graph, indices=root)

    before, after = depths(old), depths(new)
    old_up, new_up = (
        tree & (depth[channels.target] < depth[channels.source])
        for tree, depth in ((old, before), (new, after))
    )
    for level in np.unique(after[channels.source[new_up & ~old_up]]):
        up = np.where(after[channels.source] <= level, new_up, old_up)
        yield up | up[channels.reverse]


def _steps_around_tree(old: SubnetRouting, new: SubnetRouting) -> Iterator[SubnetRouting]:
    """Yield safe steps from `old` to `new`, whose turns must leave room for the old tree.

    If the two close a cycle together, the steps pass a routing that climbs the orders of both.
    """
    fabric = new.fabric
    before, after = _turns_of(old), _turns_of(new)
    if _has_cycle(fabric, before | after):
        needed = after | multicast_turns(fabric.channels, old.tree)
        orders = _channel_order(fabric, before, after), _channel_order(fabric, needed, before)
        between = _kept_to_turns(
            old, _climbing_turns(fabric, orders[0]) & _climbing_turns(fabric, orders[1])
        )
        yield from _steps_within_one_order(old, between)
        old = between
    yield from _steps_within_one_order(old, new)


def _kept_to_turns(subnet: SubnetRouting, permitted: Array) -> SubnetRouting:
    """Reroute a subnet so that it takes only `permitted` turns, which include those of its tree.

    A destination that cannot be reached otherwise is reached along the tree.
    """
    fabric = subnet.fabric
    ports = keep_to_turns(fabric, subnet.ports, permitted)
    stuck = (ports == NO_ROUTE).any(axis=1)
    ports[stuck] = ports_along(fabric, subnet.tree)[switches_of_rows(fabric, len(ports))[stuck]]
    return replace(subnet, ports=delivering(fabric, ports))


def _steps_within_one_order(old: SubnetRouting, new: SubnetRouting) -> Iterator[SubnetRouting]:
    """Yield safe steps between two routings whose turns together close no cycle."""
    fabric = new.fabric
    here = old
    if (old.tree & ~new.tree).any():  # A mixture of two trees could send a packet round and round.
        yield replace(old, tree=old.tree & new.tree)
        # The new tree follows in a step of its own, so that multicast is cut as briefly as can be.
        here = replace(old, tree=new.tree)
        if not np.array_equal(old.ports, new.ports):
            yield here
    position = None
    while not is_safe_change(here, new):
        if position is None:
            position = _channel_order(fabric, _turns_of(old) | _turns_of(new))
        ports = here.ports.copy()
        _take_safe_entries(fabric.channels, position, here.ports, new.ports, ports)
        here = replace(new, ports=ports)
        yield here
    yield new


def _turns_of(subnet: SubnetRouting) -> Array:
    """A mask of the turns that a subnet's routes and multicast tree take."""
    fabric = subnet.fabric
    unicast = _mixed_turns(fabric, subnet.ports, subnet.ports)
    return unicast | multicast_turns(fabric.channels, subnet.tree)


def _has_cycle(fabric: Fabric, turns: Array) -> bool:
    """Whether a mask of turns closes a cycle on one lane."""
    return bool(DependencyGraph(fabric.channels, turns[:, None].astype(np.uint32), 1).find_cycle())


def _channel_order(fabric: Fabric, *turns: Array) -> Array:
    """Give each channel its place in an order that the first mask of turns climbs.

    The further masks climb it too, as far as they can. In a cluster the turns up and then down go
    before those, so that the routes between hosts need not give way to those of the switches.
    """
    turns = turns[0], *usual_turns(fabric), *turns[1:]
    return layer_of_turns(fabric, tree_roots(fabric)[0], *turns).position[0].astype(np.int64)


def _climbing_turns(fabric: Fabric, position: Array) -> Array:
    """A mask of the turns that lead from a channel to one that comes later in an order."""
    held, wanted = all_turns(fabric.channels)
    return position[held] < position[wanted]


@kernel
def _mark_mixtures(channels: Channels, old: Array, new: Array, turns: Array) -> None:
    """Set in `turns` each turn that some mixture of the tables `old` and `new` takes."""
    for row in range(len(new)):
        for switch in range(new.shape[1]):
            for port in (old[row, switch], new[row, switch]):
                held = channels.at[switch, port]
                if held >= 0:
                    peer = channels.target[held]
                    for onward in (old[row, peer], new[row, peer]):
                        if channels.at[peer, onward] >= 0:
                            turns[channels.turn_base[held] + channels.at[peer, onward]] = True


@kernel
def _take_safe_entries(
    channels: Channels, position: Array, old: Array, new: Array, taken: Array
) -> None:
    """Copy into `taken` those entries of `new` that climb the order beside all entries of `old`.

    Such an entry's hop lies above all that lead to its switch now, and below the next hop.
    """
    arriving = np.empty(old.shape[1], np.int64)
    for row in range(len(old)):
        arriving.fill(-1)
        for switch in range(old.shape[1]):
            hop = channels.at[switch, old[row, switch]]
            if hop >= 0:
                arriving[channels.target[hop]] = max(arriving[channels.target[hop]], position[hop])
        for switch in range(old.shape[1]):
            hop = channels.at[switch, new[row, switch]]
            if hop >= 0:
                peer = channels.target[hop]
                onward = channels.at[peer, old[row, peer]]
                is_below = onward < 0 or position[hop] < position[onward]
                if is_below and arriving[switch] < position[hop]:
                    taken[row, switch] = new[row, switch]
