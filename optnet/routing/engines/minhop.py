"""Shortest routes on one lane, spread over equal ports. It may deadlock."""

from collections.abc import Callable

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.network.nodes import is_aggregation
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import empty_table


def minhop(fabric: Fabric) -> TableRouting:
    return TableRouting(fabric, spread_routes(fabric, lambda home: nearer(fabric, home)))


def nearer(fabric: Fabric, home: int) -> Array:
    """For each channel, whether it lies on a shortest route to the switch `home`."""
    hops = fabric.distances[home]
    return hops[fabric.channels.target] < hops[fabric.channels.source]


def spread_routes(fabric: Fabric, offered: Callable[[int], Array]) -> Array:
    """Each switch gives each host the offered port that it has used least, as OpenSM does."""
    ports = empty_table(fabric)
    uses = np.zeros(len(fabric.channels.source), np.int64)
    counts = read_only(~is_aggregation(fabric))
    for home in fabric.edge_switches:
        hosts = fabric.hosts_of(home)
        take_least_used(fabric.channels, offered(home), counts[hosts], uses, ports[hosts])
    return ports


def first_offered_ports(fabric: Fabric, offered: Array) -> tuple[Array, Array]:
    """The switches that are offered a channel, and the lowest such port of each."""
    candidates = np.flatnonzero(offered)
    switches, first = np.unique(fabric.channels.source[candidates], return_index=True)
    return switches, fabric.channels.port[candidates[first]]


@kernel
def take_least_used(
    channels: Channels, offered: Array, computes: Array, uses: Array, ports: Array
) -> None:
    for host in range(len(ports)):
        for switch in range(ports.shape[1]):
            best = -1
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                if offered[channel] and (best < 0 or uses[channel] < uses[best]):
                    best = channel
            if best >= 0:
                ports[host, switch] = channels.port[best]
                uses[best] += computes[host]
