"""A deadlock-free routing for any cabling: a quick one, or one that is searched for a low load."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.layers.improving import Improver
from optnet.problems.lash_layers.layers.starts import minimal_start
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.updown import central_switches
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.orders.seeding import compact_switch_order

MOST_LAYERED_CHANNELS = 2048  # first fit is slow on more


def quick_routes(fabric: Fabric, demand: Array) -> Layering:
    """Balanced up*/down*, on one lane."""
    order = compact_switch_order(fabric, central_switches(fabric)[0], np.random.default_rng(0))
    return Layering(balanced_routes(fabric, demand, 1, order)[0])


def searched_routes(
    fabric: Fabric,
    demand: Array,
    lanes: int,
    work: float,
    deadline: float,
    rng: np.random.Generator,
) -> Layering:
    """`demand` is whole numbers."""
    start = quick_routes(fabric, demand)
    if not len(fabric.links):
        return start
    if len(fabric.channels.source) <= MOST_LAYERED_CHANNELS:
        shortest = fit_layers(fabric, minimal_start(fabric, demand)[0])
        if shortest.layer_count <= lanes:
            start = min(shortest, start, key=lambda one: one.on(fabric).max_load(demand))
    return Improver(fabric, demand, True, work, deadline, rng).lower_load(start, lanes, 0)
