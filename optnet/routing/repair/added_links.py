"""Move routes onto links that are new or have come back, as far as the layers stay safe."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.layering import Layering
from optnet.routing.trees import senders_by_entry

CHECKED_ENTRIES = 2e7  # The checks for deadlock stop after so many in all, but not before ten.


def use_added_links(fabric: Fabric, layering: Layering, added: Array) -> Layering:
    """Move routes onto the `added` channels until each carries the mean load.

    A route moves only if its busiest link gets no busier, and if the layers stay safe.
    """
    if not len(added):
        return layering
    ports, loads = layering.ports.copy(), layering.on(fabric).loads_under()
    wished, passing = ports.copy(), senders_by_entry(fabric, ports).astype(np.int64)
    rates, hops = fabric.channel_rates, fabric.distances
    _fill_added_channels(
        fabric.channels, hops, fabric.host_switch, rates, added, wished, passing, loads
    )
    # Destinations move in groups, and a group that would close a cycle is tried again in halves.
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
def _fill_added_channels(
    channels: Channels,
    distances: Array,
    host_switch: Array,
    rates: Array,
    added: Array,
    table: Array,
    passing: Array,
    loads: Array,
) -> None:
    """Change `table` so that routes take the added channels, without regard to deadlock.

    `passing` holds the senders at each entry, and is kept up to date, as `loads` is.
    """
    mean_load = loads.sum() / rates.sum()
    for channel in added:
        near = channels.source[channel]
        for host, last_switch in enumerate(host_switch):
            ports, flows, hops = table[host], passing[host], distances[last_switch]
            if loads[channel] >= mean_load * rates[channel] or not _starts_shortest_route(
                channels, hops, ports, channel
            ):
                continue
            if _take_if_no_hotter(channels, rates, ports, flows, loads, channel):
                for back in range(channels.first[near], channels.first[near + 1]):
                    feeder = channels.reverse[back]
                    has_room = loads[channel] < mean_load * rates[channel]
                    if (
                        has_room
                        and flows[channels.source[feeder]]
                        and _starts_shortest_route(channels, hops, ports, feeder)
                    ):
                        _take_if_no_hotter(channels, rates, ports, flows, loads, feeder)


@inlined
def _starts_shortest_route(channels: Channels, hops: Array, ports: Array, channel: int) -> bool:
    """Whether the route that starts with the channel is a shortest one."""
    while channel >= 0 and hops[channels.target[channel]] < hops[channels.source[channel]]:
        channel = channels.at[channels.target[channel], ports[channels.target[channel]]]
    return channel < 0


@inlined
def _take_if_no_hotter(
    channels: Channels, rates: Array, ports: Array, flows: Array, loads: Array, channel: int
) -> bool:
    """Send a switch's route by this channel, unless that raises its max load. Say if it did."""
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
    """Add `flow` to the loads along the route from the switch, or take it off if it is negative.

    Return the route's max load while it carries the flow.
    """
    peak, channel = 0.0, channels.at[switch, ports[switch]]
    while channel >= 0:
        peak = max(peak, (loads[channel] + max(flow, 0)) / rates[channel])
        switch = channels.target[channel]
        loads[channel] += flow
        flows[switch] += flow
        channel = channels.at[switch, ports[switch]]
    return peak
