"""Tables of several paths for the annealer to start from."""

import math

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.layers.improving import Improver
from optnet.problems.lash_layers.layers.starts import one_lane_start
from optnet.routing.layering import Layering
from optnet.routing.search.weights import whole_weights
from optnet.routing.tables import delivering
from optnet.routing.trees import pair_demand


def with_siblings_routes(fabric: Fabric, ports: Array, paths: int) -> Array:
    """The hosts of a switch form groups, and each host's paths are the routes to its group.

    That takes no new turn, and keeps a perfect tree perfect. Since a group's flows share all their
    links or none, a flow's parts are slowed together, which costs the least bandwidth.
    """
    like = np.tile(np.arange(fabric.host_count), (paths, 1))
    kinds = 2 * fabric.host_switch + fabric.computes
    for kind in np.unique(kinds):
        hosts = np.flatnonzero(kinds == kind)
        for group in np.array_split(hosts, max(1, len(hosts) // paths)):
            like[:, group] = [np.roll(group, -path) for path in range(paths)]
    return delivering(fabric, ports[like])


def balanced_on_one_lane(fabric: Fabric, work: float, rng: np.random.Generator) -> Array:
    """Far from a tree, the search over channel orders finds turns that the annealer cannot."""
    demand = whole_weights([pair_demand(fabric)]).demand
    start = Layering(one_lane_start(fabric, demand, rng))
    return Improver(fabric, demand, True, work, math.inf, rng).lower_load(start, 1, 0).ports
