"""Set the search up from routes and orders, run it, and read routes and layers back."""

import math
import time

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, random_streams, trailing_zeros, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import MAX_PORT, Fabric
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.search.orders.cover import (
    CHANNEL,
    COVERING,
    MARK,
    NONE,
    PAIR,
    ROUTE,
    STATUS,
    PairCover,
    Tuning,
    add_load,
    fits_via,
    list_pair,
    pair_layers,
    update_turn,
)
from optnet.routing.search.orders.order_moves import BOUND, FIRST_SLOT, PASSAGE, PositionSweep
from optnet.routing.search.orders.weighting import resolve_violations
from optnet.routing.trees import order_tree

WORK_PER_STRETCH = 3_000_000  # between looks at the clock
NO_CAP = 2**62
ROUNDING = 1e-6


class OrderSearch:
    """A local search that changes routes and channel orders until every pair of hosts fits a
    layer, within a cap on the load."""

    def __init__(
        self,
        fabric: Fabric,
        demand: Array,
        ports: Array,
        orders: Array,
        detours: bool,
        rng: np.random.Generator,
    ) -> None:
        """Start from the table `ports` and from `orders`, which is [layer, channel].

        `demand` is [destination, switch], in whole numbers.
        """
        hosts, switches = ports.shape
        channel_count = len(fabric.channels.source)
        self.cover = PairCover(
            channels=fabric.channels,
            home=fabric.host_switch,
            first_host=fabric.first_host,
            distances=fabric.distances,
            routes=np.empty(ports.shape, ROUTE),
            exits=ports.T.copy(),
            pairs=np.zeros((hosts, hosts), PAIR),
            links=np.zeros(channel_count, CHANNEL),
            position=orders.astype(float),
            climbs=np.zeros(fabric.channels.turn_count, np.uint32),
            uncovered=np.empty(hosts * hosts // 2, np.uint32),
            overloaded=np.empty(channel_count, np.int32),
            status=np.zeros(1, STATUS),
            random=random_streams(rng),
            stack=np.empty(switches, np.int32),
            masks=np.empty(switches, np.uint32),
            marks=np.zeros(switches, MARK),
            tuning=COVERING,
        )
        self.sweep = PositionSweep(
            bounds=np.empty(FIRST_SLOT + 2 * MAX_PORT, BOUND),
            passages=np.zeros(ports.size + 1, PASSAGE),
            passage_at=np.zeros(ports.shape, np.int32),
        )
        self.status = self.cover.status[0]
        self.status["layers"] = len(orders)
        self.status["detours"] = detours
        self._rates = fabric.channel_rates
        self.cover.links["cap"] = NO_CAP
        self.status["unit"] = demand.sum() / fabric.computes.sum() ** 2
        self.cover.links["price"] = 1
        self._spread_positions()
        _grow_trees(self.cover, ports, demand)
        _recount(self.cover)

    @property
    def work(self) -> int:
        """The work done so far, which is counted alike on every machine."""
        return int(self.status["work"])

    @property
    def layer_count(self) -> int:
        return int(self.status["layers"])

    @property
    def peak_load(self) -> int:
        """The present max load, rounded up."""
        return math.ceil((self.cover.links["load"] / self._rates).max(initial=0) - ROUNDING)

    def run(self, cap: int, tuning: Tuning, until_work: float, deadline: float) -> bool:
        """Search until all pairs are covered with a max load within `cap`. Return False if the
        work counter reaches `until_work` first, or the deadline comes."""
        self.cover.links["cap"] = np.clip(cap * self._rates + ROUNDING / 2, 1, NO_CAP)
        _list_overloaded(self.cover)
        cover = self.cover._replace(tuning=tuning)
        while self.work < until_work and time.time() < deadline:
            # Rounded down, a fraction of work that is left would never be done.
            stretch_end = math.ceil(min(until_work, self.work + WORK_PER_STRETCH))
            if resolve_violations(cover, self.sweep, stretch_end):
                return True
            self._spread_positions()
        return False

    def force_loads(self, cap: int, deadline: float) -> None:
        """Make a short try to bring the max load within `cap`, however many pairs that uncovers."""
        for _ in range(50):
            if self.peak_load > cap:
                self.cover.links["price"] = 2**20
                self.run(cap, COVERING, self.work + WORK_PER_STRETCH / 100, deadline)

    def drop_layer(self) -> None:
        """Remove the layer that the fewest pairs depend on. Those pairs become uncovered."""
        position, last = self.cover.position, self.layer_count - 1
        position[_sole_covers(self.cover).argmin()] = position[last]
        self.status["layers"] = last
        _recount(self.cover)

    def ports(self) -> Array:
        """Return a copy of the present table, as [destination, switch]."""
        return self.cover.exits.T.copy()

    def layers(self) -> Array | None:
        """Return for each pair of hosts a layer that covers it, or UNPLACED. Return None if a
        single layer covers all."""
        if self.layer_count == 1 and self.status["uncovered"] == 0:
            return None
        return _choose_layers(self.cover)

    def _spread_positions(self) -> None:
        """Space the channels evenly in (-1, 1), before halving uses up the floats' precision."""
        position = self.cover.position[: self.layer_count]
        rank = position.argsort(axis=1, kind="stable").argsort(axis=1)
        position[:] = (rank - rank[:, self.cover.channels.reverse]) / position.shape[1]


@kernel
def _grow_trees(cover: PairCover, ports: Array, demand: Array) -> None:
    """Build each destination's tree of routes from `ports`, and lay `demand` on the channels."""
    cover = by_reference(cover)
    fate, order = np.empty_like(cover.stack), np.empty_like(cover.stack)
    for destination, home in enumerate(cover.home):
        tree, exits = cover.routes[destination], ports[destination]
        for switch in range(len(tree)):
            route = tree[switch]
            route.channel = cover.channels.at[switch, exits[switch]]
            route.flow = demand[destination, switch]
            route.child = route.sibling = NONE
        arriving = order_tree(cover.channels, exits, home, exits[home], fate, order)
        for index in range(arriving - 1, 0, -1):
            route = tree[order[index]]
            parent = tree[cover.channels.target[route.channel]]
            route.sibling, parent.child = parent.child, order[index]
            parent.flow += route.flow
            add_load(cover, route.channel, route.flow)


@kernel
def _recount(cover: PairCover) -> None:
    """Derive the turns' masks, the routes' masks and the uncovered pairs from the orders."""
    cover = by_reference(cover)
    channels, status = cover.channels, cover.status[0]
    cover.climbs.fill(0)
    for first, switch in enumerate(channels.target):
        for second in range(channels.first[switch], channels.first[switch + 1]):
            for layer in range(status.layers):
                update_turn(cover, layer, first, second)
    for destination, home in enumerate(cover.home):
        tree = cover.routes[destination]
        tree[home].fits = (1 << status.layers) - 1
        cover.stack[0], depth = home, 1
        while depth:
            depth -= 1
            child = tree[cover.stack[depth]].child
            while child != NONE:
                tree[child].fits = fits_via(cover, destination, tree[child].channel)
                cover.stack[depth], child = child, tree[child].sibling
                depth += 1
    status.uncovered = 0
    for a in range(len(cover.home)):
        for b in range(a):
            if pair_layers(cover, a, b) == 0:
                status.uncovered += 1
                list_pair(cover, a, b)
    status.work += cover.routes.size + cover.pairs.size // 2


@kernel
def _list_overloaded(cover: PairCover) -> None:
    """List every channel whose load is above its cap, after the caps have changed."""
    for channel in range(len(cover.links)):
        add_load(by_reference(cover), channel, 0)


@kernel
def _sole_covers(cover: PairCover) -> Array:
    """Count for each layer the pairs of hosts that no other layer covers."""
    cover = by_reference(cover)
    counts = np.zeros(cover.status[0].layers, np.int64)
    for a in range(len(cover.home)):
        for b in range(a):
            layers = wide(pair_layers(cover, a, b))
            if layers and layers & (layers - 1) == 0:
                counts[trailing_zeros(layers)] += 1
    return counts


@kernel
def _choose_layers(cover: PairCover) -> Array:
    """Return for each pair of hosts one of the layers that cover it, or UNPLACED.

    The pairs are spread evenly, so that every lane's buffers are used. Hosts that share a switch
    choose alike, which keeps the policy file short.
    """
    cover = by_reference(cover)
    chosen = np.zeros(cover.pairs.shape, np.uint8)
    count = cover.status[0].layers
    for a in range(len(cover.home)):
        for b in range(a):
            layers = wide(pair_layers(cover, a, b))
            first = (cover.home[a] + cover.home[b]) % count
            layer = (first + trailing_zeros((layers | layers << count) >> first)) % count
            chosen[a, b] = chosen[b, a] = layer if layers else UNPLACED
    return chosen
