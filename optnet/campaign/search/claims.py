"""How a design stands to the baselines: which of them compete, and which of them it beats."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from optnet.campaign.read.plan import Plan
from optnet.campaign.search.measuring import MeasuredDesign
from optnet.helpers.comparison import Comparison, Comparisons, compare

Baselines = Mapping[str, MeasuredDesign]


@dataclass
class Gain:
    """The comparison on the first objective, with the best baseline that keeps the limits."""

    objective: str
    baseline: str
    mean: float  # above 0 is better
    interval: float
    significant: bool


def compare_designs(
    plan: Plan, ours: MeasuredDesign, theirs: MeasuredDesign
) -> dict[str, Comparison]:
    """Compare two designs on each figure that both have, by its label."""
    return {
        goal.label: compare(
            ours.measurement(goal.label),
            theirs.measurement(goal.label),
            higher_is_better=goal.direction == "max",
            resolution=goal.objective.resolution,
        )
        for goal in plan.reported
        if goal.label in ours.figures.objectives and goal.label in theirs.figures.objectives
    }


def compare_with_baselines(plan: Plan, ours: MeasuredDesign, baselines: Baselines) -> Comparisons:
    """Compare a design with each baseline. There is nothing to compare if the design could not be
    measured afresh, since the search's own scores flatter it."""
    if ours.figures.problem:
        return {}
    compared = {name: compare_designs(plan, ours, theirs) for name, theirs in baselines.items()}
    return {name: by_label for name, by_label in compared.items() if by_label}


def rival_prevails(plan: Plan, rival: MeasuredDesign, leader: MeasuredDesign) -> bool:
    """Whether the baseline `rival` takes the place of `leader` as the result.

    An ordinary baseline does if it is ahead, however little, on the first objective that differs.
    A design in use stays unless the leader is clearly better: on the first objective that tells
    them apart, or else on some other figure at no cost to the rest.
    """
    compared = compare_designs(plan, leader, rival)
    ranked = [compared[goal.label] for goal in plan.goals]
    if not rival.is_in_use:
        first_difference = next((one.gain for one in ranked if one.gain), 0)
        return first_difference < 0
    least_gain = plan.settings.evaluator.least_gain
    for comparison in ranked:
        if comparison.is_better_by(least_gain):
            return False
        if comparison.outcome == "worse":
            return True
    gains_somewhere = any(one.is_better_by(least_gain) for one in compared.values())
    loses_somewhere = any(one.is_worse_by(least_gain) for one in compared.values())
    return loses_somewhere or not gains_somewhere


def gain_over_best_baseline(
    plan: Plan, comparisons: Comparisons, baselines: Baselines
) -> Gain | None:
    """Pick the result's `gain` from its comparisons. It has none if the objective is exact."""
    first = plan.goals[0]
    compared = _on_first_objective(plan, comparisons, baselines)
    if not (first.simulated and compared):
        return None
    name = min(compared, key=lambda name: first.cost(compared[name].theirs))
    found = compared[name]
    return Gain(first.label, name, found.gain, found.interval, found.outcome == "better")


def notes_on_losses(plan: Plan, comparisons: Comparisons, baselines: Baselines) -> list[str]:
    """A note for each baseline that clearly beats the result, but could not take its place."""
    return [
        f"The baseline {name} is better on {plan.goals[0].label}, but it lies outside the space "
        "that was searched."
        for name, comparison in _on_first_objective(plan, comparisons, baselines).items()
        if comparison.outcome == "worse"
    ]


def notes_on_gain(gain: Gain | None, comparisons: Comparisons) -> list[str]:
    """A note if the noise leaves open whether the result gains or loses."""
    if gain is None or comparisons[gain.baseline][gain.objective].outcome != "level":
        return []
    return [
        f"The gain in {gain.objective} over {gain.baseline}, {gain.mean:.3g} +/- "
        f"{gain.interval:.2g}, is not significant."
    ]


def _on_first_objective(
    plan: Plan, comparisons: Comparisons, baselines: Baselines
) -> dict[str, Comparison]:
    """The comparisons on the first objective, with each baseline that keeps the limits."""
    label = plan.goals[0].label
    return {
        name: by_label[label]
        for name, by_label in comparisons.items()
        if label in by_label and _keeps_limits(plan, baselines[name])
    }


def contenders(plan: Plan, baselines: Baselines) -> dict[str, MeasuredDesign]:
    """The baselines that could become the result. One in use need not be fit for export."""
    problem = plan.problem
    own_compete = problem.baselines_compete and plan.settings.search.start == "baselines"
    return {
        name: one
        for name, one in baselines.items()
        if keeps_constraints(plan, one)
        and len(one.designs) == 1
        and all(goal.label in one.figures.objectives for goal in plan.goals)
        and (own_compete or name in plan.rivals)
        and problem.admits(one.designs[0])
        and (one.is_in_use or not problem.excess(one.designs[0]))
    }


def in_the_space(plan: Plan, baselines: Baselines) -> list[MeasuredDesign]:
    """The baselines that keep the problem's own limits, so that its proofs must hold for them."""
    problem = plan.problem
    return [
        one
        for name, one in baselines.items()
        if one.is_usable
        and (problem.baselines_compete or name in plan.rivals)
        and all(problem.admits(design) and not problem.excess(design) for design in one.designs)
    ]


def outside_the_limits(plan: Plan, baselines: Baselines) -> list[str]:
    """Name the baselines that have figures, but can deadlock, break a constraint, or break one of
    the problem's rules."""
    outside = []
    for name, one in baselines.items():
        if not one.figures.objectives:
            continue
        # Tables in use that can deadlock are counted, but are not kept as a design.
        is_sound = bool(one.designs) and plan.problem.keeps_the_rules(one.designs[0])
        if not is_sound or _breaks_a_constraint(plan, one):
            outside.append(name)
    return outside


def in_use(plan: Plan, baselines: Baselines) -> list[str]:
    """Name the baselines that the user has already, such as given tables or those to repair."""
    return [name for name in baselines if name in (*plan.in_use, plan.problem.baseline_in_use)]


def keeps_constraints(plan: Plan, baseline: MeasuredDesign) -> bool:
    """Whether a baseline is usable, has the first objective, and keeps every constraint."""
    if not baseline.is_usable or plan.goals[0].label not in baseline.figures.objectives:
        return False
    return not _breaks_a_constraint(plan, baseline)


def _keeps_limits(plan: Plan, baseline: MeasuredDesign) -> bool:
    """Whether a baseline keeps the campaign's constraints, and the problem's own limits too."""
    return keeps_constraints(plan, baseline) and not plan.problem.excess(baseline.designs[0])


def _breaks_a_constraint(plan: Plan, baseline: MeasuredDesign) -> bool:
    values = baseline.figures.objectives
    constraints = plan.evaluation.constraints
    return any(rule.excess(values.get(rule.goal.label, math.inf)) for rule in constraints)
