"""The combinations that meet a campaign's formulas, as a CP-SAT model.

Where the model cannot be exact it allows too much, never too little. So its bound is a true
bound, and if it has no solution then the campaign has none.
"""

import ast
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Protocol

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.cp_sat import SOLVED, solve
from optnet.parameters.formulas import Columns, variables_in, violation_of
from optnet.parameters.linear import LARGEST_SUM, whole_sum
from optnet.parameters.parameter import Parameter, Rows
from optnet.parameters.terms import ModelTerms

MOST_TABULATED = 20_000  # combinations of the parameters in a condition that has no other model
REPAIR_EFFORT, LISTING_EFFORT = 0.5, 2.0  # in the solver's deterministic seconds
WHOLE_RANGE = 10**4  # the cost of moving a gene from one end of its range to the other
MOVED_WEIGHT = 10  # The genes in which a target differs from the known row are the move's point.


class ModelledSpace(Protocol):
    """What the model needs of the combinations."""

    parameters: dict[str, Parameter]
    places: dict[str, slice]
    is_ordered: Rows

    @property
    def conditions(self) -> list[ast.expr]: ...

    def with_those_named(self, names: Sequence[str]) -> set[str]: ...

    def varying(self, names: set[str]) -> Rows: ...

    def columns(self, rows: Rows, names: Sequence[str]) -> Columns: ...


class CombinationModel:
    """A CP-SAT model with a variable for each gene, and the limits as constraints.

    It is built once. Each question is put to a copy.
    """

    def __init__(self, space: ModelledSpace, cost: ast.expr | None = None) -> None:
        """With a `cost` that can be modelled, the model minimises it."""
        self._space = space
        self.cp = cp = cp_model.CpModel()
        self._sizes = [size for one in space.parameters.values() for size in one.sizes]
        self.genes = [cp.new_int_var(0, size - 1, "") for size in self._sizes]
        by_name = {name: self.genes[places] for name, places in space.places.items()}
        for name, parameter in space.parameters.items():
            parameter.add_rules(cp, by_name[name])
        self._terms = ModelTerms(cp, space.parameters, by_name)
        for condition in space.conditions:
            if not self._add_comparison(condition):
                self._add_table(condition)
        self.cost = whole_sum(cost, ast.Constant(0), self._terms) if cost else None
        if self.cost:
            cp.minimize(self._terms.total(self.cost))

    def read(self, solver: cp_model.CpSolver | cp_model.CpSolverSolutionCallback) -> Rows:
        """Return the row of a solution of this model, or of a copy."""
        return np.array([solver.value(gene) for gene in self.genes], np.int64)

    def with_bits(self) -> list[cp_model.IntVar]:
        """Add Booleans that spell every gene, by which two solutions can be told apart."""
        every = []
        for gene, size in zip(self.genes, self._sizes, strict=True):
            bits = [self.cp.new_bool_var("") for _ in range((size - 1).bit_length())]
            self.cp.add(gene == sum(2**place * bit for place, bit in enumerate(bits)))
            every += bits[::-1]
        return every

    def nearest(self, target: Rows, known: Rows | None, rng: np.random.Generator) -> Rows | None:
        """Return a solution near `target` other than the row `known`, or None if none is found."""
        cp, genes = self._copy()
        costs = []
        for place, (gene, size) in enumerate(zip(genes, self._sizes, strict=True)):
            wanted = int(target[place])
            weight = MOVED_WEIGHT if known is not None and wanted != known[place] else 1
            if self._space.is_ordered[place]:
                cp.add_abs_equality(gap := cp.new_int_var(0, size, ""), gene - wanted)
                costs.append(gap * max(1, WHOLE_RANGE // size) * weight)
            else:
                cp.add(gene == wanted).only_enforce_if(~(differs := cp.new_bool_var("")))
                costs.append(differs * WHOLE_RANGE * weight)
            cp.add_hint(gene, wanted)
        if known is not None:
            cp.add_forbidden_assignments(genes, [known.tolist()])
        cp.minimize(sum(costs))
        solver, status = solve(cp, REPAIR_EFFORT, rng)
        return self.read(solver) if status in SOLVED else None

    def cheapest(
        self,
        base: Rows,
        costs: Mapping[int, Mapping[int, int]],
        most_changes: int,
        tried: Rows,
        solving: Mapping[str, Any],
    ) -> Rows | None:
        """Return the solution of the least cost that is not among `tried`, or None.

        `costs` has some genes' places, and for each the values that it may take, with their costs.
        All other genes stay as in the row `base`. `solving` has the arguments of `solve`.
        """
        if not costs:  # No parameter has any effect, so `base` is the only combination.
            return None
        cp, genes = self._copy()
        free, terms, stays = list(costs), [], []
        is_fixed = np.ones(len(genes), bool)
        is_fixed[free] = False
        for place in np.flatnonzero(is_fixed).tolist():
            cp.add(genes[place] == int(base[place]))
        for place, by_value in costs.items():
            takes = {value: cp.new_bool_var("") for value in by_value}
            cp.add_exactly_one(takes.values())
            for value, taken in takes.items():
                cp.add(genes[place] == value).only_enforce_if(taken)
                cp.add(genes[place] != value).only_enforce_if(~taken)
            terms.append(cp_model.LinearExpr.weighted_sum([*takes.values()], [*by_value.values()]))
            stays.append(takes[int(base[place])])
        cp.add(sum(stays) >= len(free) - most_changes)
        in_reach = tried[(tried[:, is_fixed] == base[is_fixed]).all(axis=1)][:, free]
        if len(in_reach):
            cp.add_forbidden_assignments([genes[place] for place in free], in_reach.tolist())
        cp.minimize(cp_model.LinearExpr.sum(terms))
        solver, status = solve(cp, **solving)
        return self.read(solver) if status in SOLVED else None

    def all_solutions(self, most: int) -> Rows | None:
        """Return every solution in a fixed order, or None if they are too many or hard to list."""
        listing = _Listing(self, most)
        rng = np.random.default_rng(0)
        _, status = solve(self._copy()[0], LISTING_EFFORT, rng, each_solution=listing)
        if len(listing.rows) > most or status not in (cp_model.OPTIMAL, cp_model.INFEASIBLE):
            return None
        return np.unique(np.array(listing.rows, np.int64).reshape(-1, len(self.genes)), axis=0)

    def _copy(self) -> tuple[cp_model.CpModel, list[cp_model.IntVar]]:
        cp = self.cp.clone()
        return cp, [cp.get_int_var_from_proto_index(gene.index) for gene in self.genes]

    def _add_comparison(self, condition: ast.expr) -> bool:
        """Add a condition as a linear constraint. Return False if it cannot be written as one."""
        if not isinstance(condition, ast.Compare):
            return False
        if isinstance(condition.ops[0], ast.In | ast.NotIn):
            condition = ast.Compare(condition, [ast.Eq()], [ast.Constant(1)])
        gap = whole_sum(condition.left, condition.comparators[0], self._terms)
        if gap is None:
            return False
        # The two sides are equal at a total somewhere from `low` to `high`.
        low, high = (
            _in_reach((error - gap.constant) / gap.unit) for error in (-gap.error, gap.error)
        )
        cp, total = self.cp, self._terms.total(gap)
        match condition.ops[0]:
            case ast.Lt():
                cp.add(total < math.ceil(high))
            case ast.LtE():
                cp.add(total <= math.floor(high))
            case ast.Gt():
                cp.add(total > math.floor(low))
            case ast.GtE():
                cp.add(total >= math.ceil(low))
            case ast.Eq():
                cp.add(total <= math.floor(high))
                cp.add(total >= math.ceil(low))
            case ast.NotEq():
                is_less = cp.new_bool_var("")
                cp.add(total < math.ceil(high)).only_enforce_if(is_less)
                cp.add(total > math.floor(low)).only_enforce_if(~is_less)
        return True

    def _add_table(self, condition: ast.expr) -> None:
        """Add a condition as a table of the combinations that meet it.

        A condition with too many combinations is left out, and the evaluator checks it.
        """
        space, names = self._space, variables_in(condition)
        involved = space.with_those_named(names)
        if math.prod(space.parameters[name].count for name in involved) > MOST_TABULATED:
            return
        rows = space.varying(involved)
        allowed = rows[violation_of(condition, space.columns(rows, names)) == 0]
        every = range(len(self.genes))
        places = [place for name in sorted(involved) for place in every[space.places[name]]]
        if not len(allowed):
            self.cp.add_bool_or([])
        elif places:
            genes = [self.genes[place] for place in places]
            self.cp.add_allowed_assignments(genes, allowed[:, places].tolist())


class _Listing(cp_model.CpSolverSolutionCallback):
    """Collects a model's solutions, and stops the solver when they are too many."""

    def __init__(self, model: CombinationModel, most: int) -> None:
        super().__init__()
        self._model, self._most = model, most
        self.rows: list[Rows] = []

    def on_solution_callback(self) -> None:
        self.rows.append(self._model.read(self))
        if len(self.rows) > self._most:
            self.stop_search()


def _in_reach(total: Fraction) -> Fraction:
    """Clamp a limit to what the solver's integers hold. It stays beyond every possible total."""
    return min(max(total, Fraction(-2 * LARGEST_SUM)), Fraction(2 * LARGEST_SUM))
