"""Pareto fronts. A cost is the excess over the limits, the objectives, and a tie-break."""

from collections.abc import Iterable, Sequence

import moocore
import numpy as np
from numpy.typing import ArrayLike

from optnet.searches.driver import Scored
from optnet.searches.space import Cost

REFERENCE_MARGIN = 0.1


def objectives_of(cost: Cost) -> Cost:
    """The part of a cost that is the objectives, without the excess and the tie-break."""
    return cost[1:-1]


def joined_front(front: list[Scored], scored: Iterable[Scored]) -> list[Scored]:
    """Return `front` with those of `scored` that belong on it, and without those that they beat.

    A design belongs if it is within the limits, and no member matches or beats it on every
    objective.
    """
    for new in scored:
        if not new.cost[0] and not any(_is_no_worse(old.cost, new.cost) for old in front):
            front = [*(old for old in front if not _is_no_worse(new.cost, old.cost)), new]
    return front


def _is_no_worse(one: Cost, other: Cost) -> bool:
    """Whether `one` matches or beats `other` on every objective."""
    return all(a <= b for a, b in zip(objectives_of(one), objectives_of(other), strict=True))


def reference_beyond(points: ArrayLike) -> list[float]:
    """A point a little worse than the worst of `points` on each objective."""
    worst = np.max(points, axis=0)
    span = np.ptp(points, axis=0)
    return (worst + REFERENCE_MARGIN * np.where(span > 0, span, np.maximum(abs(worst), 1))).tolist()


def hypervolume(points: Sequence[Sequence[float]], reference: Sequence[float]) -> float:
    """The volume that the points dominate, up to `reference`."""
    return float(moocore.hypervolume(np.array(points, float), ref=reference)) if points else 0.0
