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
from optnet.network.dead_ends import dead_ends
from optnet.network.fabric import Channels, Fabric
from optnet.network.nodes import ranked_hosts
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.congestion import slowdown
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
from optnet.traffic.software import SHIFT
from optnet.traffic.workload import Workload

OFF_PATH = 1.5  # how much busier a link to the main path may be than another, and still be taken
COMPARED_PHASES = 97  # of a shift, on which two rotations are compared
LEAST_LEAD = 0.03  # that restarting must have there, since it loads the spines less evenly


class OneLane(NamedTuple):
    """A table that is safe on one lane, with the permitted turns that prove it."""

    ports: Array
    permitted: Array  # [turn]; they close no cycle, and every route between hosts keeps to them


class _Tree(NamedTuple):
    """A fat tree's arrays, with the counts and scratch space that routing its hosts needs."""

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
    last_use: Array  # [level, plane] -> the last host whose main path took it


def ftree(fabric: Fabric) -> TableRouting:
    """Route a fat tree or a dragonfly+ on one lane. Any other fabric is refused."""
    if not is_cluster(fabric):
        raise InputError("ftree needs hosts on leaves under other switches. Use lash or updown.")
    return TableRouting(fabric, one_lane_routes(fabric).ports)


def one_lane_routes(fabric: Fabric) -> OneLane:
    """Route any fabric safely on one lane: as a fat tree as far as that reaches, and by up*/down*
    if it is too far from a tree."""
    levels = switch_levels(fabric)
    permitted = tree_turns(fabric, levels)
    if (is_dead_end := dead_ends(fabric)).any():
        permitted |= _turns_at_dead_ends(fabric, is_dead_end)
        ports = _tree_routes_past(fabric, levels, is_dead_end)
    else:
        ports = _tree_routes(fabric, levels)
    if _has_gaps(fabric, ports):
        top_down = _from_a_leaf(fabric, levels)
        permitted = _with_turns_for_the_rest(fabric, permitted, top_down)
        ports = keep_to_turns(fabric, ports, permitted)
        if _has_gaps(fabric, ports):
            return OneLane(updown(fabric, top_down).ports, updown_turns(fabric, top_down))
    return OneLane(repair_routes(fabric, ports)[0], permitted)


def _turns_at_dead_ends(fabric: Fabric, is_dead_end: Array) -> Array:
    """Return the mask of the turns into and out of dead ends.

    They close no cycle, since a packet that has entered a dead end cannot turn back.
    """
    held, wanted = all_turns(fabric.channels)
    came_from, goes_to = fabric.channels.source[held], fabric.channels.target[wanted]
    return (is_dead_end[came_from] | is_dead_end[goes_to]) & (came_from != goes_to)


def _tree_routes_past(fabric: Fabric, levels: Array, is_dead_end: Array) -> Array:
    """Return the fat-tree table that the fabric would have without its dead ends.

    A main path that climbed to one would reach no other leaf.
    """
    is_used = ~is_dead_end
    ports = empty_table(fabric)
    entries = np.ix_(is_used[fabric.host_switch], is_used)
    ports[entries] = _tree_routes(fabric.part(is_used), levels[is_used])
    return ports


def _has_gaps(fabric: Fabric, ports: Array) -> bool:
    """Tell whether any switch with hosts lacks a route to some destination."""
    return bool((ports[:, fabric.edge_switches] == NO_ROUTE).any())


def _from_a_leaf(fabric: Fabric, levels: Array) -> Array:
    """Return the switches in breadth-first order from the leaf with the shortest ways to all
    others."""
    leaves = np.flatnonzero(levels == 0)
    return breadth_first(fabric, leaves[fabric.distances[leaves].sum(axis=1).argmin()])


def _with_turns_for_the_rest(fabric: Fabric, permitted: Array, top_down: Array) -> Array:
    """Return the permitted turns, with as many turns from down to up added as close no cycle.

    Hosts on two spines, or on leaves with no spine in common, need such turns. They close no cycle
    if they keep near one leaf, as up*/down* rooted there does.
    """
    extra = np.flatnonzero(updown_turns(fabric, top_down) & ~permitted)
    depth = np.argsort(top_down)[fabric.channels.target[all_turns(fabric.channels)[0][extra]]]
    nearest_first = extra[np.argsort(depth, kind="stable")]
    order = updown_order(fabric, top_down)
    return joined_turns(fabric, order, np.flatnonzero(permitted), nearest_first)


def _tree_routes(fabric: Fabric, levels: Array) -> Array:
    """Return the fat-tree table, with NO_ROUTE where a switch has no route that goes up and then
    down.

    Where a leaf's hosts do not fill its links evenly, the rotation over the links can go on from
    leaf to leaf, which loads the spines alike. Or it can restart at each leaf, as OpenSM's does,
    which is the best for a shift if the leaves are alike. The one with the faster shift is taken.
    """
    going_on = _rotated_routes(fabric, levels, restarts=False)
    if _has_gaps(fabric, going_on) or not _has_uneven_leaves(fabric, levels):
        return going_on
    phases = Workload(f"{SHIFT.on_whole_machine},phases={COMPARED_PHASES}").phases_on(fabric)
    restarting = _rotated_routes(fabric, levels, restarts=True)
    one, other = (slowdown(TableRouting(fabric, ports), phases) for ports in (going_on, restarting))
    return restarting if other < (1 - LEAST_LEAD) * one else going_on


def _has_uneven_leaves(fabric: Fabric, levels: Array) -> bool:
    """Tell whether the computing hosts of some leaf are no multiple of its links upwards."""
    channels, count = fabric.channels, fabric.switch_count
    climbs = levels[channels.target] > levels[channels.source]
    links = np.bincount(channels.source[climbs], minlength=count)
    hosts = np.bincount(fabric.host_switch[fabric.computes], minlength=count)
    return bool((hosts % links.clip(1)).any() and np.count_nonzero(hosts) > 1)


def _rotated_routes(fabric: Fabric, levels: Array, restarts: bool) -> Array:
    """Return the table for one of the two rotations."""
    channels, count = fabric.channels, fabric.switch_count
    planes = np.where(levels == levels.max(), np.arange(count), count)
    for level in range(levels.max() - 1, -1, -1):
        up = (levels[channels.source] == level) & (levels[channels.target] > level)
        np.minimum.at(planes, channels.source[up], planes[channels.target[up]])
    tree = _Tree(
        channels=channels,
        rates=fabric.channel_rates,
        levels=levels,
        top_down=np.argsort(-levels, kind="stable"),
        planes=np.where(planes < count, planes, np.arange(count)),
        senders=np.diff(fabric.first_host),
        hops=np.empty(count, np.int64),
        nearer=np.empty(len(channels.source), bool),
        nearest_first=np.empty(count, np.int64),
        joins_at=np.empty(count, np.int64),
        flow=np.empty(count),
        stack=np.empty(count, np.int64),
        hosts_on=np.zeros(len(channels.source)),
        pairs_on=np.zeros(len(channels.source)),
        last_use=np.zeros((levels.max() + 1, count), np.int64),
    )
    ports = empty_table(fabric)
    hosts = np.concatenate([ranked_hosts(fabric), np.flatnonzero(~fabric.computes)])
    _route_hosts(tree, hosts, fabric.host_switch, restarts, ports)
    return ports


@kernel
def _route_hosts(
    tree: _Tree, hosts: Array, host_switch: Array, restarts: bool, ports: Array
) -> None:
    """Fill in the table for each host in turn: lay its main path, and have the other switches head
    for that."""
    tree = by_reference(tree)
    reached = 0
    spare = np.empty(len(tree.hops), np.uint8)
    for turn, host in enumerate(hosts):
        if turn == 0 or host_switch[host] != host_switch[hosts[turn - 1]]:
            reached = _find_shortest(tree, host_switch[host])
            _any_nearer_ports(tree, reached, turn, spare)
            if restarts:
                for plane in range(len(tree.planes)):
                    tree.last_use[1, plane] = 0
        for switch in tree.nearest_first[1:reached]:
            ports[host, switch] = spare[switch]
        _lay_main_path(tree, host_switch[host], turn + 1, ports[host])
        _head_for_main_path(tree, reached, ports[host])


@inlined
def _find_shortest(tree: _Tree, last_switch: int) -> int:
    """Find the shortest routes of a tree's shape to `last_switch`, and note them in `tree`. Return
    how many switches have one.

    A table cannot tell how a packet came, so a switch that can descend to `last_switch` always
    does. Failing that it takes a level link to one that can, and failing that it climbs.
    """
    channels = tree.channels
    hops = tree.hops
    count = len(tree.hops)
    for switch in range(count):
        hops[switch] = count
    hops[last_switch] = 0
    tree.nearest_first[0] = last_switch
    reached = 1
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
    """Return how many levels a channel climbs: 1, 0 or -1."""
    return tree.levels[tree.channels.target[channel]] - tree.levels[tree.channels.source[channel]]


@inlined
def _any_nearer_ports(tree: _Tree, reached: int, turn: int, ports: Array) -> None:
    """Give each reached switch some port on a shortest route, varied by `turn`. It stays in the
    table of those switches that no route between hosts passes."""
    channels = tree.channels
    for switch in tree.nearest_first[1:reached]:
        first = channels.first[switch]
        degree = channels.first[switch + 1] - channels.first[switch]
        channel = first + turn % degree
        while not tree.nearer[channel]:
            channel = channel + 1 if channel + 1 < first + degree else first
        ports[switch] = channels.port[channel]


@inlined
def _lay_main_path(tree: _Tree, last_switch: int, turn: int, ports: Array) -> None:
    """Choose a host's main path, from its leaf upwards over the least used links, and write it into
    `ports`.

    Taking the planes in rotation gives neighbouring ranks different ones, on any two leaves.
    """
    channels = tree.channels
    switch = last_switch
    length = 0
    for other in range(len(tree.joins_at)):
        tree.joins_at[other] = 0
    while True:
        best = -1
        best_key = (np.inf, 0, 0)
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
        ports[switch] = channels.port[best]
        tree.joins_at[switch] = -tree.levels[switch]
        length += 1
    for _ in range(length):
        _mark_feeders(tree, switch)
        switch = channels.target[channels.at[switch, ports[switch]]]


@inlined
def _mark_feeders(tree: _Tree, joint: int) -> None:
    """Note the level of `joint`, a switch of the main path, at each switch not yet marked that has
    a shortest route to it."""
    channels = tree.channels
    depth = 1
    tree.stack[0] = joint
    while depth:
        depth -= 1
        switch = tree.stack[depth]
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            if not tree.joins_at[peer] and tree.nearer[channels.reverse[channel]]:
                tree.joins_at[peer] = tree.levels[joint]
                tree.stack[depth] = peer
                if tree.levels[peer] > 0:  # Nothing passes through a leaf.
                    depth += 1


@inlined
def _head_for_main_path(tree: _Tree, reached: int, ports: Array) -> None:
    """Give each switch that carries traffic to this host its least loaded port on a shortest route,
    with a preference for ports towards the main path.

    Switches of the main path are marked by negative levels, and keep their ports.
    """
    channels = tree.channels
    for switch in range(len(tree.flow)):
        tree.flow[switch] = tree.senders[switch]
    for index in range(reached - 1, 0, -1):
        switch = tree.nearest_first[index]
        flow = tree.flow[switch]
        best = channels.at[switch, ports[switch]]
        cheapest = np.inf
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
