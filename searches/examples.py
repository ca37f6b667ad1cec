"""The combinations of parameters that a search has tried, as its models learn from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.driver import Scored, by_cost
from optnet.searches.gaussian_process import Floats, distances
from optnet.searches.pareto import joined_front, objectives_of

FIRST_BATCH = 8
MOST_EXAMPLES, MOST_WITH_STRUCTURES = 160, 320
# Scores that lie this many times further from the best than all others are taken as penalties.
PENALTY_GAP = 300
# A front's model cuts bad scores off at this many times the third quartile's gap to the best.
FARTHEST = 5


class TrainingData(NamedTuple):
    """What a model of the cost is fitted to."""

    rows: Rows
    values: Floats  # to minimise, with a mean near 0 and a deviation near 1
    may_be_best: NDArray[Any]  # whether each is within the limits, if any is
    unusable: Rows  # those that failed, broke a limit, or got a penalty
    objectives: Floats | None = None  # for a front: [row, objective], each scaled as `values` are


class Examples:
    """Rows with their costs. They are kept in a driver's notes, as plain JSON."""

    def __init__(self, space: Combinations, notes: dict[str, Any], is_pareto: bool) -> None:
        self._space, self._is_pareto = space, is_pareto
        self._listed: list[list[Any]] = notes.setdefault("examples", [])  # a row, and cost or None

    @property
    def rows(self) -> Rows:
        return np.array([row for row, _ in self._listed], np.int64).reshape(
            -1, len(self._space.sizes)
        )

    @property
    def are_enough(self) -> bool:
        """Whether a model can be fitted to them."""
        scored = sum(cost is not None for _, cost in self._listed)
        return scored >= 3 and len(self._listed) >= min(FIRST_BATCH, self._space.count)

    def add(self, asked: Sequence[Rows], outcomes: Sequence[Scored | None]) -> None:
        """Take in a round. Past the limit, the oldest that are not among the best are forgotten.

        The outcomes may begin with failures that belong to no proposal.
        """
        listed = self._listed
        for row, one in zip(asked[::-1], outcomes[::-1], strict=False):
            listed.append([row.tolist(), list(one.cost) if one else None])
        most = MOST_WITH_STRUCTURES if self._space.has_structures else MOST_EXAMPLES
        if len(listed) > most:
            kept = self._best(most // 2)
            others = [number for number in range(len(listed)) if number not in kept]
            for number in reversed(others[: len(listed) - most]):
                del listed[number]

    def _best(self, count: int) -> set[int]:
        """The numbers of up to `count` examples: the cheapest, or the members of the front."""
        # An example's number takes the place of its genome.
        scored = [
            Scored(np.array(number), tuple(cost))
            for number, (_, cost) in enumerate(self._listed)
            if cost
        ]
        front = joined_front([], scored) if self._is_pareto else []
        best = front or sorted(scored, key=by_cost)
        return {int(one.genome) for one in best[:count]}

    def untried(self, rows: Rows) -> Rows:
        """Keep those of `rows` that are new and within the limits on the parameters.

        Until a design has been scored, rows outside the limits are kept if there are no others.
        """
        tried = {row.tobytes() for row in self.rows}
        distinct = {row.tobytes(): place for place, row in enumerate(rows.astype(np.int64))}
        rows = rows[[place for key, place in distinct.items() if key not in tried]]
        violations = self._space.violations(rows)
        has_scores = any(cost for _, cost in self._listed)
        return rows[violations == 0] if has_scores or not violations.all() else rows

    def spread_out(self, known: Sequence[Rows], count: int, rng: np.random.Generator) -> list[Rows]:
        """Draw `count` first combinations, each the farthest of a few from those before it."""
        space = self._space
        drawn = rng.permutation(self.untried(space.samples(8 * max(count, 1), rng)))
        if not len(drawn):
            return []
        everyone = space.features(np.vstack([drawn, *known, self.rows]))
        apart = np.sum([distances(group, group) for group in everyone], axis=0)[: len(drawn)]
        before = list(range(len(drawn), apart.shape[1]))
        chosen: list[int] = []
        for _ in range(min(count, len(drawn))):
            nearest = apart[:, before + chosen or [0]].min(axis=1)
            nearest[chosen] = -1
            chosen.append(int(nearest.argmax()))
        return list(drawn[chosen])

    def training_data(self, rng: np.random.Generator) -> TrainingData:
        """Turn the costs into one value each.

        For a front, each call weighs the objectives anew, as ParEGO does (Knowles, 2006). A driver
        with one model for each objective reads `objectives` instead of `values`.
        """
        every = self.rows
        is_scored = np.array([cost is not None for _, cost in self._listed])
        rows, costs = every[is_scored], np.array([cost for _, cost in self._listed if cost])
        failed, is_within = every[~is_scored], costs[:, 0] == 0
        has_values = np.isfinite(costs).all(axis=1)
        if not is_within.any() or has_values.sum() < 2:  # Reaching the limits comes first.
            return TrainingData(
                rows, _normal_scores(costs[:, :1]), np.ones(len(rows), bool), failed
            )
        if not self._is_pareto:
            is_penalised = _are_penalties(np.where(has_values, costs[:, 1], np.nan))
            if (is_within & ~is_penalised).any():
                has_values, is_within = has_values & ~is_penalised, is_within & ~is_penalised
        goals = np.array([objectives_of(tuple(cost)) for cost in costs[has_values]])
        objectives = _scaled_objectives(goals) if self._is_pareto else None
        if self._is_pareto:
            shares = ndtr(np.column_stack([_normal_scores(one[:, None]) for one in goals.T]))
            weighted = shares * rng.dirichlet(np.ones(goals.shape[1]))
            goals = (weighted.max(axis=1) + 0.05 * weighted.sum(axis=1))[:, None]
        unusable = np.vstack([failed, rows[~is_within]])
        may_be_best = is_within[has_values]
        return TrainingData(
            rows[has_values], standardised(goals), may_be_best, unusable, objectives
        )


def _scaled_objectives(goals: Floats) -> Floats:
    """Give each column the mean 0 and the deviation 1, with its worst outliers cut off.

    The scale stays linear, so that volumes keep their proportions.
    """
    best, usual = goals.min(axis=0), np.quantile(goals, 0.75, axis=0)
    worst = np.where(usual > best, best + FARTHEST * (usual - best), np.inf)
    kept = np.minimum(goals, worst)
    return (kept - kept.mean(axis=0)) / np.where(np.ptp(kept, axis=0) > 0, kept.std(axis=0), 1)


def _are_penalties(values: Floats) -> NDArray[Any]:
    """Mark the values that lie far above all others, as a user's `1e30` for a bad design does."""
    distinct = np.unique(values[~np.isnan(values)])
    above = distinct - distinct[0]
    least_kept = max(3, len(distinct) // 2)
    jumps = np.flatnonzero(above[least_kept:] > PENALTY_GAP * above[least_kept - 1 : -1])
    return values >= (distinct[least_kept + jumps[0]] if len(jumps) else np.inf)


def _normal_scores(costs: Floats) -> Floats:
    """Replace each row of `costs` by its rank, with the ranks spread as a normal distribution."""
    _, place, counts = np.unique(costs, axis=0, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2)[place.ravel()] / len(costs))


def standardised(goals: Floats) -> Floats:
    """Turn rows of goals into one value each, with the mean 0 and the deviation 1.

    Values are smoother than ranks, so the first goal's are used, with their outliers pulled in.
    Ranks are used if a later goal breaks a tie, or if the first is constant.
    """
    values = goals[:, 0]
    if len(np.unique(goals, axis=0)) > len(np.unique(values)) or not np.ptp(values):
        return _normal_scores(goals)
    above = values - values.min()
    warped = np.log1p(above / np.median(above[above > 0]))
    return (warped - warped.mean()) / warped.std()
