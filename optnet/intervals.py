"""Confidence intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def half_width(samples: ArrayLike, level: float = 0.95) -> float:
    """Half the width of Student's interval for the mean of independent samples."""
    values = np.asarray(samples, float)
    if len(values) < 2:
        return math.nan
    return float(
        stdtrit(len(values) - 1, (1 + level) / 2) * values.std(ddof=1) / math.sqrt(len(values))
    )
