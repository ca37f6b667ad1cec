"""Balanced routings for the search to start from."""

import math
from collections.abc import Sequence

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.layers.bundles import Bundles
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.updown import breadth_first, central_switches
from optnet.routing.layering import Layering
from optnet.routing.search.orders.seeding import compact_switch_order

START_WORK = 1e8  # channel visits
BALANCE_SLACK = 1.1


def _affordable(fabric: Fabric, least: int, most: int) -> int:
    sweep = fabric.host_count * max(1, len(fabric.channels.source))
    return int(np.clip(START_WORK / sweep, least, most))


def minimal_start(fabric: Fabric, demand: Array) -> tuple[Array, int]:
    """Balanced minimal routes, and the highest max load that still counts as well balanced.

    That is what one sweep over linear prices reaches, which is how OpenSM's SSSP and DFSSSP
    balance, but at most a tenth above the best balance found.
    """
    steep = balanced_routes(fabric, demand, _affordable(fabric, 1, 8))
    linear = balanced_routes(fabric, demand, 1, power=1)
    ports, loads = min(steep, linear, key=_peak)
    cap = min(_peak(linear), BALANCE_SLACK * loads.max(initial=0))
    return ports, max(int(cap), math.ceil(loads.max(initial=0)))


def bundled_start(
    fabric: Fabric, demand: Array, choices: Sequence[Bundles]
) -> tuple[Bundles, Array, int]:
    """The first of the choices that is as well balanced as single hosts, its routes and the cap."""
    ports, cap = minimal_start(fabric, demand)
    for bundles in choices:
        routes = minimal_start(bundles.fabric, bundles.demand)[0]
        if Layering(routes).on(bundles.fabric).max_load(bundles.demand) <= cap:
            return bundles, routes, cap
    return Bundles(fabric, demand), ports, cap


def one_lane_start(fabric: Fabric, demand: Array, rng: np.random.Generator) -> Array:
    """The best balanced up*/down* routing over several switch orders."""
    roots = np.resize(central_switches(fabric), _affordable(fabric, 1, 48))
    orders = [breadth_first(fabric, roots[0])]
    orders += [compact_switch_order(fabric, root, rng) for root in roots]
    tried = ((balanced_routes(fabric, demand, 1, order), order) for order in orders)
    first, order = min(tried, key=lambda result: _peak(result[0]))
    again = balanced_routes(fabric, demand, _affordable(fabric, 2, 8), order)
    return min(first, again, key=_peak)[0]


def _peak(routes: tuple[Array, Array]) -> float:
    return float(routes[1].max(initial=0))
