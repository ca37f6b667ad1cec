"""Give one switch another next hop towards one destination."""

import math

from optnet.helpers.compiling.kernels import inlined
from optnet.routing.search.orders.cover import (
    NONE,
    PairCover,
    add_load,
    fits_via,
    refresh,
    turn_mask,
)


@inlined
def best_hop(cover: PairCover, destination: int, switch: int, bar: float) -> tuple[float, int]:
    """Find the cheapest other hop from `switch` to `destination`, and return its change of cost
    and its channel. If none changes the cost by less than `bar`, return `bar` and NONE."""
    channels, hops = cover.channels, cover.distances[cover.home[destination]]
    best, marked = NONE, False
    longest = hops[switch] + (1 if cover.status[0].detours else -1)
    for channel in range(channels.first[switch], channels.first[switch + 1]):
        if hops[channels.target[channel]] > longest:
            continue
        if channel == cover.routes[destination, switch].channel:
            continue
        if not marked:
            _mark_old_route(cover, destination, switch)
            marked = True
        change = _load_change(cover, destination, channel)
        if change < math.inf:
            change += _cover_change(cover, destination, channel)
        if change < bar:
            bar, best = change, channel
    cover.status[0].work += 1
    return bar, best


@inlined
def is_harmless(cover: PairCover, destination: int, channel: int) -> bool:
    """Tell whether `channel`, as a hop to `destination`, would make no loop and uncover no pair.
    All pairs must be covered now."""
    _mark_old_route(cover, destination, cover.channels.source[channel])
    makes_loop = _load_change(cover, destination, channel) == math.inf
    return not makes_loop and _cover_change(cover, destination, channel) <= 0


@inlined
def take_hop(cover: PairCover, destination: int, channel: int) -> None:
    """Make `channel` its switch's hop to `destination`, and update the tree, the loads and the
    covered pairs."""
    channels, tree = cover.channels, cover.routes[destination]
    switch, parent = channels.source[channel], channels.target[channel]
    route = tree[switch]
    _push_flow(cover, destination, route.channel, -route.flow)
    old_parent = tree[channels.target[route.channel]]
    if old_parent.child == switch:
        old_parent.child = route.sibling
    else:
        elder = old_parent.child
        while tree[elder].sibling != switch:
            elder = tree[elder].sibling
        tree[elder].sibling = route.sibling
    route.sibling, tree[parent].child = tree[parent].child, switch
    route.channel, cover.exits[switch, destination] = channel, channels.port[channel]
    _push_flow(cover, destination, channel, route.flow)
    refresh(cover, destination, switch)


@inlined
def _push_flow(cover: PairCover, destination: int, channel: int, flow: int) -> None:
    """Add `flow` to the route that starts with `channel`, all the way to `destination`."""
    while channel != NONE:
        add_load(cover, channel, flow)
        onward = cover.routes[destination, cover.channels.target[channel]]
        onward.flow += flow
        channel = onward.channel


@inlined
def _load_cost(cover: PairCover, channel: int, extra: int) -> float:
    """Return what `extra` load on a channel adds to the cost.

    That is its price above the cap, and a little everywhere, which steers otherwise equal moves
    towards short routes and cool links.
    """
    link, status = cover.links[channel], cover.status[0]
    excess = max(0, link.load + extra - link.cap) - max(0, link.load - link.cap)
    heat = (link.load + 0.5 * extra) / link.cap
    overload_cost, heat_cost = cover.tuning.overload_cost, cover.tuning.heat_cost
    return (overload_cost * link.price * excess + heat_cost * heat**4 * extra) / status.unit


@inlined
def _mark_old_route(cover: PairCover, destination: int, switch: int) -> None:
    """Mark each switch on the present route from `switch` to `destination` with the change of
    cost from taking the flow off that route up to there."""
    tree, status = cover.routes[destination], cover.status[0]
    status.stamp += 1
    flow, channel, change = tree[switch].flow, tree[switch].channel, 0.0
    cover.marks[switch].stamp, cover.marks[switch].change = status.stamp, math.inf  # a loop
    while channel != NONE:
        change += _load_cost(cover, channel, -flow)
        switch = cover.channels.target[channel]
        cover.marks[switch].stamp, cover.marks[switch].change = status.stamp, change
        channel = tree[switch].channel
        status.work += 1


@inlined
def _load_change(cover: PairCover, destination: int, channel: int) -> float:
    """Return the change in the cost of loads if the flow left by `channel` instead. It is
    infinite for a loop. `_mark_old_route` must have been called first."""
    tree, status = cover.routes[destination], cover.status[0]
    flow, change = tree[cover.channels.source[channel]].flow, 0.0
    while True:
        change += _load_cost(cover, channel, flow)
        switch = cover.channels.target[channel]
        status.work += 1
        if cover.marks[switch].stamp == status.stamp:
            return change + cover.marks[switch].change
        channel = tree[switch].channel


@inlined
def _cover_change(cover: PairCover, destination: int, channel: int) -> int:
    """Return the weight of the pairs that the hop `channel` to `destination` would uncover, less
    that of those it would cover."""
    tree, root = cover.routes[destination], cover.channels.source[channel]
    cover.stack[0], cover.masks[0] = root, fits_via(cover, destination, channel)
    depth, change = 1, 0
    while depth:
        depth -= 1
        switch, after = cover.stack[depth], cover.masks[depth]
        before = tree[switch].fits
        cover.status[0].work += 1
        if before != after:
            for source in range(cover.first_host[switch], cover.first_host[switch + 1]):
                back = cover.routes[source, cover.home[destination]].fits
                lost = int(after & back == 0) - int(before & back == 0)
                change += lost * (1 + cover.pairs[destination, source].weight)
        elif switch != root:
            continue
        leaving = channel if switch == root else tree[switch].channel
        child = tree[switch].child
        while child != NONE:
            cover.stack[depth] = child
            cover.masks[depth] = after & turn_mask(cover, tree[child].channel, leaving)
            depth += 1
            child = tree[child].sibling
    return change
