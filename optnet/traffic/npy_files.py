"""Traffic matrices in NumPy's .npy files."""

from pathlib import Path

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.arrays import read_array
from optnet.traffic.model import Matrix, Units


def read_npy_matrix(path: Path, units: Units) -> tuple[Matrix, int]:
    """Read a square of weights with a row for each source. Return it and its number of ranks."""
    weights = read_array(path, (None, None))
    if len(weights) != weights.shape[1] or not weights.any() or weights.min() < 0:
        raise InputError(f"{path}: give a square of weights, none below 0 and not all 0.")
    source, destination = np.nonzero(weights)
    return Matrix(source, destination, weights[source, destination].astype(float)), len(weights)
