"""Fill in the entries of a forwarding table whose routes do not arrive."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.paths import switches_of_rows
from optnet.routing.tables import delivering
from optnet.routing.trees import ARRIVES, order_tree


def repair_routes(fabric: Fabric, ports: Array) -> tuple[Array, Array]:
    """Complete a table. Return it, and a mask of the routes in it that did not arrive before.

    A switch that is cut off takes the shortest way to an intact route, by its old port if it can.
    So routes that were minimal stay minimal. Of equal ways it takes the channel that it has chosen
    least often. Nothing is done against deadlock: to carry a routing over a failure, use
    `routing.repair`.
    """
    ports = delivering(fabric, ports)
    last_switches = np.resize(switches_of_rows(fabric, ports.shape[-2]), ports.shape[:-1]).ravel()
    uses = np.zeros(len(fabric.channels.source), np.int64)
    broken = _complete_rows(
        fabric.channels, last_switches, ports.reshape(len(last_switches), -1), uses
    )
    return ports, broken.reshape(ports.shape)


@kernel
def _complete_rows(channels: Channels, last_switches: Array, table: Array, uses: Array) -> Array:
    """Complete each row of `table` in place, and return the mask of the entries that needed it."""
    count = table.shape[1]
    broken = np.zeros(table.shape, np.bool_)
    fate = np.empty(count, np.int32)
    order = np.empty(count, np.int32)
    hops = np.empty(count, np.int64)
    for host, home in enumerate(last_switches):
        ports = table[host]
        done = order_tree(channels, ports, home, ports[home], fate, order)
        hops.fill(count)
        hops[home] = 0
        for switch in order[1:done]:
            hops[switch] = hops[channels.target[channels.at[switch, ports[switch]]]] + 1
        for distance in range(count):
            if done == count:
                break
            for switch in range(count):
                best = -1
                if fate[switch] == ARRIVES:
                    continue
                for channel in range(channels.first[switch], channels.first[switch + 1]):
                    if hops[channels.target[channel]] == distance:
                        if channels.port[channel] == ports[switch]:
                            best = channel
                            break
                        if best < 0 or uses[channel] < uses[best]:
                            best = channel
                if best >= 0:
                    ports[switch], hops[switch] = channels.port[best], distance + 1
                    fate[switch], broken[host, switch] = ARRIVES, True
                    uses[best] += 1
                    done += 1
    return broken
