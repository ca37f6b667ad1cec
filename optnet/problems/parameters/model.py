"""The combinations that meet a campaign's formulas, as a CP-SAT model.

Where the model cannot be exact it allows too much, never too little. So its bound is a true
bound, and if it has no solution then the campaign has none.
"""

import ast
import math
from fractions import Fraction
from itertools import product

import numpy as np
from ortools.sat.python import cp_model

from optnet.evaluators.goal import Goal
from optnet.parameters.combinations import Combinations
from optnet.parameters.formulas import variables_in, violation_of
from optnet.parameters.ranges import EqualSteps
from optnet.problems.parameters.linear import LARGEST_SUM, WholeSum, whole_sum
from optnet.searches.space import Genome, Model

MOST_TABULATED = 20_000  # combinations of the parameters in a condition that is not linear


class CombinationModel:
    """A CP-SAT model with a variable for each parameter's index, and the limits as constraints."""

    def __init__(self, space: Combinations) -> None:
        self._space = space
        self._cp = cp_model.CpModel()
        self._bits: list[cp_model.IntVar] = []
        self._indices = {name: self._index(one.size) for name, one in space.parameters.items()}
        for condition in space.conditions:
            if not self._add_linear(condition):
                self._add_table(condition)

    def whole(self, first: Goal | None) -> Model:
        """Return the model of all combinations. It minimises `first`, if that is linear."""
        if first is None or first.objective.formula is None:
            return self._model()
        tree, zero = first.objective.formula.tree, ast.Constant(0)
        if first.direction == "min":
            cost = whole_sum(tree, zero, self._space)
        else:
            cost = whole_sum(zero, tree, self._space)
        if cost is None:
            return self._model()
        self._cp.minimize(self._total(cost))
        offset = cost.constant - cost.error
        return Model(self._cp, self._bits, self._read, first.label, cost.unit, offset=offset)

    def nearest(self, target: Genome, known: Genome) -> Model:
        """Return a model that seeks the combination nearest to `target`, other than `known`."""
        cp, costs, differs = self._cp, [], []
        for index, size, wanted, old in zip(
            self._indices.values(), self._space.sizes.tolist(), target, known, strict=True
        ):
            cp.add_abs_equality(gap := cp.new_int_var(0, size, ""), index - int(wanted))
            # The parameters in which the target differs are the point of the move.
            weight = 10 if wanted != old else 1
            costs.append(gap * max(1, 10**6 // size) * weight)
            differs.append(cp.new_bool_var(""))
            cp.add(index != int(old)).only_enforce_if(differs[-1])
        cp.add_bool_or(differs)
        cp.minimize(sum(costs))
        return self._model()

    def _model(self) -> Model:
        """Return the model as drivers take it, without any claim to bound a goal."""
        return Model(self._cp, self._bits, self._read)

    def _read(self, solver: cp_model.CpSolver) -> Genome:
        """Return the genome of the solver's solution."""
        row = [solver.value(index) for index in self._indices.values()]
        return self._space.plain(np.array([row], np.int64))[0]

    def _index(self, size: int) -> cp_model.IntVar:
        """Add a variable for an index below `size`, and the bits that spell it."""
        bits = [self._cp.new_bool_var("") for _ in range((size - 1).bit_length())]
        self._bits += bits[::-1]
        index = self._cp.new_int_var(0, size - 1, "")
        self._cp.add(index == sum(2**place * bit for place, bit in enumerate(bits)))
        return index

    def _add_linear(self, condition: ast.expr) -> bool:
        """Add a condition as a linear constraint. Return False if it is no linear comparison."""
        if not isinstance(condition, ast.Compare):
            return False
        gap = whole_sum(condition.left, condition.comparators[0], self._space)
        if gap is None:
            return False
        # The two sides are equal at a total somewhere from `low` to `high`.
        low, high = (
            _in_reach((error - gap.constant) / gap.unit) for error in (-gap.error, gap.error)
        )
        cp, total = self._cp, self._total(gap)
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

    def _total(self, whole: WholeSum) -> cp_model.LinearExpr:
        """Return the total of a `WholeSum` as an expression in the model's variables."""
        terms: list[cp_model.LinearExpr] = [self._cp.new_constant(0)]
        for name, multiples in whole.multiples.items():
            if isinstance(self._space.parameters[name], EqualSteps):
                terms.append(multiples[0] * self._indices[name])
            else:
                value = self._cp.new_int_var_from_domain(cp_model.Domain.from_values(multiples), "")
                self._cp.add_element(self._indices[name], multiples, value)
                terms.append(value)
        return cp_model.LinearExpr.sum(terms)

    def _add_table(self, condition: ast.expr) -> None:
        """Add a condition as a table of the combinations that meet it.

        A condition with too many combinations is left out, and the evaluator checks it.
        """
        space, names = self._space, variables_in(condition)
        involved = space.with_those_named(names)
        sizes = [one.size if name in involved else 1 for name, one in space.parameters.items()]
        if math.prod(sizes) > MOST_TABULATED:
            return
        rows = np.array(list(product(*map(range, sizes))))
        allowed = rows[violation_of(condition, space.columns(rows, names)) == 0]
        if not len(allowed):
            self._cp.add_bool_or([])
        elif involved:
            indices = [index for name, index in self._indices.items() if name in involved]
            is_involved = [name in involved for name in space.parameters]
            self._cp.add_allowed_assignments(indices, allowed[:, is_involved].tolist())


def _in_reach(total: Fraction) -> Fraction:
    """Clamp a limit to what the solver's integers hold. It stays beyond every possible total."""
    return min(max(total, Fraction(-2 * LARGEST_SUM)), Fraction(2 * LARGEST_SUM))
