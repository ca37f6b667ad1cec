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
    """Route every pair by a shortest route on one lane, spread over equal ports. The result may
    deadlock."""
    return TableRouting(
        fabric, spread_routes(fabric, lambda last_switch: nearer(fabric, last_switch))
    )


def nearer(fabric: Fabric, last_switch: int) -> Array:
    """Return the mask of the channels that lie on a shortest route to `last_switch`."""
    hops = fabric.distances[last_switch]
    return hops[fabric.channels.target] < hops[fabric.channels.source]


def spread_routes(fabric: Fabric, offered: Callable[[int], Array]) -> Array:
    """Build a table in which each switch gives each host the offered port that it has used least,
    as OpenSM does.

    `offered(switch)` is the mask of the channels that routes to that switch may take.
    """
    ports = empty_table(fabric)
    uses = np.zeros(len(fabric.channels.source), np.int64)
    counts = read_only(~is_aggregation(fabric))
    for last_switch in fabric.edge_switches:
        hosts = fabric.hosts_of(last_switch)
        take_least_used(fabric.channels, offered(last_switch), counts[hosts], uses, ports[hosts])
    return ports


def first_offered_ports(fabric: Fabric, offered: Array) -> tuple[Array, Array]:
    """Return the switches that have a channel in the mask `offered`, and the lowest such port of
    each."""
    candidates = np.flatnonzero(offered)
    switches, first = np.unique(fabric.channels.source[candidates], return_index=True)
    return switches, fabric.channels.port[candidates[first]]


@kernel
def take_least_used(
    channels: Channels, offered: Array, computes: Array, uses: Array, ports: Array
) -> None:
    """Fill in each host's row of `ports` with each switch's least used offered channel. Only hosts
    in the mask `computes` add to `uses`."""
    for host in range(len(ports)):
        for switch in range(ports.shape[1]):
            best = -1
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                if offered[channel] and (best < 0 or uses[channel] < uses[best]):
                    best = channel
            if best >= 0:
                ports[host, switch] = channels.port[best]
                if computes[host]:
                    uses[best] += 1
