"""Which combinations to try next: those with the highest expected improvement under a Gaussian
process, times their chance of making a design within the limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from optnet.parameters.combinations import Combinations, Rows
from optnet.searches.gaussian_process import Floats, GaussianProcess

DRAWS, CLIMBS, CLIMBERS, SHORTLIST = 384, 3, 24, 128


@dataclass(frozen=True)
class Acquisition:
    space: Combinations
    cost: GaussianProcess
    validity: GaussianProcess | None  # above 0 for a usable design
    leaders: Rows  # the best first
    untried: Callable[[Rows], Rows]
    rng: np.random.Generator

    def most_promising(self, count: int) -> list[Rows]:
        """Each is taken to turn out as expected, which makes those like it less of a novelty."""
        pool = self._climbed(lambda rows: rows, max(SHORTLIST, count))
        if not len(pool):
            return []
        mean, _, chance = self._judged(pool)
        covariance, chosen = self.cost.joint_covariance(self.space.positions(pool)), list[int]()
        best = self._best
        for _ in range(min(count, len(pool))):
            promise = _log_gain(best - mean, covariance.diagonal()) + chance
            promise[chosen] = -np.inf
            chosen.append(pick := int(promise.argmax()))
            shared = covariance[pick]
            covariance = covariance - np.outer(shared, shared) / (shared[pick] + self.cost.noise)
            best = min(best, mean[pick])
        return list(pool[chosen])

    def rival(self) -> list[Rows]:
        """The most promising with one parameter held at a random value, and by preference one
        without an order. The model may be wrong about a choice that it has seen at its worst."""
        space, rng = self.space, self.rng
        chances = (space.sizes > 1) * np.where(space.is_ordered, 1, len(space.sizes)) + 1e-9
        held = rng.choice(len(chances), p=chances / chances.sum())
        drawn = space.samples(CLIMBERS, rng)[:, held]
        value = drawn[(drawn != self.leaders[0, held]).argmax()]

        def holding(rows: Rows) -> Rows:
            return space.plain(np.where(np.arange(len(chances)) == held, value, rows))

        return list(self._climbed(holding, 1))

    @property
    def _best(self) -> float:
        return self.cost.predict(self.space.positions(self.leaders[:1]))[0][0]

    def _climbed(self, adjusted: Callable[[Rows], Rows], count: int) -> Rows:
        pool, starts, best = self.space.samples(DRAWS, self.rng), self.leaders, self._best
        for _ in range(CLIMBS):
            near = self.space.neighbours(starts.repeat(DRAWS // len(starts), axis=0), self.rng)
            if not len(pool := self.untried(adjusted(np.vstack([pool, near])))):
                break
            mean, variance, chance = self._judged(pool)
            pool = pool[np.argsort(-(_log_gain(best - mean, variance) + chance), kind="stable")]
            pool, starts = pool[:count], pool[:CLIMBERS]
        return pool

    def _judged(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The mean and variance of the cost, and the logarithm of the chance of being usable."""
        places, chance = self.space.positions(rows), np.zeros(len(rows))
        if self.validity:
            mean, variance = self.validity.predict(places)
            chance = log_ndtr(mean / np.sqrt(variance.clip(1e-9)))
        return *self.cost.predict(places), chance


def _log_gain(lead: Floats, variance: Floats) -> Floats:
    """The logarithm of the expected improvement."""
    deviation = np.sqrt(variance.clip(1e-12))
    z = lead / deviation
    near = z.clip(-6)
    gain = np.log(near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi))
    return np.log(deviation) + gain - (z**2 - near**2) / 2
