"""Generate Slim Fly, PolarFly, HyperX and dragonfly+, in which few hops join any two hosts."""

import math
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.cabling import cable
from optnet.network.fabric import Fabric, check_size
from optnet.network.layouts import Grid, Plain


class FiniteField(NamedTuple):
    """The tables of arithmetic in a field of q elements, where q is a power of the prime p.

    An element is the number whose digits, to the base p, are its polynomial's coefficients.
    """

    sums: Array
    products: Array
    powers: Array  # of a primitive element, from its 0th to its (q - 2)th


def field_of(q: int) -> FiniteField:
    """Return the finite field of q elements, or raise an InputError if q is no prime power."""
    prime = next(divisor for divisor in range(2, q + 1) if q % divisor == 0)
    degree = round(np.log(q) / np.log(prime))
    if prime**degree != q:
        raise InputError(f"q must be a power of a prime, such as 5, 7, 8 or 9, and not {q}.")
    weights = prime ** np.arange(degree)
    digits = np.arange(q)[:, None] // weights % prime
    shifted = np.pad(digits[:, :-1], ((0, 0), (1, 0)))
    # Try each value for x to the power `degree`, until the powers of x are all nonzero elements.
    for remainder in product(range(prime), repeat=degree):
        times_x = (shifted + digits[:, -1:] * remainder) % prime @ weights
        powers = [1]
        while len(powers) < q - 1:
            powers.append(times_x[powers[-1]])
        if len(set(powers) - {0}) == q - 1 and times_x[powers[-1]] == 1:
            break
    exponents = np.arange(q - 1)
    products = np.zeros((q, q), int)
    products[np.ix_(powers, powers)] = np.take(powers, exponents[:, None] + exponents, mode="wrap")
    sums = (digits[:, None] + digits) % prime @ weights
    return FiniteField(sums, products, np.array(powers))


def slim_fly(q: int, hosts: int) -> Fabric:
    """Return the Slim Fly of 2q² switches, each with `hosts`.

    It is the McKay-Miller-Širáň graph: switch (0, x, y) has a link to (1, m, c) if y = mx + c.
    """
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
    m, c = x, y
    along = np.arange(q)
    across = np.broadcast_arrays(along * q + sums[products[m, along], c], q * q + m * q + c)
    edges.append(np.stack(across, axis=-1).reshape(-1, 2))
    return cable("slimfly", np.full(2 * q * q, hosts), np.concatenate(edges), Plain(2 * q * q))


def polar_fly(q: int, hosts: int) -> Fabric:
    """Return the PolarFly of q² + q + 1 switches, each with `hosts`.

    The switches are the points of a projective plane, and those at right angles have a link.
    """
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
    """Return a HyperX: a grid in which switches that differ in one coordinate have a link."""
    count = math.prod(radices)
    check_size(count, count * hosts, hosts + sum(radices) - len(radices))
    coordinates = Grid(radices, wraps=False).coordinates()
    switches = np.arange(count)
    edges = []
    for axis, radix in enumerate(radices):
        for step in range(1, radix):
            starts = switches[coordinates[:, axis] + step < radix]
            edges.append(np.column_stack([starts, starts + step * math.prod(radices[:axis])]))
    return cable("hyperx", np.full(count, hosts), np.concatenate(edges), Plain(count))


def dragonfly_plus(groups: int, leaves: int, spines: int, hosts: int, parallel: int = 1) -> Fabric:
    """Return a dragonfly+, whose groups are trees of leaves and spines.

    The nth spines of all groups are linked to each other. A leaf has `hosts`, and `parallel` links
    to each spine of its group.
    """
    size = leaves + spines
    ports = max(hosts + spines * parallel, leaves * parallel + groups - 1)
    check_size(groups * size, groups * leaves * hosts, ports)
    leaf_and_spine = np.indices((leaves, spines)).reshape(2, -1).T + np.array([0, leaves])
    inside = leaf_and_spine.repeat(parallel, axis=0)
    between = np.array(list(combinations(range(groups), 2)), int).reshape(-1, 2) * size
    edges = [inside + group * size for group in range(groups)]
    edges += [between + spine for spine in range(leaves, size)]
    counts = np.tile([hosts] * leaves + [0] * spines, groups)
    return cable("dragonfly+", counts, np.concatenate(edges), Plain(groups * size))
