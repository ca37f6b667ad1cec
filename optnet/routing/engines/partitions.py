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
    hosts: Array
    channels: Array  # a mask, with both directions of each link


def find_partition(
    fabric: Fabric, top_down: Array, free_hosts: Array, free_channels: Array, size: int
) -> JobPartition | None:
    """Grown downwards from one root: that which has the fewest free hosts below it, but enough."""
    channels, homes, count = fabric.channels, fabric.host_switch, fabric.switch_count
    depth = np.argsort(top_down)
    supply, capacity = (
        np.bincount(homes[mask], minlength=count) for mask in (free_hosts, fabric.computes)
    )
    is_open = (supply > 0) | (capacity == 0)
    descends = free_channels & (depth[channels.target] > depth[channels.source])
    order, entry = _best_tree(
        channels, descends & is_open[channels.target], supply, top_down[is_open[top_down]], size
    )
    if not len(order):
        return None
    turn = np.full(count, count)
    turn[order] = np.arange(len(order))
    hosts = np.argsort(np.where(free_hosts, turn[homes], count), kind="stable")[:size]
    held, owned = np.bincount(homes[hosts], minlength=count), np.zeros(len(descends), bool)
    is_member = held > 0
    for switch in order[:0:-1]:
        if is_member[switch]:
            owned[entry[switch]] = is_member[channels.source[entry[switch]]] = True
    owned |= free_channels & (held[channels.source] > 0) & (held[channels.target] > 0)
    owned |= owned[channels.reverse]
    _add_uplinks(fabric, held / capacity.clip(1), capacity, free_channels, owned)
    return JobPartition(np.sort(hosts), owned)


def _add_uplinks(fabric: Fabric, shares: Array, capacity: Array, free: Array, owned: Array) -> None:
    """In a fat tree, one root would leave each leaf a single uplink. So a partition takes as large
    a share of a switch's links upwards as it has of those below it."""
    channels = fabric.channels
    level = fabric.distances[capacity > 0].min(axis=0)
    rises = level[channels.target] - level[channels.source]
    for height in range(level[channels.source[owned]].max(initial=0)):
        for switch in np.unique(channels.source[owned & (level[channels.source] == height)]):
            own = np.arange(*channels.first[switch : switch + 2])
            below, above = own[rises[own] < 0], own[rises[own] > 0]
            share = owned[below].mean() if height else shares[switch]
            lacking = max(0, int(share * len(above)) - owned[above].sum())
            added = above[free[above] & ~owned[above]][:lacking]
            owned[added] = owned[channels.reverse[added]] = True


@kernel
def _best_tree(
    channels: Channels, usable: Array, supply: Array, roots: Array, size: int
) -> tuple[Array, Array]:
    """Its switches, breadth first, and the channel into each. The lowest root wins a tie."""
    order, entry = np.empty(len(supply), np.int64), np.empty(len(supply), np.int64)
    best, fewest, seen_from = (
        (order[:0].copy(), entry.copy()),
        supply.sum() + 1,
        np.full(len(supply), -1),
    )
    for root in roots[::-1]:
        order[0], count, done, hosts = root, 1, 0, 0
        while done < count and hosts < fewest:
            switch, done = order[done], done + 1
            hosts += supply[switch]
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                below = channels.target[channel]
                if usable[channel] and seen_from[below] != root:
                    seen_from[below], entry[below], order[count] = root, channel, below
                    count += 1
        if size <= hosts < fewest:
            best, fewest = (order[:count].copy(), entry.copy()), hosts
    return best


def contained_routes(
    fabric: Fabric, top_down: Array, partition: JobPartition, ports: Array
) -> Array:
    """The table with new routes to the partition's hosts, from all switches.

    They all obey the orientation, so the whole fabric stays safe on one lane.
    """
    channels, ports = fabric.channels, ports.copy()
    uses, homes = np.zeros(len(channels.source), np.int64), fabric.host_switch[partition.hosts]
    for home in np.unique(homes):
        inside, _ = legal_channels(channels, top_down, home, partition.channels)
        is_outside = np.bincount(channels.source[inside], minlength=fabric.switch_count) == 0
        offered, _ = legal_channels(channels, top_down, home, inside | is_outside[channels.source])
        hosts = partition.hosts[homes == home]
        rows = ports[hosts]
        take_least_used(channels, offered, fabric.computes[hosts], uses, rows)
        ports[hosts] = rows
    return ports
