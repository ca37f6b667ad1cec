"""Routing for fat trees and dragonfly+, on one lane.

Each host in rank order gets a *main path* from the top down to it, over links of its own as far as
there are any, and every other switch heads for that path. On a perfect tree this is D-mod-k, so no
two flows of a shift share a link. Where cables are missing or slow, the least used link stands in.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.helpers.compiling.references import by_reference
from optnet.helpers.errors import InputError
from optnet.network.fabric import Channels, Fabric
from optnet.network.nodes import ranked_hosts
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.deadlock.turns import (
    all_turns,
    joined_turns,
    keep_to_turns,
    tree_turns,
    updown_turns,
)
from optnet.routing.engines.updown import breadth_first, updown, updown_order
from optnet.routing.levels import is_cluster, switch_levels
from optnet.routing.tables import NO_ROUTE, empty_table

OFF_PATH = 1.5  # how much busier a link to the main path may be than another, and still be taken


class OneLane(NamedTuple):
    ports: Array
    permitted: Array  # [turn]; they close no cycle, and every route between hosts keeps to them


class _Tree(NamedTuple):
    channels: Channels
    rates: Array
    levels: Array
    top_down: Array
    planes: Array  # [switch] -> the first switch of the top level above it
    senders: Array  # [switch] -> its hosts
    hops: Array  # [switch], to the switch in hand
    nearer: Array  # [channel] -> whether it lies on a shortest route of a tree's shape
    nearest_first: Array  # the switches that have such a route
    joins_at: Array  # [switch] -> the highest level at which it can join the main path, or 0
    flow: Array  # [switch] scratch
    stack: Array  # scratch
    hosts_on: Array  # [channel] -> the main paths over it
    pairs_on: Array  # [channel]
    last_use: Array  # [plane] -> the last host whose main path took it


def ftree(fabric: Fabric) -> TableRouting:
    if not is_cluster(fabric):
        raise InputError("ftree needs hosts on leaves under other switches. Use lash or updown.")
    return TableRouting(fabric, one_lane_routes(fabric).ports)


def one_lane_routes(fabric: Fabric) -> OneLane:
    """Any fabric gets a routing: up*/down*, if it is too far from a tree."""
    levels = switch_levels(fabric)
    ports, permitted = _tree_routes(fabric, levels), tree_turns(fabric, levels)
    if _has_gaps(fabric, ports):
        top_down = _from_a_leaf(fabric, levels)
        permitted = _with_turns_for_the_rest(fabric, permitted, top_down)
        ports = keep_to_turns(fabric, ports, permitted)
        if _has_gaps(fabric, ports):
            return OneLane(updown(fabric, top_down).ports, updown_turns(fabric, top_down))
    return OneLane(repair_routes(fabric, ports)[0], permitted)


def _has_gaps(fabric: Fabric, ports: Array) -> bool:
    return bool((ports[:, fabric.edge_switches] == NO_ROUTE).any())


def _from_a_leaf(fabric: Fabric, levels: Array) -> Array:
    """A switch order rooted at the leaf with the shortest ways to all others."""
    leaves = np.flatnonzero(levels == 0)
    return breadth_first(fabric, leaves[fabric.distances[leaves].sum(axis=1).argmin()])


def _with_turns_for_the_rest(fabric: Fabric, permitted: Array, top_down: Array) -> Array:
    """Hosts on two spines, or on leaves with no spine in common, must turn from down to up.

    Such turns close no cycle if they keep near one leaf, as up*/down* rooted there does.
    """
    extra = np.flatnonzero(updown_turns(fabric, top_down) & ~permitted)
    depth = np.argsort(top_down)[fabric.channels.target[all_turns(fabric.channels)[0][extra]]]
    nearest_first = extra[np.argsort(depth, kind="stable")]
    order = updown_order(fabric, top_down)
    return joined_turns(fabric, order, np.flatnonzero(permitted), nearest_first)


def _tree_routes(fabric: Fabric, levels: Array) -> Array:
    """NO_ROUTE where a switch has no route of a tree's shape."""
    channels, count = fabric.channels, fabric.switch_count
    planes = np.where(levels == levels.max(), np.arange(count), count)
    for level in range(levels.max() - 1, -1, -1):
        up = (levels[channels.source] == level) & (levels[channels.target] > level)
        np.minimum.at(planes, channels.source[up], planes[channels.target[up]])
    tree = _Tree(
        channels,
        fabric.channel_rates,
        levels,
        np.argsort(-levels, kind="stable"),
        np.where(planes < count, planes, np.arange(count)),
        np.diff(fabric.first_host),
        np.empty(count, np.int64),
        np.empty(len(channels.source), bool),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count),
        np.empty(count, np.int64),
        np.zeros(len(channels.source)),
        np.zeros(len(channels.source)),
        np.zeros((levels.max() + 1, count), np.int64),
    )
    ports = empty_table(fabric)
    hosts = np.concatenate([ranked_hosts(fabric), np.flatnonzero(~fabric.computes)])
    _route_hosts(tree, hosts, fabric.host_switch, ports)
    return ports


@kernel
def _route_hosts(tree: _Tree, hosts: Array, homes: Array, ports: Array) -> None:
    tree, reached = by_reference(tree), 0
    spare = np.empty(len(tree.hops), np.uint8)
    for turn, host in enumerate(hosts):
        if turn == 0 or homes[host] != homes[hosts[turn - 1]]:
            reached = _find_shortest(tree, homes[host])
            _any_nearer_ports(tree, reached, turn, spare)
        for switch in tree.nearest_first[1:reached]:
            ports[host, switch] = spare[switch]
        _lay_main_path(tree, homes[host], turn + 1, ports[host])
        _head_for_main_path(tree, reached, ports[host])


@inlined
def _find_shortest(tree: _Tree, home: int) -> int:
    """A table cannot tell how a packet came, so a switch that can descend to `home` always does.
    Failing that it takes a level link to one that can, and failing that it climbs."""
    channels, hops, count = tree.channels, tree.hops, len(tree.hops)
    for switch in range(count):
        hops[switch] = count
    hops[home], tree.nearest_first[0], reached = 0, home, 1
    for channel in range(len(tree.nearer)):
        tree.nearer[channel] = False
    for rise in range(-1, 2):
        before = reached
        for index in range(count):
            switch = tree.top_down[count - 1 - index if rise < 0 else index]
            leaving = range(channels.first[switch], channels.first[switch + 1])
            if hops[switch] == count:
                fewest = count
                for channel in leaving:
                    if _rise(tree, channel) == rise:
                        fewest = min(fewest, hops[channels.target[channel]] + 1)
                if fewest < count:
                    for channel in leaving:
                        is_nearer = hops[channels.target[channel]] + 1 == fewest
                        tree.nearer[channel] = is_nearer and _rise(tree, channel) == rise
                    tree.nearest_first[reached], tree.stack[reached] = switch, fewest
                    hops[switch] = fewest if rise else count  # no two level links in a row
                    reached += 1
        for index in range(before, reached):
            hops[tree.nearest_first[index]] = tree.stack[index]
    return reached


@inlined
def _rise(tree: _Tree, channel: int) -> int:
    return tree.levels[tree.channels.target[channel]] - tree.levels[tree.channels.source[channel]]


@inlined
def _any_nearer_ports(tree: _Tree, reached: int, turn: int, ports: Array) -> None:
    """For the switches that no route between hosts will pass."""
    channels = tree.channels
    for switch in tree.nearest_first[1:reached]:
        first, degree = channels.first[switch], channels.first[switch + 1] - channels.first[switch]
        channel = first + turn % degree
        while not tree.nearer[channel]:
            channel = channel + 1 if channel + 1 < first + degree else first
        ports[switch] = channels.port[channel]


@inlined
def _lay_main_path(tree: _Tree, home: int, turn: int, ports: Array) -> None:
    """Taking the planes in rotation gives neighbouring ranks different ones, on any two leaves."""
    channels, switch, length = tree.channels, home, 0
    for other in range(len(tree.joins_at)):
        tree.joins_at[other] = 0
    while True:
        best, best_key = -1, (np.inf, 0, 0)
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            down, above = channels.reverse[channel], channels.target[channel]
            if _rise(tree, channel) > 0 and tree.nearer[down]:
                plane = tree.planes[above]
                last_use = tree.last_use[tree.levels[above], plane]
                key = ((tree.hosts_on[down] + 1) / tree.rates[down], last_use, plane)
                if key < best_key:
                    best, best_key = down, key
        if best < 0:
            break
        switch = channels.source[best]
        tree.hosts_on[best] += 1
        tree.last_use[tree.levels[switch], tree.planes[switch]] = turn
        ports[switch], tree.joins_at[switch] = channels.port[best], -tree.levels[switch]
        length += 1
    for _ in range(length):
        _mark_feeders(tree, switch)
        switch = channels.target[channels.at[switch, ports[switch]]]


@inlined
def _mark_feeders(tree: _Tree, joint: int) -> None:
    channels, depth = tree.channels, 1
    tree.stack[0] = joint
    while depth:
        depth -= 1
        switch = tree.stack[depth]
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            if not tree.joins_at[peer] and tree.nearer[channels.reverse[channel]]:
                tree.joins_at[peer], tree.stack[depth] = tree.levels[joint], peer
                depth += tree.levels[peer] > 0  # nothing passes through a leaf


@inlined
def _head_for_main_path(tree: _Tree, reached: int, ports: Array) -> None:
    """Switches of the main path are marked by negative levels, and keep their ports."""
    channels = tree.channels
    for switch in range(len(tree.flow)):
        tree.flow[switch] = tree.senders[switch]
    for index in range(reached - 1, 0, -1):
        switch = tree.nearest_first[index]
        flow, best, cheapest = tree.flow[switch], channels.at[switch, ports[switch]], np.inf
        if flow == 0:
            continue
        last = channels.first[switch + 1] if tree.joins_at[switch] >= 0 else 0
        for channel in range(channels.first[switch], last):
            if tree.nearer[channel]:
                on_path = abs(tree.joins_at[channels.target[channel]]) == tree.joins_at[switch]
                price = (tree.pairs_on[channel] + flow) / tree.rates[channel]
                price *= 1 if on_path else OFF_PATH
                if price < cheapest:
                    best, cheapest = channel, price
        ports[switch] = channels.port[best]
        tree.pairs_on[best] += flow
        tree.flow[channels.target[best]] += flow
