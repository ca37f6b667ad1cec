"""Stay close to an earlier routing: take back its hops and its layers wherever they fit."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.helpers.compiling.references import by_reference
from optnet.routing.search.orders.cover import PairCover, pair_layers
from optnet.routing.search.orders.route_moves import is_harmless, take_hop


@kernel
def restore_hops(cover: PairCover, ports: Array) -> None:
    """Change the search's table back to `ports` at every entry where that makes no loop and
    uncovers no pair."""
    cover = by_reference(cover)
    gained = True
    while gained:
        gained = False
        for destination, switch in np.argwhere(ports != cover.exits.T):
            channel = cover.channels.at[switch, ports[destination, switch]]
            if channel >= 0 and is_harmless(cover, destination, channel):
                take_hop(cover, destination, channel)
                gained = True


@kernel
def restore_layers(cover: PairCover, layers: Array, earlier: Array) -> None:
    """Give each pair of hosts its layer from `earlier`, if that layer covers it. `layers` is
    changed in place."""
    cover = by_reference(cover)
    for a in range(len(layers)):
        for b in range(a):
            layer = earlier[a, b]
            if layer < cover.status[0].layers and pair_layers(cover, a, b) >> layer & 1:
                layers[a, b] = layers[b, a] = layer
