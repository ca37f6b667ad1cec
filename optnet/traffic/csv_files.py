"""Traffic matrices and message traces in CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.rows import (
    CsvColumns,
    check_line_count,
    find_columns,
    parse_number,
    parse_whole,
    split_table,
)
from optnet.helpers.files.text import read_text
from optnet.traffic.collectives import Waits
from optnet.traffic.model import (
    MAX_MESSAGES,
    MAX_TRAFFIC_BYTES,
    Matrix,
    Trace,
    Units,
    circular_waits,
    trace_of,
)
from optnet.traffic.phases import PHASE_FLITS, read_phases, trace_of_phases
from optnet.traffic.placement import HostFinder

MATRIX_COLUMNS = ("source", "destination", "weight")
TRACE_COLUMNS = ("id", "source", "destination", "flits", "after", "time", "delay")
_NUMBER = r"[-+\d.,eE]+"
_SIMAI_WORKLOAD = re.compile(r"\s*\w+\s+model_parallel_NPU_group:")
_NAMES = re.compile(r"[^\s,;|]+")


def read_csv_traffic(path: Path, finder: HostFinder, units: Units) -> Matrix | Trace:
    """Read a CSV file of traffic: a trace, phases, a list of weighted pairs, or a square matrix.

    The header tells which it is. Phases are returned as a trace that runs them in lockstep.
    """
    if path.stat().st_size <= MAX_TRAFFIC_BYTES:
        check_line_count(path, MAX_MESSAGES)
    text = read_text(path, MAX_TRAFFIC_BYTES)
    if _SIMAI_WORKLOAD.match(text):
        raise InputError(
            f"{path}: this is a workload for SimAI, as AICB writes it, which optnet does not read. "
            "Describe the job with --traffic training:tensor=4,pipeline=2, or give Chakra traces."
        )
    table = find_columns(text, ("source", "destination"), path)
    if table is None:
        flows = np.array(list(_square_flows(text, path, finder)), float).reshape(-1, 3).T
        matrix = Matrix(flows[0].astype(int), flows[1].astype(int), flows[2])
    elif table and "phase" in table.header:
        table.check_known(("phase", "source", "destination"))
        return trace_of_phases(read_phases(table, finder, path), PHASE_FLITS, Waits.LOCKSTEP, units)
    elif table and "flits" in table.header:
        table.check_known(TRACE_COLUMNS)
        return _read_trace(table, finder, path)
    else:
        table.check_known(MATRIX_COLUMNS)
        weights = table.parsed("weight", parse_number, None if "weight" in table.header else 1)
        matrix = Matrix(*finder.ends_in(table), np.array(weights, float))
    if not matrix.weight.any():
        raise InputError(f"{path}: the file holds no traffic. Give a message, or a weight above 0.")
    return matrix


def _has_labels(rows: list[list[str]], place: str) -> bool:
    """Whether the first row and column of a square matrix are labels, and not weights.

    A blank corner may also be the first cell of a blank diagonal. If that leaves the answer in
    doubt, raise an InputError.
    """
    if re.fullmatch(_NUMBER, rows[0][0]):
        return False
    top = rows[0][1 : len(rows)]
    left = [row[0] for row in rows[1:]]
    diagonal = {"".join(row[place : place + 1]) for place, row in enumerate(rows)}
    if diagonal != {""} or not all(re.fullmatch(_NUMBER, cell) for cell in filter(None, top)):
        return True
    may_be_labels = len(set(top)) == len(top) and set(top) == set(left) and all(top)
    if may_be_labels and top != list(map(str, range(len(top)))):
        raise InputError(
            f"{place}: these may be the ranks' numbers, or weights beside a blank diagonal. Write "
            "a word in the corner for the first, or 0 for the second."
        )
    return may_be_labels


def _square_flows(text: str, path: Path, finder: HostFinder) -> Iterator[tuple[int, int, float]]:
    """Yield the source, the destination and the weight of each nonzero cell of a square matrix.

    It has a row for each source and a column for each destination, with or without labels.
    """
    tabs = [line.count("\t") for line in text.split("\n") if line.strip()]
    if set(tabs) == {len(tabs) - 1}:  # Each tab is a border, so an empty cell keeps its place.
        text = text.replace("\t", ";")
    _, split, delimiter = split_table(text, path, lambda _: False)
    # A title fills one cell; a row of the matrix fills more.
    rows = [row for row in split if sum(map(bool, row[1])) > 1]
    width = max(
        (len(delimiter.join(cells).rstrip(delimiter).split(delimiter)) for _, cells in rows),
        default=0,
    )
    labelled = bool(rows) and _has_labels([row for _, row in rows], f"{path}, line {rows[0][0]}")
    if len(rows) != width or width < 2 or (not labelled and width > len(finder.ranks)):
        raise InputError(
            f"{path}: found {len(rows)} rows of {width} cells, and no header. Start with the line "
            f"source,destination,weight, or give a square of at most {len(finder.ranks)} rows."
        )
    top_line, top = rows[0]
    labels = top[1:width] if labelled else map(str, range(width))
    destinations = [finder.find(label, f"{path}, line {top_line}") for label in labels]
    first = 1 if labelled else 0
    for rank, (line, cells) in enumerate(rows[first:]):
        place = f"{path}, line {line}"
        if len(cells) < width:
            raise InputError(f"{place}: {len(cells)} cells, not {width}. Fill in the rest with 0.")
        source = finder.find(cells[0] if labelled else str(rank), place)
        for destination, cell in zip(destinations, cells[first:], strict=False):
            if cell and (weight := parse_number(cell, place)):
                yield source, destination, weight


def _read_trace(table: CsvColumns, finder: HostFinder, path: Path) -> Trace:
    """Build a trace from a table with a row for each message. Refuse circular dependencies."""
    flits, earliest, delay = (
        np.array(table.parsed(column, parse_whole, default), float)
        for column, default in (("flits", None), ("time", 0), ("delay", 0))
    )
    empty = np.flatnonzero(flits == 0)
    if len(empty):
        raise InputError(f"{table.place(empty[0])}: a message of 0 flits. Give it at least 1.")
    source, destination = finder.ends_in(table)
    names = table["id"]
    # A spreadsheet's row of sums can pass for a message.
    if re.search(r"\btotals?\b", names[-1], re.IGNORECASE) and 2 * flits[-1] == flits.sum():
        raise InputError(
            f"{table.place(-1)}: '{names[-1]}' seems to sum the rows above. "
            "Remove the row or, if it is a message, rename it."
        )
    waits = _waits_in_table(table, names)
    circular = circular_waits(waits, len(table))
    if len(circular):
        later, earlier = circular[0]
        raise InputError(
            f"{table.place(later)}: message '{names[later]}' waits for itself, through "
            f"'{names[earlier]}'. Remove one of these dependencies."
        )
    with located(str(path)):
        return trace_of(source, destination, flits, waits, earliest, delay)


def _waits_in_table(table: CsvColumns, names: list[str]) -> Array:
    """Return rows of a message's number and of one that its column `after` names by id."""
    numbers: dict[str, int] = {}
    for number, name in enumerate(names):
        if name and numbers.setdefault(name, number) != number:
            raise InputError(f"{table.place(number)}: the id '{name}' is used twice. Rename one.")
    waits: list[int] = []
    for number, after in enumerate(table["after"]):
        for name in _NAMES.findall(after):
            if name not in numbers:
                raise InputError(
                    f"{table.place(number)}: no message has the id '{name}'. Correct 'after'."
                )
            waits += number, numbers[name]
    return np.array(waits, int).reshape(-1, 2)
