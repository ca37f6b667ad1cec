"""What a search has proven."""

import math

from optnet.campaign.plan import Plan
from optnet.evaluators.scoring import Score
from optnet.searches.driver import DriverState


def proven_bounds(plan: Plan, state: DriverState) -> dict[str, float]:
    """Lower bounds, from the problem and from the driver."""
    known = [plan.problem.bounds, state.bounds]
    return {
        objective.name: max(bounds[objective.name] for bounds in known if objective.name in bounds)
        for objective in plan.reported
        if objective.direction == "min" and any(objective.name in bounds for bounds in known)
    }


def status_of(plan: Plan, state: DriverState, best: Score | None, failed: int) -> str:
    """`optimal` and `infeasible` need a proof."""
    bounds = proven_bounds(plan, state)
    seen_all = state.exhausted and not failed
    if best is None or best.excess:
        beyond = any(not _meets(bounds.get(c.name, -math.inf), c.at_most) for c in plan.constraints)
        noisy_limit = any(o.simulated for o in plan.measured if o.name in plan.constrained)
        proven = state.infeasible or plan.problem.is_infeasible or (seen_all and not noisy_limit)
        return "infeasible" if proven or beyond else "unknown"
    if seen_all and not any(objective.simulated for objective in plan.measured):
        return "optimal"
    tight = all(_meets(best.values[o.name], bounds.get(o.name, -math.inf)) for o in plan.objectives)
    return "optimal" if tight else "feasible"


def _meets(value: float, bound: float) -> bool:
    """Sums of fractions differ in their last digits with the order of summing."""
    return value <= bound or (
        isinstance(value, float) and math.isclose(value, bound, rel_tol=1e-12)
    )
