"""Constraint programming with OR-Tools' CP-SAT."""

from collections.abc import Sequence

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.cp_sat import SOLVED, solve
from optnet.parameters.arithmetic import as_float
from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.additive_model import AdditiveModel
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal, Scored
from optnet.searches.examples import FIRST_BATCH, Examples
from optnet.searches.space import Ability, Model, Step

# This is fixed, because the answer depends on it. The threads share the cores that there are.
SUBSOLVERS = 8
NEIGHBOURHOOD_SHARE = 0.1  # of `solver_time`
FITTED_SHARE = 0.01  # the same, for a model that is fitted to the scores, and so is rough anyway
FITTED_BATCH = 4


class CpSatDriver(CampaignDriver):
    """Solves the problem's whole CP-SAT model, for one objective after the other.

    After a proof it proposes other optimal solutions, for the evaluator to rank on the objectives
    that the model lacks. Without a proof it solves neighbourhoods of the best design.

    On parameters whose cost has no exact model, it fits a model to the scores so far, and proposes
    the best combinations of that within the limits.
    """

    needs = (Ability.MODEL,)
    proposals_are_costly = True
    _asked: Sequence[Rows] = ()  # of the fitted model, in the round under way

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        solved = self._solve_whole(step, rng) if step.round == 0 else []
        if self.state.infeasible:
            return []
        known = solved + self.known_starts(step)
        if combinations := self._fitted_combinations:
            self._asked = self._by_fitted_model(combinations, known, step, limit, rng)
            return [Proposal(row.astype(combinations.index_type)) for row in self._asked]
        if step.round == 0:
            return known or self.random_starts(1, rng)
        return self._by_own_model(step, limit, rng)

    @property
    def _fitted_combinations(self) -> Combinations | None:
        """The space's parameters, unless it has none, or their own model has an optimum."""
        notes = self.state.notes
        return None if "optimum" in notes and not notes["has_no_cost"] else self.space.combinations

    def _by_fitted_model(
        self,
        combinations: Combinations,
        known: Sequence[Proposal],
        step: Step,
        limit: int,
        rng: np.random.Generator,
    ) -> list[Rows]:
        """Choose combinations that a model of the scores expects to be good, each by a new draw."""
        count = min(limit, self.settings.batch or (FITTED_BATCH if step.round else FIRST_BATCH))
        examples = Examples(combinations, self.state.notes, self.settings.pareto)
        if not examples.are_enough:
            rows = [one.genome for one in known][:count]
            return rows + examples.spread_out(rows, count - len(rows), rng)
        model = AdditiveModel(combinations, examples.training_data(rng))
        effort = self.settings.solver_time * FITTED_SHARE
        solving = {"effort": effort, "rng": rng, "deadline": step.deadline}
        rows = []
        for _ in range(count):
            tried = np.vstack([examples.rows, *rows])
            found = combinations.model.cheapest(model.best, *model.draw_costs(rng), tried, solving)
            if found is None or not len(examples.untried(combinations.plain(found[None]))):
                found = combinations.neighbour_within(model.best, rng)
            rows.append(combinations.plain(found[None])[0])
        return rows

    def _by_own_model(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        """Propose further solutions of the problem's model, or of neighbourhoods of the best."""
        count = min(limit, self.settings.batch or (8 if self.feedback else 2))
        notes = self.state.notes
        is_proven = "optimum" in notes and not notes.get("is_open")
        # A cost that only predicts the simulator proves nothing, so half stay near the best.
        is_guessing = notes.get("has_proxy") or notes.get("has_no_cost")
        if is_guessing:
            near = count // 2
        elif is_proven:
            near = 0
        else:
            near = count
        around = (self.space.model_around(one.genome, rng) for one in self.state.kept[:1] * near)
        proposals = [self._solve_around(model, step, rng) for model in around if model is not None]
        if len(proposals) < count and (is_guessing or not proposals):
            proposals += self._other_solutions(step, count - len(proposals), rng)
        can_learn_more = self.feedback or notes.get("has_proxy")
        if not proposals and can_learn_more and self.state.kept:  # The model has no more solutions.
            best = self.state.kept[0].genome
            return self.propose_screened(
                lambda n: [self.neighbour_of(best, best, rng) for _ in range(n)], count
            )
        return proposals

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        self.train_screen(scored)
        if combinations := self._fitted_combinations:
            examples = Examples(combinations, self.state.notes, self.settings.pareto)
            examples.add(self._asked, self.outcomes)
        super().learn(step, scored, rng)

    def _solve_whole(self, step: Step, rng: np.random.Generator) -> list[Proposal]:
        """Solve the whole model, record what that proves, and propose its solution if it has
        one."""
        model = self.space.model(rng)
        notes = self.state.notes
        if model is None:
            return []
        solver, status = _solve(model, self.settings.solver_time, step, rng, SUBSOLVERS)
        self.state.infeasible = status == cp_model.INFEASIBLE and model.holds_every_design
        if status not in SOLVED:
            return []
        notes["has_no_cost"] = not (model.cp_model.has_objective() or model.later)
        if model.proves:
            self.state.bounds[model.proves] = _proven_cost(model, solver)
        if status == cp_model.OPTIMAL:
            notes["optimum"] = round(solver.objective_value)
            notes["has_proxy"] = any(not criterion.label for criterion in model.later)
            solver = self._solve_later(model, solver, step, rng)
        return [self._propose_solution(model, solver)]

    def _solve_later(
        self, model: Model, solver: cp_model.CpSolver, step: Step, rng: np.random.Generator
    ) -> cp_model.CpSolver:
        """Minimise each later criterion among the optima of those before it.

        Return the solver of the last criterion that got a solution.
        """
        cp = model.cp_model
        self._require_proven_optima(model)
        for expression, label in model.later:
            cp.clear_hints()
            for index, value in enumerate(solver.response_proto.solution):
                cp.add_hint(cp.get_int_var_from_proto_index(index), value)
            cp.minimize(expression)
            later, status = _solve(model, self.settings.solver_time, step, rng, SUBSOLVERS)
            if status in SOLVED:
                solver = later
            if not label:
                break
            if status != cp_model.OPTIMAL:
                self.state.notes["is_open"] = True
                break
            self.state.optima[label] = round(solver.objective_value)
            cp.add(expression <= self.state.optima[label])
        return solver

    def _require_proven_optima(self, model: Model) -> None:
        """Add each optimum that has been proven to `model`, as a constraint."""
        cp = model.cp_model
        if "optimum" in self.state.notes and cp.has_objective():
            objective = cp.proto.objective
            terms = [cp.get_int_var_from_proto_index(index) for index in objective.vars]
            total = cp_model.LinearExpr.weighted_sum(terms, list(objective.coeffs))
            cp.add(total <= self.state.notes["optimum"] - round(objective.offset))
            cp.clear_objective()
        for expression, label in model.later:
            if label and label in self.state.optima:
                cp.add(expression <= int(self.state.optima[label]))

    def _solve_around(self, model: Model, step: Step, rng: np.random.Generator) -> Proposal:
        """Propose the solution of a neighbourhood's model, or the best genome if none is found."""
        solver, status = _solve(model, self.settings.solver_time * NEIGHBOURHOOD_SHARE, step, rng)
        return Proposal(model.read(solver) if status in SOLVED else self.state.kept[0].genome)

    def _other_solutions(self, step: Step, count: int, rng: np.random.Generator) -> list[Proposal]:
        """Propose up to `count` solutions that keep the proven optima and were not proposed before.

        If the model has a cost that predicts the simulator, they are the next best by that.
        """
        model = self.space.model(rng)
        if model is None:
            return []
        cp = model.cp_model
        effort = self.settings.solver_time
        proposals: list[Proposal] = []
        self._require_proven_optima(model)
        if "optimum" in self.state.notes and self.state.notes.get("has_proxy"):
            cp.minimize(next(one.expression for one in model.later if not one.label))
            effort *= NEIGHBOURHOOD_SHARE
        for solution in self.state.notes.get("solutions", []):
            _forbid_solution(model, solution)
        while len(proposals) < count:
            cp.clear_hints()
            for decision in model.decisions:  # Random hints send each solve somewhere else.
                cp.add_hint(decision, bool(rng.integers(2)))
            solver, status = _solve(model, effort, step, rng)
            if status not in SOLVED:
                break
            proposals.append(self._propose_solution(model, solver))
            _forbid_solution(model, self.state.notes["solutions"][-1])
        return proposals

    def _propose_solution(self, model: Model, solver: cp_model.CpSolver) -> Proposal:
        """Turn the solver's solution into a proposal, and note it so that it is not found again."""
        bits = "".join("01"[solver.value(decision)] for decision in model.decisions)
        self.state.notes.setdefault("solutions", []).append(bits)
        return Proposal(model.read(solver))


def _proven_cost(model: Model, solver: cp_model.CpSolver) -> float:
    """The lower bound that the solver has proven, in the units of the goal's cost.

    The solver's whole number is used, since its float may have been rounded upward.
    """
    least = solver.response_proto.inner_objective_lower_bound
    least += round(model.cp_model.proto.objective.offset)
    cost = as_float(least * model.unit + model.offset)
    return int(cost) if cost.is_integer() and abs(cost) < 2**53 else cost


def _forbid_solution(model: Model, bits: str) -> None:
    """Exclude from `model` the solution whose decisions are the 0s and 1s of `bits`."""
    pairs = zip(model.decisions, bits, strict=True)
    model.cp_model.add_bool_or([~decision if bit == "1" else decision for decision, bit in pairs])


def _solve(
    model: Model, effort: float, step: Step, rng: np.random.Generator, subsolvers: int = 1
) -> tuple[cp_model.CpSolver, object]:
    return solve(model.cp_model, effort, rng, step.deadline, subsolvers)
