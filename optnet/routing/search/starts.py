"""Balanced routings for the searches to start from."""

import math
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.lash import lowest_port_routes
from optnet.routing.engines.updown import breadth_first, central_switches
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.orders.improving import LayerImprover
from optnet.routing.search.orders.seeding import compact_switch_order
from optnet.routing.search.weights import whole_weights
from optnet.routing.tables import delivering
from optnet.routing.trees import pair_demand

START_WORK = 1e8  # channel visits
BALANCE_SLACK = 1.1
MOST_LAYERED_CHANNELS = 2048  # First fit is too slow for a quick start on more.


class MinimalStart(NamedTuple):
    """Balanced minimal routes, and the highest max load that still counts as well balanced."""

    ports: Array
    balanced_load: int


def minimal_start(fabric: Fabric, demand: Array) -> MinimalStart:
    """Balance minimal routes for `demand`.

    The load that counts as well balanced is what one sweep over linear prices reaches, which is
    how OpenSM's SSSP and DFSSSP balance, but at most a tenth above the best balance found.
    """
    steep = balanced_routes(fabric, demand, _affordable_sweeps(fabric, 1, 8))
    linear = balanced_routes(fabric, demand, 1, power=1)
    best = min(steep, linear, key=_max_load)
    cap = min(_max_load(linear), BALANCE_SLACK * _max_load(best))
    return MinimalStart(best[0], max(int(cap), math.ceil(_max_load(best))))


def one_lane_start(fabric: Fabric, demand: Array, rng: np.random.Generator) -> Array:
    """Return the balanced up*/down* table with the lowest max load, of several switch orders."""
    roots = np.resize(central_switches(fabric), _affordable_sweeps(fabric, 1, 48))
    orders = [breadth_first(fabric, roots[0])]
    orders += [compact_switch_order(fabric, root, rng) for root in roots]
    tried = ((balanced_routes(fabric, demand, 1, order), order) for order in orders)
    first, order = min(tried, key=lambda result: _max_load(result[0]))
    again = balanced_routes(fabric, demand, _affordable_sweeps(fabric, 2, 8), order)
    return min(first, again, key=_max_load)[0]


def quick_start(fabric: Fabric, demand: Array, lanes: int | None = None) -> Layering:
    """Return balanced up*/down* routes on one lane, from a single switch order.

    With `lanes`, minimal routes are tried too. They are returned instead if they fit so many
    layers, and their max load is no higher.
    """
    order = compact_switch_order(fabric, central_switches(fabric)[0], np.random.default_rng(0))
    start = Layering(balanced_routes(fabric, demand, 1, order)[0])
    if lanes is None or not 0 < len(fabric.channels.source) <= MOST_LAYERED_CHANNELS:
        return start
    shortest = fit_layers(fabric, minimal_start(fabric, demand).ports)
    if shortest.layer_count > lanes:
        return start
    return min(shortest, start, key=lambda layering: layering.on(fabric).max_load(demand))


def balanced_on_one_lane(fabric: Fabric, work: float, rng: np.random.Generator) -> Array:
    """Return a table for one lane whose max load the search over channel orders has lowered.

    Far from a tree, that search finds good turns that the annealer cannot.
    """
    demand = whole_weights([pair_demand(fabric)]).demand
    start = Layering(one_lane_start(fabric, demand, rng))
    # On a mesh these routes go by dimension, which needs one lane and beats any up*/down*.
    by_port = Layering(lowest_port_routes(fabric))
    if not by_port.on(fabric).cycle:
        start = min(by_port, start, key=lambda layering: layering.on(fabric).max_load(demand))
    return LayerImprover(fabric, demand, True, work, math.inf, rng).lower_load(start, 1, 0).ports


def with_siblings_routes(fabric: Fabric, ports: Array, paths: int) -> Array:
    """Make tables for several paths from the one table `ports`.

    The hosts of a switch form groups, and each host's paths are the routes to its group. That
    takes no new turn, and keeps a perfect tree perfect. Since a group's flows share all their
    links or none, a flow's parts are slowed together, which costs the least bandwidth.
    """
    like = np.tile(np.arange(fabric.host_count), (paths, 1))
    kinds = 2 * fabric.host_switch + np.where(fabric.computes, 1, 0)
    for kind in np.unique(kinds):
        hosts = np.flatnonzero(kinds == kind)
        for group in np.array_split(hosts, max(1, len(hosts) // paths)):
            like[:, group] = [np.roll(group, -path) for path in range(paths)]
    return delivering(fabric, ports[like])


def _affordable_sweeps(fabric: Fabric, least: int, most: int) -> int:
    """Return how often a start can afford to route all hosts, between `least` and `most`."""
    sweep = fabric.host_count * max(1, len(fabric.channels.source))
    return int(np.clip(START_WORK / sweep, least, most))


def _max_load(routes: tuple[Array, Array]) -> float:
    """Return the highest load in a result of `balanced_routes`."""
    return float(routes[1].max(initial=0))
