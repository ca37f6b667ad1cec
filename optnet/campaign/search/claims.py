"""How a design stands to the baselines: whether it beats them, and by how much."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from optnet.campaign.read.plan import Plan
from optnet.campaign.search.measuring import Figures, MeasuredDesign
from optnet.campaign.search.outputs import BesideAdaptive
from optnet.evaluators.builtin import COMPLETION_TIME
from optnet.evaluators.goal import Goal
from optnet.helpers.intervals import half_width
from optnet.helpers.outputs import Output

ROUNDING = 1e-9  # relative


def contenders(plan: Plan, baselines: Mapping[str, MeasuredDesign]) -> dict[str, MeasuredDesign]:
    """Those that could be the result. One that is in use need not be one that optnet can export."""
    problem = plan.problem
    own_compete = problem.baselines_compete and plan.settings.search.start == "baselines"
    return {
        name: one
        for name, one in _within_constraints(plan, baselines).items()
        if len(one.designs) == 1
        and all(goal.label in one.figures.objectives for goal in plan.goals)
        and (own_compete or name in plan.rivals)
        and problem.admits(one.designs[0])
        and (one.is_in_use or not problem.excess(one.designs[0]))
    }


def in_the_space(plan: Plan, baselines: Mapping[str, MeasuredDesign]) -> list[MeasuredDesign]:
    """Those that keep the problem's own limits, so that its proofs must hold for them too."""
    problem = plan.problem
    return [
        one
        for name, one in baselines.items()
        if one.is_usable
        and (problem.baselines_compete or name in plan.rivals)
        and all(problem.admits(design) and not problem.excess(design) for design in one.designs)
    ]


def prevails(plan: Plan, rival: MeasuredDesign, leader: MeasuredDesign) -> bool:
    """A design in use stays, unless the leader is clearly better: on the first objective that
    tells them apart, or else on some other figure at no cost to the rest."""
    if not rival.is_in_use:
        return plan.costs_of(rival.figures.objectives) < plan.costs_of(leader.figures.objectives)
    share = max(plan.settings.evaluator.least_gain, ROUNDING)
    for goal in plan.goals:
        if _is_ahead(leader, rival, goal, share):
            return False
        if _is_ahead(rival, leader, goal, ROUNDING):
            return True
    known = leader.figures.objectives.keys() & rival.figures.objectives.keys()
    others = [goal for goal in plan.reported if goal.label in known]
    gains = any(_is_ahead(leader, rival, goal, share) for goal in others)
    return not gains or any(_is_ahead(rival, leader, goal, share) for goal in others)


def _is_ahead(one: MeasuredDesign, other: MeasuredDesign, goal: Goal, share: float) -> bool:
    """By more than that share, and than the noise."""
    ours, theirs = (goal.cost(each.figures.objectives[goal.label]) for each in (one, other))
    gains = _gains(one, other, goal)
    noise = _interval_of(gains, goal, theirs) if len(gains) > 1 else 0
    return theirs - ours > max(share * abs(theirs), noise)


def _interval_of(gains: list[float], goal: Goal, value: float) -> float:
    """A gain is no more exact than the resolution of the `value` that it is measured from."""
    return half_width(gains) + goal.objective.resolution * abs(value)


def _gains(one: MeasuredDesign, other: MeasuredDesign, goal: Goal) -> list[float]:
    """Seed by seed."""
    pairs = zip(*(each.samples.get(goal.label, ()) for each in (one, other)), strict=False)
    return [goal.cost(theirs) - goal.cost(ours) for ours, theirs in pairs]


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
    gains = _gains(best, rivals[name], first)
    mean = fmean(gains)
    interval = _interval_of(gains, first, rivals[name].figures.objectives[first.label])
    return Gain(first.label, name, mean, interval, mean > interval)


def losses(plan: Plan, best: Figures, baselines: Mapping[str, MeasuredDesign]) -> list[str]:
    """A note for each baseline that clearly beats the result, but could not take its place."""
    first, notes = plan.goals[0], []
    for name, baseline in _within_limits(plan, baselines).items():
        if first.label not in best.objectives:
            break
        noise = sum(one.intervals.get(first.label, 0) for one in (best, baseline.figures))
        theirs, ours = (one.objectives[first.label] for one in (baseline.figures, best))
        if first.cost(theirs) + noise < first.cost(ours):
            notes.append(
                f"The baseline {name} is better on {first.label}, but it lies outside the space "
                "that was searched."
            )
    return notes


def beside_adaptive(
    plan: Plan, best: MeasuredDesign, baselines: Mapping[str, MeasuredDesign]
) -> list[Output]:
    """Adaptive routing cannot be searched or exported, but is what a user may have already."""
    rival = baselines.get("adaptive")
    for goal in (one for one in plan.reported if one.objective == COMPLETION_TIME):
        if rival and len(gains := _gains(best, rival, goal)) > 1:
            ours = best.figures.objectives[goal.label]
            ratio, interval = 1 + fmean(gains) / ours, half_width(gains) / ours
            return [BesideAdaptive(label=goal.label, ratio=ratio, interval=interval)]
    return []


def _within_limits(
    plan: Plan, baselines: Mapping[str, MeasuredDesign]
) -> dict[str, MeasuredDesign]:
    within = _within_constraints(plan, baselines).items()
    return {name: one for name, one in within if not plan.problem.excess(one.designs[0])}


def _within_constraints(
    plan: Plan, baselines: Mapping[str, MeasuredDesign]
) -> dict[str, MeasuredDesign]:
    return {name: one for name, one in baselines.items() if keeps_constraints(plan, one)}


def keeps_constraints(plan: Plan, baseline: MeasuredDesign) -> bool:
    values, constraints = baseline.figures.objectives, plan.evaluation.constraints
    if not baseline.is_usable or plan.goals[0].label not in values:
        return False
    return not any(rule.excess(values.get(rule.goal.label, math.inf)) for rule in constraints)
