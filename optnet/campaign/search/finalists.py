"""Let a costly objective, usually a simulation, choose among the best designs of a search."""

from collections.abc import Sequence

from optnet.campaign.read.plan import Plan
from optnet.evaluators.evaluator import Evaluator
from optnet.searches.driver import Scored


def choose_finalist(
    plan: Plan, evaluator: Evaluator, best: Sequence[Scored], is_optimal: bool
) -> tuple[Scored, list[str]]:
    """Measure the designs that the search scored about alike on the finalists' goal, and return the
    best of them, with notes for the result.

    `best` is in the search's order. A proven optimum yields only to its equals.
    """
    goal = plan.finalists_goal
    settings = plan.settings.finalists
    leader = best[0]
    excess, value, *_ = leader.cost
    if goal is None or settings is None or excess:
        return leader, []
    if is_optimal:
        close = [one for one in best if one.cost[:-1] == leader.cost[:-1]]
    else:
        worst = value + settings.within * abs(value)
        close = [one for one in best if not one.cost[0] and one.cost[1] <= worst]
    if len(close) < 2:
        return leader, []
    tasks = [(evaluator.decode_again(one.genome), [goal], plan.settings.seed) for one in close]
    scores = evaluator.measure(tasks)
    values = {n: one.values[goal.label] for n, one in enumerate(scores) if one.outcome == "ok"}
    if not values:
        return leader, [f"The finalists could not be ranked: {scores[0].reason}"]
    winner = min(values, key=lambda number: goal.cost(values[number]))
    worst = max(values.values(), key=goal.cost)
    spread = abs(worst - values[winner]) / max(abs(worst), abs(values[winner]), 1e-300)
    note = (
        f"Of {len(values)} finalists, which the search scored about alike, the best in "
        f"{goal.label} was chosen. The best and the worst were {spread:.1%} apart."
    )
    return close[winner], [note]
