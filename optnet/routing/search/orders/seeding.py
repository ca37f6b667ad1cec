"""Channel orders to start the search from."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting


def orders_of(design: TableRouting, rng: np.random.Generator) -> Array:
    """Return for each lane a mirrored order of the channels, as [layer, channel] -> position,
    that the routes of `design` climb as far as any can."""
    channels, lanes = design.fabric.channels, design.lane_rule.lane_count
    held, wanted = design.dependencies.edges()
    orders = np.empty((lanes, len(channels.source)))
    for lane in range(lanes):
        first, second = held[held % lanes == lane] // lanes, wanted[held % lanes == lane] // lanes
        before = np.concatenate([first, channels.reverse[second]])
        after = np.concatenate([second, channels.reverse[first]])
        starts = np.searchsorted(np.sort(before), np.arange(orders.shape[1] + 1))
        successors = after[before.argsort(kind="stable")]
        rank = _near_topological(starts, successors, rng.permutation(orders.shape[1]))
        orders[lane] = rank - rank[channels.reverse]
    return orders


@kernel
def _near_topological(starts: Array, successors: Array, shuffled: Array) -> Array:
    """Rank the nodes of a directed graph in topological order, by Kahn's method. Where only cycles
    are left, the node with the fewest predecessors goes next.

    The successors of node n are `successors[starts[n]:starts[n + 1]]`. Ties go by `shuffled`.
    """
    count = len(shuffled)
    waiting = np.zeros(count, np.int64)
    rank = np.full(count, -1)
    for node in successors:
        waiting[node] += 1
    queue, queued = np.empty(count, np.int64), 0
    for done in range(count):
        if done == queued:
            fewest = len(successors) + 1
            for node in shuffled:
                if rank[node] < 0:
                    fewest = min(fewest, waiting[node])
            for node in shuffled:
                if rank[node] < 0 and waiting[node] == fewest and (fewest == 0 or done == queued):
                    queue[queued], rank[node] = node, queued
                    queued += 1
        for node in successors[starts[queue[done]] : starts[queue[done] + 1]]:
            waiting[node] -= 1
            if waiting[node] == 0 and rank[node] < 0:
                queue[queued], rank[node] = node, queued
                queued += 1
    return rank


def compact_switch_order(fabric: Fabric, root: int, rng: np.random.Generator) -> Array:
    """Return an order of the switches that starts at `root`, and always goes on to the switch with
    the most links to those before it.

    Up*/down* on this order has a third to a half of the max load that breadth-first has.
    """
    channels = fabric.channels
    degree_weight = rng.choice([-0.3, 0, 0.3, 1])
    bias = degree_weight * np.diff(channels.first) + 0.01 * rng.random(fabric.switch_count)
    links_back = np.zeros(fabric.switch_count)
    order = [root]
    for _ in range(fabric.switch_count - 1):
        links_back[order[-1]] = -np.inf
        np.add.at(links_back, channels.target[slice(*channels.first[order[-1] : order[-1] + 2])], 1)
        order.append(int(np.where(links_back > 0, links_back + bias, -np.inf).argmax()))
    return np.array(order, np.int64)
