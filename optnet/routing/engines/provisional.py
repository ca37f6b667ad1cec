"""Provisional routes (after Bermúdez et al., 2004): legal up*/down*, with no search for paths.

Each switch has a default port, up to its father, and explicit entries for the rest.
"""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.updown import breadth_first
from optnet.routing.tables import NO_ROUTE


def provisional(fabric: Fabric, top_down: Array | None = None) -> TableRouting:
    """Build provisional up*/down* routes, which are quick to compute but not short.

    The root is by default the first switch with a host: finding the centre would cost more than all
    the rest.
    """
    if top_down is None:
        top_down = breadth_first(fabric, fabric.host_switch[fabric.computes][0])
    explicit, defaults = explicit_entries(fabric.channels, top_down)
    ports = np.where(explicit == NO_ROUTE, defaults, explicit)[fabric.host_switch]
    ports[np.arange(fabric.host_count), fabric.host_switch] = fabric.host_port
    return TableRouting(fabric, ports)


@kernel
def explicit_entries(channels: Channels, top_down: Array) -> tuple[Array, Array]:
    """Return the explicit entries [destination switch, switch], each a port or NO_ROUTE, and each
    switch's default port, which leads up to its father."""
    count = len(top_down)
    explicit = np.full((count, count), NO_ROUTE, np.uint8)
    defaults = np.full(count, NO_ROUTE, np.uint8)
    visit = np.full(count, -1)
    for number, switch in enumerate(top_down):
        leaving = range(channels.first[switch], channels.first[switch + 1])
        father = -1
        for channel in leaving:
            if visit[channels.target[channel]] > (visit[father] if father >= 0 else -1):
                father = channels.target[channel]
                defaults[switch] = channels.port[channel]
        if father >= 0:
            for other in range(count):
                explicit[switch, other] = explicit[father, other]
        for channel in leaving:
            above = channels.target[channel]
            if visit[above] >= 0:
                explicit[switch, above] = channels.port[channels.reverse[channel]]
                if above != father:
                    explicit[above, switch] = channels.port[channel]
        visit[switch] = number
    return explicit, defaults
