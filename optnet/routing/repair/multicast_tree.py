"""Keep the multicast tree that runs, since every change of it cuts multicast for a moment."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation
from optnet.routing.deadlock.turns import layer_with
from optnet.routing.repair.subnet import completions_around, moves_working_routes
from optnet.routing.subnet.multicast import fitting_tree, tree_roots
from optnet.routing.subnet.routing import SubnetRouting


def links_between_hosts(fabric: Fabric, tree: Array) -> Array:
    """Return the channels of a tree, or of its parts, that have hosts on both sides.

    No group's packets take the others.
    """
    channels, tree = fabric.channels, tree.copy()
    has_hosts = np.zeros(fabric.switch_count, bool)
    has_hosts[fabric.host_switch[~is_aggregation(fabric)]] = True
    while True:
        degrees = np.bincount(channels.source[tree], minlength=fabric.switch_count)
        is_tip = (degrees == 1) & ~has_hosts
        if not is_tip.any():
            return tree
        tree &= ~(is_tip[channels.source] | is_tip[channels.target])


def with_tree_kept(
    subnet: SubnetRouting,
    old_tree: Array,
    is_as_good: Callable[[SubnetRouting], bool] = lambda _: False,
) -> SubnetRouting:
    """Return `subnet` with the old tree, grown to reach every switch, if that closes no loop.

    Routes to the switches themselves make room for it if they must. Routes between hosts do so
    only if the result `is_as_good` as `subnet`.
    """
    if not (old_tree & ~subnet.tree).any():
        return subnet
    fabric = subnet.fabric
    needed = links_between_hosts(fabric, old_tree)
    root = tree_roots(fabric)[0]
    tree = fitting_tree(fabric, layer_with(fabric), root, old_tree)
    if tree is not None and not (needed & ~tree).any():
        kept = replace(subnet, tree=tree)
        if _is_as_safe(kept, subnet):
            return kept
    if not (needed & ~subnet.tree).any() or not subnet.is_safe_on_any_lanes:
        return subnet
    for kept in completions_around(subnet, needed):
        if not moves_working_routes(subnet, kept) or is_as_good(kept):
            return kept
    return subnet


def _is_as_safe(changed: SubnetRouting, subnet: SubnetRouting) -> bool:
    """Whether `changed` is free of deadlock, and on any lanes if `subnet` is."""
    if subnet.is_safe_on_any_lanes:
        return changed.is_safe_on_any_lanes
    return not changed.can_deadlock()
