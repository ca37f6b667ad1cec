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
    """Route each destination in turn around the load of the others, `sweeps` times over. Return the
    table, and each channel's load over its rate.

    Routes are minimal, or up*/down* on the switch order `top_down`. A channel's price is its load
    to that `power`.
    """
    ports = empty_table(fabric)
    loads = np.zeros(len(fabric.channels.source))
    for sweep in range(sweeps):
        for last_switch in fabric.edge_switches:
            hosts = fabric.hosts_of(last_switch)
            if top_down is None:
                offered = nearer(fabric, last_switch)
                order = np.argsort(fabric.distances[last_switch], kind="stable")
            else:
                offered, order = legal_channels(fabric.channels, top_down, last_switch, None)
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
    """Route each host of one switch over the cheapest offered channels, and add its demand to
    `loads`. If it was `routed` before, its old load is taken off first.

    In `order`, offered channels lead to earlier switches.
    """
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
                        cost[switch] = price
                        ports[host, switch] = channels.port[channel]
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
    """Add one destination's demand to the loads along its routes, or with a `sign` of -1 take it
    off."""
    for switch in range(len(order)):
        flow[switch] = demand[switch]
    for index in range(len(order) - 1, 0, -1):
        channel = channels.at[order[index], ports[order[index]]]
        loads[channel] += sign * flow[order[index]]
        flow[channels.target[channel]] += flow[order[index]]
