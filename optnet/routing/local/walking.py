"""Follow every route of a rule that is no table: its dependencies, its loads, and who arrives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optnet.compiled import Array, inlined, wide
from optnet.network.fabric import Channels, Fabric
from optnet.routing.dependencies import DependencyGraph

NO_PORT = 0  # as the port in, the packet comes from a host; as the port out, it is given up


class Heading(NamedTuple):
    """What a packet carries, besides its destination."""

    lane: int
    phase: int  # the rule's own, from 0 to 15
    target: int  # the host whose table it follows for now


# (rule, switch, port in, destination, heading) -> the port out, and the heading on it
Turn = Callable[[Any, int, int, int, Heading], tuple[int, Heading]]


class Ends(NamedTuple):
    channels: Channels
    homes: Array
    host_ports: Array
    sources: Array  # switches
    demand: Array  # [destination, source switch]


class Walks(NamedTuple):
    waits: Array  # as in a DependencyGraph
    loads: Array
    lengths: Array  # [destination, source switch], or -1 if it never arrives


def walked(
    walk: Callable[[Any, Ends, Walks], int], rule: Any, lanes: int, fabric: Fabric, demand: Array
) -> tuple[Walks, DependencyGraph]:
    """`walk` is a rule's own compiled copy of `walk_all`. A link that the fabric lacks is dead."""
    channels = fabric.channels
    waits = np.zeros((channels.turn_count, lanes), np.uint32)
    walks = Walks(waits, np.zeros(len(channels.source)), np.full(demand.shape, -1, np.int16))
    used = walk(
        rule, Ends(channels, fabric.host_switch, fabric.host_port, fabric.homes, demand), walks
    )
    return walks, DependencyGraph(channels, waits, int(used))


def cabled_ports(fabric: Fabric) -> Array:
    """[switch, port] -> whether a link or a host is there"""
    cabled = fabric.channels.at >= 0
    cabled[fabric.host_switch, fabric.host_port] = True
    return cabled


@inlined
def walk_all(rule: Any, turn: Turn, ends: Ends, walks: Walks) -> int:
    """Return the lanes in use, as a mask."""
    channels, used = ends.channels, 0
    for destination in range(len(ends.homes)):
        for source in ends.sources:
            switch, port_in, held, heading = wide(source), NO_PORT, -1, Heading(0, 0, destination)
            for hops in range(len(channels.source) * walks.waits.shape[1] + 1):
                port, onward = turn(rule, switch, port_in, destination, heading)
                channel = wide(channels.at[switch, port])
                if channel < 0:
                    if switch == ends.homes[destination] and port == ends.host_ports[destination]:
                        walks.lengths[destination, source] = hops
                    break
                if held >= 0:
                    walks.waits[channels.turn_base[held] + channel, heading.lane] |= (
                        1 << onward.lane
                    )
                used |= 1 << onward.lane
                walks.loads[channel] += ends.demand[destination, source]
                switch, port_in = (
                    wide(channels.target[channel]),
                    wide(channels.port[channels.reverse[channel]]),
                )
                held, heading = channel, onward
    return used
