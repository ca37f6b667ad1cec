"""Bayesian optimisation of parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from optnet.parameters.combinations import Combinations, Rows
from optnet.searches.acquisition import Acquisition
from optnet.searches.driver import Driver, Proposal, Scored
from optnet.searches.gaussian_process import Floats, GaussianProcess
from optnet.searches.pareto import joined_front, objectives_of
from optnet.searches.space import Ability, Step

BATCH, FIRST_BATCH = 4, 8
MOST_EXAMPLES = 160
LEADERS = 8
RIVAL_SHARE, MOST_RIVALS = 0.4, 8
Example = list[Any]  # as plain JSON: a row, and its cost or None


class BayesianDriver(Driver):
    """For a front, each round weighs the objectives anew, as ParEGO does (Knowles, 2006)."""

    needs = (Ability.PARAMETERS,)
    proposals_are_costly = True

    @property
    def _combinations(self) -> Combinations:
        assert self.space.combinations is not None
        return self.space.combinations

    @property
    def _examples(self) -> list[Example]:
        return self.state.notes.setdefault("examples", [])

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        scored = [one for one in self._examples if one[1] is not None]
        count = min(limit, self.settings.batch or (BATCH if step.round else FIRST_BATCH))
        if len(scored) < 3 or len(self._examples) < FIRST_BATCH:
            known = [one.genome for one in self.known_starts(step)][:count]
            self._asked = [*known, *self._spread(known, count - len(known), rng)]
        else:
            self._asked = self._most_promising(scored, count, rng)
        return list(map(Proposal, self._asked))

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        super().learn(step, scored, rng)
        examples = self._examples
        for row, one in zip(self._asked[::-1], self.outcomes[::-1], strict=False):
            examples.append([row.tolist(), one and list(one.cost)])
        if len(examples) > MOST_EXAMPLES:
            kept = self._best(MOST_EXAMPLES // 2)
            others = (number for number in range(len(examples)) if number not in kept)
            for number in [next(others) for _ in examples[MOST_EXAMPLES:]][::-1]:
                del examples[number]

    def _best(self, count: int) -> set[int]:
        scored = [Scored(np.array(n), tuple(c)) for n, (_, c) in enumerate(self._examples) if c]
        front = joined_front([], scored) if self.settings.pareto else []
        return {int(one.genome) for one in (front or sorted(scored, key=lambda s: s.cost))[:count]}

    def _untried(self, rows: Rows) -> Rows:
        """Within the limits, if any is."""
        tried = {tuple(row) for row, _ in self._examples}
        rows = np.unique(rows, axis=0)
        rows = rows[[tuple(row) not in tried for row in rows.tolist()]]
        violations = self._combinations.violations(rows)
        return rows[violations == 0] if self.state.kept or not violations.all() else rows

    def _spread(self, known: list[Any], count: int, rng: np.random.Generator) -> list[Rows]:
        """Each is the farthest of a few from those before it."""
        space = self._combinations
        rows = rng.permutation(self._untried(space.samples(8 * max(count, 1), rng)))
        places, chosen = space.positions(rows), list[int]()
        before = [*known, *(row for row, _ in self._examples)]
        others = list(space.positions(np.array(before))) if before else []
        for _ in range(min(count, len(rows))):
            gaps = np.abs(places[:, None] - np.array(others or [places[0]])[None])
            nearest = np.where(space.is_ordered, gaps, gaps > 0).sum(axis=2).min(axis=1)
            nearest[chosen] = -1
            chosen.append(int(nearest.argmax()))
            others.append(places[chosen[-1]])
        return list(rows[chosen])

    def _most_promising(
        self, scored: list[Example], count: int, rng: np.random.Generator
    ) -> list[Rows]:
        space = self._combinations
        rows, values, is_within = self._targets(scored, rng)
        model = self._fitted("cost", rows, values)
        means = model.predict(space.positions(rows))[0]
        leaders = rows[is_within][np.argsort(means[is_within], kind="stable")[:LEADERS]]
        validity = None if all(c and not c[0] for _, c in self._examples) else self._validity()
        acquisition = Acquisition(space, model, validity, leaders, self._untried, rng)
        rivals = int(count * RIVAL_SHARE + rng.random())
        chosen = [row for _ in range(min(rivals, MOST_RIVALS)) for row in acquisition.rival()]
        distinct = {row.tobytes(): row for row in (*chosen, *acquisition.most_promising(count))}
        return list(distinct.values())[:count]

    def _targets(
        self, scored: list[Example], rng: np.random.Generator
    ) -> tuple[Rows, Floats, NDArray[Any]]:
        """The rows to learn from, what to minimise, and which may count as the best so far."""
        rows, costs = (np.array(column) for column in zip(*scored, strict=True))
        is_within, has_values = costs[:, 0] == 0, np.isfinite(costs).all(axis=1)
        if not is_within.any() or has_values.sum() < 2:  # the way to the limits comes first
            return rows, _normal_scores(costs[:, :1]), np.ones(len(rows), bool)
        goals = np.array([objectives_of(tuple(cost)) for cost in costs[has_values]])
        if self.settings.pareto:
            shares = ndtr(np.column_stack([_normal_scores(one[:, None]) for one in goals.T]))
            weighted = shares * rng.dirichlet(np.ones(goals.shape[1]))
            goals = (weighted.max(axis=1) + 0.05 * weighted.sum(axis=1))[:, None]
        return rows[has_values], _warped(goals), is_within[has_values]

    def _validity(self) -> GaussianProcess:
        rows = np.array([row for row, _ in self._examples])
        signs = np.array([1.0 if cost and not cost[0] else -1.0 for _, cost in self._examples])
        return self._fitted("validity", rows, signs)

    def _fitted(self, name: str, rows: Rows, values: Floats) -> GaussianProcess:
        space, notes = self._combinations, self.state.notes
        model = GaussianProcess(space.positions(rows), values, space.is_ordered, notes.get(name))
        notes[name] = model.fitted.tolist()
        return model


def _normal_scores(costs: Floats) -> Floats:
    """The ranks of the rows, spread as a normal distribution's."""
    _, place, counts = np.unique(costs, axis=0, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2)[place.ravel()] / len(costs))


def _warped(goals: Floats) -> Floats:
    """Values are smoother than ranks, but need their outliers pulled in, and rank only one goal."""
    values = goals[:, 0]
    if len(np.unique(goals, axis=0)) > len(np.unique(values)) or not np.ptp(values):
        return _normal_scores(goals)
    above = values - values.min()
    warped = np.log1p(above / np.median(above[above > 0]))
    return (warped - warped.mean()) / warped.std()
