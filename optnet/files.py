"""Reading users' text and CSV files, and writing results without tearing them."""

import csv
import hashlib
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any

from optnet.errors import InputError, StorageError

MAX_FILE_BYTES = 4 * 2**30
MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # such as #REF! and #NAME?

_inputs: ContextVar[dict[Path, str] | None] = ContextVar("inputs", default=None)


@contextmanager
def noting_inputs() -> Iterator[dict[Path, str]]:
    """Yields the digests of the files that are read meanwhile."""
    digests: dict[Path, str] = {}
    before = _inputs.set(digests)
    try:
        yield digests
    finally:
        _inputs.reset(before)


def note_input(path: Path) -> None:
    digests = _inputs.get()
    if digests is not None and path.resolve() not in digests:
        digests[path.resolve()] = digest_of(path)


def digest_of(path: Path) -> str:
    """Empty for a file that is gone."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_line_count(path: Path, most: int) -> None:
    """Without holding the file in memory."""
    with suppress(OSError), path.open("rb") as file:  # reading it will name the cause
        counts = (block.count(b"\n") for block in iter(lambda: file.read(2**22), b""))
        if any(total > most + MAX_TITLE_ROWS for total in accumulate(counts)):
            raise InputError(f"{path}: more than the limit of {most:,} rows. Use a shorter file.")


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: larger than the limit of {max_bytes >> 20:,} MiB for this kind of file. "
                "Check that it is the right file."
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as plain text in UTF-8.")
    note_input(path)
    return text


@dataclass(frozen=True)
class Row:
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
        value = self.number(column, default)
        if value != int(value):
            raise InputError(f"{self.place}, {column}: '{self[column]}' must be a whole number.")
        return int(value)


def parse_number(text: str, place: str) -> float:
    """A finite number, zero or more. A decimal comma counts unless it could group thousands."""
    grouped = re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)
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


def split_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is neither empty nor a comment."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not is_comment(cells[0]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def find_table(text: str, columns: Sequence[str], path: Path) -> Iterator[Row] | None:
    """The rows below the first header that names all of `columns`, or None without one."""
    for delimiter in DELIMITERS:
        rows = split_rows(text, delimiter, path)
        for _, (_, cells) in zip(range(MAX_TITLE_ROWS), rows, strict=False):
            header = [re.sub(r"[\s_-]+", "_", cell.lower()) for cell in cells]
            if set(columns) <= set(header):
                return (_row(f"{path}, line {line}", header, cells) for line, cells in rows)
    return None


def _row(place: str, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise InputError(
            f"{place}: {len(cells)} cells under a header of {len(header)}. "
            "Put quotes around a cell that holds the separator."
        )
    return Row(place, dict(zip(header, cells, strict=False)))


@contextmanager
def replacing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Write a file beside `path` and move it into place, so that readers never see half."""
    partial = path.with_name(path.name + ".partial")
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open(mode, **text) as file:  # type: ignore[call-overload]
            yield file
        partial.replace(path)
    except OSError as error:
        raise StorageError(
            f"{path}: cannot be written ({error.strerror}). Make room, or choose another place."
        ) from None
    finally:
        if partial.is_file():
            partial.unlink()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        csv.writer(file).writerows(map(_for_spreadsheet, row) for row in chain([header], rows))


def _for_spreadsheet(cell: object) -> object:
    """Keep a name from running as a formula, and leave a missing figure empty."""
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + cell
    return cell
