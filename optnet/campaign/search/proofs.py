"""What a search has proven. Each proof is checked against the designs that were scored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optnet.campaign.read.plan import Plan
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.scoring import Score
from optnet.searches.driver import DriverState

Bounds = Mapping[str, float]  # lower bounds, by the label of a goal


def problem_bounds(plan: Plan) -> dict[str, float]:
    """The lower bounds that the problem has proven on the goals that are minimised, by label."""
    found = {g.label: plan.problem.bound_on(g) for g in plan.reported if g.direction == "min"}
    return {label: bound for label, bound in found.items() if bound is not None}


@dataclass
class ValueRanges:
    """The lowest and the highest value that some designs have had, by label."""

    by_label: dict[str, tuple[float, float]] = field(default_factory=dict)

    def add(self, values: Mapping[str, float]) -> None:
        """Widen the ranges to include one design's values."""
        for label, value in values.items():
            lowest, highest = self.by_label.get(label, (value, value))
            self.by_label[label] = min(lowest, value), max(highest, value)

    def contradict(self, goal: Goal, least_cost: float) -> bool:
        """Whether some design has had a lower cost in `goal` than the supposed bound
        `least_cost`."""
        values = self.by_label.get(goal.label, ())
        return any(is_below(goal, goal.cost(value), least_cost) for value in values)


class Evidence:
    """The values that scored designs have had, against which every proof is checked.

    It follows from the journal and the baselines, so a resumed run has it too.
    """

    def __init__(self, constraints: Sequence[Constraint]) -> None:
        self._constraints = constraints
        self.unscored = 0  # the designs whose evaluation failed, and which so might be the best
        self.in_the_space = ValueRanges()  # of the designs within the problem's own limits
        self.usable = ValueRanges()  # of those that keep the campaign's constraints too

    def add(self, score: Score) -> None:
        """Take in one evaluation: count it if it failed, and keep its values if it is measured in
        full and within the problem's own limits."""
        # A combination that makes no design fails before any time is spent on its objectives.
        makes_no_design = score.is_invalid and not score.seconds
        if score.outcome == "failed" and not makes_no_design:
            self.unscored += 1
        is_measured = score.outcome == "ok" and not score.estimated
        if is_measured and math.isclose(score.excess, self._excess(score.values)):
            self.add_design(score.values)

    def add_design(self, values: Mapping[str, float]) -> None:
        """Take in the figures of a design that is within the problem's own limits."""
        self.in_the_space.add(values)
        is_checked = all(rule.goal.label in values for rule in self._constraints)
        if is_checked and not self._excess(values):
            self.usable.add(values)

    def _excess(self, values: Mapping[str, float]) -> float:
        """The summed excess over those of the campaign's constraints that `values` has a figure
        for."""
        known = (rule for rule in self._constraints if rule.goal.label in values)
        return sum(rule.excess(values[rule.goal.label]) for rule in known)


class Proofs:
    """The claims of the problem and of the driver, less those that the evidence refutes."""

    def __init__(self, plan: Plan, bounds: Bounds, state: DriverState, evidence: Evidence) -> None:
        self._plan = plan
        self._evidence = evidence
        goals = {goal.label: goal for goal in plan.reported}
        self._refuted = [
            label
            for label, bound in bounds.items()
            if evidence.in_the_space.contradict(goals[label], bound)
        ]
        self._least_costs = {k: bound for k, bound in bounds.items() if k not in self._refuted}
        proven = [goal for goal in plan.goals if goal.label in state.bounds]
        wrong = [g.label for g in proven if evidence.usable.contradict(g, state.bounds[g.label])]
        self._refuted += wrong
        self._unmet = [goal.label for goal in proven if self._is_unmet(goal, state)]
        if wrong or self._unmet:  # The driver's other proofs rest on the same model.
            state = DriverState(exhausted=state.exhausted)
            proven = []
        self._state = state
        for goal in proven:
            # A proof holds for every goal of the same meaning, whatever its label.
            for label in (label for label, other in goals.items() if other == goal):
                known = self._least_costs.get(label, -math.inf)
                self._least_costs[label] = max(known, state.bounds[goal.label])

    def _is_unmet(self, goal: Goal, state: DriverState) -> bool:
        """Whether the optimum of a user's model is better than any design has been measured.

        The design of that optimum is the first to be scored, so the model is not of this goal.
        """
        values = self._evidence.in_the_space.by_label.get(goal.label)
        if not (self._plan.evaluation.problem_is_plugin and "optimum" in state.notes and values):
            return False
        return is_below(goal, state.bounds[goal.label], min(map(goal.cost, values)))

    @property
    def bounds(self) -> dict[str, float]:
        """The lower bounds that still stand, by label. Results show none for a goal that is
        maximised."""
        lowered = {goal.label for goal in self._plan.reported if goal.direction == "min"}
        return {label: bound for label, bound in self._least_costs.items() if label in lowered}

    @property
    def notes(self) -> list[str]:
        """Sentences for the result on withdrawn bounds, and on failures that spoil a proof by
        trying every design."""
        notes = [
            f"A design is better than the bound on {label}, so that bound is withdrawn."
            for label in dict.fromkeys(self._refuted)
        ]
        notes += [
            f"No design was measured at the model's optimum of {label}, so that proves nothing. "
            "Give the model the units of that objective, or leave out proves."
            for label in self._unmet
        ]
        if self._is_all_listed and self._evidence.unscored:
            notes.append(
                f"Every design was tried, but {self._evidence.unscored:,} could not be scored, so "
                "trying them all proves nothing."
            )
        return notes

    def status_with(self, best: Score | None) -> str:
        """The run's status if `best` is the score of its result. Both `optimal` and `infeasible`
        need a proof."""
        if best is None or best.excess:
            return "infeasible" if self._is_infeasible else "unknown"
        if self._is_all_scored and all(map(_is_exact, self._plan.evaluation.goals)):
            return "optimal"
        is_tight = all(self._meets_its_bound(goal, best) for goal in self._plan.goals)
        return "optimal" if is_tight else "feasible"

    @property
    def _is_all_listed(self) -> bool:
        """Whether the driver has proposed every design of the space."""
        return self._state.exhausted and self._plan.problem.listing_is_whole

    @property
    def _is_all_scored(self) -> bool:
        """Whether every design was proposed, and no evaluation failed."""
        return self._is_all_listed and not self._evidence.unscored

    @property
    def _is_infeasible(self) -> bool:
        """Whether it is proven that no design keeps the limits."""
        if self._evidence.usable.by_label:
            return False
        constraints = self._plan.evaluation.constraints
        if self._is_all_scored and all(_is_exact(rule.goal) for rule in constraints):
            return True
        is_empty = self._plan.problem.is_infeasible and not self._evidence.in_the_space.by_label
        return is_empty or self._state.infeasible or any(map(self._is_beyond_reach, constraints))

    def _is_beyond_reach(self, rule: Constraint) -> bool:
        """Whether a proven bound shows that no design can keep this constraint."""
        goal = rule.goal
        limit = rule.at_most if goal.direction == "min" else rule.at_least
        return is_below(goal, goal.cost(limit), self._least_costs.get(goal.label, -math.inf))

    def _meets_its_bound(self, goal: Goal, best: Score) -> bool:
        """Whether `best` equals the proven bound on `goal`. A design that is better than a bound
        does not meet it, but refutes it."""
        least = self._least_costs.get(goal.label, -math.inf)
        if not self._plan.settings.search.pareto:
            least = self._state.optima.get(goal.label, least)
        cost = goal.cost(best.values[goal.label])
        return not (is_below(goal, cost, least) or is_below(goal, least, cost))


def _is_exact(goal: Goal) -> bool:
    """Whether the values of a goal put designs in their true order."""
    return not (goal.simulated or goal.objective.is_approximate)


def is_below(goal: Goal, cost: float, other: float) -> bool:
    """Whether `cost` is below `other` by more than rounding.

    Sums of fractions differ in their last digits with the order of summing. Whole numbers and
    formulas are exact.
    """
    if goal.objective.formula or (float(cost).is_integer() and float(other).is_integer()):
        return cost < other
    return cost < other and not math.isclose(cost, other, rel_tol=1e-12)
