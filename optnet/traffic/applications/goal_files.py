"""GOAL schedules, as LogGOPSim reads them (Hoefler, Siebert and Lumsdaine, 2009)."""

import re
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.text import read_text
from optnet.traffic.applications.goal_syntax import statements_of
from optnet.traffic.applications.operations import (
    ANY,
    AT_ONCE,
    COMPUTE,
    ON_RECEIPT,
    OPERATION,
    RECEIVE,
    SEND,
    Operations,
    check_operation_count,
)
from optnet.traffic.applications.scheduling import large_sends, schedule_of
from optnet.traffic.model import MAX_RANKS, MAX_TRAFFIC_BYTES, Units
from optnet.traffic.schedule import Schedule

GOAL_EAGER_BYTES = 65_535  # as in LogGOPSim
MOST_PROCESSORS = 2**16
UNSIGNED_ANY = 2**32 - 1  # as Schedgen writes -1
_REQUIRES, _IREQUIRES, _RANK, _CLOSE, _NUM_RANKS, _UNKNOWN = range(3, 9)
_FIELDS = ("label", "size", "peer", "tag", "cpu", "nic", "awaited")
_MIXER = np.int64(0x1E3779B97F4A7C15)


@cache
def _grammar() -> tuple[Array, Array, Array]:
    """Return the valid forms of a statement, as three arrays that are sorted by shape.

    They hold each form's shape, its kind, and for each of _FIELDS the place among the statement's
    values, or -1.
    """
    forms = [
        (_REQUIRES, "label requires awaited"),
        (_IREQUIRES, "label irequires awaited"),
        (_RANK, "rank $peer"),
        (_CLOSE, "}"),
        (_NUM_RANKS, "num_ranks $size"),
    ]
    for kind, words, options in (
        (SEND, "send $size b to $peer", ("tag", "cpu", "nic")),
        (RECEIVE, "recv $size b from $peer", ("tag", "cpu", "nic")),
        (COMPUTE, "calc $size", ("cpu",)),
    ):
        chosen = (some for count in range(4) for some in combinations(options, count))
        for label, some in product(("label: ", ""), chosen):
            forms.append((kind, label + words + "".join(f" {one} ${one}" for one in some)))
    shapes = statements_of(re.sub(r"\$\w+", "0", "\n".join(f for _, f in forms)).encode()).shape
    named = (re.findall(r"(?<=\$)\w+|label|awaited", form) for _, form in forms)
    places = [[names.index(one) if one in names else -1 for one in _FIELDS] for names in named]
    order = shapes.argsort()
    return shapes[order], np.array([kind for kind, _ in forms])[order], np.array(places)[order]


def read_goal(path: Path, units: Units) -> tuple[Schedule, int]:
    """Read a GOAL file. Return its schedule and the number of its ranks."""
    operations = _read_operations(path)
    if (operations.table["kind"] == COMPUTE).all():
        raise InputError(f"{path}: the trace holds no message. Add a send.")
    most_eager = units.most_eager_bytes(GOAL_EAGER_BYTES)
    is_large = large_sends(operations, most_eager)
    operations.table["ends"][is_large] = ON_RECEIPT
    schedule = schedule_of(operations, is_large & units.rendezvous)
    return schedule._replace(usual_eager_bytes=GOAL_EAGER_BYTES), operations.ranks


def _read_operations(path: Path) -> Operations:
    """Parse a GOAL file into its sends, receives and computations, with their dependencies."""
    file = _GoalFile(path)
    ranks, rank = file.ranks()
    numbers = np.flatnonzero(file.kind <= COMPUTE)
    with located(str(path)):
        check_operation_count(len(numbers))
    table = np.zeros(len(numbers), OPERATION)
    kind = file.kind[numbers]
    size, peer, tag, cpu = (file.field(name, numbers) for name in ("size", "peer", "tag", "cpu"))
    peer, tag = (
        np.where((kind == RECEIVE) & (one == UNSIGNED_ANY), ANY, one) for one in (peer, tag)
    )
    least = np.where(kind == RECEIVE, ANY, 0)
    is_wrong = (size < 0) | (peer < least) | (tag < least) | (cpu < 0) | (cpu >= MOST_PROCESSORS)
    file.refuse(numbers[is_wrong], "a number is out of range. Only a receive may name -1.")
    file.refuse(numbers[peer >= ranks], f"the last rank is {ranks - 1}. Correct it, or num_ranks.")
    table["kind"], table["rank"], table["processor"] = kind, rank[numbers], cpu
    table["size"], table["peer"], table["tag"] = size, peer, tag
    table["ends"] = AT_ONCE

    def describe(operation: int) -> str:
        """Return the line and the rank of an operation, for messages."""
        return f"{file.quote(numbers[operation])} of rank {table['rank'][operation]}"

    return Operations(ranks, table, file.waits(numbers, rank), describe)


class _GoalFile:
    """The statements of a GOAL file, each matched to its form and known by its number."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path, MAX_TRAFFIC_BYTES).encode()
        self._statements = found = statements_of(self._text)
        shapes, kinds, self._places = _grammar()
        self._form = np.searchsorted(shapes, found.shape).clip(max=len(shapes) - 1)
        self.kind = np.where(shapes[self._form] == found.shape, kinds[self._form], _UNKNOWN)
        self.refuse(
            np.flatnonzero(self.kind == _UNKNOWN),
            "cannot be read. Write it like 'a: send 64b to 1 tag 0', 'b: recv 64b from 1', "
            "'c: calc 1000' or 'c requires b'.",
        )

    def field(self, name: str, numbers: Array) -> Array:
        """Return a field such as `size` of the statements with these numbers; 0 if left out."""
        place = self._places[self._form[numbers], _FIELDS.index(name)]
        found = self._statements
        return np.where(place >= 0, found.values[found.first_value[numbers] + place], 0)

    def quote(self, number: int) -> str:
        """Return the file, the line and the text of a statement, for messages."""
        start = self._statements.offset[number]
        words = self._text[start : start + 80].partition(b"\n")[0].decode(errors="replace")
        line = self._text.count(b"\n", 0, start) + 1
        return f"{self._path}, line {line}: '{words.strip()}'"

    def refuse(self, numbers: Array, message: str) -> None:
        """Raise an InputError that quotes the first of these statements, if there are any."""
        if len(numbers):
            raise InputError(f"{self.quote(numbers.min())}: {message}")

    def ranks(self) -> tuple[int, Array]:
        """Check the file's blocks of ranks. Return their number, and each statement's rank."""
        kind, path = self.kind, self._path
        if not len(kind) or kind[0] != _NUM_RANKS:
            raise InputError(f"{path}: a GOAL file starts with a line such as: num_ranks 8")
        self.refuse(np.flatnonzero(kind == _NUM_RANKS)[1:], "it is given twice. Keep the first.")
        (count,) = self.field("size", np.array([0])).tolist()
        if not 0 < count <= MAX_RANKS:
            self.refuse(np.array([0]), f"past the limit. Use 1 to {MAX_RANKS:,} ranks.")
        depth = np.cumsum((kind == _RANK).astype(np.int8) - (kind == _CLOSE))
        misplaced = np.flatnonzero(depth != (kind < _CLOSE))
        self.refuse(misplaced, "the braces do not match here. Put each rank in 'rank N { ... }'.")
        openings = np.flatnonzero(kind == _RANK)
        if depth[-1]:
            self.refuse(openings[-1:], "it is never closed. Is the file cut off?")
        named = self.field("peer", openings)
        self.refuse(openings[(named < 0) | (named >= count)], f"the ranks are 0 to {count - 1}.")
        firsts = np.unique(named, return_index=True)[1]
        self.refuse(np.delete(openings, firsts), "this rank is given twice. Join the two.")
        absent = np.setdiff1d(np.arange(count), named)
        if len(absent):
            missing = absent[0]
            raise InputError(
                f"{path}: rank {missing} of {count} is missing. Add it, if only as "
                f"'rank {missing} {{ }}', or lower num_ranks."
            )
        return count, named[np.cumsum(kind == _RANK) - 1]

    def waits(self, numbers: Array, rank: Array) -> Array:
        """Return the rows of `Operations.waits` that `requires` and `irequires` give.

        `numbers` are the statements that are operations, and `rank` is each statement's rank. A
        label holds only within its rank.
        """

        def keys(name: str, statements: Array) -> Array:
            """Return a number for each statement's label that differs from rank to rank."""
            return self.field(name, statements) + rank[statements] * _MIXER

        labelled = np.flatnonzero(self._places[self._form[numbers], 0] >= 0)
        labels = keys("label", numbers[labelled])
        order = labels.argsort()
        labels, labelled = labels[order], labelled[order]
        twice = np.maximum(labelled[1:], labelled[:-1])[np.diff(labels) == 0]
        self.refuse(numbers[twice], "its rank has this label already. Rename one.")
        rules = np.flatnonzero((self.kind == _REQUIRES) | (self.kind == _IREQUIRES))
        ends = []
        for wanted in (keys("label", rules), keys("awaited", rules)):
            order = wanted.argsort()
            place = np.empty(len(rules), int)
            place[order] = np.searchsorted(labels, wanted[order])  # It is far faster in order.
            strays = rules[np.append(labels, 0)[place] != wanted]
            if len(strays):
                remedy = f"rank {rank[strays[0]]} has no operation of such a label. Correct it."
                self.refuse(strays, remedy)
            ends.append(labelled[place])
        later, awaited = ends
        # `requires` waits for an operation's end, and `irequires` only for its start.
        event = np.where(self.kind[rules] == _REQUIRES, 2 * awaited + 1, 2 * awaited)
        return np.column_stack([later, event])
