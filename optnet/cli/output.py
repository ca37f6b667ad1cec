"""What a command answers: its exit status, tables, JSON and notes."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from optnet.helpers.terminal import printable

NEGATIVE_ANSWER = 1
BAD_INPUT = 2
INTERRUPTED = 130
WIDEST_TABLE = 120  # characters


class _PrintableStream:
    """Wraps a text stream, so that control codes and unencodable characters are made harmless."""

    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        encoding = self.unfiltered.encoding or "utf-8"
        self.unfiltered.write(printable(text).encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def printing_text_only() -> Iterator[None]:
    """Keep control codes out of all that is printed meanwhile.

    Names, notes and errors come from other people's files and programs, and none of them may act on
    the terminal.
    """
    output: Any = _PrintableStream(sys.stdout)
    errors: Any = _PrintableStream(sys.stderr)
    with redirect_stdout(output), redirect_stderr(errors):
        yield


def terminal() -> TextIO:
    """Return the unfiltered standard error, for a progress bar that needs its control codes."""
    return getattr(sys.stderr, "unfiltered", sys.stderr)


def print_json(content: dict[str, Any]) -> None:
    """Print one JSON object, with null in place of NaN."""
    print(json.dumps(_without_nan(content)))


def _without_nan(value: Any) -> Any:
    """Return `value` with None in place of each NaN in its lists and dictionaries."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def print_first(lines: Iterable[str], as_json: bool) -> None:
    """Print warnings that outweigh all figures. Beside JSON they go to standard error."""
    for line in lines:
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error."""
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned plain columns. Nothing is cut to fit, and names are never read as markup."""
    lines = [list(map(printable, line)) for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())


def print_wide_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table in parts that fit a terminal, each with the first column and some others."""
    names, *columns = zip(header, *rows, strict=True)
    parts: list[list[Sequence[str]]] = [[names]]
    for column in columns:
        width = sum(max(map(len, one)) + 2 for one in (*parts[-1], column))
        if width > WIDEST_TABLE and len(parts[-1]) > 1:
            parts.append([names])
        parts[-1].append(column)
    for part in parts:
        if part is not parts[0]:
            print()
        own_header, *own_rows = zip(*part, strict=True)
        if part is not parts[0]:
            own_rows = [row for row in own_rows if set(row[1:]) - {"", "-"}]
        print_table(own_header, [row for row in own_rows if any(row)])
