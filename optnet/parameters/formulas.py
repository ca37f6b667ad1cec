"""Arithmetic on parameters. A formula is parsed into a tree and worked out here, exactly and for
many combinations at once. No part of it is ever run as Python."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.errors import InputError, suggest
from optnet.parameters import arithmetic
from optnet.parameters.arithmetic import (
    FUNCTIONS_OF_LISTS,
    FUNCTIONS_OF_ONE,
    FUNCTIONS_OF_SEVERAL,
    ROUNDING,
    Number,
)

LONGEST = 2000  # characters of a formula
DEEPEST = 100  # levels of its tree
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: arithmetic.add,
    ast.Sub: arithmetic.subtract,
    ast.Mult: arithmetic.multiply,
    ast.Div: arithmetic.divide,
    ast.FloorDiv: arithmetic.floor_divide,
    ast.Mod: arithmetic.remainder,
    ast.Pow: arithmetic.power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
# For each comparison, the signs of left minus right at which it holds
SIGNS: dict[type, tuple[int, ...]] = {
    ast.Lt: (-1,),
    ast.LtE: (-1, 0),
    ast.Eq: (0,),
    ast.GtE: (0, 1),
    ast.Gt: (1,),
    ast.NotEq: (-1, 1),
}
_FUNCTIONS = FUNCTIONS_OF_LISTS | FUNCTIONS_OF_ONE
_NODES = (
    ast.Name,
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.boolop,
    ast.Compare,
    ast.IfExp,
    ast.Load,
    ast.Subscript,
    ast.Slice,
    ast.In,
    ast.NotIn,
)
_REMEDY = (
    "Use parameters, numbers, + - * / // % **, comparisons, and, or, not, in, [ ], and the "
    f"functions {', '.join(_FUNCTIONS)}."
)
Column = NDArray[np.object_]  # It holds a number, a text or a tuple for each combination.


@dataclass(frozen=True)
class Columns:
    """The values of the parameters in some combinations."""

    by_name: Mapping[str, Column]
    count: int

    def where(self, chosen: NDArray[Any]) -> "Columns":
        """Return only the combinations at the places `chosen`."""
        return Columns({name: one[chosen] for name, one in self.by_name.items()}, len(chosen))


@dataclass(frozen=True)
class Formula:
    """A text of arithmetic on parameters. One that is anything more is refused when it is built."""

    text: str

    def __post_init__(self) -> None:
        _parsed(self.text)

    @property
    def tree(self) -> ast.expr:
        return _parsed(self.text)

    @property
    def names(self) -> list[str]:
        """The names of the parameters that the formula reads, sorted."""
        return [*_names_in_text(self.text)]

    @property
    def is_condition(self) -> bool:
        """Whether the formula is true or false, as a comparison is, and not a quantity."""
        tree = self.tree
        return isinstance(getattr(tree, "op", tree), ast.Compare | ast.And | ast.Or | ast.Not)

    @property
    def takes_lists(self) -> bool:
        """Whether it takes an element of a list, or looks into one."""
        return any(map(_takes_a_list, ast.walk(self.tree)))

    def check_names(self, known: Collection[str]) -> None:
        """Refuse the formula if it reads a parameter that is not among the `known`."""
        for name in self.names:
            if name not in known:
                for meant in (one for one in known if one.replace("_", "-") in self.text):
                    if meant.startswith(f"{name}_"):
                        raise InputError(f"a hyphen subtracts in a formula. Write {meant}.")
                raise InputError(f"there is no parameter '{name}'. {suggest(name, known)}")

    def exact_value(self, parameters: Mapping[str, Any]) -> Number:
        """Work the formula out without rounding. A condition is 1 if it holds, and else 0."""
        return value_of(self.tree, {name: parameters[name] for name in self.names})

    def value(self, parameters: Mapping[str, Any]) -> int | float:
        """Return the exact value, rounded once so that it can be stored."""
        return arithmetic.as_reported(self.exact_value(parameters))

    def parts(self) -> Iterator[ast.expr]:
        """Yield the conditions that must all hold, split at each `and` and chained comparison."""
        open_parts = [self.tree]
        for part in open_parts:
            if isinstance(part, ast.BoolOp) and isinstance(part.op, ast.And):
                open_parts += part.values
            elif isinstance(part, ast.Compare):
                sides = zip(pairwise([part.left, *part.comparators]), part.ops, strict=True)
                yield from (ast.Compare(left, [op], [right]) for (left, right), op in sides)
            else:
                yield part


def _takes_a_list(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return len(node.args) == 1 and node.func.id in FUNCTIONS_OF_LISTS
    return isinstance(node, ast.Subscript | ast.In | ast.NotIn)


def variables_in(tree: ast.expr) -> list[str]:
    """Return the sorted names that a formula's tree reads, without those of functions."""
    nodes = list(ast.walk(tree))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return sorted({one.id for one in nodes if isinstance(one, ast.Name) and one not in functions})


@lru_cache(maxsize=1024)
def _names_in_text(text: str) -> tuple[str, ...]:
    """Return the sorted names that a formula reads. The answer is cached by its text."""
    return tuple(variables_in(_parsed(text)))


@lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    """Parse a formula into a tree, and refuse one that is too long, too deep or not arithmetic."""
    if len(text) > LONGEST:
        raise InputError(f"a formula has a limit of {LONGEST:,} characters. Shorten it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        remedy = "To compare, write ==." if re.search("(?<![=!<>])=(?!=)", text) else _REMEDY
        raise InputError(f"cannot read the formula '{text}'. {remedy}") from None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST):
        if not all(map(_is_arithmetic, level)):
            raise InputError(f"'{text}' is more than arithmetic. {_REMEDY}")
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"a formula has a limit of {DEEPEST} nested steps. Shorten it.")
    return tree


def _is_arithmetic(node: ast.AST) -> bool:
    """Whether this node of a syntax tree is of a kind that a formula may have."""
    if isinstance(node, ast.Constant):
        is_number = isinstance(node.value, int | float) and abs(node.value) < 1e300
        return is_number or isinstance(node.value, str)
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        known = _FUNCTIONS if len(node.args) == 1 else FUNCTIONS_OF_SEVERAL
        return name in known and bool(node.args)
    return isinstance(node, _NODES) or type(node) in _OPERATORS or type(node) in SIGNS


def value_of(tree: ast.expr, parameters: Mapping[str, Any]) -> Number:
    """Work out a formula's tree exactly, for one combination of parameters."""
    by_name = {
        name: np.fromiter([arithmetic.as_written(value)], object)
        for name, value in parameters.items()
    }
    with np.errstate(all="ignore"):
        return _numbers(tree, Columns(by_name, 1))[0]


def violation_of(condition: ast.expr, columns: Columns) -> NDArray[Any]:
    """Return, for each combination, how far one of a formula's `parts` is from holding, or 0.

    It is also 0 where the part would do arithmetic on a text. Either an earlier part rules that
    combination out, or its evaluation fails and tells the user why.
    """
    try:
        with np.errstate(all="ignore"):
            return _violation(condition, columns)
    except InputError:
        if columns.count <= 1:
            return np.zeros(columns.count)
        singly = (columns.where(np.array([place])) for place in range(columns.count))
        return np.concatenate([violation_of(condition, one) for one in singly])


def _violation(condition: ast.expr, columns: Columns) -> NDArray[Any]:
    """Return how far each combination is from meeting a condition. Arithmetic on a text raises."""
    if not isinstance(condition, ast.Compare):
        return np.where(_is_true(condition, columns), 0.0, 1.0)
    sides = condition.left, condition.comparators[0]
    left, right = (_values(side, columns) for side in sides)
    is_broken = ~_compared(condition.ops[0], sides, left, right)
    violations = np.zeros(columns.count)
    violations[is_broken] = _each(_distance, left[is_broken], right[is_broken])
    return violations


def _distance(left: Number | str, right: Number | str) -> float:
    """Return how far apart two values are, relative to their size. It is always above 0.

    Different texts, and numbers that are not finite, are 1 apart.
    """
    if isinstance(left, str | tuple) or isinstance(right, str | tuple):
        return ROUNDING if left == right else 1 + ROUNDING
    left, right = arithmetic.as_float(left), arithmetic.as_float(right)
    gap = abs(left - right) / max(abs(left), abs(right), 1e-300)
    return (gap if gap <= 2 else 1) + ROUNDING


def _values(node: ast.expr, columns: Columns) -> Column:
    """Work out a node of a formula for each combination. The values may be texts.

    As in Python, a branch or an operand is worked out only where the result depends on it.
    """
    match node:
        case ast.Constant(value):
            return np.full(columns.count, arithmetic.as_written(value), object)
        case ast.Name(name):
            return columns.by_name[name]
        case ast.BinOp(left, sign, right):
            return _each(_OPERATORS[type(sign)], _numbers(left, columns), _numbers(right, columns))
        case ast.UnaryOp(sign, operand):
            return _each(_OPERATORS[type(sign)], _numbers(operand, columns))
        case ast.Subscript():
            return _elements(node, columns)
        case ast.Call(ast.Name(name), [argument]) if name in FUNCTIONS_OF_LISTS:
            return _each(partial(_of_list, name, argument), _lists(argument, columns))
        case ast.Call(ast.Name(name), arguments):
            return _each(_FUNCTIONS[name], *(_numbers(one, columns) for one in arguments))
        case ast.IfExp(test, body, otherwise):
            values, holds = np.empty(columns.count, object), _is_true(test, columns)
            values[holds] = _values(body, columns.where(np.flatnonzero(holds)))
            values[~holds] = _values(otherwise, columns.where(np.flatnonzero(~holds)))
            return values
        case ast.BoolOp():
            return _joined(node, columns).astype(object)
    assert isinstance(node, ast.Compare)
    return _chain_holds(node, columns).astype(object)


def _lists(node: ast.expr, columns: Columns) -> Column:
    """Work out a node for each combination, and refuse it unless all values are lists."""
    return _checked_lists(node, _values(node, columns))


def _checked_lists(node: ast.expr, values: Column) -> Column:
    if set(map(type, values)) - {tuple}:
        raise InputError(f"{ast.unparse(node)} is no list. Name a parameter that is one.")
    return values


def _elements(node: ast.Subscript, columns: Columns) -> Column:
    """Work out `list[place]` or `list[first:end]` for each combination."""

    def places(part: ast.expr | None) -> Column:
        return np.full(columns.count, None) if part is None else _numbers(part, columns)

    lists, asked = _lists(node.value, columns), node.slice
    try:
        if isinstance(asked, ast.Slice):
            ends = map(places, (asked.lower, asked.upper, asked.step))
            return _each(operator.getitem, lists, _each(slice, *ends))
        return _each(operator.getitem, lists, places(asked))
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"{ast.unparse(node)} is not in the list. Its places are the whole numbers from 0 to "
            f"{len(lists[0]) - 1}."
        ) from None


def _of_list(name: str, argument: ast.expr, values: tuple[Any, ...]) -> Number:
    """Apply a function to all numbers of a list, and of any lists inside it."""
    while values and isinstance(values[0], tuple):
        values = tuple(chain.from_iterable(values))
    if any(isinstance(one, str) for one in values) or not (values or name == "sum"):
        raise InputError(f"{name} needs numbers, and {ast.unparse(argument)} is no list of those.")
    return FUNCTIONS_OF_LISTS[name](*values)


def _joined(node: ast.BoolOp, columns: Columns) -> NDArray[np.bool_]:
    """Work out an `and` or `or` for each combination, up to the operand that decides it."""
    goes_on_with = isinstance(node.op, ast.And)
    holds = np.full(columns.count, goes_on_with)
    for operand in node.values:
        undecided = np.flatnonzero(holds == goes_on_with)
        holds[undecided] = _is_true(operand, columns.where(undecided))
    return holds


def _chain_holds(node: ast.Compare, columns: Columns) -> NDArray[np.bool_]:
    """Tell for each combination whether all comparisons of a chain like `a < b <= c` hold."""
    holding, left = np.arange(columns.count), _values(node.left, columns)
    for sides, comparison in zip(pairwise([node.left, *node.comparators]), node.ops, strict=True):
        right = _values(sides[1], columns.where(holding))
        still_holds = _compared(comparison, sides, left, right)
        holding, left = holding[still_holds], right[still_holds]
    holds = np.zeros(columns.count, bool)
    holds[holding] = True
    return holds


def _compared(
    comparison: ast.cmpop, sides: tuple[ast.expr, ast.expr], left: Column, right: Column
) -> NDArray[np.bool_]:
    """Apply one comparison to two columns. `sides` name them if a text cannot be ordered."""
    if isinstance(comparison, ast.In | ast.NotIn):
        is_in = _each(operator.contains, _checked_lists(sides[1], right), left).astype(bool)
        return is_in == isinstance(comparison, ast.In)
    if not isinstance(comparison, ast.Eq | ast.NotEq):
        _refuse_text(sides[0], left)
        _refuse_text(sides[1], right)
    signs = SIGNS[type(comparison)]
    return np.fromiter((order in signs for order in map(_order, left, right)), bool, len(left))


def _order(left: Number | str, right: Number | str) -> float:
    """Return the sign of left minus right. With a text or a list, it is 0 if they are equal."""
    if isinstance(left, str | tuple) or isinstance(right, str | tuple):
        return 0 if left == right else 1
    return arithmetic.order_of(left, right)


def _is_true(node: ast.expr, columns: Columns) -> NDArray[np.bool_]:
    """Tell for each combination whether a node's value is other than 0."""
    return _numbers(node, columns).astype(bool)


def _numbers(node: ast.expr, columns: Columns) -> Column:
    """Work out a node for each combination, and refuse it if any value is a text."""
    values = _values(node, columns)
    _refuse_text(node, values)
    return values


def _refuse_text(node: ast.expr, values: Column) -> None:
    """Raise an error that names `node` if any of its values is a text or a list."""
    types = set(map(type, values))
    if str in types:
        raise InputError(f"{ast.unparse(node)} is text. Only compare it, with == or !=.")
    if tuple in types:
        name = ast.unparse(node)
        raise InputError(f"{name} is a list. Write {name}[0], sum({name}) or max({name}).")


def _each(function: Callable[..., Any], *operands: Column) -> Column:
    """Apply `function` to the operands' values, one combination at a time."""
    return np.fromiter(map(function, *operands), object, len(operands[0]))
