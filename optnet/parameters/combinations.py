"""All combinations of some parameters. One is a row of indices, and methods take many rows."""

import ast
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.errors import InputError
from optnet.parameters.arithmetic import as_written
from optnet.parameters.formulas import Columns, Formula, violation_of
from optnet.parameters.ranges import Choices, Parameter, Value
from optnet.parameters.texts import filled, names_in

Rows = NDArray[Any]
DRAWS = 64  # from which one within the limits is picked
REPAIR_ROUNDS, REPAIR_TRIES = 40, 32
LISTED_AT_ONCE = 4096
GOLDEN = (math.sqrt(5) - 1) / 2


class Combinations:
    """The space that some parameters span, within the `limits` that formulas set on them.

    `only_with` names the values that other parameters must have for a parameter to take effect.
    `index_type` is the type of the indices in a genome.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        limits: Sequence[Formula] = (),
        only_with: Mapping[str, Mapping[str, Value]] | None = None,
        index_type: type[np.integer] = np.int64,
    ) -> None:
        self.parameters = dict(parameters)
        self.limits = limits
        self.index_type = index_type
        self._only_with = only_with or {}
        self.sizes = np.array([one.size for one in parameters.values()])
        self.is_ordered = np.array([one.is_ordered for one in parameters.values()])
        self.count = math.prod(self.sizes.tolist())  # with those outside the limits
        # A choice may name other parameters, as `dor:lanes={lanes}` does.
        self.named_by = {
            name: names_in(one.values) if isinstance(one, Choices) else set()
            for name, one in parameters.items()
        }
        self.conditional: set[str] = set()  # those that count only where a choice names them
        try:
            self._order = list(TopologicalSorter(self.named_by).static_order())
        except CycleError as error:
            raise InputError(f"{error.args[1][0]} names itself. Remove that.") from None

    def values(self, row: NDArray[Any]) -> dict[str, Value]:
        """Return each parameter's value in `row`, with choices that name other parameters filled
        in.
        """
        pairs = zip(self.parameters.items(), row.tolist(), strict=True)
        values = {name: parameter.value(index) for (name, parameter), index in pairs}
        for name in self._order:
            values[name] = filled(values[name], values)
        return values

    def plain(self, rows: Rows) -> Rows:
        """Return the rows with every parameter that has no effect set to its middle value.

        Rows that mean the same design then are equal, so that no design is tried twice.
        """
        if not (self.conditional or self._only_with):
            return rows
        names = list(self.parameters)
        rows = rows.copy()
        for name, needed in self._only_with.items():
            for other, value in needed.items():
                lacks_it = self.parameters[other].column(rows[:, names.index(other)]) != value
                rows[lacks_it, names.index(name)] = self.middle[names.index(name)]
        counts = {name: np.full(len(rows), name not in self.conditional) for name in names}
        for name in reversed(self._order):  # Each comes before those that it names.
            column = rows[:, names.index(name)]
            column[~counts[name]] = self.middle[names.index(name)]
            for named, by_choice in self._choices_naming[name].items():
                counts[named] |= counts[name] & by_choice[column]
        return rows

    @cached_property
    def middle(self) -> Rows:
        """The row with each ordered parameter at its middle value, and each other at its first."""
        return self.at(np.where(self.is_ordered, 0.499, 0.0)[None])[0]

    @cached_property
    def _choices_naming(self) -> dict[str, dict[str, NDArray[Any]]]:
        """By parameter, and by each other that its choices name: a mask of the choices that do."""
        return {
            name: {
                named: np.array([named in names_in(one.value(n)) for n in range(one.size)])
                for named in self.named_by[name]
            }
            for name, one in self.parameters.items()
        }

    def positions(self, rows: Rows) -> NDArray[Any]:
        """Map rows of indices to points in the unit cube, on each parameter's own scale."""
        return np.column_stack([one.positions(its) for one, its in self._by_parameter(rows)])

    def at(self, positions: NDArray[Any]) -> Rows:
        """Map points in the unit cube to rows of indices. This is the inverse of `positions`."""
        return np.column_stack([one.at(its) for one, its in self._by_parameter(positions)])

    def violations(self, rows: Rows) -> NDArray[Any]:
        """Return how far each row is outside the limits. It is 0 for a row within them."""
        if not self.limits:
            return np.zeros(len(rows))
        # Exact arithmetic is slow enough that it pays to work out each row only once.
        places: dict[tuple[int, ...], int] = {}
        place_of_row = [places.setdefault(tuple(row), len(places)) for row in rows.tolist()]
        distinct = np.array([*places], np.int64).reshape(-1, len(self.sizes))
        columns = self.columns(distinct, {name for limit in self.limits for name in limit.names})
        return np.sum([violation_of(one, columns) for one in self.conditions], axis=0)[place_of_row]

    @property
    def conditions(self) -> list[ast.expr]:
        """The single conditions, such as one comparison, that must all hold within the limits."""
        return [part for limit in self.limits for part in limit.parts()]

    def columns(self, rows: Rows, names: Iterable[str]) -> Columns:
        """Return the values that the parameters `names` have in the rows, as formulas take them."""
        by_name = {}
        places = list(self.parameters)
        for name in names:
            if self.named_by[name]:
                by_name[name] = np.array(
                    [as_written(self.values(row)[name]) for row in rows], object
                )
            else:
                by_name[name] = self.parameters[name].column(rows[:, places.index(name)])
        return Columns(by_name, len(rows))

    def with_those_named(self, names: Iterable[str]) -> set[str]:
        """Return these parameters, and all others that their choices depend on."""
        found = set(names)
        for name in reversed(self._order):
            if name in found:
                found |= self.named_by[name]
        return found

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Draw `count` random rows, within the limits as far as such rows can be found."""
        drawn = count + DRAWS if self.limits else count
        rows = self.plain(self.at(rng.random((drawn, len(self.sizes)))))
        within_first = np.argsort(self.violations(rows) > 0, kind="stable")
        return self.repaired(rows[within_first[:count]], rng)

    def neighbours(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Draw a random neighbour of each row, in which a few parameters differ.

        An ordered parameter moves by a step of any scale. The limits are not looked at.
        """
        shape = rows.shape
        movable = self.sizes > 1
        changes = np.minimum(rng.geometric(0.5, (len(rows), 1)), movable.sum())
        moves = (rng.random(shape) - movable).argsort(axis=1).argsort(axis=1) < changes
        way = rng.choice([-1, 1], shape)
        scale = np.exp(rng.uniform(np.log(np.clip(1 / self.sizes, 1e-3, 0.5)), 0, shape)) / 2
        near = self.at(self.positions(rows) + way * scale)
        near = np.where(near == rows, rows + way, near)
        near = np.where((near < 0) | (near >= self.sizes), rows - way, near)
        other = (rows + rng.integers(1, np.maximum(self.sizes, 2), shape)) % self.sizes
        return self.plain(np.where(moves, np.where(self.is_ordered, near, other), rows))

    def first_within(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Return the first of the rows that is within the limits, or else the nearest, repaired."""
        rows = self.plain(rows)
        return self.repaired(rows[[self.violations(rows).argmin()]], rng)[0]

    def repaired(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Return the rows after those outside the limits have walked towards them at random.

        A row may still be outside afterwards.
        """
        rows, violations = rows.copy(), self.violations(rows)
        for _ in range(REPAIR_ROUNDS):
            if not len(outside := np.flatnonzero(violations)):
                break
            tried = self.neighbours(rows[outside].repeat(REPAIR_TRIES, axis=0), rng)
            found = self.violations(tried).reshape(-1, REPAIR_TRIES)
            best = found.argmin(axis=1) + REPAIR_TRIES * np.arange(len(outside))
            gains = found.min(axis=1) <= violations[outside]
            rows[outside[gains]] = tried[best[gains]]
            violations[outside[gains]] = found.min(axis=1)[gains]
        return rows.astype(self.index_type)

    def every_row(self) -> Iterator[Rows]:
        """Yield every distinct row within the limits, in an order that is spread over the space."""
        stride = int(self.count * GOLDEN) + 1
        while math.gcd(stride, self.count) > 1:
            stride += 1
        for first in range(0, self.count, LISTED_AT_ONCE):
            places = range(first, min(self.count, first + LISTED_AT_ONCE))
            numbers = [place * stride % self.count for place in places]
            rows = np.stack(np.unravel_index(numbers, self.sizes), axis=1)
            yield from rows[(self.violations(rows) == 0) & (self.plain(rows) == rows).all(axis=1)]

    def _by_parameter(self, rows: NDArray[Any]) -> Iterator[tuple[Parameter, NDArray[Any]]]:
        """Pair each parameter with its column of `rows`."""
        return zip(self.parameters.values(), rows.T, strict=True)
