"""Switches that no route between hosts can pass, as a drained switch that hangs on one link."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation


def dead_ends(fabric: Fabric) -> Array:
    """Return a mask of the switches that lead to no host, and from which the only way is back.

    A switch's own aggregation node does not count as a host.
    """
    is_dead_end = np.zeros(fabric.switch_count, bool)
    neighbour_counts = np.diff(fabric.adjacency.indptr)
    if neighbour_counts.min() > 1:
        return is_dead_end
    has_hosts = np.zeros(fabric.switch_count, bool)
    has_hosts[fabric.host_switch[~is_aggregation(fabric)]] = True
    linked = fabric.adjacency.astype(bool).astype(int)
    while (is_last := (neighbour_counts <= 1) & ~has_hosts & ~is_dead_end).any():
        is_dead_end |= is_last
        neighbour_counts = neighbour_counts - linked @ is_last
    return is_dead_end
