"""Read CSV files as spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.files.text import place_in

MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # such as #REF! and #NAME?
_END = "# the end"  # a last line, which only an open quote takes in
_POINTS = re.compile(r"([^\s,]+(?:,[^\s,]+)+)\s+([^\s,]+(?:,[^\s,]+)+)(?:\s|$)")
_STARTS_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")
_DECIMAL_POINT = re.compile(r"\b0\.\d|\d\.(?:\d\d?|\d{4,})\b")  # which groups nothing
_GROUPED = re.compile(r"(?<![\w.,])[1-9]\d{0,2}\.\d{3}(?![\w.,])")


def check_line_count(path: Path, most: int) -> None:
    """Without holding the file in memory."""
    with suppress(OSError), path.open("rb") as file:  # reading it will name the cause
        counts = (block.count(b"\n") for block in iter(lambda: file.read(2**22), b""))
        if any(total > most + MAX_TITLE_ROWS for total in accumulate(counts)):
            raise InputError(f"{path}: more than the limit of {most:,} rows. Use a shorter file.")


class Split(NamedTuple):
    header: list[str] | None
    rows: Iterator[tuple[int, list[str]]]  # those below it, each with its line number
    delimiter: str


@dataclass(frozen=True)
class CsvRow:
    """One row of a CSV file, which knows its place for the sake of messages."""

    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, default: float | None = None) -> float:
        if default is not None and not self[column]:
            return default
        return parse_number(self[column], f"{self.place}, {column}")

    def integer(self, column: str, default: int | None = None) -> int:
        if default is not None and not self[column]:
            return default
        return parse_whole(self[column], f"{self.place}, {column}")


class CsvColumns:
    """A whole table, for files with too many rows to take one by one."""

    def __init__(
        self, header: list[str], rows: Iterable[tuple[int, list[str]]], path: Path
    ) -> None:
        self.header, self._path = header, path
        self._lines, self._rows = list[int](), list[list[str]]()
        for line, cells in rows:
            if len(cells) != len(header):
                _row(f"{path}, line {line}", header, cells)
                cells += [""] * (len(header) - len(cells))
            self._lines.append(line)
            self._rows.append(cells)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: str) -> list[str]:
        if column not in self.header:
            return [""] * len(self)
        return list(map(itemgetter(self.header.index(column)), self._rows))

    def place(self, row: int) -> str:
        return f"{self._path}, line {self._lines[row]}"

    def check_known(self, known: Sequence[str]) -> None:
        """A misspelt or missing heading would otherwise change the result without a word."""
        known, may_be_missing = (*known, "note"), not {*known} <= {*self.header}
        for index, column in enumerate(self.header if self else ()):
            if column and column not in known:
                raise InputError(
                    f"{self._path}: unknown column '{column}'. {suggest(column, known)}"
                )
            cells = [row[index] for row in self._rows] if may_be_missing and not column else []
            if any(cells) and not _counts_rows(index, cells):
                missing = " or ".join(name for name in known if name not in self.header)
                raise InputError(
                    f"{self.place(cells.index(next(filter(None, cells))))}: column {index + 1} has "
                    f"no heading. Name it {missing}."
                )

    def check_none_misnamed(self, needed: Sequence[str], optional: Sequence[str]) -> None:
        """Refuse an unknown column of numbers while an `optional` one is missing, since it may be
        that one under another heading. Other columns are passed over."""
        missing = [column for column in optional if column not in self.header]
        for index, column in enumerate(self.header if missing else ()):
            cells = [row[index] for row in self._rows]
            if column in (*needed, *optional, "note") or _counts_rows(index, cells):
                continue
            if 2 * sum(map(bool, map(_STARTS_A_NUMBER.match, cells))) > sum(map(bool, cells)):
                heading = f"the unknown heading '{column}'" if column else "no heading"
                raise InputError(
                    f"{self._path}: column {index + 1} has numbers, and {heading}. Name it "
                    f"{' or '.join(missing)}, or note if it does not count."
                )

    def rows(self) -> Iterator[CsvRow]:
        for number, cells in enumerate(self._rows):
            yield _row(self.place(number), self.header, cells)

    def parsed(
        self,
        column: str,
        parse: Callable[[str, str], float],
        default: float | None = None,
        *,
        by_line: bool = False,
    ) -> list[float]:
        """`parse` takes a cell and its place. It sees each distinct cell once."""
        cells = self[column]
        values: dict[str, float] = {} if default is None else {"": default}
        for cell in cells:
            if cell not in values:
                try:
                    values[cell] = parse(cell, "")
                except InputError:
                    line = self.place(cells.index(cell))
                    parse(cell, line if by_line else f"{line}, {column}")
        return list(map(values.__getitem__, cells))


def _counts_rows(index: int, cells: list[str]) -> bool:
    """Whether a column only numbers the rows, as the first one does that pandas writes."""
    numberings = (list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return index == 0 and cells in numberings


def parse_whole(text: str, place: str) -> int:
    value = parse_number(text, place)
    if value != int(value):
        raise InputError(f"{place}: '{text}' must be a whole number.")
    return int(value)


def parse_number(text: str, place: str) -> float:
    """A finite number, zero or more. A decimal comma counts unless it could group thousands."""
    grouped = "," in text and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
    with_point = text if grouped else text.replace(",", ".")
    try:
        value = float(with_point)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(
            f"{place}: cannot read '{text}'. Write a number of zero or more, such as 1500 or 1.5, "
            "with no unit and no thousands separator."
        )
    return value


def is_comment(text: str) -> bool:
    """A spreadsheet's error is none: its row must not vanish unnoticed."""
    return text.startswith("#") and not SPREADSHEET_ERROR.fullmatch(text)


def _split(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is neither empty nor a comment."""
    text = text.replace("\t", " ") if delimiter == " " else text
    lines, last = chain(io.StringIO(text), [_END]), 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if reader.line_num > last + 1:
                _check_quotes(row, delimiter, f"{path}, line {last + 1}")
            last = reader.line_num
            cells = list(map(str.strip, row))
            if any(cells) and not is_comment(cells[0]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def _check_quotes(row: list[str], delimiter: str, place: str) -> None:
    """A cell may have several lines, but an open quote must not swallow the rows below it."""
    inner = (line for cell in row for line in cell.split("\n")[1:])
    holds_a_row = len(row) > 1 and any(line.count(delimiter) >= len(row) - 1 for line in inner)
    if holds_a_row or row[-1].endswith(_END):
        raise InputError(f"{place}: a quote is not closed on this line. Close it, or remove it.")


def split_table(text: str, path: Path, is_header: Callable[[list[str]], bool]) -> Split:
    """The one guess of a file's separator: that which shows its header, or else its last row's."""
    for delimiter in (*DELIMITERS, " "):
        rows = _split(text, delimiter, path)
        for _, cells in islice(rows, MAX_TITLE_ROWS):
            if is_header(cells):
                return Split(cells, rows, delimiter)
    lines = (line for line in map(str.strip, text.split("\n")) if line and not is_comment(line))
    delimiter = _by_last_row(list(lines))
    return Split(None, _split(text, delimiter, path), delimiter)


def _by_last_row(lines: list[str]) -> str:
    """By the last line that has one: a title may have any, and a lone name has none."""
    last = next((line for line in reversed(lines) if re.search(r"[\s;,|]", line)), "")
    points = _POINTS.match(last)
    if points and points[1].count(",") == points[2].count(",") and not re.search('[;|"]', last):
        return " "
    if " " not in last and all(_POINTS.match(line) or " " not in line for line in lines):
        last = next((line.replace(",", "") for line in lines if " " in line), last)
    delimiter = next((mark for mark in "\t;,|" if mark in last), " ")
    return " " if delimiter == "\t" and " " not in last else delimiter


def find_table(text: str, columns: Sequence[str], path: Path) -> Iterator[CsvRow] | None:
    """The rows below the first header that names all of `columns`, or None without one."""
    found = _find_header(text, columns, path)
    return found and (_row(f"{path}, line {line}", found[0], cells) for line, cells in found[1])


def find_columns(text: str, columns: Sequence[str], path: Path) -> CsvColumns | None:
    found = _find_header(text, columns, path)
    return found and CsvColumns(*found, path)


def _find_header(
    text: str, columns: Sequence[str], path: Path
) -> tuple[list[str], Iterator[tuple[int, list[str]]]] | None:
    def plain(cells: list[str]) -> list[str]:
        return [re.sub(r"[\s_-]+", "_", cell.lower()) for cell in cells]

    header, rows, delimiter = split_table(text, path, lambda row: {*columns} <= {*plain(row)})
    if header is None:
        return None
    check_one_decimal_mark(text, delimiter, path)
    for column, count in Counter(plain(header)).items():
        if count > 1 and column not in ("", "note"):
            raise InputError(f"{path}: {count} columns are headed '{column}'. Keep one.")
    return plain(header), rows


def check_one_decimal_mark(text: str, delimiter: str, path: Path) -> None:
    """A point may group thousands beside decimal commas, or where semicolons suggest those."""
    if delimiter == "," or not (found := _GROUPED.search(text)):
        return
    has_commas = re.search(r"\d,\d", text)
    if has_commas or (delimiter == ";" and not _DECIMAL_POINT.search(text)):
        raise InputError(
            f"{place_in(path, text, found.start())}: '{found[0]}' could mean two things, since "
            f"the file has {'decimal commas' if has_commas else 'semicolons'}. Write it with no "
            "thousands separator, or with a fourth decimal."
        )


def _row(place: str, header: list[str], cells: list[str]) -> CsvRow:
    if any(cells[len(header) :]):
        raise InputError(
            f"{place}: {len(cells)} cells under a header of {len(header)}. "
            "Put quotes around a cell that holds the separator."
        )
    return CsvRow(place, dict(zip(header, cells, strict=False)))
