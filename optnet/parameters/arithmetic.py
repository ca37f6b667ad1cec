"""The numbers that formulas work with.

Whole numbers and fractions are exact, so `0.1 + 0.2 == 0.3` holds and `10**15 + 1 > 10**15` too.
A float stands for what no fraction can hold: a root, a logarithm, or a division by zero.
"""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

Number = int | Fraction | float
ROUNDING = 1e-12  # A float equals any number that lies within this share of it.
FLOAT_DIGITS = 14  # Those beyond may be wrong after a few steps.
MOST_BITS = 4096  # A power that would need more becomes a float.
LARGEST_WHOLE_RESULT = 2**26  # Above it, a root or a logarithm may be whole through rounding alone.


def as_written(value: Any) -> Any:
    """Return the exact number that a user meant: 0.1 is a tenth, and true is 1.

    A text stays, and a list becomes a tuple.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return tuple(map(as_written, value))
    if not isinstance(value, float):
        return int(value)
    if not math.isfinite(value):
        return value
    numerator, denominator = Decimal(str(value)).as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def as_float(number: Number) -> float:
    """Convert to a float, which is infinite if the number is too large for one."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_reported(number: Number) -> int | float:
    """Round a formula's value to the nearest float, or to an int if that is whole and exact."""
    if isinstance(number, float):
        number = float(f"{number:.{FLOAT_DIGITS}g}")
    nearest = as_float(number)
    return int(nearest) if nearest.is_integer() and abs(nearest) < 2**53 else nearest


def order_of(left: Number, right: Number) -> float:
    """Return the sign of left minus right, or NaN if either is NaN.

    Where a float is involved, numbers within `ROUNDING` count as equal.
    """
    if isinstance(left, float) or isinstance(right, float):
        left, right = as_float(left), as_float(right)
        if math.isnan(left) or math.isnan(right):
            return math.nan
        if math.isclose(left, right, rel_tol=ROUNDING):
            return 0
    if left == right:
        return 0
    return -1 if left < right else 1


def _in_floats(function: Callable[..., Any], *numbers: Number) -> float:
    """Apply a NumPy function to the numbers as floats. It gives infinity or NaN, and no error."""
    with np.errstate(all="ignore"):
        return float(function(*map(as_float, numbers)))


def _exact_or_else(exact: Callable[..., Any], rough: Callable[..., Any]) -> Callable[..., Number]:
    """Return an operation that tries `exact`, and on an arithmetic error uses `rough` in floats."""

    def operation(*numbers: Number) -> Number:
        try:
            return exact(*numbers)
        except (ArithmeticError, ValueError):
            return _in_floats(rough, *numbers)

    return operation


def _irrational(quick: Callable[..., float], rough: Callable[..., Any]) -> Callable[..., Number]:
    """Wrap a root or logarithm so that a small whole result is an exact int.

    `rough` is NumPy's version, for arguments that `quick` refuses.
    """

    def whole_if_possible(number: Number) -> Number:
        result = quick(number)
        return int(result) if result.is_integer() and abs(result) < LARGEST_WHOLE_RESULT else result

    return _exact_or_else(whole_if_possible, rough)


def _quotient(dividend: Number, divisor: Number) -> Number:
    """Divide exactly, unless a float is involved."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return Fraction(dividend, divisor)
    return dividend / divisor


def _power(base: Number, exponent: Number) -> Number:
    """Raise to a power, exactly if the exponent is whole and the result is not huge."""
    if isinstance(base, float) or isinstance(exponent, float) or exponent.denominator != 1:
        return _in_floats(np.power, base, exponent)
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    if bits * abs(exponent.numerator) > MOST_BITS:
        return _in_floats(np.power, base, exponent)
    return base ** int(exponent) if exponent >= 0 else Fraction(base) ** int(exponent)


def _extreme(choose: Callable[..., Number]) -> Callable[..., Number]:
    """Wrap `min` or `max` so that any NaN gives NaN. Python's may lose it, by its place."""

    def extreme(*numbers: Number) -> Number:
        has_nan = any(isinstance(one, float) and math.isnan(one) for one in numbers)
        return math.nan if has_nan else choose(numbers)

    return extreme


add = _exact_or_else(operator.add, np.add)
subtract = _exact_or_else(operator.sub, np.subtract)
multiply = _exact_or_else(operator.mul, np.multiply)
divide = _exact_or_else(_quotient, np.divide)
floor_divide = _exact_or_else(operator.floordiv, np.floor_divide)
remainder = _exact_or_else(operator.mod, np.mod)
power = _exact_or_else(_power, np.power)
FUNCTIONS_OF_SEVERAL = {"min": _extreme(min), "max": _extreme(max)}
# These take a list, and are given its numbers.
FUNCTIONS_OF_LISTS = FUNCTIONS_OF_SEVERAL | {"sum": lambda *numbers: sum(numbers)}
FUNCTIONS_OF_ONE: dict[str, Callable[..., Any]] = {
    "sqrt": _irrational(math.sqrt, np.sqrt),
    "log": _irrational(math.log, np.log),
    "log2": _irrational(math.log2, np.log2),
    "log10": _irrational(math.log10, np.log10),
    "exp": _irrational(math.exp, np.exp),
    "ceil": _exact_or_else(math.ceil, np.ceil),
    "floor": _exact_or_else(math.floor, np.floor),
    "abs": abs,
}
