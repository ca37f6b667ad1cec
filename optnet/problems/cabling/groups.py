"""Finite groups, by which a cabling can be made symmetric (Loz and Širáň, 2008)."""

import math
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array

MATRIX_TRIES = 20
LARGEST_DIMENSION = 4


class FiniteGroup(NamedTuple):
    """A finite group, given by its table of products. Its identity is 0."""

    times: Array  # [right factor, left factor] -> their product
    inverse: Array
    involutions: Array  # the elements that are their own inverse, but for the identity

    @property
    def order(self) -> int:
        return len(self.inverse)


def divisors(number: int) -> list[int]:
    return [one for one in range(1, number + 1) if number % one == 0]


def random_group(order: int, rng: np.random.Generator) -> FiniteGroup:
    """Draw a group of that order: vectors modulo m, on which the powers of a matrix act.

    That includes the rotations. Groups that do not commute have fewer short cycles, so they are
    preferred.
    """
    shapes = [
        (modulus, dimension)
        for modulus in divisors(order)
        for dimension in range(1, LARGEST_DIMENSION + 1 if modulus > 1 else 2)
        if order % modulus**dimension == 0
    ]
    for _ in range(MATRIX_TRIES):
        modulus, dimension = shapes[rng.integers(len(shapes))]
        size = modulus**dimension
        weights = modulus ** np.arange(dimension)
        vectors = np.arange(size)[:, None] // weights % modulus
        image = vectors @ rng.integers(modulus, size=(dimension, dimension)) % modulus @ weights
        powers = _powers(image, order // size)
        if (powers != powers[0]).any():
            break
    sums = (vectors[:, None] + vectors) % modulus @ weights
    turn, shift = np.divmod(np.arange(order), size)
    moved = sums[shift, powers[turn, shift[:, None]]]
    times = ((turn + turn[:, None]) % len(powers) * size + moved).astype(np.int32)
    inverse = times.argmin(axis=1).astype(np.int32)
    return FiniteGroup(
        times, inverse, np.flatnonzero(inverse == np.arange(order))[1:].astype(np.int32)
    )


def _powers(image: Array, count: int) -> Array:
    """Return the first `count` powers of a permutation whose order divides `count`.

    It is a power of the map `image`, or the identity if that map is no permutation.
    """
    cycle = [np.arange(len(image))]
    is_invertible = len(np.unique(image)) == len(image)
    while is_invertible and ((following := image[cycle[-1]]) != cycle[0]).any():
        cycle.append(following)
    stride = len(cycle) // math.gcd(len(cycle), count)
    return np.array(cycle)[np.arange(count) * stride % len(cycle)]


TRIVIAL = FiniteGroup(np.zeros((1, 1), np.int32), np.zeros(1, np.int32), np.zeros(0, np.int32))
