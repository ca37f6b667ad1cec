"""Up*/down*: no route climbs towards the root after it has descended, so one lane is safe."""

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.minhop import spread_routes


def updown(fabric: Fabric, top_down: Array | None = None) -> TableRouting:
    """In `top_down`, each switch but the first has a link to one before it."""
    order = breadth_first(fabric, central_switches(fabric)[0]) if top_down is None else top_down
    ports = spread_routes(
        fabric, lambda home: legal_channels(fabric.channels, order, home, None)[0]
    )
    return TableRouting(fabric, ports)


def central_switches(fabric: Fabric) -> Array:
    """The switches that have hosts, most central first.

    A root among a fat tree's spines would shut the other spines out; a leaf keeps them all.
    """
    homes = np.unique(fabric.host_switch[fabric.computes])
    return homes[np.argsort(fabric.distances.sum(axis=1)[homes], kind="stable")]


def breadth_first(fabric: Fabric, root: int) -> Array:
    hops = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=root)
    return np.argsort(hops, kind="stable")


def updown_order(fabric: Fabric, top_down: Array) -> Array:
    """The channel order that exactly the up*/down* routes of a switch order climb."""
    depth = np.argsort(top_down)
    near, far = depth[fabric.channels.source], depth[fabric.channels.target]
    return np.where(far > near, far + near / len(depth), -(near + far / len(depth)))


@kernel
def legal_channels(
    channels: Channels, top_down: Array, home: int, usable: Array | None
) -> tuple[Array, Array]:
    """The channels of the shortest legal routes to `home`, and the switches in an order in
    which those channels lead backwards. Given the mask `usable`, they keep to those channels.

    A table cannot tell whether a packet has descended already, so a switch that can reach
    `home` by descending alone always does.
    """
    count = len(top_down)
    depth = np.empty(count, np.int64)
    hops = np.full(count, count)
    for index in range(count):
        depth[top_down[index]] = index
    order, settled = np.empty(count, np.int64), 1
    hops[home], order[0] = 0, home
    legal = np.zeros(len(channels.source), np.bool_)
    for step in range(2 * count):
        descending = step < count
        switch = top_down[count - 1 - step if descending else step - count]
        if hops[switch] < count:
            continue
        leaving = range(channels.first[switch], channels.first[switch + 1])
        for channel in leaving:
            peer = channels.target[channel]
            legal[channel] = (depth[peer] > depth[switch]) == descending
            if usable is not None:
                legal[channel] &= usable[channel]
            if legal[channel]:
                hops[switch] = min(hops[switch], hops[peer] + 1)
        for channel in leaving:
            legal[channel] &= hops[channels.target[channel]] + 1 == hops[switch] < count
        if hops[switch] < count:
            order[settled] = switch
            settled += 1
    return legal, order
