"""How long a signal takes on a link, as a fabric's file or its cable lengths say."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.errors import InputError, suggest

NS_PER_METRE = 5.0  # light in fibre; copper is about a tenth faster
# Files give a delay as a time or in a simulator's cycles. A link's delay is the sum of the two,
# and a link whose sum is 0 has no delay of its own.
DELAY = np.dtype([("ns", "f4"), ("cycles", "f4")])


class Delay(NamedTuple):
    """The delay of one link, as nanoseconds plus cycles. It is one entry of a `DELAY` array."""

    ns: float = 0.0
    cycles: float = 0.0


UNKNOWN_DELAY = Delay()
SHORTEST_NS = 1e-6  # stands for a delay that is given as 0, which is not an unknown one
_TIMES = {"ps": 1e-3, "ns": 1.0, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
_LENGTHS = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "ft": 0.3048}
_NS_PER_UNIT = _TIMES | {unit: NS_PER_METRE * metres for unit, metres in _LENGTHS.items()}
_CYCLES = ("cycles", "cycle")
_USUAL_UNITS = {"delay": "ns", "latency": "ns", "length": "m"}  # a delay goes before a length
_NAME = re.compile(r"(?:link|cable)?[\W_]*(delay|latency|length)(?:[\W_]+(\w+))?\W*")
_VALUE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\D*)")


def names_a_delay(name: str) -> bool:
    """Whether an attribute or a column is named like `delay`, `latency (us)` or `length_m`."""
    return _NAME.fullmatch(name.strip().lower()) is not None


def delay_among(attributes: Mapping[Any, Any], place: str) -> Delay:
    """Return the delay that a link's attributes give, by a delay, a latency or a length.

    The unit may stand in the name or in the value. Without any of them, return UNKNOWN_DELAY.
    """
    found: dict[str, Delay] = {}
    for name, value in attributes.items():
        named = _NAME.fullmatch(str(name).strip().lower())
        text = str(value).strip().lower()
        if named and text not in ("", "none", "nan"):
            quantity, unit = named.groups()
            found[quantity] = _parse_delay(text, unit or _USUAL_UNITS[quantity], f"{place}: {name}")
    return next((found[quantity] for quantity in _USUAL_UNITS if quantity in found), UNKNOWN_DELAY)


def _parse_delay(text: str, usual_unit: str, place: str) -> Delay:
    """Read a time or a length such as `25ns` or `5m`. A bare number is in `usual_unit`."""
    match = _VALUE.fullmatch(text)
    if match is None or not math.isfinite(number := float(match[1])) or number > 1e12:
        raise InputError(
            f"{place} is '{text:.40}'. Write a number that is not negative, such as 25, 25ns or 5m."
        )
    unit = match[2] or usual_unit
    if unit in _CYCLES:
        return Delay(cycles=max(number, 1.0))
    if unit not in _NS_PER_UNIT:
        known = [*_NS_PER_UNIT, _CYCLES[0]]
        raise InputError(f"{place} has the unknown unit '{unit:.20}'. {suggest(unit, known)}")
    return Delay(ns=max(number * _NS_PER_UNIT[unit], SHORTEST_NS))
