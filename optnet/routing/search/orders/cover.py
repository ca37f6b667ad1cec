"""The state of the search, and how a change spreads through it."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, inlined, record, wide
from optnet.network.fabric import Channels

NONE = -1
ALL_LAYERS = 0xFFFFFFFF  # as a mask

# The route from one switch to one destination host: a node of that destination's tree.
ROUTE = record(
    channel="i4",  # its first hop, or NONE at the destination's own switch
    fits="u4",  # a mask of the layers whose order it climbs
    flow="i4",  # the traffic to the destination that passes this switch
    child="i2",  # a switch that forwards to this one
    sibling="i2",
)
PAIR = record(weight="u1", listed="u1")  # A pair weighs 1 + weight.
MARK = record(stamp="i8", change="f8")  # on a switch of the route that is about to be left
CHANNEL = record(load="i8", cap="i8", price="i4", listed="i4")  # Its cap goes by its rate.
STATUS = record(
    layers="i8",
    unit="f8",  # the load of a typical pair
    detours="i8",
    uncovered="i8",  # pairs
    listed_pairs="i8",
    listed_channels="i8",
    raises="i8",  # of weights and prices, since they last decayed
    stamp="i8",
    work="i8",  # tree nodes visited: a clock that is the same on every machine
)


class Tuning(NamedTuple):
    """The constants that steer the search. Costs are counted in uncovered pairs, and loads in
    typical pairs."""

    overload_cost: float  # of a unit of load above the cap, at price 1
    heat_cost: float  # of a unit of load on a channel that is at the cap
    pair_attention: float  # how often a pair is picked, relative to an overloaded channel
    memory: float  # raises per channel and layer between two halvings
    drifts: int  # these three are the random moves of a step
    order_moves: float
    hops: int
    hop_tolerance: float  # the most that a random hop may cost


# The first two were found by an evolution strategy on random graphs and tori of 64 to 256 switches.
COVERING = Tuning(6.0, 0.025, 1.0, 18.0, 8, 0.03, 6, 0.3)  # for fitting into fewer layers
LOWERING_LOAD = Tuning(0.07, 0.03, 0.3, 3.0, 20, 0.17, 30, 0.06)  # for lowering the cap
SPARING = COVERING._replace(hops=0)  # for repairs, in which each changed hop is a cost


class PairCover(NamedTuple):
    """The arrays that the compiled search works on: the routes, each layer's order of the
    channels, and which pairs those orders cover."""

    channels: Channels
    home: Array  # [host] -> switch
    first_host: Array
    distances: Array
    routes: Array  # [destination, switch]
    exits: Array  # [switch, destination] -> port: the first hops again, for scanning by channel
    pairs: Array  # [host, host]
    links: Array  # [channel]
    position: Array  # [layer, channel]
    climbs: Array  # [turn] -> a mask of the layers in which it climbs
    uncovered: Array  # holds every uncovered pair, and some that have been covered since
    overloaded: Array  # holds every overloaded channel, and some that are no longer
    status: Array  # one record
    random: Array
    stack: Array  # scratch
    masks: Array  # scratch
    marks: Array  # [switch] scratch
    tuning: Tuning


@inlined
def turn_mask(cover: PairCover, first: int, second: int) -> int:
    """Return a mask of the layers in whose order the channel `second` comes after `first`. It
    has all layers if `second` is NONE, as at the end of a route."""
    return cover.climbs[cover.channels.turn_base[first] + second] if second != NONE else ALL_LAYERS


@inlined
def fits_via(cover: PairCover, destination: int, channel: int) -> int:
    """Return a mask of the layers whose order a route climbs, if it starts with `channel` and
    then follows the table to `destination`."""
    onward = cover.routes[destination, cover.channels.target[channel]]
    return onward.fits & turn_mask(cover, channel, onward.channel)


@inlined
def pair_layers(cover: PairCover, a: int, b: int) -> int:
    """Return a mask of the layers that cover the routes between the hosts `a` and `b`, in both
    directions."""
    return cover.routes[a, cover.home[b]].fits & cover.routes[b, cover.home[a]].fits


@inlined
def update_turn(cover: PairCover, layer: int, first: int, second: int) -> bool:
    """Bring a turn's mask into line with one layer's order, and tell whether it changed."""
    turn = cover.channels.turn_base[first] + second
    climbs = cover.position[layer, first] < cover.position[layer, second]
    changed = climbs != (cover.climbs[turn] >> layer & 1)
    cover.climbs[turn] ^= wide(changed) << layer
    return changed


@inlined
def refresh(cover: PairCover, destination: int, root: int) -> None:
    """Recompute which layers fit the routes to `destination` through the switch `root`, after
    its hop or its turns changed. Pairs that no layer covers any more are listed."""
    tree, status = cover.routes[destination], cover.status[0]
    cover.stack[0], depth = root, 1
    while depth:
        depth -= 1
        switch = cover.stack[depth]
        status.work += 1
        before = tree[switch].fits
        after = fits_via(cover, destination, tree[switch].channel)
        if before == after and switch != root:
            continue
        tree[switch].fits = after
        for source in range(cover.first_host[switch], cover.first_host[switch + 1]):
            back = cover.routes[source, cover.home[destination]].fits
            status.uncovered += int(after & back == 0) - int(before & back == 0)
            if after & back == 0:
                list_pair(cover, source, destination)
        child = tree[switch].child
        while child != NONE:
            cover.stack[depth], child = child, tree[child].sibling
            depth += 1


@inlined
def list_pair(cover: PairCover, a: int, b: int) -> None:
    """Add a pair of hosts to the list of uncovered pairs, unless it is there already."""
    status = cover.status[0]
    if not cover.pairs[a, b].listed:
        cover.pairs[a, b].listed = cover.pairs[b, a].listed = 1
        cover.uncovered[status.listed_pairs] = wide(a) << 16 | b
        status.listed_pairs += 1


@inlined
def add_load(cover: PairCover, channel: int, flow: int) -> None:
    """Add `flow` to a channel's load, and list the channel as overloaded if it is then above its
    cap."""
    link, status = cover.links[channel], cover.status[0]
    link.load += flow
    if link.load > link.cap and not link.listed:
        link.listed = 1
        cover.overloaded[status.listed_channels] = channel
        status.listed_channels += 1
