"""A demand in the whole numbers that the compiled search and CP-SAT count in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array

FINEST_SCALE = 1000.0
LARGEST_FLOW = 2**23  # single-precision floats hold whole numbers up to twice this exactly


class Weights(NamedTuple):
    """A demand, scaled to whole numbers."""

    demand: Array  # [destination, switch]
    scale: float  # this many to a host pair
    is_exact: bool  # whether its loads are those of the one demand that it stands for


def whole_weights(demands: Sequence[Array]) -> Weights:
    """Return the mean of `demands` in whole numbers. It is scaled and rounded up if it has
    fractions or is too large."""
    demand = demands[0] if len(demands) == 1 else np.mean(demands, axis=0)
    room = LARGEST_FLOW / float(demand.sum(axis=1).max())
    whole = demand.astype(np.int32)
    if room >= 1 and np.array_equal(whole, demand):
        return Weights(whole, 1.0, len(demands) == 1)
    scale = min(FINEST_SCALE, room)
    return Weights(np.ceil(demand * scale).astype(np.int32), scale, False)
