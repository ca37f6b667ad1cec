"""The floor: the least slowdown of an all-to-all under any routing and any schedule.

It is the optimum of a linear program, the maximum concurrent flow, which is too slow to solve for
a large fabric. So this is the better of two proven bounds on it. One comes from cuts around parts
of the fabric, and finds a weak leaf, pod or group. The other, from the program's dual, finds
bottlenecks that are spread over the fabric.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.search.load_bounds import flow_bound

RATE_STEPS = 10_000  # to the fastest link's rate, since SciPy's flows are whole numbers
UNLIMITED = 2**30
MOST_CUT_WORK = 4e6  # cuts x channels


@lru_cache(maxsize=4)
def floor_of(fabric: Fabric) -> float:
    """Return a slowdown that no all-to-all among the computing hosts gets below."""
    ranks = ranks_by_switch(fabric)
    if np.count_nonzero(ranks) < 2:
        return 1.0
    load = flow_bound(fabric, np.outer(fabric.computes, ranks), minimal=False)
    load = max(load, _load_on_cuts(fabric, ranks))
    slowest = fabric.host_rates[fabric.computes].min()
    return float(max(1, load * slowest / (ranks.sum() - 1)))


def ranks_by_switch(fabric: Fabric) -> Array:
    """Count the computing hosts on each switch."""
    return np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)


def _load_on_cuts(fabric: Fabric, ranks: Array) -> float:
    """Return the most pairs that must share one unit of rate, on the way out of a set of leaves."""
    channels, count = fabric.channels, fabric.switch_count
    step = fabric.channel_rates.max() / RATE_STEPS
    capacities = np.ceil(fabric.channel_rates / step - 1e-9).astype(np.int32)
    leaves = np.flatnonzero(ranks)
    source, sink = count, count + 1
    load = 0.0
    for inside in islice(_neighbourhoods(fabric, leaves), int(MOST_CUT_WORK / len(capacities))):
        tails = np.append(channels.source, np.where(inside, source, leaves))
        heads = np.append(channels.target, np.where(inside, leaves, sink))
        limits = np.append(capacities, np.full(len(leaves), UNLIMITED, np.int32))
        graph = sparse.csr_matrix((limits, (tails, heads)), (count + 2, count + 2))
        rate = maximum_flow(graph, source, sink).flow_value * step
        load = max(load, ranks[leaves[inside]].sum() * ranks[leaves[~inside]].sum() / rate)
    return load


def _neighbourhoods(fabric: Fabric, leaves: Array) -> Iterator[Array]:
    """Yield masks of `leaves`: for each distance, sets within it of one leaf that cover them all.

    On a tree these are the pods of each level, and on a dragonfly+ the groups.
    """
    hops = fabric.distances[np.ix_(leaves, leaves)]
    for radius in np.unique(hops)[1:-1]:
        is_covered = np.zeros(len(leaves), bool)
        while not is_covered.all():
            inside = hops[is_covered.argmin()] <= radius
            is_covered |= inside
            if not inside.all():
                yield inside
