"""The designs that a search may end with."""

from dataclasses import dataclass

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.evaluators.scoring import Score
from optnet.searches.driver import Scored, by_cost
from optnet.searches.pareto import joined_front


@dataclass
class Leaders:
    plan: Plan
    best: list[Scored]  # in order: the best, and the other finalists
    front: list[Scored]
    # To fall back on, should a noisy limit not hold on fresh seeds: those than which no other is
    # both better and farther from the limits. Their costs have that distance as one more goal.
    reserves: list[Scored]

    def add(self, scored: Scored, score: Score) -> None:
        self._reserve(scored, score)
        if score.estimated:
            return
        settings = self.plan.settings
        if settings.search.pareto:
            self.front = joined_front(self.front, [scored])
        known = (one for one in self.best if one.cost == scored.cost)
        if not any(np.array_equal(one.genome, scored.genome) for one in known):
            count = settings.finalists.count if settings.finalists else 1
            self.best = sorted([*self.best, scored], key=by_cost)[:count]

    def _reserve(self, scored: Scored, score: Score) -> None:
        """An estimate will do, since a reserve is measured before it is used."""
        noisy = [rule for rule in self.plan.evaluation.constraints if rule.goal.simulated]
        if noisy and not score.excess:
            slack = min(rule.slack(score.values[rule.goal.label]) for rule in noisy)
            *cost, tie_break = scored.cost
            reserve = scored._replace(cost=(*cost, -slack, tie_break))
            self.reserves = joined_front(self.reserves, [reserve])
