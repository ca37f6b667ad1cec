"""Split a plain graph file into rows of cells, as people, spreadsheets and networkx write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import SPREADSHEET_ERROR, check_one_decimal_mark, split_table
from optnet.network.delays import names_a_delay

_HEADER_WORD = re.compile(
    r"(source|src|from|target|destination|dest|dst|to)([ _]?(switch|node))?|(switch|node)[ _]?[ab]",
    re.I,
)
RATE_HEADING = re.compile(
    r"(?:ib|link)?[\W_]*(?:speed|rate|bandwidth|capacity)(?:[\W_]+([\w/]+))?\W*", re.I
)
CABLES_HEADING = re.compile(r"cables|links|count|parallel|multiplicity", re.I)
REMARK_HEADINGS = ("note", "label")
_ATTRIBUTES = re.compile(r"\{.*\}")
_TUPLE = re.compile(r"\([^()\n]*\)")  # networkx names the nodes of a grid like (0, 1)


class CellRow(NamedTuple):
    """One line of a plain graph file, with its number and its cells."""

    line: int
    cells: list[str]
    attributes: str = ""  # the dictionary that networkx writes after a link


class Cells(NamedTuple):
    """A plain graph file, split into rows of cells."""

    path: Path
    rows: list[CellRow]
    header: list[str]  # the headings of an edge list, or empty if there are none

    def place(self, row: CellRow) -> str:
        """Return the file and the line of a row, for messages."""
        return f"{self.path}, line {row.line}"


def cells_of(path: Path, text: str) -> Cells:
    """Split a file's text into a header and rows of cells, without its comments.

    Under a header, the columns of a link's two switches are moved to the front.
    """
    lines = [re.sub(r"\s#.*", "", line) for line in text.split("\n")]
    attributes = {
        number: found[0]
        for number, line in enumerate(lines, 1)
        if (found := _ATTRIBUTES.search(line))
    }
    lines = [_ATTRIBUTES.sub("", line).strip() for line in lines]
    lines = [_TUPLE.sub(lambda name: name[0].replace(", ", ","), line) for line in lines]
    header, below, delimiter = split_table("\n".join(lines), path, _is_header)
    header = _with_their_units(header or [])
    if any(map(_names_a_figure, header)):
        check_one_decimal_mark("\n".join(lines), delimiter, path)
        ends = [n for n, heading in enumerate(header) if _HEADER_WORD.fullmatch(heading)][:2]
        header = _ends_first(header, ends)
        below = ((line, _ends_first(cells, ends)) for line, cells in below)
    rows = [
        row._replace(attributes=attributes.get(row.line, "")) for row in _trimmed_rows(below, path)
    ]
    if not rows:
        raise InputError(f"{path}: the file holds no fabric. Check that it was saved whole.")
    return Cells(path, rows, header)


def _ends_first(cells: list[str], ends: list[int]) -> list[str]:
    """Return a row's cells with those of the link's two switches, the columns `ends`, first."""
    filled = cells + [""] * (max(ends) + 1 - len(cells))
    return [filled[n] for n in ends] + [cell for n, cell in enumerate(filled) if n not in ends]


def _with_their_units(headings: list[str]) -> list[str]:
    """Return the headings, with each unit in brackets joined to the heading before it.

    Where blanks separate the columns, `length (m)` has been split in two.
    """
    joined: list[str] = []
    for heading in headings:
        if joined and heading.startswith(("(", "[")):
            joined[-1] += f" {heading}"
        else:
            joined.append(heading)
    return joined


def _is_header(cells: list[str]) -> bool:
    """Whether these cells are the header of an edge list, with headings for a link's two ends.

    The two must come first, unless all the other headings are known ones.
    """
    others = [cell for cell in cells if not _HEADER_WORD.fullmatch(cell)]
    if len(cells) - len(others) == 2 and all(map(_names_a_figure, others)):
        return True
    return len(cells) > 1 and all(map(_HEADER_WORD.fullmatch, cells[:2]))


def _names_a_figure(heading: str) -> bool:
    """Whether a heading names a link's delay, length, rate or number of cables."""
    is_rate_or_cables = RATE_HEADING.fullmatch(heading) or CABLES_HEADING.fullmatch(heading)
    return names_a_delay(heading) or bool(is_rate_or_cables)


def _trimmed_rows(split: Iterator[tuple[int, list[str]]], path: Path) -> Iterator[CellRow]:
    """Yield the rows without empty cells at their ends. Refuse a spreadsheet's error as a name."""
    for line, cells in split:
        while not cells[-1]:
            cells.pop()
        for error in filter(SPREADSHEET_ERROR.fullmatch, cells[:2]):
            raise InputError(
                f"{path}, line {line}: '{error}' is a spreadsheet's error. Write the switch's name."
            )
        yield CellRow(line, cells)


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with a decimal point or a decimal comma."""
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell) is not None
