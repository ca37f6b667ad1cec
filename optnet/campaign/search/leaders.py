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

CHALLENGERS_OF_A_WINNER = 16
CHALLENGERS_OF_A_FRONT = 64


@dataclass
class Leaders:
    """The best designs of a search so far, and those that may yet replace them."""

    plan: Plan
    best: list[Scored]  # in order: the best, and the other finalists
    front: list[Scored]
    # The reserves step in if a noisy limit does not hold on fresh seeds. No other design is both
    # better and farther from the limits than a reserve. That distance is one more of their costs.
    reserves: list[Scored]
    # The challengers may trail only through noise, and get another look when the search ends. They
    # are the designs that left their race early, and for a noisy front all others too.
    challengers: list[Scored]

    @property
    def to_beat(self) -> list[Scored]:
        """The designs that a newcomer must beat: the front, or else the best design if it keeps the
        limits."""
        if self.plan.settings.search.pareto:
            return self.front
        return [one for one in self.best[:1] if not one.cost[0]]

    def add(self, scored: Scored, score: Score) -> None:
        """Enter a scored design in each group that it belongs to. A design with only an estimate
        cannot become the best, or join the front."""
        self._consider_as_reserve(scored, score)
        self._consider_as_challenger(scored, score)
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
        """Drop all challengers but those that come nearest to beating the leaders.

        This is done between rounds, so that a round which is repeated comes to the same ones.
        """
        plan = self.plan
        rivals = [objectives_of(one.cost) for one in self.to_beat]

        def distance(scored: Scored) -> tuple[float, Cost, bytes]:
            """A key that sorts challengers by the share that they fall short."""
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

    def _consider_as_challenger(self, scored: Scored, score: Score) -> None:
        """Add a design to the challengers if noise may have kept it from leading."""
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

    def _consider_as_reserve(self, scored: Scored, score: Score) -> None:
        """Add a design to the reserves, unless another is both better and farther from the noisy
        limits.

        An estimate will do, since a reserve is measured before it is used.
        """
        noisy = [rule for rule in self.plan.evaluation.constraints if rule.goal.simulated]
        if noisy and not score.excess:
            slack = min(rule.slack(score.values[rule.goal.label]) for rule in noisy)
            *cost, tie_break = scored.cost
            reserve = scored._replace(cost=(*cost, -slack, tie_break))
            self.reserves = joined_front(self.reserves, [reserve])


def shortfall(
    plan: Plan, costs: Sequence[float], rivals: Sequence[Sequence[float]], units: Sequence[float]
) -> float:
    """Return by how many units a design's costs must fall, so that no rival beats it.

    `units` has the size of a unit for each goal. A cost whose unit is 0 is exact, and cannot fall.
    The answer is below 0 if no rival beats the design.
    """

    def behind(rival: Sequence[float]) -> float:
        """By how many units the design is behind one rival."""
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
