"""The levels of a fat tree or a dragonfly+, found from its cabling and its hosts alone."""

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.network.dead_ends import dead_ends
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation

MOST_LINKS_BETWEEN_LEAVES = 0.1  # as a share of the leaves' links


def leaves_of(fabric: Fabric) -> Array:
    """Return the leaf switches: those with more than half the usual number of hosts, and those with
    fewer that are cabled as these are.

    A spine with a few hosts of its own is no leaf.
    """
    hosts = np.bincount(fabric.host_switch[~is_aggregation(fabric)], minlength=fabric.switch_count)
    usual_hosts = np.median(hosts[fabric.host_switch[fabric.computes]])
    full = np.flatnonzero(2 * hosts > usual_hosts)
    few = np.flatnonzero((hosts > 0) & (2 * hosts <= usual_hosts))
    linked = fabric.adjacency.astype(bool).astype(float)
    common = (linked[few] @ linked[full].T).max(axis=1).toarray().ravel() if len(few) else few
    ways_on = linked[few] @ ~dead_ends(fabric)
    beside_a_leaf = linked[few][:, full].sum(axis=1) > 0
    return np.union1d(full, few[(2 * common > ways_on) & ~beside_a_leaf])


def switch_levels(fabric: Fabric) -> Array:
    """Return each switch's level, which is the number of links between it and the nearest leaf."""
    leaves = leaves_of(fabric)
    hops = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=leaves, min_only=True)
    return hops.astype(np.int32)


def is_cluster(fabric: Fabric) -> bool:
    """Tell whether the fabric is like a fat tree: its hosts hang on several leaves, whose links
    nearly all lead to other switches than leaves."""
    levels = switch_levels(fabric)
    channels = fabric.channels
    leads_on = ~dead_ends(fabric)[channels.target]
    from_leaves = levels[channels.target[(levels[channels.source] == 0) & leads_on]]
    return bool((levels == 0).sum() > 1 and (from_leaves == 0).mean() <= MOST_LINKS_BETWEEN_LEAVES)
