"""Permitted turns that close no cycle: any routes that keep to them are safe on one lane."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels, Fabric
from optnet.routing.deadlock.acyclic import PRESENT, Layers, empty_layers, make_room
from optnet.routing.paths import path_by_path, switches_of_rows
from optnet.routing.tables import NO_ROUTE, delivering

UNSEEN = -1  # as the length of a route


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


def keep_to_turns_or_start_anew(
    fabric: Fabric, ports: Array, permitted: Array, uses: Array, needed_rows: Array | None = None
) -> Array | None:
    """Do as `keep_to_turns` does with one table, but route a row afresh if it is left with a gap,
    since the routes that were kept may stand in the way of the others.

    Return None as soon as one of the `needed_rows` has a gap even then.
    """
    ports = delivering(fabric, ports)
    is_needed = np.zeros(len(ports), bool)
    if needed_rows is not None:
        is_needed[needed_rows] = True
    last_switches = switches_of_rows(fabric, len(ports))
    is_done = _keep_to_turns_or_start_anew(
        fabric.channels, fabric.channel_rates, last_switches, permitted, ports, uses, is_needed
    )
    return ports if is_done else None


@kernel
def _keep_to_turns(
    channels: Channels,
    rates: Array,
    last_switches: Array,
    permitted: Array,
    table: Array,
    uses: Array,
) -> None:
    """Change the table in place, a destination at a time, so that it keeps to the turns."""
    scratch = np.empty((3, table.shape[1]), np.int32)
    for row in range(len(table)):
        _fit_row(channels, rates, permitted, table[row], last_switches[row], uses, scratch)


@kernel
def _keep_to_turns_or_start_anew(
    channels: Channels,
    rates: Array,
    last_switches: Array,
    permitted: Array,
    table: Array,
    uses: Array,
    is_needed: Array,
) -> bool:
    """Change the table in place for `keep_to_turns_or_start_anew`. Return False on giving up."""
    count = table.shape[1]
    scratch = np.empty((3, count), np.int32)
    # First tries are balanced against the first tries before them, and fresh rows against the rows
    # as they end up.
    first_uses, final_uses = uses.copy(), uses.copy()
    for row in range(len(table)):
        ports, last_switch = table[row], last_switches[row]
        if _fit_row(channels, rates, permitted, ports, last_switch, first_uses, scratch):
            for switch in range(count):
                if switch != last_switch:
                    final_uses[channels.at[switch, ports[switch]]] += 1
            continue
        for switch in range(count):
            if switch != last_switch:
                ports[switch] = NO_ROUTE
        is_whole = _fit_row(channels, rates, permitted, ports, last_switch, final_uses, scratch)
        if is_needed[row] and not is_whole:
            return False
    return True


@inlined
def _fit_row(
    channels: Channels,
    rates: Array,
    permitted: Array,
    ports: Array,
    last_switch: int,
    uses: Array,
    scratch: Array,
) -> bool:
    """Make the routes to one destination keep to the turns: find those that can stay, and then
    reroute the other switches. Return whether every switch has a route."""
    count = len(ports)
    hops, waiting, next_try = scratch[0], scratch[1], scratch[2]
    _measure_kept_routes(channels, permitted, ports, last_switch, hops, waiting, uses)
    left = 0
    for place in range(count - 1):
        switch = count - 1 if place == last_switch else place
        if hops[switch] == count:
            waiting[left] = switch
            left += 1
    left = _reroute(channels, rates, permitted, ports, hops, waiting[:left], next_try, uses)
    for switch in waiting[:left]:
        ports[switch] = NO_ROUTE
    return left == 0


@inlined
def _measure_kept_routes(
    channels: Channels,
    permitted: Array,
    ports: Array,
    last_switch: int,
    hops: Array,
    way: Array,
    uses: Array,
) -> None:
    """Fill `hops` with the length of each switch's route to one destination, and count its entry in
    `uses`.

    A route that is broken, or takes a turn that is not permitted, gets the number of switches as
    its length and is not counted. `way` is scratch space.
    """
    count = len(hops)
    for switch in range(count):
        hops[switch] = UNSEEN
    hops[last_switch] = 0
    for start in range(count):
        switch, steps = start, 0
        while hops[switch] == UNSEEN:
            # The route counts as broken until it is seen to arrive, which also ends a loop.
            hops[switch] = count
            channel = channels.at[switch, ports[switch]]
            if channel >= 0:
                way[steps] = channel
                steps += 1
                switch = wide(channels.target[channel])
        length = wide(hops[switch])
        while steps and length < count:
            steps -= 1
            channel = way[steps]
            if not _leads_on(channels, permitted, ports, hops, channel, length):
                break
            length += 1
            hops[channels.source[channel]] = length
            uses[channel] += 1


@inlined
def _reroute(
    channels: Channels,
    rates: Array,
    permitted: Array,
    ports: Array,
    hops: Array,
    waiting: Array,
    next_try: Array,
    uses: Array,
) -> int:
    """Join the `waiting` switches to one destination's tree of permitted routes, the nearest first,
    and note their distances in `hops`.

    Return how many could not join; they are moved to the front of `waiting`. `next_try` is scratch
    space, for the least distance at which a switch has a neighbour that it has not tried yet.
    """
    left, distance, count = len(waiting), 0, len(hops)
    for switch in waiting:
        next_try[switch] = _nearest_neighbour(channels, hops, switch, 0)
    while left and distance < count:
        kept, next_distance = 0, count
        for index in range(left):
            switch, best = waiting[index], -1
            if next_try[switch] == distance:
                best = _best_channel(
                    channels, rates, permitted, ports, hops, uses, switch, distance
                )
                if best < 0:
                    next_try[switch] = _nearest_neighbour(channels, hops, switch, distance + 1)
            if best < 0:
                waiting[kept] = switch
                kept += 1
                next_distance = min(next_distance, wide(next_try[switch]))
                continue
            ports[switch] = channels.port[best]
            hops[switch] = next_distance = distance + 1
            uses[best] += 1
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                peer = channels.target[channel]
                next_try[peer] = min(wide(next_try[peer]), distance + 1)
        left, distance = kept, next_distance
    return left


@inlined
def _nearest_neighbour(channels: Channels, hops: Array, switch: int, least: int) -> int:
    """The lowest of the `hops` of a switch's neighbours that is at least `least`, or the number of
    switches if there is none."""
    nearest = len(hops)
    for channel in range(channels.first[switch], channels.first[switch + 1]):
        distance = wide(hops[channels.target[channel]])
        nearest = min(nearest, distance if distance >= least else nearest)
    return nearest


@inlined
def _best_channel(
    channels: Channels,
    rates: Array,
    permitted: Array,
    ports: Array,
    hops: Array,
    uses: Array,
    switch: int,
    distance: int,
) -> int:
    """The channel by which a switch joins a route of `distance` hops, or -1 if it cannot.

    That is its present channel if possible, and else the one with the fewest entries for its rate.
    """
    own = wide(channels.at[switch, ports[switch]])
    if own >= 0 and _leads_on(channels, permitted, ports, hops, own, distance):
        return own
    best = -1
    for channel in range(channels.first[switch], channels.first[switch + 1]):
        if _leads_on(channels, permitted, ports, hops, channel, distance) and (
            best < 0 or (uses[channel] + 1) * rates[best] < (uses[best] + 1) * rates[channel]
        ):
            best = channel
    return best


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
