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
    loads: Array  # [channel]
    stranded: Array  # [destination] -> the hosts whose packets stop short of it
    looping: Array  # [destination] -> the hosts whose packets circle for ever

    @property
    def unrouted_pairs(self) -> int:
        return int(self.stranded.sum() + self.looping.sum())


def pair_demand(fabric: Fabric) -> Array:
    """[destination, switch] -> host pairs: every computing host sends to every other."""
    senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
    return np.outer(fabric.computes, senders.astype(np.float32))


def checked_demand(fabric: Fabric, demand: ArrayLike | None) -> Array:
    """None stands for all pairs."""
    if demand is None:
        return pair_demand(fabric)
    weights = numbers(demand, "demand", (fabric.host_count, fabric.switch_count))
    if not 0 <= weights.min() <= weights.max() <= np.finfo(np.float32).max:
        raise InputError("demand has a weight below 0, or a huge one. Give 0 to 1e38.")
    return np.require(weights, np.float32, ["C", "W"])


def summarise_routes(fabric: Fabric, ports: Array, demand: ArrayLike | None = None) -> RouteSummary:
    """Several paths share the demand evenly, and a destination counts by its worst."""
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
    hosts, switches = ports.shape
    loads = np.zeros(len(channels.source))
    stranded, looping = np.zeros(hosts, np.int64), np.zeros(hosts, np.int64)
    fate, order = np.empty(switches, np.int32), np.empty(switches, np.int32)
    flow = np.empty(switches)
    for host in range(hosts):
        home = host_switch[host]
        arriving = order_tree(channels, ports[host], home, host_port[host], fate, order)
        for switch in range(switches):
            flow[switch] = demand[host, switch]
            senders = first_host[switch + 1] - first_host[switch] - (switch == home)
            stranded[host] += senders * (fate[switch] == DEAD_END)
            looping[host] += senders * (fate[switch] == LOOPS)
        for index in range(arriving - 1, 0, -1):
            channel = channels.at[order[index], ports[host, order[index]]]
            loads[channel] += flow[order[index]]
            flow[channels.target[channel]] += flow[order[index]]
    return loads, stranded, looping


def arrivals(fabric: Fabric, ports: Array) -> Array:
    """[end, switch] -> whether a packet from there arrives"""
    return route_lengths(fabric, ports) >= 0


@path_by_path
def route_lengths(fabric: Fabric, ports: Array) -> Array:
    """[end, switch] -> the links that a packet from there crosses, or -1 if it never arrives"""
    ends = ends_of_rows(fabric, len(ports))
    last_port = np.pad(fabric.host_port, (0, fabric.switch_count))[ends]
    return _lengths(fabric.channels, fabric.end_switch[ends], last_port, read_only(ports))


@kernel
def _lengths(channels: Channels, home: Array, last_port: Array, ports: Array) -> Array:
    lengths = np.full(ports.shape, -1, np.int16)
    fate, order = np.empty(ports.shape[1], np.int32), np.empty(ports.shape[1], np.int32)
    for end in range(len(ports)):
        arriving = order_tree(channels, ports[end], home[end], last_port[end], fate, order)
        for switch in order[:arriving]:
            channel = channels.at[switch, ports[end, switch]]
            lengths[end, switch] = 0 if channel < 0 else lengths[end, channels.target[channel]] + 1
    return lengths


@path_by_path
def senders_by_entry(fabric: Fabric, ports: Array) -> Array:
    """[destination, switch] -> the hosts whose routes arrive, and leave the switch for another"""
    hosts = fabric.host_switch, fabric.host_port, np.diff(fabric.first_host)
    return _count_senders(fabric.channels, *hosts, read_only(ports))


@kernel
def _count_senders(
    channels: Channels, host_switch: Array, host_port: Array, hosts_at: Array, ports: Array
) -> Array:
    senders = np.zeros(ports.shape, np.uint16)
    fate, order = np.empty(len(hosts_at), np.int32), np.empty(len(hosts_at), np.int32)
    for host, home in enumerate(host_switch):
        passing = senders[host]
        for index in range(
            order_tree(channels, ports[host], home, host_port[host], fate, order) - 1, 0, -1
        ):
            switch = order[index]
            passing[switch] += hosts_at[switch]
            passing[channels.target[channels.at[switch, ports[host, switch]]]] += passing[switch]
        passing[home] = 0
    return senders


@inlined
def order_tree(
    channels: Channels, ports: Array, home: int, home_port: int, fate: Array, order: Array
) -> int:
    """Find each switch's fate under one destination's `ports`; return how many arrive.

    `order` lists those, from `home` outwards: each comes after the switch it forwards to.
    """
    for switch in range(len(fate)):
        fate[switch] = UNSEEN
    arriving = 0
    if ports[home] == home_port:
        fate[home], order[0], arriving = ARRIVES, home, 1
    for start in range(len(fate)):
        # The path under way borrows the unused end of `order`.
        top, switch, outcome = len(order), start, DEAD_END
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
