"""Up*/down*: no route climbs towards the root after it has descended, so one lane is safe."""

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.minhop import spread_routes


def updown(fabric: Fabric, top_down: Array | None = None) -> TableRouting:
    """Route a fabric by up*/down* on one lane, by default from its most central switch.

    `top_down` is an order of the switches, in which each but the first has a link to one before it.
    """
    order = breadth_first(fabric, central_switches(fabric)[0]) if top_down is None else top_down
    ports = spread_routes(
        fabric, lambda last_switch: legal_channels(fabric.channels, order, last_switch, None)[0]
    )
    return TableRouting(fabric, ports)


def central_switches(fabric: Fabric) -> Array:
    """Return the switches that have computing hosts, the most central first.

    A root among a fat tree's spines would shut the other spines out; a leaf keeps them all.
    """
    switches = np.unique(fabric.host_switch[fabric.computes])
    return switches[np.argsort(fabric.distances.sum(axis=1)[switches], kind="stable")]


def breadth_first(fabric: Fabric, root: int) -> Array:
    """Return all switches in the order of their distance from `root`."""
    hops = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=root)
    return np.argsort(hops, kind="stable")


def updown_order(fabric: Fabric, top_down: Array) -> Array:
    """Return a sort key for each channel, such that a route is legal under up*/down* on `top_down`
    exactly if its keys rise."""
    depth = np.argsort(top_down)
    near, far = depth[fabric.channels.source], depth[fabric.channels.target]
    return np.where(far > near, far + near / len(depth), -(near + far / len(depth)))


@kernel
def legal_channels(
    channels: Channels, top_down: Array, last_switch: int, usable: Array | None
) -> tuple[Array, Array]:
    """Find the shortest up*/down* routes to `last_switch`. Return the mask of their channels, and
    the switches in an order in which those channels lead backwards.

    Given the mask `usable`, the routes keep to those channels. A table cannot tell whether a packet
    has descended already, so a switch that can reach `last_switch` by descending alone always does.
    """
    count = len(top_down)
    depth = np.empty(count, np.int64)
    hops = np.full(count, count)
    for index in range(count):
        depth[top_down[index]] = index
    order = np.empty(count, np.int64)
    settled = 1
    hops[last_switch] = 0
    order[0] = last_switch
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
