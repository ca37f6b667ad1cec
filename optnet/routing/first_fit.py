"""Give each pair, in both directions, the first layer whose dependencies stay acyclic."""

from typing import NamedTuple

import numpy as np

from optnet.compiled import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.tables import MAX_LANES

UNPLACED = 255
_ABSENT, _PRESENT, _BARRED = range(3)


class _Layers(NamedTuple):
    """An acyclic graph per layer, with a topological order that is kept up to date."""

    turns: Array  # [layer, turn]; a barred turn closes a cycle, and always will
    position: Array  # [layer, channel]
    channel_at: Array  # [layer, position]
    reached: Array  # [channel] scratch
    stack: Array  # scratch
    added: Array  # the turns that the pair on trial has added


def first_fit(
    fabric: Fabric,
    ports: Array,
    ends: Array,
    preferred: Array | None = None,
    only: Array | None = None,
) -> Array:
    """[end, end] -> layer, for the hosts `ends`; UNPLACED where MAX_LANES do not suffice.

    Pairs with a `preferred` layer other than UNPLACED go first, and stay there if they fit.
    Pairs outside the mask `only` are left out, and get layer 0.
    """
    channels = fabric.channels
    count = len(channels.source)
    in_order = np.tile(np.arange(count, dtype=np.int32), (MAX_LANES, 1))
    layers = _Layers(
        np.zeros((MAX_LANES, channels.turn_count), np.uint8),
        in_order,
        in_order.copy(),
        np.zeros(count, bool),
        np.empty(count, np.int32),
        np.empty(2 * fabric.switch_count, np.int32),
    )
    chosen = np.full((len(ends),) * 2, UNPLACED, np.uint8)
    if only is not None:
        chosen[~only] = 0
    routes = channels, ports[ends], fabric.host_switch[ends]
    if preferred is not None:
        _place_pairs(*routes, layers, preferred, chosen, True)
    _place_pairs(*routes, layers, chosen, chosen, False)
    return chosen


@kernel
def _place_pairs(
    channels: Channels,
    ports: Array,
    homes: Array,
    layers: _Layers,
    preferred: Array,
    chosen: Array,
    only_preferred: bool,
) -> None:
    for a in range(len(homes)):
        for b in range(a, len(homes)):
            if chosen[a, b] != UNPLACED:
                continue
            first = int(preferred[a, b]) if only_preferred else 0
            last = min(first + 1, MAX_LANES) if only_preferred else MAX_LANES
            for layer in range(first, last):
                if _add_pair(channels, ports, homes, layers, layer, a, b):
                    chosen[a, b] = chosen[b, a] = layer
                    break
            if chosen[a, b] == UNPLACED and not only_preferred:
                return


@inlined
def _add_pair(
    channels: Channels, ports: Array, homes: Array, layers: _Layers, layer: int, a: int, b: int
) -> bool:
    added, turns = 0, layers.turns[layer]
    # The first sweep only looks for barred turns, which spares most of the cycle searches.
    for sweep in range(4):
        start, end = (a, b) if sweep % 2 else (b, a)
        switch, held = homes[start], -1
        while switch != homes[end]:
            wanted = channels.at[switch, ports[end, switch]]
            turn = channels.turn_base[held] + wanted
            if held >= 0 and turns[turn] == _BARRED:
                return False
            if held >= 0 and sweep >= 2 and turns[turn] == _ABSENT:
                if not _make_room(channels, layers, layer, held, wanted):
                    for index in range(added):
                        turns[layers.added[index]] = _ABSENT
                    if added == 0:
                        turns[turn] = _BARRED
                    return False
                turns[turn], layers.added[added] = _PRESENT, turn
                added += 1
            switch, held = channels.target[wanted], wanted
    return True


@inlined
def _make_room(channels: Channels, layers: _Layers, layer: int, held: int, wanted: int) -> bool:
    """Reorder so that `held` precedes `wanted`, unless a path leads back from `wanted`.

    This is the online topological order of Marchetti-Spaccamela, Nanni and Rohnert (1996).
    """
    position, channel_at = layers.position[layer], layers.channel_at[layer]
    low, high = position[wanted], position[held]
    if high < low:
        return True
    layers.stack[0], layers.reached[wanted] = wanted, True
    found, done = 1, 0
    while done < found and not layers.reached[held]:
        channel = layers.stack[done]
        done += 1
        switch = channels.target[channel]
        for onward in range(channels.first[switch], channels.first[switch + 1]):
            present = layers.turns[layer, channels.turn_base[channel] + onward] == _PRESENT
            if present and position[onward] <= high and not layers.reached[onward]:
                layers.stack[found], layers.reached[onward] = onward, True
                found += 1
    if layers.reached[held]:
        for index in range(found):
            layers.reached[layers.stack[index]] = False
        return False
    # Move all that follows from `wanted` to just behind `held`.
    moved = 0
    for place in range(low, high + 1):
        channel = channel_at[place]
        if layers.reached[channel]:
            layers.stack[moved], layers.reached[channel] = channel, False
            moved += 1
        else:
            channel_at[place - moved], position[channel] = channel, place - moved
    for index in range(moved):
        place = high + 1 - moved + index
        channel_at[place], position[layers.stack[index]] = layers.stack[index], place
    return True
