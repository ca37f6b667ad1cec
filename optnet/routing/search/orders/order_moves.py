"""Move a channel, and its reverse with it, to another place in one layer's order.

A route through the channel climbs if the channel lies between the route's hop before and its hop
after. Those bounds are *slots*: one for each link at either end of the channel, and one for no
bound. Summing the weight of the pairs by slot gives the worth of every position in one sweep.
"""

import math
from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, inlined, random_unit, record, wide
from optnet.routing.search.orders.cover import (
    NONE,
    PairCover,
    refresh,
    turn_mask,
    update_turn,
)

BOUND = record(position="f8", weight="i8")  # the weight gained, or lost, on passing it upwards
# A route through the link that climbs everywhere else
PASSAGE = record(destination="i4", switch="i4", low="i4", high="i4")
OPEN_BELOW, OPEN_ABOVE, FIRST_SLOT = range(3)


class PositionSweep(NamedTuple):
    """Scratch arrays for finding a channel's best position in an order."""

    bounds: Array  # [slot]
    passages: Array
    passage_at: Array  # [destination, switch] -> its place in `passages`, if that agrees


@inlined
def best_position(
    cover: PairCover, sweep: PositionSweep, layer: int, channel: int, onward: int, bonus: int
) -> tuple[int, float]:
    """Find the best other position for `channel` in a layer's order. Return the change in the
    weight of uncovered pairs, and the position.

    Coming before the channel `onward` earns `bonus`: without such partial credit, a pair that needs
    two moves would never get its first.
    """
    slots = _set_bounds(cover, sweep, layer, channel)
    if bonus:
        sweep.bounds[OPEN_BELOW].weight += bonus
        last = cover.channels.first[cover.channels.target[channel] + 1]
        sweep.bounds[slots - last + onward].weight -= bonus
    forward = _collect_passages(cover, sweep, layer, channel, False, 0)
    count = _collect_passages(cover, sweep, layer, cover.channels.reverse[channel], True, forward)
    for index in range(count):
        _weigh_passage(cover, sweep, layer, index, count)
    return _best_gap(cover, sweep.bounds, slots, cover.position[layer, channel])


@inlined
def take_position(cover: PairCover, layer: int, channel: int, position: float) -> None:
    """Move `channel` to `position` in a layer's order, and its reverse to the mirrored one. Then
    update the turns and routes that this affects."""
    channels = cover.channels
    reverse = channels.reverse[channel]
    cover.position[layer, channel], cover.position[layer, reverse] = position, -position
    both, changed = (wide(channel), wide(reverse)), False
    for moved in both:
        switch = channels.target[moved]
        for onward in range(channels.first[switch], channels.first[switch + 1]):
            changed |= update_turn(cover, layer, moved, onward)
            update_turn(cover, layer, channels.reverse[onward], channels.reverse[moved])
    if changed:
        for moved in both:
            switch, port = channels.source[moved], channels.port[moved]
            for destination in range(len(cover.home)):
                if cover.exits[switch, destination] == port:
                    refresh(cover, destination, switch)


@inlined
def drift(cover: PairCover, layer: int, channel: int) -> None:
    """Move a channel to a random position at which no turn changes. That makes room for its
    neighbours."""
    channels, position = cover.channels, cover.position[layer]
    here, low, high = position[channel], -1.0, 1.0
    for sign, switch in ((-1.0, channels.source[channel]), (1.0, channels.target[channel])):
        for other in range(channels.first[switch], channels.first[switch + 1]):
            if other != channel and other != channels.reverse[channel]:
                bound = sign * position[other]
                low = max(low, bound) if bound <= here else low
                high = min(high, bound) if bound >= here else high
    there = low + (high - low) * random_unit(cover.random, 0)
    if low < there < high:
        position[channel], position[channels.reverse[channel]] = there, -there
    cover.status[0].work += 3


@inlined
def _set_bounds(cover: PairCover, sweep: PositionSweep, layer: int, channel: int) -> int:
    """Fill `sweep.bounds` with the positions of the channels that can come before or after
    `channel`, all of weight 0. Return the number of slots."""
    channels, bounds = cover.channels, sweep.bounds
    bounds[OPEN_BELOW].position, bounds[OPEN_ABOVE].position = -1.0, 1.0
    slots = FIRST_SLOT
    for sign, switch in ((-1.0, channels.source[channel]), (1.0, channels.target[channel])):
        for other in range(channels.first[switch], channels.first[switch + 1]):
            bounds[slots].position = sign * cover.position[layer, other]
            slots += 1
    for slot in range(slots):
        bounds[slot].weight = 0
    cover.status[0].work += slots + len(cover.home) // 8
    return slots


@inlined
def _collect_passages(
    cover: PairCover, sweep: PositionSweep, layer: int, channel: int, mirrored: bool, count: int
) -> int:
    """Append to `sweep.passages` the routes through `channel` that climb the layer's order
    everywhere else, each with the slots that it must lie between.

    If `mirrored`, the channel is the reverse of the one to be moved, and the slots are given for
    that one. `count` passages are listed already, and the new count is returned.
    """
    channels, bit = cover.channels, 1 << layer
    near, far = channels.source[channel], channels.target[channel]
    near_slots, far_slots = FIRST_SLOT - channels.first[near], FIRST_SLOT - channels.first[far]
    if mirrored:
        near_slots += channels.first[far + 1] - channels.first[far]
    else:
        far_slots += channels.first[near + 1] - channels.first[near]
    no_entry, no_exit = (OPEN_ABOVE, OPEN_BELOW) if mirrored else (OPEN_BELOW, OPEN_ABOVE)
    port = channels.port[channel]
    for destination in range(len(cover.home)):
        if cover.exits[near, destination] != port:
            continue
        tree = cover.routes[destination]
        cover.status[0].work += 1
        if not tree[far].fits & bit:
            continue
        leaves = no_exit if tree[far].channel == NONE else far_slots + tree[far].channel
        enters, root, sibling = no_entry, near, tree[near].child
        while True:
            low, high = (leaves, enters) if mirrored else (enters, leaves)
            if sweep.bounds[low].position < sweep.bounds[high].position:
                count = _add_passages(
                    cover, sweep, bit, destination, root, root != near, low, high, count
                )
            if sibling == NONE:
                break
            root, sibling = sibling, tree[sibling].sibling
            enters = near_slots + channels.reverse[tree[root].channel]
    return count


@inlined
def _add_passages(
    cover: PairCover,
    sweep: PositionSweep,
    bit: int,
    destination: int,
    root: int,
    with_subtree: bool,
    low: int,
    high: int,
    count: int,
) -> int:
    """Append the route from the switch `root` as a passage between the slots `low` and `high`, and
    return the new count.

    `with_subtree` adds the routes of all switches that climb all the way to `root` too, in the
    layer whose mask is `bit`.
    """
    tree, passages, visited = cover.routes[destination], sweep.passages, count
    passages[count].switch = root
    count += 1
    while visited < count:
        passage = passages[visited]
        passage.destination, passage.low, passage.high = destination, low, high
        sweep.passage_at[destination, passage.switch] = visited
        visited += 1
        child = tree[passage.switch].child if with_subtree else NONE
        while child != NONE:
            passages[count].switch = child
            count += turn_mask(cover, tree[child].channel, tree[passage.switch].channel) & bit != 0
            child = tree[child].sibling
    return count


@inlined
def _weigh_passage(
    cover: PairCover, sweep: PositionSweep, layer: int, index: int, count: int
) -> None:
    """Credit the interval of passage `index` with the weight of those of its pairs that no other
    layer covers."""
    bounds, passage, bit = sweep.bounds, sweep.passages[index], 1 << layer
    destination, switch = passage.destination, passage.switch
    home, others = cover.home[destination], cover.routes[destination, switch].fits & ~bit
    cover.status[0].work += 1 + cover.first_host[switch + 1] - cover.first_host[switch]
    for source in range(cover.first_host[switch], cover.first_host[switch + 1]):
        back = cover.routes[source, home].fits
        if back & others:
            continue
        low, high, twin = passage.low, passage.high, sweep.passage_at[source, home]
        reply = sweep.passages[twin]
        if twin < count and reply.destination == source and reply.switch == home:
            # The reply crosses this link too: both must climb, and the pair counts once.
            if twin < index:
                continue
            low = reply.low if bounds[reply.low].position > bounds[low].position else low
            high = reply.high if bounds[reply.high].position < bounds[high].position else high
            if bounds[low].position >= bounds[high].position:
                continue
        elif not back & bit:
            continue
        weight = 1 + cover.pairs[destination, source].weight
        bounds[low].weight += weight
        bounds[high].weight -= weight


@inlined
def _best_gap(cover: PairCover, bounds: Array, slots: int, here: float) -> tuple[int, float]:
    """Find the gap between bounds that covers the most weight, other than the one at `here`.

    Return the weight that a move there would lose, which is negative for a gain, and a random
    position in the gap.
    """
    count = 0
    for slot in range(slots):  # insertion sort of the bounds that matter
        position, weight = bounds[slot].position, bounds[slot].weight
        if weight or slot < FIRST_SLOT:
            place = count
            while place and bounds[place - 1].position > position:
                bounds[place] = bounds[place - 1]
                place -= 1
            bounds[place].position, bounds[place].weight = position, weight
            count += 1
    covered, now_covered, best, best_score, there = 0, 0, -(2**40), -math.inf, here
    for place in range(count - 1):
        low, high = bounds[place].position, bounds[place + 1].position
        covered += bounds[place].weight
        if low < here < high:
            now_covered = covered
        elif low < high and covered >= best:
            score = covered + 0.5 * random_unit(cover.random, 0)
            if score > best_score:
                best, best_score = covered, score
                there = low + (high - low) * random_unit(cover.random, 0)
    return now_covered - best, there
