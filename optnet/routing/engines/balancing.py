"""Balanced routes: each destination in turn is routed over prices that rise steeply with load."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.engines.minhop import nearer
from optnet.routing.engines.updown import legal_channels
from optnet.routing.tables import empty_table


def balanced_routes(
    fabric: Fabric, demand: Array, sweeps: int, top_down: Array | None = None, power: int = 4
) -> tuple[Array, Array]:
    """A table, and its loads by rate. Routes are minimal, or up*/down* on the order `top_down`."""
    ports = empty_table(fabric)
    loads = np.zeros(len(fabric.channels.source))
    for sweep in range(sweeps):
        for home in fabric.edge_switches:
            hosts = fabric.hosts_of(home)
            if top_down is None:
                offered = nearer(fabric, home)
                order = np.argsort(fabric.distances[home], kind="stable")
            else:
                offered, order = legal_channels(fabric.channels, top_down, home, None)
            _reroute(
                fabric.channels,
                offered,
                order,
                demand[hosts],
                ports[hosts],
                loads,
                fabric.channel_rates,
                sweep > 0,
                power,
            )
    return ports, loads / fabric.channel_rates


@kernel
def _reroute(
    channels: Channels,
    offered: Array,
    order: Array,
    demand: Array,
    ports: Array,
    loads: Array,
    rates: Array,
    routed: bool,
    power: int,
) -> None:
    """Route the hosts of one switch. In `order`, offered channels lead to earlier switches."""
    cost, flow = np.zeros(len(order)), np.empty(len(order))
    for host in range(len(ports)):
        if routed:
            _add_tree(channels, order, demand[host], ports[host], flow, loads, -1.0)
        for switch in order[1:]:
            cost[switch] = np.inf
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                if offered[channel]:
                    price = ((loads[channel] + 1.0) / rates[channel]) ** power
                    price += cost[channels.target[channel]]
                    if price < cost[switch]:
                        cost[switch], ports[host, switch] = price, channels.port[channel]
        _add_tree(channels, order, demand[host], ports[host], flow, loads, 1.0)


@inlined
def _add_tree(
    channels: Channels,
    order: Array,
    demand: Array,
    ports: Array,
    flow: Array,
    loads: Array,
    sign: float,
) -> None:
    for switch in range(len(order)):
        flow[switch] = demand[switch]
    for index in range(len(order) - 1, 0, -1):
        channel = channels.at[order[index], ports[order[index]]]
        loads[channel] += sign * flow[order[index]]
        flow[channels.target[channel]] += flow[order[index]]
