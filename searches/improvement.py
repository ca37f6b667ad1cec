"""What a Gaussian process expects to gain from trying a point: in one cost, or in a front."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr

from optnet.searches.gaussian_process import Features, Floats, GaussianProcess

MOST_BOXES = 256  # Many objectives make far more boxes. Only the largest are kept.
# The boxes begin this many standard deviations from the mean score, beyond every prediction.
FAR_BELOW = -20.0


class Improvement(Protocol):
    """A measure of how much a point is worth trying."""

    def log_expected(self, points: Features) -> Floats:
        """The logarithm of the improvement that is expected of each point."""

    def batch(self, points: Features, log_chance: Floats, count: int) -> list[int]:
        """Choose `count` points, one after the other, and return their places in `points`.

        Each chosen point is assumed to score as predicted, so similar points become less
        attractive. `log_chance` is the logarithm of each point's chance to make a usable design.
        """


@dataclass(frozen=True)
class CostImprovement:
    """By how much a point's cost falls below `best`."""

    model: GaussianProcess
    best: float

    def log_expected(self, points: Features) -> Floats:
        mean, variance = self.model.predict(points)
        return _log_expected_improvement(self.best - mean, variance)

    def batch(self, points: Features, log_chance: Floats, count: int) -> list[int]:
        mean, covariance = self.model.mean(points), self.model.joint_covariance(points)
        chosen: list[int] = []
        best = self.best
        for _ in range(count):
            promise = _log_expected_improvement(best - mean, covariance.diagonal()) + log_chance
            promise[chosen] = -np.inf
            chosen.append(pick := int(promise.argmax()))
            covariance = _after_trying(covariance, pick, self.model.noise)
            best = min(best, mean[pick])
        return chosen


class Boxes(NamedTuple):
    """Disjoint boxes in the space of the objectives, as [box, objective]."""

    lower: Floats
    upper: Floats

    def without_those_beaten_by(self, point: Floats) -> "Boxes":
        """Cut away the region that `point` dominates."""
        is_cut = (self.upper > point).all(axis=1)
        pieces = [(self.lower[~is_cut], self.upper[~is_cut])]
        lower, upper = self.lower[is_cut], self.upper[is_cut]
        for axis, value in enumerate(point):
            below = upper.copy()
            below[:, axis] = value
            has_piece = lower[:, axis] < value
            pieces.append((lower[has_piece], below[has_piece]))
            lower[:, axis] = lower[:, axis].clip(value)
        lower, upper = map(np.vstack, zip(*pieces, strict=True))
        largest = np.argsort(-(upper - lower).prod(axis=1), kind="stable")[:MOST_BOXES]
        return Boxes(lower[largest], upper[largest])

    def expected_volume(self, means: Floats, variances: Floats) -> Floats:
        """The volume of the boxes that each normal prediction beats, on average.

        The predictions are [objective, point], and the objectives count as independent.
        """
        volumes = np.ones((len(self.lower), means.shape[1]))
        for axis, (mean, variance) in enumerate(zip(means, variances, strict=True)):
            edges, places = np.unique(
                [self.lower[:, axis], self.upper[:, axis]], return_inverse=True
            )
            below = np.exp(_log_expected_improvement(edges[:, None] - mean, variance))
            lower, upper = places.reshape(2, -1)
            volumes *= (below[upper] - below[lower]).clip(0)
        return volumes.sum(axis=0)

    def log_expected_volume(self, means: Floats, variances: Floats) -> Floats:
        """The logarithm of `expected_volume`, kept finite so that hopeless points can be ranked."""
        return np.log(self.expected_volume(means, variances) + 1e-300)


@dataclass(frozen=True)
class HypervolumeImprovement:
    """By how much a point adds to the hypervolume of `front`, up to `reference`."""

    models: Sequence[GaussianProcess]  # one for each objective
    front: Floats  # [member, objective]
    reference: Floats

    def log_expected(self, points: Features) -> Floats:
        means, variances = np.swapaxes([one.predict(points) for one in self.models], 0, 1)
        return self._unbeaten.log_expected_volume(means, variances)

    def batch(self, points: Features, log_chance: Floats, count: int) -> list[int]:
        means = np.array([one.mean(points) for one in self.models])
        covariances = [one.joint_covariance(points) for one in self.models]
        chosen: list[int] = []
        boxes = self._unbeaten
        for _ in range(count):
            variances = np.array([one.diagonal() for one in covariances])
            promise = boxes.log_expected_volume(means, variances) + log_chance
            promise[chosen] = -np.inf
            chosen.append(pick := int(promise.argmax()))
            pairs = zip(covariances, self.models, strict=True)
            covariances = [_after_trying(one, pick, model.noise) for one, model in pairs]
            boxes = boxes.without_those_beaten_by(means[:, pick])
        return chosen

    @cached_property
    def _unbeaten(self) -> Boxes:
        """The region below the reference that no member of the front dominates."""
        boxes = Boxes(np.full((1, len(self.models)), FAR_BELOW), self.reference[None])
        for member in self.front:
            boxes = boxes.without_those_beaten_by(member)
        return boxes


def _after_trying(covariance: Floats, point: int, noise: float) -> Floats:
    """The covariance of the predictions, once the value at one of their points is known."""
    shared = covariance[point]
    return covariance - np.outer(shared, shared) / (shared[point] + noise)


def _log_expected_improvement(lead: Floats, variance: Floats) -> Floats:
    """The logarithm of the expected improvement, where the mean beats the best by `lead`."""
    deviation = np.sqrt(variance.clip(1e-12))
    z = lead / deviation
    near = z.clip(-6)
    gain = np.log(near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi))
    return np.log(deviation) + gain - (z**2 - near**2) / 2
