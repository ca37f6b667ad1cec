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
    ports: Array  # [destination, switch]
    port_kind: Array
    detours: Array  # [destination, switch] -> whether failures have bent this route


def dragonfly_routes(fabric: Fabric) -> DragonflyRoutes:
    channels, is_global = fabric.channels, fabric.is_global
    lengths = np.where(is_global, GLOBAL_LENGTH, 1)
    ports = spread_routes(fabric, lambda home: _on_shortest_routes(channels, lengths, home))
    port_kind = uniform_ports(fabric)
    port_kind[channels.source, channels.port] = np.where(is_global, GLOBAL, LOCAL)
    return DragonflyRoutes(ports, port_kind, _bent(channels, is_global, ports))


@kernel
def _on_shortest_routes(channels: Channels, lengths: Array, home: int) -> Array:
    count = len(channels.at)
    distance = np.full(count, 2**30)
    queued = np.zeros(count, np.bool_)
    queue, read, written = np.empty(count, np.int64), 0, 1
    distance[home], queue[0] = 0, home
    while read < written:
        switch = queue[read % count]
        queued[switch], read = False, read + 1
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            if distance[switch] + lengths[channel] < distance[peer]:
                distance[peer] = distance[switch] + lengths[channel]
                if not queued[peer]:
                    queue[written % count], queued[peer] = peer, True
                    written += 1
    offered = np.empty(len(lengths), np.bool_)
    for channel, length in enumerate(lengths):
        offered[channel] = (
            distance[channels.source[channel]] == distance[channels.target[channel]] + length
        )
    return offered


@kernel
def _bent(channels: Channels, is_global: Array, ports: Array) -> Array:
    """A route is bent if it has two global hops, or two local ones in a row."""
    bent = np.zeros(ports.shape, np.bool_)
    for host in range(len(ports)):
        for start in range(ports.shape[1]):
            channel, global_hops, after_local = channels.at[start, ports[host, start]], 0, False
            while channel >= 0:
                global_hops += is_global[channel]
                bent[host, start] |= global_hops > 1 or (after_local and not is_global[channel])
                after_local, switch = not is_global[channel], channels.target[channel]
                channel = channels.at[switch, ports[host, switch]]
    return bent
