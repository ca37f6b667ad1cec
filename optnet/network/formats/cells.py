"""Split a plain graph file into rows of cells, as people, spreadsheets and networkx write it."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from optnet.errors import InputError
from optnet.files.rows import MAX_TITLE_ROWS, SPREADSHEET_ERROR, is_comment, split_rows

_HEADER_WORD = re.compile(
    r"(source|src|from|target|destination|dest|dst|to)([ _]?(switch|node))?|(switch|node)[ _]?[ab]",
    re.I,
)
_TUPLE = re.compile(r"\([^()\n]*\)")  # networkx names the nodes of a grid like (0, 1)
_POINTS = re.compile(r"([^\s,]+(?:,[^\s,]+)+)\s+([^\s,]+(?:,[^\s,]+)+)(?:\s|$)")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Cells(NamedTuple):
    path: Path
    rows: list[Row]
    has_header: bool  # one that says it is a list of edges

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"


def cells_of(path: Path, text: str) -> Cells:
    lines = [re.sub(r"\s#.*|\{.*\}", "", line).strip() for line in text.split("\n")]
    lines = [_TUPLE.sub(lambda name: name[0].replace(", ", ","), line) for line in lines]
    delimiter = _delimiter([line for line in lines if line and not is_comment(line)])
    text = "\n".join(lines).replace("\t", " " if delimiter == " " else "\t")
    top = islice(split_rows(text, delimiter, path), MAX_TITLE_ROWS)
    headers = (n for n, row in top if len(row) > 1 and all(map(_HEADER_WORD.fullmatch, row[:2])))
    header_line = next(headers, 0)
    rows = [row for row in _rows(text, delimiter, path) if row.line > header_line]
    if not rows:
        raise InputError(f"{path}: the file holds no fabric. Check that it was saved whole.")
    return Cells(path, rows, header_line > 0)


def _delimiter(lines: list[str]) -> str:
    """By the last line that has one: a title may have any, and a lone name has none."""
    last = next((line for line in reversed(lines) if re.search(r"[\s;,|]", line)), "")
    points = _POINTS.match(last)
    if points and points[1].count(",") == points[2].count(",") and not re.search('[;|"]', last):
        return " "
    if " " not in last and all(_POINTS.match(line) or " " not in line for line in lines):
        last = next((line.replace(",", "") for line in lines if " " in line), last)
    delimiter = next((mark for mark in "\t;,|" if mark in last), " ")
    return " " if delimiter == "\t" and " " not in last else delimiter


def _rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    for line, cells in split_rows(text, delimiter, path):
        while not cells[-1]:
            cells.pop()
        for error in filter(SPREADSHEET_ERROR.fullmatch, cells[:2]):
            raise InputError(
                f"{path}, line {line}: '{error}' is a spreadsheet's error. Write the switch's name."
            )
        yield Row(line, cells)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell) is not None
