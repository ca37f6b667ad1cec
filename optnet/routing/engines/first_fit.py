"""Give each pair, in both directions, the first layer whose dependencies stay acyclic."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.deadlock.acyclic import ABSENT, BARRED, PRESENT, Layers, empty_layers, make_room
from optnet.routing.tables import MAX_LANES

UNPLACED = 255


def first_fit(
    fabric: Fabric,
    ports: Array,
    ends: Array,
    preferred: Array | None = None,
    only: Array | None = None,
) -> Array:
    """Give each pair of `ends` the first layer in which its two routes close no cycle. Return the
    layers as [end, end], with UNPLACED where MAX_LANES do not suffice.

    Pairs with a `preferred` layer other than UNPLACED go first, and stay there if they fit. Pairs
    outside the mask `only` are left out, and get layer 0.
    """
    channels = fabric.channels
    layers = empty_layers(channels, MAX_LANES, 2 * fabric.switch_count)
    chosen = np.full((len(ends),) * 2, UNPLACED, np.uint8)
    if only is not None:
        chosen[~only] = 0
    routes = channels, ports[ends], fabric.end_switch[ends]
    if preferred is not None:
        _place_pairs(*routes, layers, preferred, chosen, True)
    _place_pairs(*routes, layers, chosen, chosen, False)
    return chosen


@kernel
def _place_pairs(
    channels: Channels,
    ports: Array,
    end_switch: Array,
    layers: Layers,
    preferred: Array,
    chosen: Array,
    only_preferred: bool,
) -> None:
    """Put each pair that is still UNPLACED in `chosen` into the first layer that takes it, and stop
    at one that fits none.

    With `only_preferred`, a pair tries its preferred layer alone, and is skipped if it does not fit
    there.
    """
    for a in range(len(end_switch)):
        for b in range(a, len(end_switch)):
            if chosen[a, b] != UNPLACED:
                continue
            first = int(preferred[a, b]) if only_preferred else 0
            last = min(first + 1, MAX_LANES) if only_preferred else MAX_LANES
            for layer in range(first, last):
                if _add_pair(channels, ports, end_switch, layers, layer, a, b):
                    chosen[a, b] = chosen[b, a] = layer
                    break
            if chosen[a, b] == UNPLACED and not only_preferred:
                return


@inlined
def _add_pair(
    channels: Channels, ports: Array, end_switch: Array, layers: Layers, layer: int, a: int, b: int
) -> bool:
    """Add the turns of both routes between the ends `a` and `b` to a layer, and return True. If
    they would close a cycle, add none, and return False."""
    added = 0
    turns = layers.turns[layer]
    # The first sweep of each direction only looks for barred turns, which spares most of the cycle
    # searches.
    for sweep in range(4):
        start, end = (a, b) if sweep % 2 else (b, a)
        switch = end_switch[start]
        held = -1
        while switch != end_switch[end]:
            wanted = channels.at[switch, ports[end, switch]]
            turn = channels.turn_base[held] + wanted
            if held >= 0 and turns[turn] == BARRED:
                return False
            if held >= 0 and sweep >= 2 and turns[turn] == ABSENT:
                if not make_room(channels, layers, layer, held, wanted):
                    for index in range(added):
                        turns[layers.added[index]] = ABSENT
                    if added == 0:
                        turns[turn] = BARRED
                    return False
                turns[turn] = PRESENT
                layers.added[added] = turn
                added += 1
            switch = channels.target[wanted]
            held = wanted
    return True
