"""Bayesian optimisation of parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from optnet.parameters.combinations import Combinations, Rows
from optnet.searches.acquisition import Acquisition
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal, Scored, by_cost
from optnet.searches.gaussian_process import Floats, GaussianProcess
from optnet.searches.pareto import joined_front, objectives_of
from optnet.searches.space import Ability, Step

BATCH, FIRST_BATCH = 4, 8
MOST_EXAMPLES = 160
LEADERS = 8
EXPLORER_SHARE = 0.4  # of a batch
MOST_EXPLORERS = 8
Example = list[Any]  # as plain JSON: a row, and its cost or None


class BayesianDriver(CampaignDriver):
    """Proposes the combinations that a Gaussian process of the scores so far expects most of.

    For a front, each round weighs the objectives anew, as ParEGO does (Knowles, 2006).
    """

    needs = (Ability.PARAMETERS,)
    proposals_are_costly = True

    @property
    def _combinations(self) -> Combinations:
        """The combinations of the space's parameters. The driver is refused a space without any."""
        assert self.space.combinations is not None
        return self.space.combinations

    @property
    def _examples(self) -> list[Example]:
        """The combinations that were tried, with their costs, as the driver's state keeps them."""
        return self.state.notes.setdefault("examples", [])

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        scored = [one for one in self._examples if one[1] is not None]
        count = min(limit, self.settings.batch or (BATCH if step.round else FIRST_BATCH))
        if len(scored) < 3 or len(self._examples) < FIRST_BATCH:
            known = [one.genome for one in self.known_starts(step)][:count]
            self._asked = [*known, *self._spread_out(known, count - len(known), rng)]
        else:
            self._asked = self._most_promising(scored, count, rng)
        return list(map(Proposal, self._asked))

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        super().learn(step, scored, rng)
        examples = self._examples
        for row, one in zip(self._asked[::-1], self.outcomes[::-1], strict=False):
            examples.append([row.tolist(), list(one.cost) if one else None])
        if len(examples) > MOST_EXAMPLES:
            kept = self._best_examples(MOST_EXAMPLES // 2)
            others = [number for number in range(len(examples)) if number not in kept]
            for number in reversed(others[: len(examples) - MOST_EXAMPLES]):
                del examples[number]

    def _best_examples(self, count: int) -> set[int]:
        """The numbers of up to `count` examples: the cheapest, or the members of the front."""
        # An example's number takes the place of its genome.
        scored = [
            Scored(np.array(number), tuple(cost))
            for number, (_, cost) in enumerate(self._examples)
            if cost
        ]
        front = joined_front([], scored) if self.settings.pareto else []
        best = front or sorted(scored, key=by_cost)
        return {int(one.genome) for one in best[:count]}

    def _untried(self, rows: Rows) -> Rows:
        """Keep those of `rows` that are new and within the limits on the parameters.

        Until a design has been scored, rows outside the limits are kept if there are no others.
        """
        tried = {tuple(row) for row, _ in self._examples}
        rows = np.unique(rows, axis=0)
        rows = rows[[tuple(row) not in tried for row in rows.tolist()]]
        violations = self._combinations.violations(rows)
        return rows[violations == 0] if self.state.kept or not violations.all() else rows

    def _spread_out(self, known: list[Any], count: int, rng: np.random.Generator) -> list[Rows]:
        """Draw `count` first combinations, each the farthest of a few from those before it."""
        space = self._combinations
        rows = rng.permutation(self._untried(space.samples(8 * max(count, 1), rng)))
        places = space.positions(rows)
        chosen: list[int] = []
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
        """Fit the models to the examples, and choose `count` combinations, some of them to
        explore."""
        space = self._combinations
        rows, values, is_within = self._training_data(scored, rng)
        model = self._fit("cost", rows, values)
        means = model.predict(space.positions(rows))[0]
        leaders = rows[is_within][np.argsort(means[is_within], kind="stable")[:LEADERS]]
        all_usable = all(_is_usable(cost) for _, cost in self._examples)
        validity = None if all_usable else self._fit_validity()
        acquisition = Acquisition(space, model, validity, leaders, self._untried, rng)
        explorers = int(count * EXPLORER_SHARE + rng.random())
        chosen = [
            row for _ in range(min(explorers, MOST_EXPLORERS)) for row in acquisition.explorer()
        ]
        distinct = {row.tobytes(): row for row in (*chosen, *acquisition.most_promising(count))}
        return list(distinct.values())[:count]

    def _training_data(
        self, scored: list[Example], rng: np.random.Generator
    ) -> tuple[Rows, Floats, NDArray[Any]]:
        """Return the rows to learn from, the values to minimise, and which rows may be the best."""
        rows, costs = (np.array(column) for column in zip(*scored, strict=True))
        is_within = costs[:, 0] == 0
        has_values = np.isfinite(costs).all(axis=1)
        if not is_within.any() or has_values.sum() < 2:  # Reaching the limits comes first.
            return rows, _normal_scores(costs[:, :1]), np.ones(len(rows), bool)
        goals = np.array([objectives_of(tuple(cost)) for cost in costs[has_values]])
        if self.settings.pareto:
            shares = ndtr(np.column_stack([_normal_scores(one[:, None]) for one in goals.T]))
            weighted = shares * rng.dirichlet(np.ones(goals.shape[1]))
            goals = (weighted.max(axis=1) + 0.05 * weighted.sum(axis=1))[:, None]
        return rows[has_values], _standardised(goals), is_within[has_values]

    def _fit_validity(self) -> GaussianProcess:
        """Fit a model that is above 0 where a combination makes a design within the limits."""
        rows = np.array([row for row, _ in self._examples])
        signs = np.array([1.0 if _is_usable(cost) else -1.0 for _, cost in self._examples])
        return self._fit("validity", rows, signs)

    def _fit(self, name: str, rows: Rows, values: Floats) -> GaussianProcess:
        """Fit a Gaussian process, starting from the last fit that was stored under `name`."""
        space, notes = self._combinations, self.state.notes
        model = GaussianProcess(space.positions(rows), values, space.is_ordered, notes.get(name))
        notes[name] = model.log_parameters.tolist()
        return model


def _is_usable(cost: list[float] | None) -> bool:
    """Whether an example's cost is that of a design within the limits."""
    return bool(cost and not cost[0])


def _normal_scores(costs: Floats) -> Floats:
    """Replace each row of `costs` by its rank, with the ranks spread as a normal distribution."""
    _, place, counts = np.unique(costs, axis=0, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2)[place.ravel()] / len(costs))


def _standardised(goals: Floats) -> Floats:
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
