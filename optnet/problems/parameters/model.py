"""The combinations that meet a campaign's formulas, as a CP-SAT model."""

import ast
import math
from fractions import Fraction
from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from optnet.evaluators.goal import Goal
from optnet.parameters.combinations import Combinations
from optnet.parameters.formulas import SIGNS, names_in, value_of
from optnet.parameters.ranges import Steps
from optnet.searches.space import Genome, Model

MOST_TABULATED = 20_000  # combinations of the parameters in a condition that is not linear
LARGEST_SUM = 2**60
Linear = dict[str, Fraction]  # the factor of each parameter, and under "" the constant


class CombinationModel:
    def __init__(self, space: Combinations) -> None:
        self._space, self._cp = space, cp_model.CpModel()
        self._bits: list[cp_model.IntVar] = []
        self._indices = {name: self._index(one.size) for name, one in space.parameters.items()}
        self._is_exact = True  # whether no combination within the limits was lost to rounding
        for part in (part for limit in space.limits for part in limit.parts()):
            if not self._add_linear(part):
                self._add_table(part)

    def whole(self, first: Goal | None) -> Model:
        """It minimises the first goal, if that is a linear formula."""
        formula = first.objective.formula if first else None
        linear = formula and _linear(formula.tree, self._space)
        if not (first and linear):
            return self._model()
        sign = int(first.cost(1))
        total, unit, error = self._scaled({name: sign * one for name, one in linear.items()})
        self._cp.minimize(total)
        proves = first.label if sign > 0 and self._is_exact and not error else None
        return Model(self._cp, self._bits, self._read, proves, float(unit))

    def nearest(self, target: Genome, known: Genome) -> Model:
        """To the target, other than the known one."""
        cp, costs, differs = self._cp, [], []
        for index, size, wanted, old in zip(
            self._indices.values(), self._space.sizes.tolist(), target, known, strict=True
        ):
            cp.add_abs_equality(gap := cp.new_int_var(0, size, ""), index - int(wanted))
            costs.append(gap * max(1, 10**6 // size) * (1 + 9 * int(wanted != old)))
            differs.append(cp.new_bool_var(""))
            cp.add(index != int(old)).only_enforce_if(differs[-1])
        cp.add_bool_or(differs)
        cp.minimize(sum(costs))
        return self._model()

    def _model(self) -> Model:
        return Model(self._cp, self._bits, self._read)

    def _read(self, solver: cp_model.CpSolver) -> Genome:
        row = [solver.value(index) for index in self._indices.values()]
        return self._space.plain(np.array([row], np.int64))[0]

    def _index(self, size: int) -> cp_model.IntVar:
        bits = [self._cp.new_bool_var("") for _ in range((size - 1).bit_length())]
        self._bits += bits[::-1]
        index = self._cp.new_int_var(0, size - 1, "")
        self._cp.add(index == sum(2**place * bit for place, bit in enumerate(bits)))
        return index

    def _add_linear(self, part: ast.expr) -> bool:
        if not isinstance(part, ast.Compare):
            return False
        linear = _linear(ast.BinOp(part.left, ast.Sub(), part.comparators[0]), self._space)
        if linear is None:
            return False
        total, _, error = self._scaled(linear)
        self._is_exact &= not error
        ranges = {-1: [-2 * LARGEST_SUM, -1 - error], 0: [0, 0], 1: [1 + error, 2 * LARGEST_SUM]}
        allowed = cp_model.Domain.from_intervals([ranges[n] for n in SIGNS[type(part.ops[0])]])
        self._cp.add_linear_expression_in_domain(total + self._cp.new_constant(0), allowed)
        return True

    def _scaled(self, linear: Linear) -> tuple[Any, Fraction, int]:
        """In whole multiples of a unit, with the most by which rounding can have changed it."""
        constant, terms = linear.get("", Fraction()), []
        for name, factor in ((name, factor) for name, factor in linear.items() if name):
            one = self._space.parameters[name]
            if isinstance(one, Steps):
                constant += factor * _exact(one.first)
                terms.append((name, [factor * _exact(one.step)], one.size))
            else:
                terms.append((name, [factor * _exact(one.value(n)) for n in range(one.size)], 1))
        numbers = [constant, *(number for _, some, _ in terms for number in some)]
        largest = abs(constant) + sum(max(map(abs, some)) * times for _, some, times in terms)
        unit, error = Fraction(1, math.lcm(*(number.denominator for number in numbers))), 0
        if largest / unit > LARGEST_SUM:
            unit, error = largest / LARGEST_SUM, 1 + sum(times for _, _, times in terms)
        total: Any = round(constant / unit)
        for name, some, _ in terms:
            whole = [round(number / unit) for number in some]
            if isinstance(self._space.parameters[name], Steps):
                total += whole[0] * self._indices[name]
            else:
                value = self._cp.new_int_var(min(whole), max(whole), "")
                self._cp.add_element(self._indices[name], whole, value)
                total += value
        return total, unit, error

    def _add_table(self, part: ast.expr) -> None:
        """One that is too large is left to the evaluator."""
        named = {name: self._space.parameters[name] for name in names_in(part)}
        sizes = [one.size for one in named.values()]
        if named and math.prod(sizes) <= MOST_TABULATED:
            rows = np.indices(sizes).reshape(len(sizes), -1)
            pairs = zip(named.items(), rows, strict=True)
            holds = value_of(part, {name: one.column(its) for (name, one), its in pairs}) != 0
            indices = [self._indices[name] for name in named]
            self._cp.add_allowed_assignments(indices, rows.T[holds].tolist())


def _exact(number: Any) -> Fraction:
    """As it was written, not as a float holds it."""
    return Fraction(str(number + 0))


def _linear(node: ast.expr, space: Combinations) -> Linear | None:
    if not names_in(node):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        value = math.nan if is_text else float(value_of(node, {}))
        return {"": _exact(value)} if math.isfinite(value) else None
    match node:
        case ast.Name(name):
            return {name: Fraction(1)} if space.parameters[name].is_ordered else None
        case ast.UnaryOp(ast.USub(), operand):
            return _linear(ast.BinOp(ast.Constant(0), ast.Sub(), operand), space)
        case ast.BinOp(left, operator, right):
            a, b = _linear(left, space), _linear(right, space)
            return a and b and _combined(a, operator, b)
    return None


def _combined(a: Linear, operator: ast.operator, b: Linear) -> Linear | None:
    if isinstance(operator, ast.Add | ast.Sub):
        sign = 1 if isinstance(operator, ast.Add) else -1
        return {name: a.get(name, Fraction()) + sign * b.get(name, 0) for name in a | b}
    if isinstance(operator, ast.Mult) and [*a] == [""]:
        a, b = b, a
    if isinstance(operator, ast.Mult) and [*b] == [""]:
        return {name: factor * b[""] for name, factor in a.items()}
    if isinstance(operator, ast.Div) and [*b] == [""] and b[""]:
        return {name: factor / b[""] for name, factor in a.items()}
    return None
