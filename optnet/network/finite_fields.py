"""Arithmetic in the field of q elements, as tables."""

from itertools import product
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError


class Field(NamedTuple):
    """An element is the number whose digits, to the base p, are its polynomial's coefficients."""

    sums: Array
    products: Array
    powers: Array  # of a primitive element, from its 0th to its (q - 2)th


def field_of(q: int) -> Field:
    prime = next(divisor for divisor in range(2, q + 1) if q % divisor == 0)
    degree = round(np.log(q) / np.log(prime))
    if prime**degree != q:
        raise InputError(f"q must be a power of a prime, such as 5, 7, 8 or 9, and not {q}.")
    weights = prime ** np.arange(degree)
    digits = np.arange(q)[:, None] // weights % prime
    for remainder in product(range(prime), repeat=degree):  # what x to the degree is taken to be
        times_x = (
            (np.pad(digits[:, :-1], ((0, 0), (1, 0))) + digits[:, -1:] * remainder)
            % prime
            @ weights
        )
        powers = [1]
        while len(powers) < q - 1:
            powers.append(times_x[powers[-1]])
        if len(set(powers) - {0}) == q - 1 and times_x[powers[-1]] == 1:
            break
    exponents, products = np.arange(q - 1), np.zeros((q, q), int)
    products[np.ix_(powers, powers)] = np.take(powers, exponents[:, None] + exponents, mode="wrap")
    return Field((digits[:, None] + digits) % prime @ weights, products, np.array(powers))
