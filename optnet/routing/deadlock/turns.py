"""Permitted turns that close no cycle: any routes that keep to them are safe on one lane."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.deadlock.acyclic import PRESENT, Layers, empty_layers, make_room
from optnet.routing.paths import path_by_path, switches_of_rows
from optnet.routing.tables import NO_ROUTE, delivering


def all_turns(channels: Channels) -> tuple[Array, Array]:
    """Return two arrays: the channel that each turn comes from, and the one that it goes on to."""
    onward = np.diff(channels.first)[channels.target]
    held = np.arange(len(onward), dtype=np.int32).repeat(onward)
    return held, np.arange(channels.turn_count, dtype=np.int32) - channels.turn_base[held]


def tree_turns(fabric: Fabric, levels: Array) -> Array:
    """Return the mask of the turns that fit a route which climbs, takes at most one level link, and
    descends."""
    channels = fabric.channels
    held, wanted = all_turns(channels)
    rise = np.sign(levels[channels.target] - levels[channels.source]).astype(np.int8)
    turns_back = channels.source[held] == channels.target[wanted]
    return ((rise[held] > 0) | (rise[wanted] < 0)) & ~turns_back


def updown_turns(fabric: Fabric, top_down: Array) -> Array:
    """Return the mask of the turns that up*/down* permits on the switch order `top_down`. They
    connect any fabric."""
    return tree_turns(fabric, -np.argsort(top_down))


def climbing_order(fabric: Fabric, permitted: Array) -> Array:
    """Return a position for each channel, such that every permitted turn leads to a higher one. The
    turns must close no cycle."""
    held, wanted = (ends[permitted] for ends in all_turns(fabric.channels))
    position = np.zeros(len(fabric.channels.source), np.int64)
    while (late := position[wanted] <= position[held]).any():
        np.maximum.at(position, wanted[late], position[held[late]] + 1)
    return position


def joined_turns(fabric: Fabric, order: Array, *wishes: Array) -> Array:
    """Take the turns of the lists `wishes` from first to last, each if it closes no cycle, and
    return the mask of those taken.

    `order` is an order of the channels that most of them climb, which spares most of the work.
    """
    return add_turns(fabric, layer_with(fabric, order), *wishes)


def layer_with(fabric: Fabric, order: Array | None = None) -> Layers:
    """Return one layer without turns, whose topological order starts as the channels sorted by
    `order`."""
    layer = empty_layers(fabric.channels, 1, 0)
    if order is not None:
        layer.channel_at[0] = np.argsort(order, kind="stable")
        layer.position[0] = np.argsort(layer.channel_at[0])
    return layer


def add_turns(fabric: Fabric, layer: Layers, *wishes: Array) -> Array:
    """Add to a layer each turn of the lists that closes no cycle. Return the mask of all turns that
    it now has."""
    held, wanted = all_turns(fabric.channels)
    for turns in wishes:
        _add_turns(fabric.channels, layer, held[turns], wanted[turns])
    return layer.turns[0] == PRESENT


@kernel
def _add_turns(channels: Channels, layers: Layers, held: Array, wanted: Array) -> None:
    """Add each turn from `held` to `wanted` to layer 0, unless it would close a cycle."""
    for index in range(len(held)):
        if make_room(channels, layers, 0, held[index], wanted[index]):
            layers.turns[0, channels.turn_base[held[index]] + wanted[index]] = PRESENT


@path_by_path
def keep_to_turns(
    fabric: Fabric, ports: Array, permitted: Array, uses: Array | None = None
) -> Array:
    """Return a copy of the table in which every route that was broken, or took a turn that is not
    permitted, takes the shortest permitted way to an intact one.

    Where there is no such way, the entry is NO_ROUTE. Of equal ways it takes the channel with the
    fewest entries, counted up from `uses`.
    """
    uses = np.zeros(len(fabric.channel_rates)) if uses is None else uses.copy()
    ports = delivering(fabric, ports)
    last_switches = switches_of_rows(fabric, len(ports))
    _keep_to_turns(fabric.channels, fabric.channel_rates, last_switches, permitted, ports, uses)
    return ports


@kernel
def _keep_to_turns(
    channels: Channels,
    rates: Array,
    last_switches: Array,
    permitted: Array,
    table: Array,
    uses: Array,
) -> None:
    """Change the table in place, a destination at a time: first find the routes that can stay, and
    then reroute the other switches."""
    count = table.shape[1]
    hops, left = np.empty(count, np.int64), np.empty(count, np.int64)
    for host in range(len(table)):
        ports = table[host]
        for switch in range(count):
            hops[switch], left[switch] = count, switch
        hops[last_switches[host]] = 0
        left[last_switches[host]] = count - 1
        waiting = _settle(channels, rates, permitted, ports, hops, left[: count - 1], uses, False)
        waiting = _settle(channels, rates, permitted, ports, hops, left[:waiting], uses, True)
        for switch in left[:waiting]:
            ports[switch] = NO_ROUTE


@inlined
def _settle(
    channels: Channels,
    rates: Array,
    permitted: Array,
    ports: Array,
    hops: Array,
    left: Array,
    uses: Array,
    may_change: bool,
) -> int:
    """Join the switches in `left` to one destination's tree of permitted routes, the nearest first,
    and note their distances in `hops`.

    A switch keeps its port, or with `may_change` may take another. Return how many could not join;
    they are moved to the front of `left`.
    """
    waiting = len(left)
    distance = 0
    farthest = 0
    for hop in hops:
        if hop < len(hops):
            farthest = max(farthest, hop)
    while waiting and distance <= farthest:
        kept = 0
        for index in range(waiting):
            switch = left[index]
            best = channels.at[switch, ports[switch]]
            if best >= 0 and not _leads_on(channels, permitted, ports, hops, best, distance):
                best = -1
            if may_change and best < 0:
                for channel in range(channels.first[switch], channels.first[switch + 1]):
                    if _leads_on(channels, permitted, ports, hops, channel, distance) and (
                        best < 0
                        or (uses[channel] + 1) * rates[best] < (uses[best] + 1) * rates[channel]
                    ):
                        best = channel
            if best < 0:
                left[kept] = switch
                kept += 1
            else:
                ports[switch] = channels.port[best]
                hops[switch] = distance + 1
                uses[best] += 1
                farthest = max(farthest, distance + 1)
        waiting = kept
        distance = distance + 1
    return waiting


@inlined
def _leads_on(
    channels: Channels, permitted: Array, ports: Array, hops: Array, channel: int, distance: int
) -> bool:
    """Tell whether a channel leads to a switch that is `distance` hops from the destination, with a
    permitted turn onto that switch's route."""
    peer = channels.target[channel]
    if hops[peer] != distance or distance == 0:
        return hops[peer] == distance
    return permitted[channels.turn_base[channel] + channels.at[peer, ports[peer]]]
