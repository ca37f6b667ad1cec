"""The values that a parameter may take. Each has an index, and a position between 0 and 1."""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from optnet.helpers.errors import InputError
from optnet.helpers.validation import StrictModel
from optnet.parameters.arithmetic import as_written

Value = bool | int | float | str
MOST_CHOICES, MOST_STEPS = 10_000, 10**12
REAL_STEPS, LOG_STEPS = 1_000_000, 10_000  # into which a range of reals is cut


class Parameter(ABC):
    """The `size` values that one parameter may take, numbered from 0."""

    size: int
    is_ordered: bool = True
    is_log: bool = False

    @abstractmethod
    def value(self, index: int) -> Value: ...

    def column(self, indices: NDArray[Any]) -> NDArray[Any]:
        """Return the values at `indices` as exact numbers or texts, as formulas take them."""
        distinct, places = np.unique(indices, return_inverse=True)
        values = [as_written(self.value(index)) for index in distinct.tolist()]
        return np.array(values, object)[places]

    @abstractmethod
    def index_of(self, value: Value) -> int: ...

    def positions(self, indices: NDArray[Any]) -> NDArray[Any]:
        """Map indices to places between 0 and 1, on the scale on which the search moves."""
        return (indices + 0.5) / self.size

    def at(self, positions: NDArray[Any]) -> NDArray[Any]:
        """Map places between 0 and 1 to indices. This is the inverse of `positions`."""
        return np.clip(positions * self.size, 0, self.size - 1).astype(np.int64)


class Choices(Parameter):
    """A list of values. Numbers are sorted, and the search steps between neighbours.

    Texts, and any values with `keeps_order`, stay as they are listed and have no neighbours.
    """

    def __init__(self, values: list[Any], keeps_order: bool = False) -> None:
        if not 0 < len(values) <= MOST_CHOICES:
            raise InputError(f"give from 1 to {MOST_CHOICES:,} choices.")
        for one in values:
            if not isinstance(one, Value) or (isinstance(one, float) and not math.isfinite(one)):
                raise InputError(f"cannot use {one!r}. Give numbers, texts, or true and false.")
        distinct = list(dict.fromkeys(values))
        self.is_ordered = not (keeps_order or any(isinstance(one, str) for one in values))
        self.values = sorted(distinct) if self.is_ordered else distinct
        self.size = len(distinct)

    def value(self, index: int) -> Value:
        return self.values[index]

    def index_of(self, value: Value) -> int:
        if value not in self.values:
            raise InputError(f"{value!r} is none of its choices. Give one of them.")
        return self.values.index(value)


@dataclass
class EqualSteps(Parameter):
    """`size` values in equal steps. With `is_log` the search moves on a logarithmic scale."""

    first: float
    step: float
    size: int
    is_log: bool = False

    def value(self, index: int) -> Value:
        if isinstance(self.first, int) and isinstance(self.step, int):
            return self.first + self.step * index
        first, step, denominator = self._in_whole_numbers
        return (first + step * index) / denominator

    @cached_property
    def _in_whole_numbers(self) -> tuple[int, int, int]:
        """The first value and the step as numerators, and the power of ten that they are over.

        Values are worked out from these, so that 0.1 + 0.2 is 0.3.
        """
        decimals = (-int(Decimal(str(one)).as_tuple().exponent) for one in (self.first, self.step))
        denominator = 10 ** max(0, *decimals)
        first, step = (int(as_written(one) * denominator) for one in (self.first, self.step))
        return first, step, denominator

    @property
    def is_exact(self) -> bool:
        """Whether every value has so few digits that a float keeps them all."""
        first, step, _ = self._in_whole_numbers
        largest = max(abs(first), abs(first + step * (self.size - 1)))
        return largest <= 10**sys.float_info.dig

    def index_of(self, value: Value) -> int:
        index = -1 if isinstance(value, str) else round((value - self.first) / self.step)
        # A range of reals is cut so finely that any value in it is rounded to a step.
        is_between = self.size <= REAL_STEPS and self.value(max(index, 0)) != value
        if not 0 <= index < self.size or is_between:
            raise InputError(f"{value!r} is not in its range. Give a value that is.")
        return index

    def positions(self, indices: NDArray[Any]) -> NDArray[Any]:
        if not self.is_log:
            return super().positions(indices)
        return np.log((self.first + self.step * indices) / (self.first - 0.5)) / self._log_span

    def at(self, positions: NDArray[Any]) -> NDArray[Any]:
        if not self.is_log:
            return super().at(positions)
        beyond = (self.first - 0.5) * np.expm1(positions * self._log_span)
        return np.clip(beyond, 0, self.size - 1).astype(np.int64)

    @property
    def _log_span(self) -> float:
        """The logarithm of the ratio between the ends of the range, each widened by half a step."""
        return math.log1p(self.size / (self.first - 0.5))


class Geometric(Choices):
    """Real numbers from `first` to `last`, evenly spaced on a logarithmic scale."""

    is_log = True

    def __init__(self, first: float, last: float) -> None:
        inner = np.geomspace(first, last, LOG_STEPS)[1:-1]
        rounded = np.clip([float(f"{one:.7g}") for one in inner], first, last)
        super().__init__([first, *rounded.tolist(), last])

    def index_of(self, value: Value) -> int:
        if isinstance(value, str) or not self.values[0] <= value <= self.values[-1]:
            raise InputError(f"{value!r} is not in its range. Give a value that is.")
        return int(np.abs(np.array(self.values) - value).argmin())


class Range(StrictModel):
    """A range of values as a campaign writes it, with `from`, `to` and perhaps `step` or `log`."""

    first: float = Field(alias="from", ge=-1e15, le=1e15)
    to: float = Field(ge=-1e15, le=1e15)
    step: float | None = Field(default=None, gt=0)
    log: bool = False

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.to < self.first:
            raise ValueError("'to' is below 'from'. Swap them")
        if self.log and (self.step or self.first <= 0):
            raise ValueError(
                "a log scale starts above 0 and has no step. For powers of two, list the values"
            )
        if (self.to - self.first) / (self.step or (self.to - self.first) or 1) > MOST_STEPS:
            raise ValueError(f"more than the limit of {MOST_STEPS:,} steps. Lengthen the step")
        return self

    def parameter(self, is_whole: bool) -> Parameter:
        """Build the parameter. `is_whole` says that all of its numbers were written as integers."""
        first, span = self.first, Decimal(str(self.to)) - Decimal(str(self.first))
        if is_whole:
            step = int(self.step or 1)
            return EqualSteps(int(first), step, int(span) // step + 1, self.log)
        if self.step or not span:
            return EqualSteps(first, self.step or 1.0, int(span / Decimal(str(self.step or 1))) + 1)
        if self.log:
            return Geometric(first, self.to)
        return EqualSteps(first, float(span / REAL_STEPS), REAL_STEPS + 1)
