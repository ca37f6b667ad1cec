"""The families of fabrics in which few hops join any two hosts."""

import math
from itertools import combinations

import numpy as np

from optnet.helpers.errors import InputError
from optnet.network.cabling import cable
from optnet.network.fabric import Fabric
from optnet.network.finite_fields import field_of
from optnet.network.layouts import Grid, Plain
from optnet.network.limits import check_size


def slim_fly(q: int, hosts: int) -> Fabric:
    """The McKay-Miller-Širáň graph: switch (0, x, y) has a link to (1, m, c) if y = mx + c."""
    check_size(2 * q * q, 2 * q * q * hosts)
    if q % 4 == 2:
        raise InputError(f"there is no Slim Fly for q={q}. Give a prime or its power, from 3 up.")
    sums, products, powers = field_of(q)
    exponents = np.arange(0, q - 1, 2)
    if q % 4 == 3:
        exponents = np.append(np.arange(0, (q - 1) // 2, 2), np.arange((q - 1) // 2, q - 1, 2))
    x, y = np.indices((q, q)).reshape(2, -1, 1)
    edges = []
    for half in (0, 1):
        steps = powers.take(exponents + half, mode="wrap")
        ends = (
            np.stack(np.broadcast_arrays(y, sums[y, steps]), axis=-1)
            + (half * q + x[..., None]) * q
        )
        edges.append(ends[ends[..., 0] < ends[..., 1]])
    m, c, along = x, y, np.arange(q)
    across = np.broadcast_arrays(along * q + sums[products[m, along], c], q * q + m * q + c)
    edges.append(np.stack(across, axis=-1).reshape(-1, 2))
    return cable("slimfly", np.full(2 * q * q, hosts), np.concatenate(edges), Plain(2 * q * q))


def polar_fly(q: int, hosts: int) -> Fabric:
    """The points of the projective plane, each with a link to those at right angles to it."""
    count = q * q + q + 1
    check_size(count, count * hosts)
    sums, products, _ = field_of(q)
    points = np.array(
        [(1, y, z) for y in range(q) for z in range(q)]
        + [(0, 1, z) for z in range(q)]
        + [(0, 0, 1)]
    )
    edges = []
    for switch, point in enumerate(points):
        x, y, z = products[point, points[switch + 1 :]].T
        edges += [
            (switch, switch + 1 + other)
            for other in np.flatnonzero(sums[sums[x, y], z] == 0).tolist()
        ]
    return cable("polarfly", np.full(count, hosts), edges, Plain(count))


def hyper_x(radices: tuple[int, ...], hosts: int) -> Fabric:
    """A grid in which each switch has a link to all the others of each of its lines."""
    count = math.prod(radices)
    check_size(count, count * hosts, hosts + sum(radices) - len(radices))
    coordinates, switches, edges = Grid(radices, False).coordinates(), np.arange(count), []
    for axis, radix in enumerate(radices):
        for step in range(1, radix):
            starts = switches[coordinates[:, axis] + step < radix]
            edges.append(np.column_stack([starts, starts + step * math.prod(radices[:axis])]))
    return cable("hyperx", np.full(count, hosts), np.concatenate(edges), Plain(count))


def dragonfly_plus(groups: int, leaves: int, spines: int, hosts: int, parallel: int = 1) -> Fabric:
    """Each group is a leaf-spine, and a spine has a link to its like in every other group."""
    size = leaves + spines
    ports = max(hosts + spines * parallel, leaves * parallel + groups - 1)
    check_size(groups * size, groups * leaves * hosts, ports)
    inside = np.indices((leaves, spines)).reshape(2, -1).T.repeat(parallel, axis=0) + np.array(
        [0, leaves]
    )
    between = np.array(list(combinations(range(groups), 2)), int).reshape(-1, 2) * size
    edges = [inside + group * size for group in range(groups)]
    edges += [between + spine for spine in range(leaves, size)]
    counts = np.tile([hosts] * leaves + [0] * spines, groups)
    return cable("dragonfly+", counts, np.concatenate(edges), Plain(groups * size))
