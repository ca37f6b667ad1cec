"""Linear formulas as sums of whole numbers, which is all that CP-SAT takes."""

import ast
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from optnet.helpers.errors import InputError
from optnet.parameters.arithmetic import ROUNDING, as_written
from optnet.parameters.formulas import value_of, variables_in
from optnet.parameters.ranges import EqualSteps, Scalar

LARGEST_SUM = 2**53  # The solver works in floats too, and they count exactly up to here.


class Terms(Protocol):
    """The quantities that a sum may consist of."""

    scalars: dict[str, Scalar]  # by name

    def spelt_out(self, node: ast.expr) -> ast.expr | None:
        """Restate a node that is not linear in the parameters in terms of `scalars`, if that can
        be done. A list stands for the sum of its entries."""


@dataclass(frozen=True)
class WholeSum:
    """A linear formula in terms of a total of whole numbers.

    Its value is `constant` plus `unit` times the total, give or take `error`.
    """

    # By parameter: what a step adds to the total, or else what each of the choices adds
    multiples: dict[str, list[int]]
    unit: Fraction
    constant: Fraction
    error: Fraction


@dataclass(frozen=True)
class _Linear:
    """A constant plus a factor for each parameter, with what is needed to bound rounding errors."""

    factors: dict[str, Fraction]  # by parameter
    constant: Fraction
    size: Fraction  # No value that is met in working it out is larger than this.
    is_exact: bool  # whether it is worked out without floats

    def times(self, factor: Fraction, is_exact: bool = True) -> "_Linear":
        """Multiply by a constant. `is_exact` says whether that was worked out without floats."""
        factors = {name: factor * one for name, one in self.factors.items()}
        size = abs(factor) * self.size
        return _Linear(factors, factor * self.constant, size, self.is_exact and is_exact)

    def plus(self, *others: "_Linear") -> "_Linear":
        factors, constant, size = dict(self.factors), self.constant, self.size
        for other in others:
            for name, factor in other.factors.items():
                factors[name] = factors.get(name, Fraction()) + factor
            constant, size = constant + other.constant, size + other.size
        return _Linear(factors, constant, size, all(one.is_exact for one in (self, *others)))


def whole_sum(left: ast.expr, right: ast.expr, terms: Terms) -> WholeSum | None:
    """Write left minus right as a sum of whole numbers, or return None if it is not linear."""
    linear = _linear(ast.BinOp(left, ast.Sub(), right), terms)
    if linear is None:
        return None
    constant = linear.constant
    amounts: dict[str, list[Fraction]] = {}
    repeats: dict[str, int] = {}
    for name, factor in linear.factors.items():
        parameter = terms.scalars[name]
        if isinstance(parameter, EqualSteps):
            constant += factor * as_written(parameter.first)
            amounts[name] = [factor * as_written(parameter.step)]
            repeats[name] = parameter.size
        else:
            amounts[name] = [factor * as_written(parameter.value(n)) for n in range(parameter.size)]
            repeats[name] = 1
    largest = sum(max(map(abs, amounts[name])) * repeats[name] for name in amounts)
    unit = common_measure([amount for some in amounts.values() for amount in some])
    error = Fraction() if linear.is_exact else 2 * Fraction(ROUNDING) * linear.size
    if largest / unit > LARGEST_SUM:
        unit = Fraction(largest, LARGEST_SUM)
        error += unit * sum(repeats.values()) / 2
    multiples = {name: [round(one / unit) for one in some] for name, some in amounts.items()}
    return WholeSum(multiples, unit, constant, error)


def common_measure(amounts: list[Fraction]) -> Fraction:
    """Return the largest fraction of which all `amounts` are whole multiples."""
    numerator = math.gcd(*(amount.numerator for amount in amounts)) or 1
    return Fraction(numerator, math.lcm(*(amount.denominator for amount in amounts)))


def _linear(node: ast.expr, terms: Terms) -> _Linear | None:
    """Return a formula's tree as a linear form, or None if it has none."""
    match node:
        case ast.List(entries):
            parts = [_linear(entry, terms) for entry in entries]
            zero = _Linear({}, Fraction(), Fraction(), is_exact=True)
            return None if None in parts else zero.plus(*filter(None, parts))
        case _ if not variables_in(node):
            return _constant(node)
        case ast.Name(name) if name in terms.scalars:
            return _variable(name, terms.scalars[name])
        case ast.UnaryOp(ast.USub(), operand):
            return _linear(ast.BinOp(ast.Constant(0), ast.Sub(), operand), terms)
        case ast.BinOp(left, operator, right):
            a, b = _linear(left, terms), _linear(right, terms)
            if a is None or b is None:
                return None
            if combined := _combined(a, operator, b):
                return combined
    spelt_out = terms.spelt_out(node)
    return _linear(spelt_out, terms) if spelt_out else None


def _constant(node: ast.expr) -> _Linear | None:
    """Return the linear form of a node without parameters, or None if it is no finite number."""
    try:
        value = value_of(node, {})
    except InputError:  # It is a text.
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return _Linear({}, Fraction(value), abs(Fraction(value)), not isinstance(value, float))


def _variable(name: str, parameter: Scalar) -> _Linear | None:
    """Return the linear form of one parameter, or None if its values are not ordered numbers."""
    if not parameter.is_ordered:
        return None
    size = max(abs(Fraction(parameter.value(index))) for index in (0, parameter.size - 1))
    is_exact = not isinstance(parameter, EqualSteps) or parameter.is_exact
    return _Linear({name: Fraction(1)}, Fraction(), size, is_exact)


def _combined(a: _Linear, operator: ast.operator, b: _Linear) -> _Linear | None:
    """Apply an operator to two linear forms, or return None if the result is not linear."""
    match operator:
        case ast.Add():
            return a.plus(b)
        case ast.Sub():
            return a.plus(b.times(Fraction(-1)))
        case ast.Mult() if not a.factors:
            return b.times(a.constant, a.is_exact)
        case ast.Mult() if not b.factors:
            return a.times(b.constant, b.is_exact)
        case ast.Div() if not b.factors and b.constant:
            return a.times(1 / b.constant, b.is_exact)
    return None
