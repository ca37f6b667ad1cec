"""Dependency graphs, one for each lane, that take a turn only if it closes no cycle."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined
from optnet.network.fabric import Channels

ABSENT, PRESENT, BARRED = range(3)


class Layers(NamedTuple):
    """A dependency graph without cycles for each layer, each with a topological order of the
    channels that is kept up to date."""

    turns: Array  # [layer, turn]; a barred turn closes a cycle, and always will
    position: Array  # [layer, channel]
    channel_at: Array  # [layer, position]
    reached: Array  # [channel] scratch
    stack: Array  # scratch
    added: Array  # the turns that are on trial


def empty_layers(channels: Channels, lanes: int, most_on_trial: int) -> Layers:
    """Return `lanes` graphs with no turns yet, and room to note `most_on_trial` turns that may have
    to be taken back."""
    count = len(channels.source)
    in_order = np.tile(np.arange(count, dtype=np.int32), (lanes, 1))
    return Layers(
        np.zeros((lanes, channels.turn_count), np.uint8),
        in_order,
        in_order.copy(),
        np.zeros(count, bool),
        np.empty(count, np.int32),
        np.empty(most_on_trial, np.int64),
    )


@inlined
def make_room(channels: Channels, layers: Layers, layer: int, held: int, wanted: int) -> bool:
    """Tell whether a layer can take the turn from `held` to `wanted` without a cycle, and if so
    reorder it so that `held` comes first. The caller adds the turn.

    This is the online topological order of Marchetti-Spaccamela, Nanni and Rohnert (1996).
    """
    position, channel_at = layers.position[layer], layers.channel_at[layer]
    low, high = position[wanted], position[held]
    if high < low:
        return True
    layers.stack[0] = wanted
    layers.reached[wanted] = True
    found = 1
    done = 0
    while done < found and not layers.reached[held]:
        channel = layers.stack[done]
        done += 1
        switch = channels.target[channel]
        for onward in range(channels.first[switch], channels.first[switch + 1]):
            present = layers.turns[layer, channels.turn_base[channel] + onward] == PRESENT
            if present and position[onward] <= high and not layers.reached[onward]:
                layers.stack[found] = onward
                layers.reached[onward] = True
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
            layers.stack[moved] = channel
            layers.reached[channel] = False
            moved += 1
        else:
            channel_at[place - moved] = channel
            position[channel] = place - moved
    for index in range(moved):
        place = high + 1 - moved + index
        channel_at[place] = layers.stack[index]
        position[layers.stack[index]] = place
    return True
