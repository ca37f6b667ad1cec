"""Routing-contained partitions under one up*/down* order, after UDFlex (Solheim et al., 2007).

A partition owns hosts and links, and the routes between its hosts use no other link. A switch is
a crossbar, so partitions may meet in one.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.engines.minhop import take_least_used
from optnet.routing.engines.updown import legal_channels


class JobPartition(NamedTuple):
    """The hosts and the links that one job owns."""

    hosts: Array
    channels: Array  # a mask, with both directions of each link


def find_partition(
    fabric: Fabric, top_down: Array, free_hosts: Array, free_channels: Array, size: int
) -> JobPartition | None:
    """Find `size` free hosts and free links that connect them, or return None if there are none.

    The partition is grown downwards from one root: that which has the fewest free hosts below it,
    but enough.
    """
    channels = fabric.channels
    host_switches = fabric.host_switch
    count = fabric.switch_count
    depth = np.argsort(top_down)
    supply = np.bincount(host_switches[free_hosts], minlength=count)
    capacity = np.bincount(host_switches[fabric.computes], minlength=count)
    is_open = (supply > 0) | (capacity == 0)
    descends = free_channels & (depth[channels.target] > depth[channels.source])
    order, entry = _best_tree(
        channels, descends & is_open[channels.target], supply, top_down[is_open[top_down]], size
    )
    if not len(order):
        return None
    turn = np.full(count, count)
    turn[order] = np.arange(len(order))
    hosts = np.argsort(np.where(free_hosts, turn[host_switches], count), kind="stable")[:size]
    held = np.bincount(host_switches[hosts], minlength=count)
    owned = np.zeros(len(descends), bool)
    is_member = held > 0
    for switch in order[:0:-1]:
        if is_member[switch]:
            owned[entry[switch]] = is_member[channels.source[entry[switch]]] = True
    owned |= free_channels & (held[channels.source] > 0) & (held[channels.target] > 0)
    owned |= owned[channels.reverse]
    _add_uplinks(fabric, held / capacity.clip(1), capacity, free_channels, owned)
    return JobPartition(np.sort(hosts), owned)


def _add_uplinks(fabric: Fabric, shares: Array, capacity: Array, free: Array, owned: Array) -> None:
    """Add free links upwards to the mask `owned`, until the partition has as large a share of each
    switch's links upwards as of the hosts or links below it.

    In a fat tree, one root would otherwise leave each leaf a single uplink.
    """
    channels = fabric.channels
    level = fabric.distances[capacity > 0].min(axis=0)
    rises = level[channels.target] - level[channels.source]
    for height in range(level[channels.source[owned]].max(initial=0)):
        for switch in np.unique(channels.source[owned & (level[channels.source] == height)]):
            own = np.arange(*channels.first[switch : switch + 2])
            below = own[rises[own] < 0]
            above = own[rises[own] > 0]
            share = owned[below].mean() if height else shares[switch]
            lacking = max(0, int(share * len(above)) - owned[above].sum())
            added = above[free[above] & ~owned[above]][:lacking]
            owned[added] = owned[channels.reverse[added]] = True


@kernel
def _best_tree(
    channels: Channels, usable: Array, supply: Array, roots: Array, size: int
) -> tuple[Array, Array]:
    """Find the root with the fewest free hosts below it, but at least `size`. Return its tree's
    switches, breadth first, and the channel into each switch.

    The lowest root wins a tie. Without any such root, the list of switches is empty.
    """
    order, entry = np.empty(len(supply), np.int64), np.empty(len(supply), np.int64)
    best = (order[:0].copy(), entry.copy())
    fewest = supply.sum() + 1
    seen_from = np.full(len(supply), -1)
    for root in roots[::-1]:
        order[0] = root
        count = 1
        done = 0
        hosts = 0
        while done < count and hosts < fewest:
            switch = order[done]
            done = done + 1
            hosts += supply[switch]
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                below = channels.target[channel]
                if usable[channel] and seen_from[below] != root:
                    seen_from[below] = root
                    entry[below] = channel
                    order[count] = below
                    count += 1
        if size <= hosts < fewest:
            best = (order[:count].copy(), entry.copy())
            fewest = hosts
    return best


def contained_routes(
    fabric: Fabric, top_down: Array, partition: JobPartition, ports: Array
) -> Array:
    """Return a copy of the table with new routes to the partition's hosts. Those from inside the
    partition keep to its links.

    All obey the up*/down* order, so the whole fabric stays safe on one lane.
    """
    channels = fabric.channels
    ports = ports.copy()
    uses = np.zeros(len(channels.source), np.int64)
    host_switches = fabric.host_switch[partition.hosts]
    for last_switch in np.unique(host_switches):
        inside, _ = legal_channels(channels, top_down, last_switch, partition.channels)
        is_outside = np.bincount(channels.source[inside], minlength=fabric.switch_count) == 0
        offered, _ = legal_channels(
            channels, top_down, last_switch, inside | is_outside[channels.source]
        )
        hosts = partition.hosts[host_switches == last_switch]
        rows = ports[hosts]
        take_least_used(channels, offered, fabric.computes[hosts], uses, rows)
        ports[hosts] = rows
    return ports
