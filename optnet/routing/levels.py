"""The levels of a fat tree or a dragonfly+, found from its cabling and its hosts alone."""

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation

MOST_LINKS_BETWEEN_LEAVES = 0.1  # as a share of the leaves' links


def leaves_of(fabric: Fabric) -> Array:
    """The switches that most hosts hang on, and those with fewer that are cabled as they are.

    A spine with a few hosts of its own is no leaf.
    """
    hosts = np.bincount(fabric.host_switch[~is_aggregation(fabric)], minlength=fabric.switch_count)
    typical = np.median(hosts[fabric.host_switch[fabric.computes]])
    full, few = (
        np.flatnonzero(2 * hosts > typical),
        np.flatnonzero((hosts > 0) & (2 * hosts <= typical)),
    )
    linked = fabric.adjacency.astype(bool).astype(float)
    common = (linked[few] @ linked[full].T).max(axis=1).toarray().ravel() if len(few) else few
    beside_a_leaf = linked[few][:, full].sum(axis=1) > 0
    return np.union1d(full, few[(2 * common > linked[few].sum(axis=1)) & ~beside_a_leaf])


def switch_levels(fabric: Fabric) -> Array:
    """[switch] -> the links between it and the nearest leaf"""
    leaves = leaves_of(fabric)
    hops = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=leaves, min_only=True)
    return hops.astype(np.int32)


def is_cluster(fabric: Fabric) -> bool:
    """Whether its hosts hang on leaves under other switches."""
    levels, channels = switch_levels(fabric), fabric.channels
    from_leaves = levels[channels.target[levels[channels.source] == 0]]
    return bool((levels == 0).sum() > 1 and (from_leaves == 0).mean() <= MOST_LINKS_BETWEEN_LEAVES)
