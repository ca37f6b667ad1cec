"""Confidence intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def half_width(samples: ArrayLike, level: float = 0.95) -> float:
    """Return half the width of Student's interval for the mean of independent samples, or NaN for
    fewer than two."""
    values = np.asarray(samples, float)
    if len(values) < 2:
        return math.nan
    return float(
        stdtrit(len(values) - 1, (1 + level) / 2) * values.std(ddof=1) / math.sqrt(len(values))
    )


def skewed_half_width(samples: ArrayLike) -> float:
    """Return the longer side of the 95% interval for the mean, by Johnson's correction for skewed
    samples (1978)."""
    values = np.asarray(samples, float)
    deviations = values - values.mean()
    t = stdtrit(len(values) - 1, 0.975)
    skew = abs((deviations**3).mean()) / (deviations.std() ** 3 or 1)
    widening = 1 + skew * (2 * t * t + 1) / (6 * t * math.sqrt(len(values)))
    return half_width(values) * float(widening)
