"""How much each sends to each, in the user's own units."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.traffic.model import MAX_MESSAGES, Pattern


class Matrix(NamedTuple):
    """A pair may be listed several times."""

    source: Array
    destination: Array
    weight: Array
    messages: Array | None = None  # where the weights are bytes that can be replayed


def matrix_of_pattern(pattern: Pattern) -> Matrix:
    """A weight is a share of the offered load."""
    sources = np.flatnonzero(pattern.rate)
    if np.diff(pattern.first)[pattern.row[sources]].sum() > MAX_MESSAGES:
        raise InputError(f"more than the limit of {MAX_MESSAGES:,} pairs talk. Use fewer hosts.")
    targets, rates = zip(*map(pattern.flows, sources.tolist()), strict=True)
    return Matrix(
        sources.repeat(list(map(len, targets))), np.concatenate(targets), np.concatenate(rates)
    )


def summed(matrix: Matrix) -> Matrix:
    """Each pair once, in order, and without those that send nothing."""
    pairs = matrix.source.astype(np.int64) << 32 | matrix.destination
    pairs, which = np.unique(pairs, return_inverse=True)
    weight = np.bincount(which, matrix.weight)
    return Matrix((pairs >> 32)[weight > 0], (pairs & 2**32 - 1)[weight > 0], weight[weight > 0])
