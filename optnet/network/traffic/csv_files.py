"""Traffic matrices and message traces in CSV files."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.compiled import Array
from optnet.errors import InputError, located, suggest
from optnet.files.rows import (
    DELIMITERS,
    Row,
    check_line_count,
    find_table,
    parse_number,
    split_rows,
)
from optnet.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.traffic.model import (
    MAX_MESSAGES,
    Trace,
    Traffic,
    pattern_of_flows,
    trace_of,
)
from optnet.network.traffic.phases import PHASE_FLITS, read_phases, trace_of_phases
from optnet.network.traffic.placement import HostFinder

MAX_TRAFFIC_BYTES = 2**30
MATRIX_COLUMNS = ("source", "destination", "weight")
TRACE_COLUMNS = ("id", "source", "destination", "flits", "after", "time", "delay")


def read_traffic(path: Path, fabric: Fabric, hosts: Array) -> Traffic:
    if path.stat().st_size <= MAX_TRAFFIC_BYTES:
        check_line_count(path, MAX_MESSAGES)
    text = read_text(path, MAX_TRAFFIC_BYTES)
    finder = HostFinder(fabric, hosts)
    rows = find_table(text, ("source", "destination"), path)
    if rows is None:
        flows = list(_square_flows(text, path, finder))
    elif (first := next(rows, None)) is None:
        flows = []
    elif "phase" in first.cells:
        _check_columns(first, ("phase", "source", "destination"), path)
        phases = read_phases(chain([first], rows), finder, path)
        return trace_of_phases(phases, fabric.host_count, PHASE_FLITS, lockstep=True)
    elif "flits" in first.cells:
        _check_columns(first, TRACE_COLUMNS, path)
        return _read_trace(list(chain([first], rows)), finder, path)
    else:
        _check_columns(first, MATRIX_COLUMNS, path)
        weighted = "weight" in first.cells
        flows = [
            (*_ends(row, finder), row.number("weight") if weighted else 1.0)
            for row in chain([first], rows)
        ]
    source, destination, weight = np.array(flows, float).reshape(-1, 3).T
    if not weight.any():
        raise InputError(f"{path}: the file holds no traffic. Give a message, or a weight above 0.")
    return pattern_of_flows(
        fabric, source.astype(int), destination.astype(int), weight / weight.max()
    )


def _check_columns(row: Row, known: tuple[str, ...], path: Path) -> None:
    """A misspelt column would otherwise change the result without a word."""
    for column in row.cells:
        if column and column not in (*known, "note"):
            raise InputError(
                f"{path}: unknown column '{column}'. {suggest(column, (*known, 'note'))}"
            )


def _ends(row: Row, finder: HostFinder) -> tuple[int, int]:
    return finder.find(row["source"], row.place), finder.find(row["destination"], row.place)


def _square_flows(text: str, path: Path, finder: HostFinder) -> Iterator[tuple[int, int, float]]:
    """A row for each source and a column for each destination, with or without labels."""
    last_line = text.rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in reversed(DELIMITERS) if mark in last_line), " ")
    # A title fills one cell; a row of the matrix fills more.
    rows = [row for row in split_rows(text, delimiter, path) if sum(map(bool, row[1])) > 1]
    width = max(
        (len(delimiter.join(cells).rstrip(delimiter).split(delimiter)) for _, cells in rows),
        default=0,
    )
    labelled = bool(rows) and not re.fullmatch(r"[-+\d.,eE]+", rows[0][1][0])
    if len(rows) != width or width < 2 or (not labelled and width > len(finder.ranks)):
        raise InputError(
            f"{path}: found {len(rows)} rows of {width} cells, and no header. Start with the line "
            f"source,destination,weight, or give a square of at most {len(finder.ranks)} rows."
        )
    top_line, top = rows[0]
    labels = top[1:width] if labelled else map(str, range(width))
    destinations = [finder.find(label, f"{path}, line {top_line}") for label in labels]
    for rank, (line, cells) in enumerate(rows[labelled:]):
        place = f"{path}, line {line}"
        if len(cells) < width:
            raise InputError(f"{place}: {len(cells)} cells, not {width}. Fill in the rest with 0.")
        source = finder.find(cells[0] if labelled else str(rank), place)
        for destination, cell in zip(destinations, cells[labelled:], strict=False):
            if cell and (weight := parse_number(cell, place)):
                yield source, destination, weight


def _read_trace(rows: list[Row], finder: HostFinder, path: Path) -> Trace:
    numbers: dict[str, int] = {}
    for number, row in enumerate(rows):
        if row["id"] and numbers.setdefault(row["id"], number) != number:
            raise InputError(f"{row.place}: the id '{row['id']}' is used twice. Rename one.")
    messages, waits = [], []
    for number, row in enumerate(rows):
        if row.integer("flits") == 0:
            raise InputError(f"{row.place}: a message of 0 flits. Give it at least 1.")
        times = row.integer("time", 0), row.integer("delay", 0)
        messages.append((*_ends(row, finder), row.integer("flits"), *times))
        for name in re.findall(r"[^\s,;|]+", row["after"]):
            if name not in numbers:
                raise InputError(f"{row.place}: no message has the id '{name}'. Correct 'after'.")
            waits.append((number, numbers[name]))
    _check_no_total(rows)
    pairs = np.array(waits, int).reshape(-1, 2)
    _check_acyclic(pairs, rows)
    source, destination, flits, earliest, delay = np.array(messages, float).T
    with located(str(path)):
        return trace_of(source, destination, flits, pairs, earliest, delay)


def _check_no_total(rows: list[Row]) -> None:
    """A spreadsheet's row of sums can pass for a message."""
    *others, last = rows
    named = re.search(r"\btotals?\b", last["id"], re.IGNORECASE)
    if named and last.integer("flits") == sum(row.integer("flits") for row in others):
        raise InputError(
            f"{last.place}: '{last['id']}' seems to sum the rows above. "
            "Remove the row or, if it is a message, rename it."
        )


def _check_acyclic(waits: Array, rows: list[Row]) -> None:
    graph = csr_array((np.ones(len(waits)), tuple(waits.T)), shape=(len(rows),) * 2)
    _, part = csgraph.connected_components(graph, connection="strong")
    circular = waits[part[waits[:, 0]] == part[waits[:, 1]]]
    if len(circular):
        row = rows[circular[0, 0]]
        raise InputError(
            f"{row.place}: message '{row['id']}' waits for itself, through "
            f"'{rows[circular[0, 1]]['id']}'. Remove one of these dependencies."
        )
