"""The main loop: resolve a random violation, and where no move gains, make it weigh more."""

import math

from optnet.helpers.compiling.kernels import inlined, kernel, random_below, random_unit, wide
from optnet.helpers.compiling.references import by_reference
from optnet.routing.search.orders.cover import NONE, PairCover, pair_layers, turn_mask
from optnet.routing.search.orders.order_moves import (
    PositionSweep,
    best_position,
    drift,
    take_position,
)
from optnet.routing.search.orders.route_moves import best_hop, take_hop

NEGLIGIBLE = 0.5  # A smaller change of cost comes from loads alone: no pair is won or lost.
RELIEF_TRIES = 3
HEAVIEST = 255  # the most that a pair's weight is raised by


@kernel
def resolve_violations(cover: PairCover, sweep: PositionSweep, until_work: int) -> bool:
    """Search until every pair is covered and every load is within its cap, or the work counter
    reaches `until_work`. Return whether all is resolved."""
    cover, sweep = by_reference(cover), by_reference(sweep)
    status = cover.status[0]
    while status.work < until_work:
        pair = _pick_uncovered(cover)
        channel = _pick_overloaded(cover)
        if pair == NONE and channel == NONE:
            return True
        share = status.uncovered * cover.tuning.pair_attention
        if random_unit(cover.random, 0) * (share + status.listed_channels) < share:
            _mend_pair(cover, sweep, pair >> 16, pair & 0xFFFF)
        else:
            _relieve(cover, channel)
        _wander(cover, sweep)
        if status.raises > cover.tuning.memory * len(cover.links) * status.layers:
            _decay(cover)
    return False


@inlined
def _pick_uncovered(cover: PairCover) -> int:
    """Draw an uncovered pair of hosts, packed as `a << 16 | b`, or NONE. Listed pairs that turn
    out to be covered leave the list."""
    status = cover.status[0]
    while status.listed_pairs:
        index = random_below(cover.random, 0, status.listed_pairs)
        a, b = cover.uncovered[index] >> 16, cover.uncovered[index] & 0xFFFF
        if pair_layers(cover, a, b) == 0:
            return cover.uncovered[index]
        cover.pairs[a, b].listed = cover.pairs[b, a].listed = 0
        status.listed_pairs -= 1
        cover.uncovered[index] = cover.uncovered[status.listed_pairs]
    return NONE


@inlined
def _pick_overloaded(cover: PairCover) -> int:
    """Draw a channel whose load is above its cap, or NONE. Listed channels that turn out to be
    within it leave the list."""
    status = cover.status[0]
    while status.listed_channels:
        index = random_below(cover.random, 0, status.listed_channels)
        link = cover.links[cover.overloaded[index]]
        if link.load > link.cap:
            return cover.overloaded[index]
        link.listed = 0
        status.listed_channels -= 1
        cover.overloaded[index] = cover.overloaded[status.listed_channels]
    return NONE


@inlined
def _mend_pair(cover: PairCover, sweep: PositionSweep, a: int, b: int) -> None:
    """Try to cover the pair of hosts `a` and `b`, by another hop or by moving a channel in an
    order. If neither gains, raise the pair's weight."""
    change, hop, hop_for = math.inf, NONE, NONE
    for source, destination in ((a, b), (b, a)):
        switch = wide(cover.home[source])
        while switch != cover.home[destination]:
            change, found = best_hop(cover, destination, switch, change)
            if found != NONE:
                hop, hop_for = found, destination
            switch = cover.channels.target[cover.routes[destination, switch].channel]
    if change < -NEGLIGIBLE:
        take_hop(cover, hop_for, hop)
        return
    layer, channel, onward = _pick_fault(cover, a, b)
    if _reorder(cover, sweep, layer, channel, onward, wide(cover.pairs[a, b].weight)):
        return
    if change < NEGLIGIBLE:
        take_hop(cover, hop_for, hop)
    if cover.pairs[a, b].weight < HEAVIEST:
        cover.pairs[a, b].weight = cover.pairs[b, a].weight = cover.pairs[a, b].weight + 1
    cover.status[0].raises += 1


@inlined
def _reorder(
    cover: PairCover, sweep: PositionSweep, layer: int, channel: int, onward: int, bonus: int
) -> bool:
    """Move a channel to its best other position in a layer's order, unless that loses. Return
    whether it moved."""
    change, position = best_position(cover, sweep, layer, channel, onward, bonus)
    if change <= 0:
        take_position(cover, layer, channel, position)
    return change <= 0


@inlined
def _pick_fault(cover: PairCover, a: int, b: int) -> tuple[int, int, int]:
    """Choose the layer that a pair most nearly fits, and a random turn of its routes that does
    not climb there. Return the layer and the turn's two channels, or their mirror image."""
    fewest, best_layer, best_turn = math.inf, 0, (0, 0)
    for layer in range(cover.status[0].layers):
        faults, chosen = 0, (0, 0)
        for source, destination in ((a, b), (b, a)):
            tree = cover.routes[destination]
            route = tree[cover.home[source]]
            while not route.fits >> layer & 1:
                onward = tree[cover.channels.target[route.channel]]
                if not turn_mask(cover, route.channel, onward.channel) >> layer & 1:
                    faults += 1
                    if random_below(cover.random, 0, faults) == 0:
                        chosen = (route.channel, onward.channel)
                route = onward
                cover.status[0].work += 1
        score = faults + random_unit(cover.random, 0)
        if score < fewest:
            fewest, best_layer, best_turn = score, layer, chosen
    first, second = best_turn
    if random_below(cover.random, 0, 2):
        first, second = cover.channels.reverse[second], cover.channels.reverse[first]
    return best_layer, first, second


@inlined
def _relieve(cover: PairCover, channel: int) -> None:
    """Try to move some of the routes to one destination off an overloaded channel. If no move
    gains, raise the channel's price."""
    switch, port = cover.channels.source[channel], cover.channels.port[channel]
    destination = random_below(cover.random, 0, len(cover.home))
    for _ in range(RELIEF_TRIES):
        destination = (destination + 1) % len(cover.home)
        while cover.exits[switch, destination] != port:
            destination = destination + 1 if destination + 1 < len(cover.home) else 0
        change, hop, node = 0.0, NONE, wide(switch)
        while node != NONE:
            change, found = best_hop(cover, destination, node, change)
            hop = hop if found == NONE else found
            node = _random_child(cover, destination, node)
        if hop != NONE:
            take_hop(cover, destination, hop)
            return
    cover.links[channel].price += 1
    cover.status[0].raises += 1


@inlined
def _random_child(cover: PairCover, destination: int, switch: int) -> int:
    """Draw one of the switches that forward to `switch` on their way to `destination`, or NONE."""
    tree = cover.routes[destination]
    chosen, child, seen = NONE, tree[switch].child, 0
    while child != NONE:
        seen += 1
        if random_below(cover.random, 0, seen) == 0:
            chosen = child
        child = tree[child].sibling
    return chosen


@inlined
def _wander(cover: PairCover, sweep: PositionSweep) -> None:
    """Make a few random moves, anywhere, that cost next to nothing. They open ways that the
    other moves need."""
    status = cover.status[0]
    for _ in range(cover.tuning.drifts):
        layer = random_below(cover.random, 0, status.layers)
        drift(cover, layer, random_below(cover.random, 0, len(cover.links)))
    if random_unit(cover.random, 0) < cover.tuning.order_moves:
        layer = random_below(cover.random, 0, status.layers)
        channel = random_below(cover.random, 0, len(cover.links))
        _reorder(cover, sweep, layer, channel, NONE, 0)
    for _ in range(cover.tuning.hops):
        destination = random_below(cover.random, 0, len(cover.home))
        switch = random_below(cover.random, 0, len(cover.exits))
        if switch != cover.home[destination]:
            tolerance = cover.tuning.hop_tolerance * random_unit(cover.random, 0)
            hop = best_hop(cover, destination, switch, tolerance)[1]
            if hop != NONE:
                take_hop(cover, destination, hop)


@inlined
def _decay(cover: PairCover) -> None:
    """Halve the weights of all pairs and the prices of all channels, so that old trouble is
    forgotten."""
    for a in range(len(cover.pairs)):
        for b in range(len(cover.pairs)):
            cover.pairs[a, b].weight >>= 1
    for channel in range(len(cover.links)):
        cover.links[channel].price = (cover.links[channel].price + 1) >> 1
    cover.status[0].raises = 0
    cover.status[0].work += cover.pairs.size // 16
