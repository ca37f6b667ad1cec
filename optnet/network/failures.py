"""Choose links to fail."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric


def links_to_fail(fabric: Fabric, count: int, rng: np.random.Generator) -> Array:
    """Random links whose loss leaves the fabric connected."""
    spare = len(fabric.links) - fabric.switch_count + 1
    if count > spare:
        raise InputError(f"failing {count} links would split the fabric. Fail at most {spare}.")
    # Failing links in random order while skipping bridges is the reverse-delete algorithm:
    # the links that it must keep are the spanning tree of those that come last.
    order = rng.permutation(len(fabric.links))
    ends, last = np.unique(np.sort(fabric.links[order, ::2]), axis=0, return_index=True)
    graph = coo_array((last + 1.0, tuple(ends.T)), shape=(fabric.switch_count,) * 2)
    kept = csgraph.minimum_spanning_tree(graph).data.astype(int) - 1
    return np.delete(order, kept)[::-1][:count]
