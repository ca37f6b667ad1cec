"""Split a plain graph file into rows of cells, as people, spreadsheets and networkx write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from optnet.errors import InputError
from optnet.files.rows import SPREADSHEET_ERROR, split_table

_HEADER_WORD = re.compile(
    r"(source|src|from|target|destination|dest|dst|to)([ _]?(switch|node))?|(switch|node)[ _]?[ab]",
    re.I,
)
_ATTRIBUTES = re.compile(r"\{.*\}")
_TUPLE = re.compile(r"\([^()\n]*\)")  # networkx names the nodes of a grid like (0, 1)


class Row(NamedTuple):
    line: int
    cells: list[str]
    attributes: str = ""  # the dictionary that networkx writes after a link


class Cells(NamedTuple):
    path: Path
    rows: list[Row]
    header: list[str]  # one that says it is a list of edges, or else empty

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"


def cells_of(path: Path, text: str) -> Cells:
    lines = [re.sub(r"\s#.*", "", line) for line in text.split("\n")]
    attributes = {
        number: found[0]
        for number, line in enumerate(lines, 1)
        if (found := _ATTRIBUTES.search(line))
    }
    lines = [_ATTRIBUTES.sub("", line).strip() for line in lines]
    lines = [_TUPLE.sub(lambda name: name[0].replace(", ", ","), line) for line in lines]
    header, below, _ = split_table("\n".join(lines), path, _is_header)
    rows = [row._replace(attributes=attributes.get(row.line, "")) for row in _rows(below, path)]
    if not rows:
        raise InputError(f"{path}: the file holds no fabric. Check that it was saved whole.")
    return Cells(path, rows, _with_their_units(header or []))


def _with_their_units(headings: list[str]) -> list[str]:
    """Where blanks separate the columns, `length (m)` is split in two."""
    joined: list[str] = []
    for heading in headings:
        if heading.startswith(("(", "[")):
            joined[-1] += f" {heading}"
        else:
            joined.append(heading)
    return joined


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(_HEADER_WORD.fullmatch, cells[:2]))


def _rows(split: Iterator[tuple[int, list[str]]], path: Path) -> Iterator[Row]:
    for line, cells in split:
        while not cells[-1]:
            cells.pop()
        for error in filter(SPREADSHEET_ERROR.fullmatch, cells[:2]):
            raise InputError(
                f"{path}, line {line}: '{error}' is a spreadsheet's error. Write the switch's name."
            )
        yield Row(line, cells)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell) is not None
