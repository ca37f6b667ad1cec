"""Move routes onto links that are new or have come back, as far as the layers stay safe."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.layering import Layering
from optnet.routing.trees import senders_by_entry

CHECKED_ENTRIES = 2e7  # the checks for deadlock stop after so many in all, but not before ten


def use_added_links(fabric: Fabric, layering: Layering, added: Array) -> Layering:
    """Each of the `added` channels is filled up to the mean load, where that heats no other."""
    if not len(added):
        return layering
    ports, loads = layering.ports.copy(), layering.on(fabric).loads_under()
    wished, passing = ports.copy(), senders_by_entry(fabric, ports).astype(np.int64)
    rates, hops = fabric.channel_rates, fabric.distances
    _fill(fabric.channels, hops, fabric.host_switch, rates, added, wished, passing, loads)
    groups = [np.flatnonzero((wished != ports).any(axis=1))]
    for _ in range(max(10, int(CHECKED_ENTRIES / ports.size))):
        if not groups:
            break
        hosts, tried = groups.pop(0), ports.copy()
        tried[hosts] = wished[hosts]
        if not layering._replace(ports=tried).on(fabric).cycle:
            ports = tried
        elif len(hosts) > 1:
            groups += np.array_split(hosts, 2)
    return layering._replace(ports=ports)


@kernel
def _fill(
    channels: Channels,
    distances: Array,
    homes: Array,
    rates: Array,
    added: Array,
    table: Array,
    passing: Array,
    loads: Array,
) -> None:
    usual = loads.sum() / rates.sum()
    for channel in added:
        near = channels.source[channel]
        for host, home in enumerate(homes):
            ports, flows, hops = table[host], passing[host], distances[home]
            if loads[channel] >= usual * rates[channel] or not _leads_on(
                channels, hops, ports, channel
            ):
                continue
            if _take_if_no_hotter(channels, rates, ports, flows, loads, channel):
                for back in range(channels.first[near], channels.first[near + 1]):
                    feeder = channels.reverse[back]
                    has_room = loads[channel] < usual * rates[channel]
                    if (
                        has_room
                        and flows[channels.source[feeder]]
                        and _leads_on(channels, hops, ports, feeder)
                    ):
                        _take_if_no_hotter(channels, rates, ports, flows, loads, feeder)


@inlined
def _leads_on(channels: Channels, hops: Array, ports: Array, channel: int) -> bool:
    """Whether the route that starts with the channel is a shortest one."""
    while channel >= 0 and hops[channels.target[channel]] < hops[channels.source[channel]]:
        channel = channels.at[channels.target[channel], ports[channels.target[channel]]]
    return channel < 0


@inlined
def _take_if_no_hotter(
    channels: Channels, rates: Array, ports: Array, flows: Array, loads: Array, channel: int
) -> bool:
    switch = channels.source[channel]
    old, flow = ports[switch], flows[switch]
    before = _add_flow(channels, rates, ports, flows, loads, switch, -flow)
    ports[switch] = channels.port[channel]
    if _add_flow(channels, rates, ports, flows, loads, switch, flow) <= before or flow == 0:
        return True
    _add_flow(channels, rates, ports, flows, loads, switch, -flow)
    ports[switch] = old
    _add_flow(channels, rates, ports, flows, loads, switch, flow)
    return False


@inlined
def _add_flow(
    channels: Channels,
    rates: Array,
    ports: Array,
    flows: Array,
    loads: Array,
    switch: int,
    flow: int,
) -> float:
    """Along the route from the switch. Return the route's max load while it has the flow."""
    peak, channel = 0.0, channels.at[switch, ports[switch]]
    while channel >= 0:
        peak = max(peak, (loads[channel] + max(flow, 0)) / rates[channel])
        switch = channels.target[channel]
        loads[channel] += flow
        flows[switch] += flow
        channel = channels.at[switch, ports[switch]]
    return peak
