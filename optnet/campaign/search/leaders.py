"""The designs that a search may end with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.evaluators.scoring import Score
from optnet.searches.driver import Scored, by_cost
from optnet.searches.pareto import joined_front, objectives_of
from optnet.searches.space import Cost

CHALLENGERS_OF_A_WINNER, CHALLENGERS_OF_A_FRONT = 16, 64


@dataclass
class Leaders:
    plan: Plan
    best: list[Scored]  # in order: the best, and the other finalists
    front: list[Scored]
    # To fall back on, should a noisy limit not hold on fresh seeds: those than which no other is
    # both better and farther from the limits. Their costs have that distance as one more goal.
    reserves: list[Scored]
    # Those that may owe their place to noise: designs that left their race early, and for a front
    # the others too. They get another look when the search ends.
    challengers: list[Scored]

    @property
    def to_beat(self) -> list[Scored]:
        """The front, or else the best design if it keeps the limits."""
        if self.plan.settings.search.pareto:
            return self.front
        return [one for one in self.best[:1] if not one.cost[0]]

    def add(self, scored: Scored, score: Score) -> None:
        self._reserve(scored, score)
        self._challenge(scored, score)
        if score.estimated:
            return
        settings = self.plan.settings
        if settings.search.pareto:
            self.front = joined_front(self.front, [scored])
        known = (one for one in self.best if one.cost == scored.cost)
        if not any(np.array_equal(one.genome, scored.genome) for one in known):
            count = settings.finalists.count if settings.finalists else 1
            self.best = sorted([*self.best, scored], key=by_cost)[:count]

    def keep_nearest_challengers(self) -> None:
        """This is done between rounds, so that a round which is repeated comes to the same ones."""
        plan, rivals = self.plan, [objectives_of(one.cost) for one in self.to_beat]

        def distance(scored: Scored) -> tuple[float, Cost, bytes]:
            costs = objectives_of(scored.cost)
            sizes = [max(map(abs, column)) for column in zip(costs, *rivals, strict=True)]
            units = [
                size if goal.simulated else 0 for goal, size in zip(plan.goals, sizes, strict=True)
            ]
            share = max(scored.cost[0], shortfall(plan, costs, rivals, units))
            return share, scored.cost, scored.genome.tobytes()

        count = CHALLENGERS_OF_A_WINNER
        if plan.settings.search.pareto:
            count = CHALLENGERS_OF_A_FRONT + len(self.front)
        self.challengers = sorted(self.challengers, key=distance)[:count]

    def _challenge(self, scored: Scored, score: Score) -> None:
        plan = self.plan
        is_on_a_noisy_front = plan.settings.search.pareto and any(g.simulated for g in plan.goals)
        has_noisy_limit = any(rule.goal.simulated for rule in plan.evaluation.constraints)
        if score.estimated:
            has_a_chance = has_noisy_limit or not score.excess
        else:
            has_a_chance = is_on_a_noisy_front and not score.excess
        if has_a_chance:
            others = (
                old for old in self.challengers if not np.array_equal(old.genome, scored.genome)
            )
            self.challengers = [*others, scored]

    def _reserve(self, scored: Scored, score: Score) -> None:
        """An estimate will do, since a reserve is measured before it is used."""
        noisy = [rule for rule in self.plan.evaluation.constraints if rule.goal.simulated]
        if noisy and not score.excess:
            slack = min(rule.slack(score.values[rule.goal.label]) for rule in noisy)
            *cost, tie_break = scored.cost
            reserve = scored._replace(cost=(*cost, -slack, tie_break))
            self.reserves = joined_front(self.reserves, [reserve])


def shortfall(
    plan: Plan, costs: Sequence[float], rivals: Sequence[Sequence[float]], units: Sequence[float]
) -> float:
    """By how many units a design's costs must fall, so that no rival beats it. It is below 0 if
    none does. A cost whose unit is 0 is exact, and cannot fall."""

    def behind(rival: Sequence[float]) -> float:
        gaps = []
        for ours, theirs, unit in zip(costs, rival, units, strict=True):
            if unit:
                gaps.append((ours - theirs) / unit)
            elif ours != theirs:
                gaps.append(math.copysign(math.inf, ours - theirs))
        if not gaps:
            return math.inf
        # On a front one lead is enough. Else the first goal that can differ decides.
        return min(gaps) if plan.settings.search.pareto else gaps[0]

    return max(map(behind, rivals), default=-math.inf)
