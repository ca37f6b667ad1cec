"""What a search has proven."""

import math
from collections.abc import Mapping

from optnet.campaign.read.plan import Plan
from optnet.evaluators.scoring import Score
from optnet.searches.driver import DriverState

Bounds = Mapping[str, float]  # lower ones, by the label of a goal


def problem_bounds(plan: Plan) -> dict[str, float]:
    found = {g.label: plan.problem.bound_on(g) for g in plan.reported if g.direction == "min"}
    return {label: bound for label, bound in found.items() if bound is not None}


def with_driver_bounds(plan: Plan, bounds: Bounds, state: DriverState) -> dict[str, float]:
    """A driver's proof holds for every goal of the same meaning, whatever its label."""
    found = dict(bounds)
    for proven in (goal for goal in plan.goals if goal.label in state.bounds):
        for goal in (goal for goal in plan.reported if goal == proven):
            found[goal.label] = max(found.get(goal.label, -math.inf), state.bounds[proven.label])
    return found


def status_of(
    plan: Plan, bounds: Bounds, state: DriverState, best: Score | None, failed: int
) -> str:
    """`optimal` and `infeasible` need a proof."""
    constraints, seen_all = plan.evaluation.constraints, state.exhausted and not failed
    seen_all &= plan.problem.listing_is_whole

    def within(label: str, value: float) -> bool:
        return _at_most(bounds.get(label, -math.inf), value)

    if best is None or best.excess:
        beyond = not all(within(rule.goal.label, rule.at_most) for rule in constraints)
        noisy_limit = any(rule.goal.simulated for rule in constraints)
        proven = state.infeasible or plan.problem.is_infeasible or (seen_all and not noisy_limit)
        return "infeasible" if proven or beyond else "unknown"
    if seen_all and not any(goal.simulated for goal in plan.evaluation.goals):
        return "optimal"
    labels = [goal.label for goal in plan.goals]
    if not plan.settings.search.pareto:
        bounds = {**bounds, **state.optima}
    tight = all(_at_most(best.values[label], bounds.get(label, -math.inf)) for label in labels)
    return "optimal" if tight else "feasible"


def _at_most(value: float, limit: float) -> bool:
    """Sums of fractions differ in their last digits with the order of summing."""
    return value <= limit or (
        isinstance(value, float) and math.isclose(value, limit, rel_tol=1e-12)
    )
