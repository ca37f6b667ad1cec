"""A move that gives the heaviest destination behind a crowded link a lane to itself."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.orders.restoring import restore_layers
from optnet.routing.search.orders.search import OrderSearch
from optnet.routing.search.orders.seeding import orders_of
from optnet.searches.space import drawn_by


def aimed(
    fabric: Fabric,
    layering: Layering,
    demand: Array,
    lanes: int,
    waits: Array,
    rng: np.random.Generator,
) -> Layering:
    """The routes stay, and a pair moves only to a layer whose order its routes climb."""
    (channel,) = drawn_by(waits.sum(axis=1, dtype=float) ** 2, rng)
    channels, ports = fabric.channels, layering.ports
    users = np.flatnonzero(ports[:, channels.source[channel]] == channels.port[channel])
    if lanes < 2 or not len(users):
        return layering
    heaviest = users[np.argmax(demand[users].sum(axis=1) * (1 + rng.random(len(users)) / 100))]
    layers, lane = layering.layer_matrix(), int(rng.integers(lanes))
    others = np.triu(lane + rng.integers(1, lanes, layers.shape)) % lanes
    wished = np.where(layers == lane, others + np.triu(others, 1).T, layers).astype(np.uint8)
    wished[heaviest] = wished[:, heaviest] = lane
    orders = orders_of(layering.on(fabric), rng)
    orders = np.resize(orders, (max(lanes, len(orders)), orders.shape[1]))
    restore_layers(OrderSearch(fabric, demand, ports, orders, True, rng).cover, layers, wished)
    moved = Layering(ports, layers)
    # The orders are mirrored, so a few of the pairs that stay may not climb theirs.
    return fit_layers(fabric, ports, layers) if moved.on(fabric).cycle else moved
