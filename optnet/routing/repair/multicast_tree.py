"""Keep the multicast tree that runs, since every change of it cuts multicast for a moment."""

from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation
from optnet.routing.repair.subnet import completed_on_one_lane, moves_working_routes
from optnet.routing.subnet.multicast import fitting_tree, tree_roots
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import layer_of_turns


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


def with_tree_kept(subnet: SubnetRouting, old_tree: Array) -> SubnetRouting:
    """Return `subnet` with the old tree, grown to reach every switch, if that closes no loop.

    Routes to the switches themselves make room for it if they must, and routes between hosts never.
    """
    if not (old_tree & ~subnet.tree).any():
        return subnet
    fabric = subnet.fabric
    needed = links_between_hosts(fabric, old_tree)
    is_on_one_lane = subnet.is_safe_on_any_lanes
    taken = [subnet.between_hosts().on_one_lane().dependencies.turns] if is_on_one_lane else []
    # Branches for new switches start near the old tree's own turns from down to up.
    degrees = np.bincount(fabric.channels.source[old_tree], minlength=fabric.switch_count)
    root = max(tree_roots(fabric), key=lambda leaf: degrees[leaf])
    tree = fitting_tree(fabric, layer_of_turns(fabric, root, *taken), root, old_tree)
    if tree is None or (needed & ~tree).any():
        return subnet
    kept = replace(subnet, tree=tree)
    if not is_on_one_lane:
        return subnet if kept.can_deadlock() else kept
    if kept.is_safe_on_any_lanes:
        return kept
    kept = completed_on_one_lane(kept)
    return subnet if (needed & ~kept.tree).any() or moves_working_routes(subnet, kept) else kept
