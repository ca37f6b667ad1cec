"""Minimal dragonfly routes: local, global, local; and the ways round failed links."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.engines.minhop import spread_routes
from optnet.routing.tables import uniform_ports

HOST, LOCAL, GLOBAL = range(3)  # kinds of port
# In local hops. Local, global, local is then shorter than two global links.
GLOBAL_LENGTH = 4


class DragonflyRoutes(NamedTuple):
    """A dragonfly's forwarding table, the kind of each port, and which routes failures have
    bent."""

    ports: Array  # [destination, switch]
    port_kind: Array
    detours: Array  # [destination, switch] -> whether failures have bent this route


def dragonfly_routes(fabric: Fabric) -> DragonflyRoutes:
    """Find a dragonfly's minimal routes, spread over equal ports, with the shortest ways round any
    failed links."""
    channels, is_global = fabric.channels, fabric.is_global
    lengths = np.where(is_global, GLOBAL_LENGTH, 1)
    ports = spread_routes(
        fabric, lambda last_switch: _on_shortest_routes(channels, lengths, last_switch)
    )
    port_kind = uniform_ports(fabric)
    port_kind[channels.source, channels.port] = np.where(is_global, GLOBAL, LOCAL)
    return DragonflyRoutes(ports, port_kind, _bent(channels, is_global, ports))


@kernel
def _on_shortest_routes(channels: Channels, lengths: Array, last_switch: int) -> Array:
    """Return the mask of the channels that lie on a shortest route to `last_switch`, where channels
    have these `lengths`."""
    count = len(channels.at)
    distance = np.full(count, 2**30)
    queued = np.zeros(count, np.bool_)
    queue = np.empty(count, np.int64)
    read = 0
    written = 1
    distance[last_switch] = 0
    queue[0] = last_switch
    while read < written:
        switch = queue[read % count]
        queued[switch] = False
        read = read + 1
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            if distance[switch] + lengths[channel] < distance[peer]:
                distance[peer] = distance[switch] + lengths[channel]
                if not queued[peer]:
                    queue[written % count] = peer
                    queued[peer] = True
                    written += 1
    offered = np.empty(len(lengths), np.bool_)
    for channel, length in enumerate(lengths):
        offered[channel] = (
            distance[channels.source[channel]] == distance[channels.target[channel]] + length
        )
    return offered


@kernel
def _bent(channels: Channels, is_global: Array, ports: Array) -> Array:
    """Return, for each [destination, switch], whether its route is bent: it has two global hops, or
    two local ones in a row."""
    bent = np.zeros(ports.shape, np.bool_)
    for host in range(len(ports)):
        for start in range(ports.shape[1]):
            channel = channels.at[start, ports[host, start]]
            global_hops = 0
            after_local = False
            while channel >= 0:
                if is_global[channel]:
                    global_hops += 1
                bent[host, start] |= global_hops > 1 or (after_local and not is_global[channel])
                after_local = not is_global[channel]
                switch = channels.target[channel]
                channel = channels.at[switch, ports[host, switch]]
    return bent
