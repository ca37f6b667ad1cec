"""Choose the combinations of parameters that Bayesian optimisation tries next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.gaussian_process import Features, Floats, GaussianProcess
from optnet.searches.improvement import Improvement

DRAWS = 384  # combinations that are drawn for each step of a climb
FEWEST_CLIMBS, MOST_CLIMBS = 3, 12  # steps. Past the first number, only a gain leads to another.
SOLVED_NEIGHBOURS = 8  # that are sought one by one, where a draw hardly ever keeps the limits
LEAST_GAIN = 0.05  # in the logarithm of the expected improvement
CLIMBERS = 24  # the best combinations, around which the next step draws
SHORTLIST = 128  # the combinations among which a batch is chosen


@dataclass(frozen=True)
class Acquisition:
    """Ranks untried combinations by their expected improvement.

    That is multiplied by their chance of making a design within the limits.
    """

    space: Combinations
    improvement: Improvement
    validity: GaussianProcess | None  # above 0 for a usable design
    leaders: Rows  # the best combinations so far with the best first, or members of the front
    untried: Callable[[Rows], Rows]  # It drops the rows that are not worth a try.
    rng: np.random.Generator

    def most_promising(self, count: int) -> list[Rows]:
        """Choose a batch of up to `count` combinations that differ from each other."""
        pool = self._climb(lambda rows: rows, max(SHORTLIST, count))
        if not len(pool):
            return []
        points, count = self.space.features(pool), min(count, len(pool))
        return list(pool[self.improvement.batch(points, self._log_chance(points), count)])

    def explorer(self) -> list[Rows]:
        """Find the most promising combination with one parameter held away from its best value.

        A parameter without an order is preferred, since the model may be wrong about a choice that
        it has only seen at its worst. A list is never held. The result is empty if nothing
        untried is found.
        """
        space, rng = self.space, self.rng
        singles = space.single_genes
        chances = np.zeros(len(space.sizes))
        chances[singles] = np.where(space.is_ordered, 1, len(space.sizes))[singles]
        chances[space.sizes == 1] = 0
        if not chances.any():
            return []
        held = rng.choice(len(chances), p=chances / chances.sum())
        drawn = space.samples(CLIMBERS, rng)[:, held]
        value = drawn[(drawn != self.leaders[0, held]).argmax()]

        def holding(rows: Rows) -> Rows:
            """Set the held parameter in every row."""
            return space.plain(np.where(np.arange(len(chances)) == held, value, rows))

        return list(self._climb(holding, 1))

    def _climb(self, adjusted: Callable[[Rows], Rows], count: int) -> Rows:
        """Find `count` promising untried combinations, by a few steps of local search on the model.

        Every candidate goes through `adjusted` first. The best come first.
        """
        pool = self.space.samples(DRAWS, self.rng)
        starts, highest = self.leaders, -np.inf
        for climb in range(MOST_CLIMBS):
            near = self.space.neighbours(starts.repeat(DRAWS // len(starts), axis=0), self.rng)
            pool = self.untried(adjusted(np.vstack([pool, near])))
            if self.space.limits and climb == 0 and len(pool) < CLIMBERS:
                pool = self.untried(adjusted(np.vstack([pool, self._neighbours_within_limits])))
            if not len(pool):
                break
            points = self.space.features(pool)
            promise = self.improvement.log_expected(points) + self._log_chance(points)
            pool = pool[np.argsort(-promise, kind="stable")]
            pool, starts = pool[:count], pool[:CLIMBERS]
            has_gained, highest = promise.max() > highest + LEAST_GAIN, promise.max()
            if climb + 1 >= FEWEST_CLIMBS and not has_gained:
                break
        return pool

    @cached_property
    def _neighbours_within_limits(self) -> Rows:
        """Neighbours of the leaders that keep even those limits which are hard to hit."""
        starts = np.resize(self.leaders, (SOLVED_NEIGHBOURS, self.leaders.shape[1]))
        return np.array([self.space.neighbour_within(row, self.rng) for row in starts])

    def _log_chance(self, points: Features) -> Floats:
        """The logarithm of the chance that each point makes a usable design."""
        if self.validity is None:
            return np.zeros(len(points[0].columns))
        mean, variance = self.validity.predict(points)
        return log_ndtr(mean / np.sqrt(variance.clip(1e-9)))
