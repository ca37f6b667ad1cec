"""How many dimension-order routes take each way through a node: [node, way in, way out].

The ways are the node's 2n ports, then the hosts of its two cards. A packet that moves the plus
way enters by the minus port.
"""

import math

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.layouts import Grid


def transit_counts(radices: tuple[int, ...]) -> Array:
    """Count, in closed form, the routes between all ordered pairs of nodes that take each way
    through one node of a torus. All nodes are alike."""
    count = 2 * len(radices)
    counts = np.zeros((1, count + 2, count + 2), np.int64)
    # The longest run in each direction; ties go the plus way.
    reach = [(radices[port // 2] - port % 2) // 2 for port in range(count)]
    for moving in range(count):
        before = math.prod(radices[: moving // 2])
        for leaving in range(count):
            after = math.prod(radices[leaving // 2 + 1 :])
            if leaving == moving:
                counts[0, moving ^ 1, leaving] = before * math.comb(reach[moving], 2) * after
            elif leaving // 2 > moving // 2:
                counts[0, moving ^ 1, leaving] = before * reach[moving] * reach[leaving] * after
    return counts


def traffic_counts(grid: Grid, demand: Array) -> Array:
    """Count the routes that take each way through each node under `demand` [destination card,
    source card], with those that start or end there."""
    host_pairs_per_node_pair = 4
    counts = _walk_all(np.array(grid.radices), grid.coordinates().copy(), demand)
    return counts / host_pairs_per_node_pair


@kernel
def _walk_all(radices: Array, coordinates: Array, demand: Array) -> Array:
    """Follow each pair's dimension-order route, and add its demand to each [node, way in, way out]
    that it takes."""
    first_host = 2 * len(radices)
    counts = np.zeros((len(coordinates), first_host + 2, first_host + 2))
    for destination in range(len(demand)):
        for source in range(len(demand)):
            weight = demand[destination, source]
            node = source >> 1
            way_in = first_host + (source & 1)
            stride = 1
            if weight == 0:
                continue
            for axis, radix in enumerate(radices):
                goal = coordinates[destination >> 1, axis]
                minus = int(2 * ((goal - coordinates[node, axis]) % radix) > radix)
                while coordinates[node, axis] != goal:
                    counts[node, way_in, 2 * axis + minus] += weight
                    place = coordinates[node, axis]
                    node += ((place + 1 - 2 * minus) % radix - place) * stride
                    way_in = 2 * axis + 1 - minus
                stride *= radix
            counts[node, way_in, first_host + (destination & 1)] += weight
    return counts


def crossings(cards: Array, route_counts: Array) -> Array:
    """Count, for each row of `cards`, the routes that enter and leave the node on different cards,
    and so cross its internal link."""
    sides = np.concatenate([cards, np.broadcast_to([0, 1], (*cards.shape[:-1], 2))], axis=-1)
    return (route_counts * (sides[..., :, None] != sides[..., None, :])).sum(axis=(-2, -1))
