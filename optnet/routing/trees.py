"""Follow the tree of routes to each destination: which switches arrive, and the load."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import numbers, read_only
from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.helpers.errors import InputError
from optnet.network.fabric import Channels, Fabric
from optnet.routing.paths import ends_of_rows, path_by_path

# What becomes of a packet that starts at a switch
UNSEEN, ON_PATH, ARRIVES, DEAD_END, LOOPS = range(5)


class RouteSummary(NamedTuple):
    """What following all routes of a table shows: the channels' loads, and the routes that do not
    arrive."""

    loads: Array  # [channel]
    stranded: Array  # [destination] -> the hosts whose packets stop short of it
    looping: Array  # [destination] -> the hosts whose packets circle for ever

    @property
    def unrouted_pairs(self) -> int:
        """How many pairs of hosts have a route that stops short or circles."""
        return int(self.stranded.sum() + self.looping.sum())


def pair_demand(fabric: Fabric) -> Array:
    """Return the demand [destination, source switch], in host pairs, under which every computing
    host sends to every other."""
    senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
    return np.outer(fabric.computes, senders.astype(np.float32))


def checked_demand(fabric: Fabric, demand: ArrayLike | None) -> Array:
    """Check a demand [destination, source switch], and return it in the type that kernels take.
    None stands for all pairs."""
    if demand is None:
        return pair_demand(fabric)
    weights = numbers(demand, "demand", (fabric.host_count, fabric.switch_count))
    if not 0 <= weights.min() <= weights.max() <= np.finfo(np.float32).max:
        raise InputError("demand has a weight below 0, or a huge one. Give 0 to 1e38.")
    return np.require(weights, np.float32, ["C", "W"])


def summarise_routes(fabric: Fabric, ports: Array, demand: ArrayLike | None = None) -> RouteSummary:
    """Follow all routes of a table, and return the loads under a demand and the counts of routes
    that do not arrive.

    Several paths share the demand evenly, and a destination counts by its worst path.
    """
    weights = checked_demand(fabric, demand)
    hosts = fabric.host_switch, fabric.host_port, fabric.first_host
    tables = read_only(ports).reshape(-1, *ports.shape[-2:])
    by_path = (_summarise(fabric.channels, *hosts, table, weights) for table in tables)
    loads, stranded, looping = map(np.array, zip(*by_path, strict=True))
    worst = (stranded + looping).argmax(axis=0), np.arange(stranded.shape[1])
    return read_only(RouteSummary(loads.mean(axis=0), stranded[worst], looping[worst]))


@kernel
def _summarise(
    channels: Channels,
    host_switch: Array,
    host_port: Array,
    first_host: Array,
    ports: Array,
    demand: Array,
) -> tuple[Array, Array, Array]:
    """Return, for one table, each channel's load, and for each destination the senders that are
    stranded and those that loop."""
    hosts, switches = ports.shape
    loads = np.zeros(len(channels.source))
    stranded, looping = np.zeros(hosts, np.int64), np.zeros(hosts, np.int64)
    fate, order = np.empty(switches, np.int32), np.empty(switches, np.int32)
    flow = np.empty(switches)
    for host in range(hosts):
        last_switch = host_switch[host]
        arriving = order_tree(channels, ports[host], last_switch, host_port[host], fate, order)
        for switch in range(switches):
            flow[switch] = demand[host, switch]
            senders = first_host[switch + 1] - first_host[switch]
            if switch == last_switch:  # The destination does not send to itself.
                senders -= 1
            if fate[switch] == DEAD_END:
                stranded[host] += senders
            elif fate[switch] == LOOPS:
                looping[host] += senders
        for index in range(arriving - 1, 0, -1):
            channel = channels.at[order[index], ports[host, order[index]]]
            loads[channel] += flow[order[index]]
            flow[channels.target[channel]] += flow[order[index]]
    return loads, stranded, looping


def arrivals(fabric: Fabric, ports: Array) -> Array:
    """Return, for each [destination, switch] of a table, whether a packet from there arrives."""
    return route_lengths(fabric, ports) >= 0


@path_by_path
def route_lengths(fabric: Fabric, ports: Array) -> Array:
    """Return, for each [destination, switch] of a table, the links that a packet from there
    crosses, or -1 if it never arrives."""
    ends = ends_of_rows(fabric, len(ports))
    last_port = np.pad(fabric.host_port, (0, fabric.switch_count))[ends]
    return _lengths(fabric.channels, fabric.end_switch[ends], last_port, read_only(ports))


@kernel
def _lengths(channels: Channels, last_switch: Array, last_port: Array, ports: Array) -> Array:
    """Count the links of each route, as the compiled part of `route_lengths`. Each row ends at its
    `last_switch` switch and `last_port`."""
    lengths = np.full(ports.shape, -1, np.int16)
    fate, order = np.empty(ports.shape[1], np.int32), np.empty(ports.shape[1], np.int32)
    for end in range(len(ports)):
        arriving = order_tree(channels, ports[end], last_switch[end], last_port[end], fate, order)
        for switch in order[:arriving]:
            channel = channels.at[switch, ports[end, switch]]
            lengths[end, switch] = 0 if channel < 0 else lengths[end, channels.target[channel]] + 1
    return lengths


@path_by_path
def senders_by_entry(fabric: Fabric, ports: Array, sends: Array | None = None) -> Array:
    """Count, for each entry [destination, switch] of a table, the hosts whose routes use it to go
    on to another switch, and arrive. `sends` marks the [destination, switch] whose hosts count."""
    hosts_at = np.diff(fabric.first_host).astype(np.uint16)
    senders = hosts_at * (np.ones(ports.shape, bool) if sends is None else sends)
    _add_passing(fabric.channels, fabric.host_switch, fabric.host_port, read_only(ports), senders)
    return senders


@kernel
def _add_passing(
    channels: Channels, host_switch: Array, host_port: Array, ports: Array, senders: Array
) -> None:
    """Add to the senders at each entry those that pass it, as the compiled part of
    `senders_by_entry`."""
    switches = ports.shape[1]
    fate, order = np.empty(switches, np.int32), np.empty(switches, np.int32)
    for host, last_switch in enumerate(host_switch):
        own, passing = senders[host].copy(), senders[host]
        passing[:] = 0
        arriving = order_tree(channels, ports[host], last_switch, host_port[host], fate, order)
        for index in range(arriving - 1, 0, -1):
            switch = order[index]
            passing[switch] += own[switch]
            passing[channels.target[channels.at[switch, ports[host, switch]]]] += passing[switch]
        passing[last_switch] = 0


@inlined
def order_tree(
    channels: Channels, ports: Array, last_switch: int, last_port: int, fate: Array, order: Array
) -> int:
    """Follow one destination's `ports` from every switch, note in `fate` whether the route arrives,
    stops or loops, and return how many arrive.

    `order` lists those, from `last_switch` outwards: each comes after the switch it forwards to.
    """
    for switch in range(len(fate)):
        fate[switch] = UNSEEN
    arriving = 0
    if ports[last_switch] == last_port:
        fate[last_switch] = ARRIVES
        order[0] = last_switch
        arriving = 1
    for start in range(len(fate)):
        # The path under way borrows the unused end of `order`.
        top = len(order)
        switch = start
        outcome = DEAD_END
        while switch >= 0 and fate[switch] == UNSEEN:
            top -= 1
            fate[switch], order[top] = ON_PATH, switch
            channel = channels.at[switch, ports[switch]]
            switch = channels.target[channel] if channel >= 0 else -1
        if switch >= 0:
            outcome = LOOPS if fate[switch] == ON_PATH else fate[switch]
        for index in range(top, len(order)):
            fate[order[index]] = outcome
            if outcome == ARRIVES:
                order[arriving] = order[index]
                arriving += 1
    return arriving
