"""Claim only what fresh seeds bear out: limits that hold, a front, a gain over the baselines."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.campaign.search import measuring
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import Figures, MeasuredDesign
from optnet.evaluators.goal import Constraint
from optnet.intervals import half_width
from optnet.searches.driver import Scored, by_cost
from optnet.searches.pareto import joined_front

# Several designs are tried, each with several looks, so each look has to be strict.
CONFIDENCE = 0.995
DOUBLINGS = 3  # of the fresh seeds, while a limit is in doubt
RESERVES_TRIED = 6


class Winners:
    """The best design, and then the rest of the front."""

    def __init__(self, search: Search, best: Scored | None) -> None:
        self._search, self._plan = search, search.plan
        self._limits = [rule for rule in self._plan.evaluation.constraints if rule.goal.simulated]
        # The best design is the first of the front, or at least its equal on every objective.
        self.scored = [best, *sorted(search.leaders.front, key=by_cost)[1:]] if best else []
        self.measured = list(map(self._winner, self.scored))
        self.status, self._first = search.status, best

    @property
    def has_changed(self) -> bool:
        return self.scored[0] is not self._first

    def hold_to_fresh_seeds(self) -> list[str]:
        """Drop what does not hold there, and fall back on a reserve if nothing is left."""
        if self.status not in ("optimal", "feasible"):
            return []
        pairs = zip(self.scored, self.measured, strict=True)
        holding, notes = [pair for pair in pairs if self._holds(pair[1])], []
        if not holding:
            limits = " and ".join(rule.goal.label for rule in self._limits)
            if not (holding := self._first_reserve_that_holds()):
                self.status = "unknown"
                return [f"No design was found that keeps the limit on {limits} on fresh seeds."]
            notes = [
                f"The search's best design did not keep the limit on {limits} on fresh seeds, so "
                "this is the next that does."
            ]
        if self._plan.settings.search.pareto:
            holding = self._not_dominated(holding)
        self.scored, self.measured = map(list, zip(*holding, strict=True))
        if self.has_changed:
            self.status = self._search.status_with(self.scored[0])
        return notes

    def _winner(self, scored: Scored) -> MeasuredDesign:
        design = self._search.evaluator.decode_again(scored.genome)
        return measuring.winner(self._plan, design, self._search.score_of(scored))

    def _holds(self, measured: MeasuredDesign) -> bool:
        return all(self._keeps(measured, rule) for rule in self._limits)

    def _keeps(self, measured: MeasuredDesign, rule: Constraint) -> bool:
        """Whether the whole interval of its mean is within the limit."""
        for looks_left in range(DOUBLINGS, -1, -1):
            samples = measured.samples.get(rule.goal.label)
            if measured.figures.problem or not samples:
                return False
            mean, margin = fmean(samples), half_width(samples, CONFIDENCE)
            if (
                not rule.narrowed(margin).excess(mean)
                and 2 * margin <= rule.at_most - rule.at_least
            ):
                return True
            if rule.narrowed(-half_width(samples)).excess(mean) or not looks_left:
                break
            measuring.measure_more(self._plan, self._search.evaluator, measured, rule.goal)
        return False

    def _first_reserve_that_holds(self) -> list[tuple[Scored, MeasuredDesign]]:
        reserves = [
            reserve
            for reserve in sorted(self._search.leaders.reserves, key=by_cost)
            if not any(np.array_equal(reserve.genome, one.genome) for one in self.scored)
        ]
        # From the next best to the one farthest from the limits
        places = np.linspace(0, len(reserves) - 1, min(len(reserves), RESERVES_TRIED))
        for reserve in (reserves[round(place)] for place in places):
            measured = self._winner(reserve)
            measuring.measure_fully(self._plan, self._search.evaluator, [measured])
            if self._holds(measured):
                return [(reserve, measured)]
        return []

    def _not_dominated(
        self, members: list[tuple[Scored, MeasuredDesign]]
    ) -> list[tuple[Scored, MeasuredDesign]]:
        fresh = (
            Scored(np.array([number]), (0, *self._plan.costs_of(measured.figures.objectives), 0))
            for number, (_, measured) in enumerate(members)
        )
        return [members[one.genome[0]] for one in sorted(joined_front([], fresh), key=by_cost)]


@dataclass
class Gain:
    """On the first objective, seed by seed, over the best baseline within the limits."""

    objective: str
    baseline: str
    mean: float  # above 0 is better
    interval: float
    significant: bool

    @property
    def notes(self) -> list[str]:
        if self.significant or self.mean + self.interval < 0:
            return []
        return [
            f"The gain in {self.objective} over {self.baseline}, {self.mean:.3g} +/- "
            f"{self.interval:.2g}, is not significant."
        ]


def gain_over(
    plan: Plan, best: MeasuredDesign, baselines: Mapping[str, MeasuredDesign]
) -> Gain | None:
    """None unless the first objective is noisy."""
    first = plan.goals[0]
    rivals = {
        name: one
        for name, one in _within_limits(plan, baselines).items()
        if first.label in one.samples
    }
    if not (first.simulated and rivals and first.label in best.samples):
        return None
    name = min(rivals, key=lambda one: first.cost(rivals[one].figures.objectives[first.label]))
    pairs = zip(rivals[name].samples[first.label], best.samples[first.label], strict=False)
    gains = [first.cost(theirs) - first.cost(ours) for theirs, ours in pairs]
    mean, interval = fmean(gains), half_width(gains)
    return Gain(first.label, name, mean, interval, mean > interval)


def losses(
    plan: Plan, best: Figures, baselines: Mapping[str, MeasuredDesign], is_optimal: bool
) -> list[str]:
    """A note for each baseline within the limits that clearly beats the best design."""
    first, notes = plan.goals[0], []
    for name, baseline in _within_limits(plan, baselines).items():
        if first.label not in best.objectives:
            break
        noise = sum(one.intervals.get(first.label, 0) for one in (best, baseline.figures))
        theirs, ours = (one.objectives[first.label] for one in (baseline.figures, best))
        if first.cost(theirs) + noise < first.cost(ours):
            notes.append(
                f"The baseline {name} is better on {first.label}. It lies outside the space that "
                f"was searched{'' if is_optimal else ', or the search needs a larger budget'}."
            )
    return notes


def _within_limits(
    plan: Plan, baselines: Mapping[str, MeasuredDesign]
) -> dict[str, MeasuredDesign]:
    def is_within(baseline: MeasuredDesign) -> bool:
        values, constraints = baseline.figures.objectives, plan.evaluation.constraints
        if plan.goals[0].label not in values or plan.problem.excess(baseline.designs[0]):
            return False
        return not any(rule.excess(values.get(rule.goal.label, math.inf)) for rule in constraints)

    return {name: baseline for name, baseline in baselines.items() if is_within(baseline)}
