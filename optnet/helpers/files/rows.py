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
    """Refuse a file with more than about `most` rows, without holding it in memory."""
    with suppress(OSError), path.open("rb") as file:  # reading it will name the cause
        counts = (block.count(b"\n") for block in iter(lambda: file.read(2**22), b""))
        if any(total > most + MAX_TITLE_ROWS for total in accumulate(counts)):
            raise InputError(f"{path}: more than the limit of {most:,} rows. Use a shorter file.")


class SplitTable(NamedTuple):
    """A text cut into cells: its header, if one was found, its rows and its separator."""

    header: list[str] | None
    rows: Iterator[tuple[int, list[str]]]  # those below it, each with its line number
    delimiter: str


@dataclass(frozen=True)
class CsvRow:
    """One row of a CSV file, which knows its place for the sake of messages."""

    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """Return the cell in that column, or "" if the row has none."""
        return self.cells.get(column, "")

    def number(self, column: str, default: float | None = None) -> float:
        """Read a column's cell as a number of zero or more. An empty cell gives `default`, if there
        is one."""
        if default is not None and not self[column]:
            return default
        return parse_number(self[column], f"{self.place}, {column}")

    def integer(self, column: str, default: int | None = None) -> int:
        """Read a column's cell as a whole number of zero or more. An empty cell gives `default`, if
        there is one."""
        if default is not None and not self[column]:
            return default
        return parse_whole(self[column], f"{self.place}, {column}")


class CsvColumns:
    """A whole CSV table that is read a column at a time, for files with too many rows to take one
    by one."""

    def __init__(
        self, header: list[str], rows: Iterable[tuple[int, list[str]]], path: Path
    ) -> None:
        self.header, self._path = header, path
        self._lines = list[int]()
        self._rows = list[list[str]]()
        for line, cells in rows:
            if len(cells) != len(header):
                _checked_row(f"{path}, line {line}", header, cells)
                cells += [""] * (len(header) - len(cells))
            self._lines.append(line)
            self._rows.append(cells)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: str) -> list[str]:
        """Return a column's cells, which are all empty if the table lacks that column."""
        if column not in self.header:
            return [""] * len(self)
        return list(map(itemgetter(self.header.index(column)), self._rows))

    def place(self, row: int) -> str:
        """Return the file and line of a row, for a message."""
        return f"{self._path}, line {self._lines[row]}"

    def check_known(self, known: Sequence[str]) -> None:
        """Refuse a column with an unknown heading, or a filled one with no heading while a known
        column is missing.

        A misspelt or missing heading would otherwise change the result without a word.
        """
        if not self._rows:
            return
        is_any_missing = any(name not in self.header for name in known)
        known = (*known, "note")
        for index, column in enumerate(self.header):
            if column and column not in known:
                raise InputError(
                    f"{self._path}: unknown column '{column}'. {suggest(column, known)}"
                )
            if column or not is_any_missing:
                continue
            cells = [row[index] for row in self._rows]
            if any(cells) and not _is_row_numbering(index, cells):
                first_filled = next(row for row, cell in enumerate(cells) if cell)
                missing = " or ".join(name for name in known if name not in self.header)
                raise InputError(
                    f"{self.place(first_filled)}: column {index + 1} has no heading. "
                    f"Name it {missing}."
                )

    def check_none_misnamed(self, needed: Sequence[str], optional: Sequence[str]) -> None:
        """Refuse an unknown column of numbers while an `optional` one is missing, since it may be
        that one under another heading. Other columns are passed over."""
        missing = [column for column in optional if column not in self.header]
        if not missing:
            return
        for index, column in enumerate(self.header):
            cells = [row[index] for row in self._rows]
            if column in (*needed, *optional, "note") or _is_row_numbering(index, cells):
                continue
            filled = [cell for cell in cells if cell]
            numeric = [cell for cell in filled if _STARTS_A_NUMBER.match(cell)]
            if 2 * len(numeric) > len(filled):
                heading = f"the unknown heading '{column}'" if column else "no heading"
                raise InputError(
                    f"{self._path}: column {index + 1} has numbers, and {heading}. Name it "
                    f"{' or '.join(missing)}, or note if it does not count."
                )

    def rows(self) -> Iterator[CsvRow]:
        for number, cells in enumerate(self._rows):
            yield _checked_row(self.place(number), self.header, cells)

    def parsed(
        self,
        column: str,
        parse: Callable[[str, str], float],
        default: float | None = None,
        *,
        by_line: bool = False,
    ) -> list[float]:
        """Convert each cell of a column to a number with `parse(cell, place)`, which sees each
        distinct cell once.

        Empty cells give `default`, if there is one. A message names the line and the column, or
        with `by_line` the line alone.
        """
        cells = self[column]
        values: dict[str, float] = {} if default is None else {"": default}
        for cell in cells:
            if cell not in values:
                try:
                    values[cell] = parse(cell, "")
                except InputError:  # It fails again below, with the place in its message.
                    line = self.place(cells.index(cell))
                    parse(cell, line if by_line else f"{line}, {column}")
        return list(map(values.__getitem__, cells))


def _is_row_numbering(index: int, cells: list[str]) -> bool:
    """Tell whether a column only numbers the rows, as the first one does that pandas writes."""
    numberings = (list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return index == 0 and cells in numberings


def parse_whole(text: str, place: str) -> int:
    """Read a cell as a whole number of zero or more. A message starts with `place`."""
    value = parse_number(text, place)
    if value != int(value):
        raise InputError(f"{place}: '{text}' must be a whole number.")
    return int(value)


def parse_number(text: str, place: str) -> float:
    """Read a cell as a finite number of zero or more. A decimal comma counts unless it could group
    thousands."""
    grouped = "," in text and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) is not None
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
    """Tell whether a text starts with # and so is a comment. A spreadsheet's error such as #N/A is
    not, since its row must not vanish unnoticed."""
    return text.startswith("#") and not SPREADSHEET_ERROR.fullmatch(text)


def _split(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each row that is neither empty nor a comment."""
    text = text.replace("\t", " ") if delimiter == " " else text
    lines = chain(io.StringIO(text), [_END])
    last = 0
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
    """Refuse a row of several lines if an open quote has swallowed the rows below it. A quoted cell
    may rightly have several lines."""
    inner = (line for cell in row for line in cell.split("\n")[1:])
    holds_a_row = len(row) > 1 and any(line.count(delimiter) >= len(row) - 1 for line in inner)
    if holds_a_row or row[-1].endswith(_END):
        raise InputError(f"{place}: a quote is not closed on this line. Close it, or remove it.")


def split_table(text: str, path: Path, is_header: Callable[[list[str]], bool]) -> SplitTable:
    """Guess a file's separator, and cut the text into a header and rows.

    The separator is the first under which one of the top rows passes `is_header`. If none does,
    there is no header, and the last row decides.
    """
    for delimiter in (*DELIMITERS, " "):
        rows = _split(text, delimiter, path)
        for _, cells in islice(rows, MAX_TITLE_ROWS):
            if is_header(cells):
                return SplitTable(cells, rows, delimiter)
    lines = (line for line in map(str.strip, text.split("\n")) if line and not is_comment(line))
    delimiter = _guess_delimiter(list(lines))
    return SplitTable(None, _split(text, delimiter, path), delimiter)


def _guess_delimiter(lines: list[str]) -> str:
    """Guess the separator of a file without a header, from the last line that has any. A title may
    have any separator, and a lone name has none."""
    last = next((line for line in reversed(lines) if re.search(r"[\s;,|]", line)), "")
    points = _POINTS.match(last)
    if points and points[1].count(",") == points[2].count(",") and not re.search('[;|"]', last):
        return " "
    if " " not in last and all(_POINTS.match(line) or " " not in line for line in lines):
        last = next((line.replace(",", "") for line in lines if " " in line), last)
    delimiter = next((mark for mark in "\t;,|" if mark in last), " ")
    return " " if delimiter == "\t" and " " not in last else delimiter


def find_table(text: str, columns: Sequence[str], path: Path) -> Iterator[CsvRow] | None:
    """Return the rows below the first header that names all of `columns`, or None if there is no
    such header."""
    found = _find_header(text, columns, path)
    if found is None:
        return None
    header, rows = found
    return (_checked_row(f"{path}, line {line}", header, cells) for line, cells in rows)


def find_columns(text: str, columns: Sequence[str], path: Path) -> CsvColumns | None:
    """Return the table below the first header that names all of `columns`, to be read by column, or
    None if there is no such header."""
    found = _find_header(text, columns, path)
    return None if found is None else CsvColumns(*found, path)


def _find_header(
    text: str, columns: Sequence[str], path: Path
) -> tuple[list[str], Iterator[tuple[int, list[str]]]] | None:
    """Find the first row that names all of `columns`. Return its headings in their plain spelling
    and the numbered rows below it, or None."""

    def plain(cells: list[str]) -> list[str]:
        """Return the headings in lower case, with underscores between words."""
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
    """Refuse a number such as 1.500 in a file with decimal commas, or with semicolons that suggest
    those. Its point may group thousands there."""
    if delimiter == "," or not (found := _GROUPED.search(text)):
        return
    has_commas = re.search(r"\d,\d", text)
    if has_commas or (delimiter == ";" and not _DECIMAL_POINT.search(text)):
        raise InputError(
            f"{place_in(path, text, found.start())}: '{found[0]}' could mean two things, since "
            f"the file has {'decimal commas' if has_commas else 'semicolons'}. Write it with no "
            "thousands separator, or with a fourth decimal."
        )


def _checked_row(place: str, header: list[str], cells: list[str]) -> CsvRow:
    """Pair a row's cells with the headings. A row with filled cells beyond the header is
    refused."""
    if any(cells[len(header) :]):
        raise InputError(
            f"{place}: {len(cells)} cells under a header of {len(header)}. "
            "Put quotes around a cell that holds the separator."
        )
    return CsvRow(place, dict(zip(header, cells, strict=False)))
