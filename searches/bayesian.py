"""Bayesian optimisation of parameters."""

from collections.abc import Sequence

import moocore
import numpy as np

from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.acquisition import Acquisition
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal, Scored
from optnet.searches.examples import FIRST_BATCH, Examples, TrainingData
from optnet.searches.gaussian_process import Floats, GaussianProcess
from optnet.searches.improvement import CostImprovement, HypervolumeImprovement, Improvement
from optnet.searches.pareto import reference_beyond
from optnet.searches.space import Ability, Step

BATCH = 4
LEADERS, FRONT_LEADERS = 8, 32
# The shares of a batch that explore: where some parameter is a choice without order, and elsewhere
EXPLORER_SHARE, ORDERED_EXPLORER_SHARE = 0.4, 0.1
# Far from all examples, the model expects a cost this many deviations above their mean. A search
# has mostly tried good combinations, and would otherwise be drawn to the corners of the space.
PESSIMISM = 1.0
MOST_EXPLORERS = 8
ALWAYS_REFITTED = 64  # examples. With more, a round changes the length scales too little for that.


class BayesianDriver(CampaignDriver):
    """Proposes the combinations that a Gaussian process of the scores so far expects most of."""

    needs = (Ability.PARAMETERS,)
    proposals_are_costly = True

    @property
    def _combinations(self) -> Combinations:
        """The combinations of the space's parameters. The driver is refused a space without any."""
        assert self.space.combinations is not None
        return self.space.combinations

    @property
    def _examples(self) -> Examples:
        return Examples(self._combinations, self.state.notes, self.settings.pareto)

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or (BATCH if step.round else FIRST_BATCH))
        if self._examples.are_enough:
            self._asked = self._most_promising(count, rng)
        else:
            known = [one.genome for one in self.known_starts(step)][:count]
            self._asked = [*known, *self._examples.spread_out(known, count - len(known), rng)]
        return [Proposal(row.astype(self._combinations.index_type)) for row in self._asked]

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        super().learn(step, scored, rng)
        self._examples.add(self._asked, self.outcomes)

    def _most_promising(self, count: int, rng: np.random.Generator) -> list[Rows]:
        """Fit the models to the examples, and choose `count` combinations, some of them to
        explore."""
        space, examples = self._combinations, self._examples
        data = examples.training_data(rng)
        rows, may_be_best, unusable = data.rows, data.may_be_best, data.unusable
        refits = rng.random() < (ALWAYS_REFITTED / len(rows)) ** 2
        if data.objectives is None:
            improvement, leaders = self._in_one_cost(data, refits)
        else:
            improvement, leaders = self._in_hypervolume(data, refits, rng)
        validity = None
        if len(unusable):
            signs = np.repeat([1.0, -1.0], [may_be_best.sum(), len(unusable)])
            validity = self._fit(
                "validity", np.vstack([rows[may_be_best], unusable]), signs, refits
            )
        acquisition = Acquisition(space, improvement, validity, leaders, examples.untried, rng)
        has_choices = not space.is_ordered[space.single_genes].all()
        share = EXPLORER_SHARE if has_choices else ORDERED_EXPLORER_SHARE
        explorers = int(count * share + rng.random())
        chosen = [
            row for _ in range(min(explorers, MOST_EXPLORERS)) for row in acquisition.explorer()
        ]
        distinct = {row.tobytes(): row for row in (*chosen, *acquisition.most_promising(count))}
        return list(distinct.values())[:count]

    def _in_one_cost(self, data: TrainingData, refits: bool) -> tuple[Improvement, Rows]:
        """Model the cost. Return the measure of improvement, and the best rows by that model."""
        model = self._fit("cost", data.rows, data.values - PESSIMISM, refits)
        rows = data.rows[data.may_be_best]
        means = model.mean(self._combinations.features(rows))
        return CostImprovement(model, means.min()), rows[np.argsort(means, kind="stable")[:LEADERS]]

    def _in_hypervolume(
        self, data: TrainingData, refits: bool, rng: np.random.Generator
    ) -> tuple[Improvement, Rows]:
        """Model each objective. Return the measure of improvement, and members of the front."""
        assert data.objectives is not None
        values = data.objectives - PESSIMISM
        models = [
            self._fit(f"objective {number}", data.rows, column, refits)
            for number, column in enumerate(values.T)
        ]
        rows = data.rows[data.may_be_best]
        points = self._combinations.features(rows)
        means = np.column_stack([model.mean(points) for model in models])
        is_member = moocore.is_nondominated(means)
        reference = np.array(reference_beyond(values))
        improvement = HypervolumeImprovement(models, means[is_member], reference)
        return improvement, rng.permutation(rows[is_member])[:FRONT_LEADERS]

    def _fit(self, name: str, rows: Rows, values: Floats, refits: bool) -> GaussianProcess:
        """Fit a Gaussian process, starting from the last fit that was stored under `name`."""
        notes = self.state.notes
        model = GaussianProcess(self._combinations.features(rows), values, notes.get(name), refits)
        notes[name] = model.log_parameters.tolist()
        return model
