"""Arithmetic on parameters. A formula is parsed into a tree and worked out here, on floats; no
part of it is ever run as Python."""

import ast
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optnet.errors import InputError, suggest

LONGEST, DEEPEST = 2000, 100
ROUNDING = 1e-12  # relative: within it two numbers are equal
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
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
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum}
_OF_ONE = {
    one.__name__: one for one in (np.sqrt, np.log, np.log2, np.log10, np.exp, np.ceil, np.floor)
} | {"abs": np.abs}
_NODES = (ast.Name, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load)
_REMEDY = (
    "Use parameters, numbers, + - * / // % **, comparisons, and, or, not, and the functions "
    f"{', '.join([*_OF_SEVERAL, *_OF_ONE])}."
)
Columns = Mapping[str, Any]  # for each parameter a value, or an array of them


@dataclass(frozen=True)
class Formula:
    text: str

    def __post_init__(self) -> None:
        _parsed(self.text)

    @property
    def tree(self) -> ast.expr:
        return _parsed(self.text)

    @property
    def names(self) -> list[str]:
        return names_in(self.tree)

    @property
    def is_condition(self) -> bool:
        tree = self.tree
        return isinstance(getattr(tree, "op", tree), ast.Compare | ast.And | ast.Or | ast.Not)

    def check_names(self, known: Collection[str]) -> None:
        for name in (name for name in self.names if name not in known):
            remedy = suggest(name, known) if known else "Only the problem parameters has any."
            raise InputError(f"there is no parameter '{name}'. {remedy}")

    def value(self, columns: Columns) -> NDArray[Any]:
        """A condition is 1 where it holds, and 0 elsewhere."""
        return value_of(self.tree, columns)

    def violation(self, columns: Columns) -> NDArray[Any]:
        """0 where the condition holds, and elsewhere the more the farther it is from that."""
        return sum(_violation(part, columns) for part in self.parts())  # type: ignore[return-value]

    def parts(self) -> Iterator[ast.expr]:
        """The conditions that must all hold, with no chain of comparisons left."""
        open_parts = [self.tree]
        for part in open_parts:
            if isinstance(part, ast.BoolOp) and isinstance(part.op, ast.And):
                open_parts += part.values
            elif isinstance(part, ast.Compare):
                sides = zip(pairwise([part.left, *part.comparators]), part.ops, strict=True)
                yield from (ast.Compare(left, [op], [right]) for (left, right), op in sides)
            else:
                yield part


def names_in(tree: ast.expr) -> list[str]:
    nodes = list(ast.walk(tree))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return sorted({one.id for one in nodes if isinstance(one, ast.Name) and one not in functions})


@lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    if len(text) > LONGEST:
        raise InputError(f"a formula has a limit of {LONGEST:,} characters. Shorten it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the formula '{text}'. {_REMEDY}") from None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST):
        if not all(map(_is_arithmetic, level)):
            raise InputError(f"'{text}' is more than arithmetic. {_REMEDY}")
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"a formula has a limit of {DEEPEST} nested steps. Shorten it.")
    return tree


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        is_number = isinstance(node.value, int | float) and abs(node.value) < 1e300
        return is_number or isinstance(node.value, str)
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        return name in (_OF_ONE if len(node.args) == 1 else _OF_SEVERAL) and bool(node.args)
    return isinstance(node, _NODES) or type(node) in _OPERATORS or type(node) in SIGNS


def value_of(tree: ast.expr, columns: Columns) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return _numbers(tree, columns)


def _numbers(node: ast.expr, columns: Columns) -> NDArray[Any]:
    value = _value(node, columns)
    if _is_text(value):
        raise InputError(f"{ast.unparse(node)} is text. Only compare it, with == or !=.")
    return value.astype(float)


def _is_text(value: NDArray[Any]) -> bool:
    return value.dtype.kind in "OU"


def _value(node: ast.expr, columns: Columns) -> NDArray[Any]:
    def numbers(*nodes: ast.expr) -> list[NDArray[Any]]:
        return [_numbers(one, columns) for one in nodes]

    match node:
        case ast.Constant(value):
            return np.asarray(value if isinstance(value, str) else float(value))  # type: ignore[arg-type]
        case ast.Name(name):
            return np.asarray(columns[name])
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](*numbers(left, right))
        case ast.UnaryOp(operator, operand):
            return _OPERATORS[type(operator)](*numbers(operand))
        case ast.BoolOp(operator, values):
            return reduce(_OPERATORS[type(operator)], numbers(*values))
        case ast.IfExp(test, body, otherwise):
            return np.where(*numbers(test, body, otherwise))
        case ast.Call(ast.Name(name), [argument]):
            return _OF_ONE[name](*numbers(argument))
        case ast.Call(ast.Name(name), arguments):
            return reduce(_OF_SEVERAL[name], numbers(*arguments))
    assert isinstance(node, ast.Compare)
    sides = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
    holds = (np.isin(np.sign(_gap(a, op, b, columns)), SIGNS[type(op)]) for (a, b), op in sides)
    return reduce(np.logical_and, holds)


def _gap(left: ast.expr, comparison: ast.cmpop, right: ast.expr, columns: Columns) -> NDArray[Any]:
    """Left minus right, relative to their size. Texts that differ are 1 apart."""
    a, b = _value(left, columns), _value(right, columns)
    if (_is_text(a) or _is_text(b)) and isinstance(comparison, ast.Eq | ast.NotEq):
        return np.not_equal(a.astype(object), b.astype(object)) * np.float64(1)
    a, b = _numbers(left, columns), _numbers(right, columns)
    gap = (a - b) / np.maximum(np.maximum(abs(a), abs(b)), 1e-300)
    gap = np.where(np.isinf(a - b), np.sign(a - b), gap)
    return np.where(abs(gap) < ROUNDING, 0, gap)


def _violation(part: ast.expr, columns: Columns) -> NDArray[Any]:
    distance: Any = 1.0
    if isinstance(part, ast.Compare):
        with np.errstate(all="ignore"):
            gap = _gap(part.left, part.ops[0], part.comparators[0], columns)
        distance = np.nan_to_num(abs(gap), nan=1) + ROUNDING
    return np.where(value_of(part, columns) != 0, 0, distance)
