"""The parts of formulas as variables of a CP-SAT model.

Sums are linear in the parameters and in the elements of their lists. A product, an absolute value
or an extreme gets a variable of its own, in which they are linear again. Each such variable is
exact. A part for which that cannot be had gets none.
"""

import ast
import operator
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.errors import InputError
from optnet.parameters.formulas import value_of, variables_in
from optnet.parameters.linear import WholeSum, common_measure, whole_sum
from optnet.parameters.parameter import Parameter, Rows
from optnet.parameters.ranges import EqualSteps, Scalar
from optnet.parameters.structures import Structure

LARGEST_PART = 2**40  # It leaves the solver's 64 bits room for sums and factors.
HIGHEST_POWER = 4


class _Whole(NamedTuple):
    """A quantity that is `unit` times a whole number from `low` to `high`."""

    number: Any  # an expression of the model
    low: int
    high: int
    unit: Fraction

    def in_units_of(self, unit: Fraction) -> "_Whole":
        """Restate it in a finer unit, of which its own is a multiple."""
        times = int(self.unit / unit)
        return _Whole(self.number * times, self.low * times, self.high * times, unit)


class ModelTerms:
    """Names the quantities of a model, and adds those that formulas need."""

    def __init__(
        self,
        cp: cp_model.CpModel,
        parameters: Mapping[str, Parameter],
        genes: Mapping[str, Sequence[cp_model.IntVar]],
    ) -> None:
        self._cp, self._parameters, self._genes = cp, parameters, genes
        self.scalars = {name: one for name, one in parameters.items() if isinstance(one, Scalar)}
        self._indices: dict[str, Any] = {name: genes[name][0] for name in self.scalars}
        self._spelt_out: dict[str, ast.expr | None] = {}

    def total(self, whole: WholeSum) -> cp_model.LinearExpr:
        """Return the total of a `WholeSum` as an expression in the model's variables."""
        terms: list[cp_model.LinearExpr] = [self._cp.new_constant(0)]
        for name, multiples in whole.multiples.items():
            if isinstance(self.scalars[name], EqualSteps):
                terms.append(multiples[0] * self._indices[name])
            else:
                value = self._cp.new_int_var_from_domain(cp_model.Domain.from_values(multiples), "")
                self._cp.add_element(self._indices[name], multiples, value)
                terms.append(value)
        return cp_model.LinearExpr.sum(terms)

    def spelt_out(self, node: ast.expr) -> ast.expr | None:
        key = ast.dump(node)
        if key not in self._spelt_out:
            self._spelt_out[key] = self._of_a_list(node) or self._with_own_variable(node)
        return self._spelt_out[key]

    def _of_a_list(self, node: ast.expr) -> ast.expr | None:
        """Restate an element of a list, its sum, or whether a subset has a given member."""
        match node:
            case ast.Subscript() if found := self._places_in(node):
                name, places = found
                return self._element(name, int(places)) if places.ndim == 0 else None
            case ast.Call(ast.Name("sum"), [argument]) if found := self._places_in(argument):
                name, places = found
                elements = [self._element(name, place) for place in places.ravel().tolist()]
                if self._structure(name).lists_members:
                    items = (places.ravel() % places.shape[-1]).tolist()
                    elements = list(map(_times, elements, items))
                return ast.List(elements)
            case ast.Compare(item, [ast.In() | ast.NotIn() as sign], [argument]):
                return self._membership(item, argument, isinstance(sign, ast.In))
        return None

    def _membership(self, item: ast.expr, subset: ast.expr, is_in: bool) -> ast.expr | None:
        found, place = self._places_in(subset), _whole_constant(item)
        if not found or place is None:
            return None
        name, places = found
        if not (self._structure(name).lists_members and places.ndim == 1):
            return None
        is_an_item = 0 <= place < len(places)
        has_it = self._element(name, int(places[place])) if is_an_item else ast.Constant(0)
        return has_it if is_in else ast.BinOp(ast.Constant(1), ast.Sub(), has_it)

    def _places_in(self, node: ast.expr) -> tuple[str, Rows] | None:
        """Return the parameter that a node is a fixed part of, with the places of its genes."""
        if isinstance(node, ast.Name) and isinstance(self._parameters[node.id], Structure):
            structure = self._structure(node.id)
            return node.id, np.arange(structure.width).reshape(structure.shape)
        if not (isinstance(node, ast.Subscript) and (found := self._places_in(node.value))):
            return None
        name, places = found
        # Which member of a subset comes at a place depends on all the others.
        if places.ndim <= int(self._structure(name).lists_members) or variables_in(node.slice):
            return None
        asked = node.slice
        try:
            if isinstance(asked, ast.Slice):
                ends = (end and value_of(end, {}) for end in (asked.lower, asked.upper, asked.step))
                return name, places[slice(*ends)]
            return name, places[operator.index(value_of(asked, {}))]  # type: ignore[arg-type]
        except (IndexError, TypeError, ValueError):  # The evaluator says what is wrong.
            return None

    def _structure(self, name: str) -> Structure:
        structure = self._parameters[name]
        assert isinstance(structure, Structure)
        return structure

    def _element(self, name: str, place: int) -> ast.expr:
        key = f"{name}[{place}]"
        self.scalars[key] = self._structure(name).element
        self._indices[key] = self._genes[name][place]
        return ast.Name(key)

    def _with_own_variable(self, node: ast.expr) -> ast.expr | None:
        """Restate a product, a power, a quotient, a remainder, an absolute value or an extreme."""
        match node:
            case ast.BinOp(left, ast.Mult(), right):
                return self._product(left, right)
            case ast.BinOp(base, ast.Pow(), power):
                times = _whole_constant(power)
                if times is None or not 1 <= times <= HIGHEST_POWER:
                    return None
                lower_power = ast.BinOp(base, ast.Pow(), ast.Constant(times - 1))
                return base if times == 1 else ast.BinOp(base, ast.Mult(), lower_power)
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as sign, right):
                return self._division(left, right, isinstance(sign, ast.Mod))
            case ast.Call(ast.Name("abs"), [argument]):
                return self._extreme([argument, ast.UnaryOp(ast.USub(), argument)], is_max=True)
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as arguments):
                return self._extreme(arguments, name == "max")
            case ast.Call(ast.Name("min" | "max" as name), [argument]):
                found = self._places_in(argument)
                if found and found[1].size and not self._structure(found[0]).lists_members:
                    elements = [self._element(found[0], int(place)) for place in found[1].flat]
                    return self._extreme(elements, name == "max")
        return None

    def _product(self, left: ast.expr, right: ast.expr) -> ast.expr | None:
        a, b = self._whole(left), self._whole(right)
        if not (a and b):
            return None
        corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        if max(map(abs, corners)) > LARGEST_PART:
            return None
        product, node = self._variable(min(corners), max(corners), a.unit * b.unit)
        self._cp.add_multiplication_equality(product, [self._held(a), self._held(b)])
        return node

    def _division(self, left: ast.expr, right: ast.expr, is_remainder: bool) -> ast.expr | None:
        """The solver rounds towards 0 and Python down, so both sides must be positive."""
        found = self._in_one_unit([left, right])
        if not found or found[0].low < 0 or found[1].low < 1:
            return None
        a, b = found
        if is_remainder:
            result, node = self._variable(0, b.high - 1, a.unit)
            self._cp.add_modulo_equality(result, self._held(a), self._held(b))
        else:
            result, node = self._variable(a.low // b.high, a.high // b.low, Fraction(1))
            self._cp.add_division_equality(result, self._held(a), self._held(b))
        return node

    def _extreme(self, arguments: Sequence[ast.expr], is_max: bool) -> ast.expr | None:
        parts = self._in_one_unit(arguments)
        if not parts:
            return None
        choose = max if is_max else min
        low, high = choose(one.low for one in parts), choose(one.high for one in parts)
        extreme, node = self._variable(low, high, parts[0].unit)
        add = self._cp.add_max_equality if is_max else self._cp.add_min_equality
        add(extreme, [one.number for one in parts])
        return node

    def _in_one_unit(self, nodes: Sequence[ast.expr]) -> list[_Whole] | None:
        parts = [part for node in nodes if (part := self._whole(node))]
        if len(parts) < len(nodes):
            return None
        unit = common_measure([one.unit for one in parts])
        parts = [one.in_units_of(unit) for one in parts]
        return parts if all(map(_is_small, parts)) else None

    def _whole(self, node: ast.expr) -> _Whole | None:
        """Return a node's exact value as a whole number of some unit, if it is small enough."""
        whole = whole_sum(node, ast.Constant(0), self)
        if whole is None or whole.error:
            return None
        unit = common_measure([whole.unit, whole.constant])
        times, constant = int(whole.unit / unit), int(whole.constant / unit)
        low = high = constant
        for name, multiples in whole.multiples.items():
            scalar = self.scalars[name]
            if isinstance(scalar, EqualSteps):
                multiples = [0, multiples[0] * (scalar.size - 1)]
            low, high = low + times * min(multiples), high + times * max(multiples)
        if max(-low, high, abs(constant), times) > LARGEST_PART:
            return None
        return _Whole(self.total(whole) * times + constant, low, high, unit)

    def _held(self, whole: _Whole) -> cp_model.IntVar:
        """Return a variable that equals the number, since the solver multiplies no sums."""
        variable = self._cp.new_int_var(whole.low, whole.high, "")
        self._cp.add(variable == whole.number)
        return variable

    def _variable(self, low: int, high: int, unit: Fraction) -> tuple[cp_model.IntVar, ast.expr]:
        """Add a whole variable. Return it, and the node for `unit` times its value."""
        variable = self._cp.new_int_var(low, high, "")
        key = f"part {variable.index}"
        self.scalars[key] = EqualSteps(low, 1, high - low + 1)
        self._indices[key] = variable - low
        times_numerator = _times(ast.Name(key), unit.numerator)
        return variable, ast.BinOp(times_numerator, ast.Div(), ast.Constant(unit.denominator))


def _is_small(whole: _Whole) -> bool:
    return max(-whole.low, whole.high) <= LARGEST_PART


def _times(node: ast.expr, factor: int) -> ast.expr:
    return ast.BinOp(node, ast.Mult(), ast.Constant(factor))


def _whole_constant(node: ast.expr) -> int | None:
    """Return the value of a node that names no parameter, if that is a whole number."""
    try:
        value = None if variables_in(node) else value_of(node, {})
    except InputError:  # It is a text.
        return None
    return value if isinstance(value, int) else None
