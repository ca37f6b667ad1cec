"""All combinations of some parameters. One is a row of their genes, and methods take many rows."""

import ast
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.errors import InputError, located
from optnet.parameters.arithmetic import as_written
from optnet.parameters.formulas import Columns, Formula, violation_of
from optnet.parameters.parameter import FeatureGroup, Parameter, Rows, Value
from optnet.parameters.ranges import Choices
from optnet.parameters.structures import Repeated
from optnet.parameters.texts import filled, names_in

if TYPE_CHECKING:
    from optnet.parameters.model import CombinationModel

DRAWS = 64  # from which one within the limits is picked
WALK_ROUNDS, WALK_TRIES = 40, 32
WALK_PATIENCE = 4  # rounds in which no row has come nearer to the limits
MOST_REPAIRED = 8  # rows of one sample
LISTED_AT_ONCE = 4096
MOST_SIFTED = 100_000  # combinations, above which the solver lists those within the limits
MOST_SOLUTIONS, MOST_LISTED_GENES = 10_000, 200_000  # in a list of those
GOLDEN = (math.sqrt(5) - 1) / 2


class Combinations:
    """The space that some parameters span, within the `limits` that formulas set on them.

    `only_with` names the values that other parameters must have for a parameter to take effect.
    `index_type` is the type of the genes in a genome.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        only_with: Mapping[str, Mapping[str, Any]] | None = None,
        index_type: type[np.integer] = np.int64,
    ) -> None:
        self.parameters = dict(parameters)
        self.limits: Sequence[Formula] = ()
        self.index_type = index_type
        self._only_with = only_with or {}
        every = list(parameters.values())
        widths = [one.width for one in every]
        ends = zip(parameters, widths, accumulate(widths), strict=True)
        self.places = {name: slice(end - width, end) for name, width, end in ends}  # of its genes
        self.sizes = np.array([size for one in every for size in one.sizes])
        self.is_ordered = np.repeat([one.is_ordered for one in every], widths)
        self._is_movable = np.repeat([one.count > 1 for one in every], widths)
        self.middle = np.array([gene for one in every for gene in one.middle])
        self.count = math.prod(one.count for one in every)  # with those outside the limits
        # A choice may name other parameters, as `dor:lanes={lanes}` does.
        self.named_by = {
            name: names_in(one.values) if isinstance(one, Choices) else set()
            for name, one in parameters.items()
        }
        self.conditional: set[str] = set()  # those that count only where a choice names them
        # These would be conditional too, if it were known that the user's code does not read them.
        self.likely_conditional: set[str] = set()
        try:
            self._order = list(TopologicalSorter(self.named_by).static_order())
        except CycleError as error:
            raise InputError(f"{error.args[1][0]} names itself. Remove that.") from None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the solver's model out of what is sent to workers."""
        return {key: value for key, value in vars(self).items() if key != "model"}

    def set_limits(self, limits: Iterable[Formula]) -> None:
        """Keep to these conditions from now on."""
        self.limits = list(limits)
        for name in {name for limit in self.limits for name in limit.names}:
            if isinstance(parameter := self.parameters[name], Repeated):
                parameter.keeps_sums = True

    @property
    def single_genes(self) -> list[int]:
        """The places of the genes that are a whole parameter each."""
        return [one.start for one in self.places.values() if one.stop - one.start == 1]

    @property
    def has_structures(self) -> bool:
        """Whether any parameter has several genes."""
        return len(self.sizes) > len(self.parameters)

    @property
    def first(self) -> Rows:
        """The row with each number or choice at its first value."""
        row = self.middle.copy()
        row[self.single_genes] = 0
        return row

    def values(self, row: Rows) -> dict[str, Value]:
        """Return each parameter's value in `row`, with choices that name other parameters filled
        in.
        """
        genes = row.tolist()
        values = {n: one.value_in(genes[self.places[n]]) for n, one in self.parameters.items()}
        for name in self._order:
            if isinstance(values[name], str):
                values[name] = filled(values[name], values)
        return values

    def row_of(self, values: Mapping[str, Any]) -> Rows:
        """Return the row with these values. A choice may be given as it is listed, or filled in."""
        genes = []
        for name, parameter in self.parameters.items():
            value = values[name]
            if isinstance(parameter, Choices) and isinstance(value, str):
                listed = (one for one in parameter.values if filled(one, values) == value)
                value = value if value in parameter.values else next(listed, value)
            with located(name):
                genes += parameter.genes_of(value)
        return np.array(genes)

    def holds(self, row: Rows) -> bool:
        """Whether genes that are not negative spell a value of every parameter."""
        blocks = ((one, row[self.places[name]]) for name, one in self.parameters.items())
        return bool((row < self.sizes).all()) and all(one.holds(its) for one, its in blocks)

    def plain(self, rows: Rows) -> Rows:
        """Return the rows with every parameter that has no effect set to its middle value.

        Rows that mean the same design then are equal, so that no design is tried twice.
        """
        if not (self.conditional or self._only_with):
            return rows
        return self._at_their_middle(rows, self.idle_in(rows))

    def _at_their_middle(self, rows: Rows, idle: Mapping[str, NDArray[Any]]) -> Rows:
        """Return the rows with each parameter at its middle value, where its mask says so."""
        rows = rows.copy()
        for name, is_idle in idle.items():
            rows[is_idle, self.places[name]] = self.middle[self.places[name]]
        return rows

    def idle_in(self, rows: Rows, assumed: Collection[str] = ()) -> dict[str, NDArray[Any]]:
        """For each parameter, a mask of the rows in which it has no effect.

        The parameters in `assumed` are taken to be conditional too.
        """
        conditional = self.conditional.union(assumed)
        idle = {name: np.full(len(rows), name in conditional) for name in self.parameters}
        for name, needed in self._only_with.items():
            for other, value in needed.items():
                idle[name] |= self.parameters[other].column(rows[:, self.places[other]]) != value
        for name in reversed(self._order):  # Each comes before those that it names.
            for named, by_choice in self._choices_naming[name].items():
                idle[named] &= idle[name] | ~by_choice[rows[:, self.places[name].start]]
        return idle

    @cached_property
    def _choices_naming(self) -> dict[str, dict[str, NDArray[Any]]]:
        """By parameter, and by each other that its choices name: a mask of the choices that do."""
        return {
            name: {
                named: np.array([named in names_in(one.value_in([n])) for n in range(one.count)])
                for named in self.named_by[name]
            }
            for name, one in self.parameters.items()
        }

    def features(self, rows: Rows) -> list[FeatureGroup]:
        """Describe the rows for a model of their scores.

        Where a row's choices do not name a parameter, the model sees that parameter's middle value.
        Otherwise it would see the value change without effect, and learn that it never matters.
        """
        if self.likely_conditional:
            rows = self._at_their_middle(rows, self.idle_in(rows, self.likely_conditional))
        return [group for one, block in self._blocks(rows) for group in one.features(block)]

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
        for name in names:
            if self.named_by[name]:
                values = (as_written(self.values(row)[name]) for row in rows)
                by_name[name] = np.fromiter(values, object, len(rows))
            else:
                by_name[name] = self.parameters[name].column(rows[:, self.places[name]])
        return Columns(by_name, len(rows))

    def with_those_named(self, names: Iterable[str]) -> set[str]:
        """Return these parameters, and all others that their choices depend on."""
        found = set(names)
        for name in reversed(self._order):
            if name in found:
                found |= self.named_by[name]
        return found

    @cached_property
    def model(self) -> "CombinationModel":
        """The combinations within the limits, as a CP-SAT model."""
        from optnet.parameters.model import CombinationModel  # OR-Tools is slow to import.

        return CombinationModel(self)

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Draw `count` random rows, those within the limits first.

        If hardly any are within, a few are repaired. The rest may lie outside.
        """
        drawn = count + DRAWS if self.limits else count
        rows = self.plain(np.hstack([one.samples(drawn, rng) for one in self.parameters.values()]))
        rows = rows[np.argsort(self.violations(rows) > 0, kind="stable")[:count]]
        rows[:MOST_REPAIRED] = self.repaired(rows[:MOST_REPAIRED], rng)
        return rows.astype(self.index_type)

    def neighbours(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Draw a random neighbour of each row, by a few moves. The limits are not looked at."""
        moves = np.minimum(rng.geometric(0.5, (len(rows), 1)), self._is_movable.sum())
        marks = (rng.random(rows.shape) - self._is_movable).argsort(axis=1).argsort(axis=1) < moves
        near = rows.astype(np.int64)
        for name, parameter in self.parameters.items():
            places = self.places[name]
            if marks[:, places].any():
                near[:, places] = parameter.moved(near[:, places], marks[:, places], rng)
        return self.plain(near)

    def neighbour_within(self, row: Rows, rng: np.random.Generator) -> Rows:
        """Draw a neighbour of `row` that is within the limits, if one can be found."""
        near = self.neighbours(np.tile(row, (DRAWS if self.limits else 1, 1)), rng)
        violations = self.violations(near) + (near == row).all(axis=1)
        if not violations.all() or not self.limits:
            return near[violations.argmin()].astype(self.index_type)
        if self._few_rows is not None:
            return self._nearest_listed(near[0], row).astype(self.index_type)
        found = self._walked(near[[violations.argmin()]], rng)[0]
        if (found == row).all() or self.violations(found[None])[0]:
            solved = self._solved(near[0], row, rng)
            found = found if solved is None else solved
        return found.astype(self.index_type)

    def child_within(self, mother: Rows, father: Rows, rng: np.random.Generator) -> Rows:
        """Cross two rows, and bring the child within the limits if that can be done."""
        ours, theirs = mother.tolist(), father.tolist()
        children = [
            [
                gene
                for name, one in self.parameters.items()
                for gene in one.child(ours[self.places[name]], theirs[self.places[name]], rng)
            ]
            for _ in range(MOST_REPAIRED if self.limits else 1)
        ]
        rows = self.plain(np.array(children))
        return self.repaired(rows[[self.violations(rows).argmin()]], rng)[0]

    def repaired(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Bring the rows within the limits: from a list if few are, else by a random walk, and else
        by the solver.

        A row may still be outside afterwards.
        """
        if self.violations(rows).any() and self._few_rows is not None:
            return np.array([self._nearest_listed(row, None) for row in rows], self.index_type)
        walked = self._walked(rows, rng)
        for place in np.flatnonzero(self.violations(walked)):
            if (solved := self._solved(walked[place], None, rng)) is None:
                break
            walked[place] = solved
        return walked.astype(self.index_type)

    def _nearest_listed(self, target: Rows, known: Rows | None) -> Rows:
        """Return the row within the limits that is nearest to `target`, other than `known`. Without
        any, return `target`."""
        listed = self._few_rows
        if listed is None or not len(listed):
            return target
        gaps = np.where(self.is_ordered, abs(listed - target) / self.sizes, listed != target)
        is_known = known is not None and (listed == known).all(axis=1)
        return listed[np.where(is_known, np.inf, gaps.sum(axis=1)).argmin()]

    def _solved(self, target: Rows, known: Rows | None, rng: np.random.Generator) -> Rows | None:
        """Return a row within the limits that is near `target` and is not `known`, or None."""
        found = self.model.nearest(target, known, rng)
        if found is None:
            return None
        rows = self._walked(self.plain(found[None]), rng)  # The model may lack a condition.
        return None if self.violations(rows)[0] else rows[0]

    def _walked(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Let the rows that are outside the limits walk towards them at random."""
        rows, violations = rows.astype(np.int64), self.violations(rows)
        stalled = 0
        for _ in range(WALK_ROUNDS):
            if stalled == WALK_PATIENCE or not len(outside := np.flatnonzero(violations)):
                break
            tried = self.neighbours(rows[outside].repeat(WALK_TRIES, axis=0), rng)
            found = self.violations(tried).reshape(-1, WALK_TRIES)
            best = found.argmin(axis=1) + WALK_TRIES * np.arange(len(outside))
            gains = violations[outside] - found.min(axis=1)
            stalled = 0 if (gains > 0).any() else stalled + 1
            rows[outside[gains >= 0]] = tried[best[gains >= 0]]
            violations[outside[gains >= 0]] = found.min(axis=1)[gains >= 0]
        return rows

    def has_at_most(self, most: int) -> bool:
        """Whether it is known that no more rows than that are within the limits."""
        if self.count <= most:
            return True
        return self._few_rows is not None and len(self._few_rows) <= most

    @cached_property
    def _few_rows(self) -> Rows | None:
        """All distinct rows within the limits, if there are limits and they leave few."""
        if not self.limits:
            return None
        if self.count <= MOST_SIFTED:
            rows = np.array([*islice(self._sifted(), MOST_SOLUTIONS + 1)], np.int64)
            return rows.reshape(-1, len(self.sizes)) if len(rows) <= MOST_SOLUTIONS else None
        solutions = self.model.all_solutions(
            min(MOST_SOLUTIONS, MOST_LISTED_GENES // len(self.sizes))
        )
        if solutions is None:
            return None
        rows = np.unique(self.plain(solutions), axis=0)
        return np.random.default_rng(0).permutation(rows[self.violations(rows) == 0])

    def every_row(self) -> Iterator[Rows]:
        """Yield every distinct row within the limits, in an order that is spread over the space."""
        return self._sifted() if self._few_rows is None else iter(self._few_rows)

    def _sifted(self) -> Iterator[Rows]:
        """Go through all combinations, and yield those that are distinct and within the limits."""
        stride = int(self.count * GOLDEN) + 1
        while math.gcd(stride, self.count) > 1:
            stride += 1
        for first in range(0, self.count, LISTED_AT_ONCE):
            places = range(first, min(self.count, first + LISTED_AT_ONCE))
            rows = self._numbered([n * stride % self.count for n in places], set(self.parameters))
            yield from rows[(self.violations(rows) == 0) & (self.plain(rows) == rows).all(axis=1)]

    def varying(self, names: set[str]) -> Rows:
        """Return all combinations of the parameters `names`, with the others at their middle."""
        return self._numbered(range(math.prod(self.parameters[n].count for n in names)), names)

    def _numbered(self, numbers: Sequence[int], names: set[str]) -> Rows:
        """Return the combinations of the parameters `names` that have these numbers."""
        rows, left = np.tile(self.middle, (len(numbers), 1)), np.array(numbers, np.int64)
        for name, parameter in reversed(self.parameters.items()):
            if name in names:
                left, own = np.divmod(left, parameter.count)
                rows[:, self.places[name]] = parameter.numbered(own)
        return rows

    def _blocks(self, rows: Rows) -> Iterator[tuple[Parameter, Rows]]:
        """Pair each parameter with its genes in `rows`."""
        return ((one, rows[:, self.places[name]]) for name, one in self.parameters.items())
