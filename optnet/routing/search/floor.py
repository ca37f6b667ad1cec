"""The floor: the least slowdown of an all-to-all under any routing and any schedule."""

from functools import lru_cache

import numpy as np

from optnet.network.fabric import Fabric
from optnet.routing.search.load_bounds import flow_bound


@lru_cache(maxsize=4)
def floor_of(fabric: Fabric) -> float:
    """Return a slowdown that no all-to-all among the computing hosts gets below."""
    below = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
    slowest = fabric.host_rates[fabric.computes].min()
    load = flow_bound(fabric, np.outer(fabric.computes, below), minimal=False)
    return float(max(1, load * slowest / max(1, below.sum() - 1)))
