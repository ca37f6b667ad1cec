"""Parameters that are one number or choice. A value has an index, and a position from 0 to 1."""

import math
import sys
from abc import abstractmethod
from collections.abc import Sequence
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
from optnet.parameters.parameter import FeatureGroup, Parameter, Rows

Value = bool | int | float | str
MOST_CHOICES, MOST_STEPS = 10_000, 10**12
REAL_STEPS, LOG_STEPS = 1_000_000, 10_000  # into which a range of reals is cut
FINEST_STEP = 1e-3  # of a move, as a share of the range


class Scalar(Parameter):
    """A number or a choice. Its one gene is the index of its value among `size`."""

    size: int
    is_ordered: bool = True
    is_log: bool = False

    @abstractmethod
    def value(self, index: int) -> Value: ...

    @abstractmethod
    def index_of(self, value: Value) -> int: ...

    def positions(self, indices: NDArray[Any]) -> NDArray[Any]:
        """Map indices to places between 0 and 1, on the scale on which the search moves."""
        return (indices + 0.5) / self.size

    def at(self, positions: NDArray[Any]) -> NDArray[Any]:
        """Map places between 0 and 1 to indices. This is the inverse of `positions`."""
        return np.clip(positions * self.size, 0, self.size - 1).astype(np.int64)

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.size

    @property
    def sizes(self) -> list[int]:  # type: ignore[override]
        return [self.size]

    @property
    def middle(self) -> list[int]:  # type: ignore[override]
        """The middle of ordered values, and else the first."""
        return self.at(np.array([0.499 if self.is_ordered else 0.0])).tolist()

    def value_in(self, genes: Sequence[int]) -> Value:
        return self.value(genes[0])

    def genes_of(self, value: Any) -> list[int]:
        if not isinstance(value, Value):
            raise InputError(f"cannot use {value!r:.80}. Give a number or a text.")
        return [self.index_of(value)]

    def column(self, block: Rows) -> NDArray[Any]:
        distinct, places = np.unique(block.ravel(), return_inverse=True)
        values = [as_written(self.value(index)) for index in distinct.tolist()]
        return np.array(values, object)[places]

    def numbered(self, numbers: NDArray[Any]) -> Rows:
        return numbers[:, None]

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        return self.at(rng.random((count, 1)))

    def moved(self, block: Rows, marks: Rows, rng: np.random.Generator) -> Rows:
        """Move an ordered value by a step of any scale, and any other to a random choice."""
        shape, size = block.shape, self.size
        if not self.is_ordered:
            return np.where(marks, (block + rng.integers(1, max(size, 2), shape)) % size, block)
        way = 2 * rng.integers(2, size=shape) - 1
        scale = np.exp(rng.uniform(math.log(min(max(1 / size, FINEST_STEP), 0.5)), 0, shape)) / 2
        near = self.at(self.positions(block) + way * scale)
        near = np.where(near == block, block + way, near)
        near = np.where((near < 0) | (near >= size), block - way, near)
        return np.where(marks, near, block)

    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        return mother if rng.random() < 0.5 else father

    def features(self, block: Rows) -> list[FeatureGroup]:
        return [FeatureGroup(self.positions(block), self.is_ordered)]


class Choices(Scalar):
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
class EqualSteps(Scalar):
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

    def parameter(self, is_whole: bool) -> Scalar:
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
