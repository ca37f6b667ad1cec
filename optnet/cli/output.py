"""What a command answers: its exit status, tables, JSON, notes and progress."""

import json
import math
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

NEGATIVE_ANSWER = 1
BAD_INPUT = 2
INTERRUPTED = 130


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(_without_nan(content)))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns: nothing is cut to fit a terminal, and names are never read as markup."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function that shows a text and a share done, on standard error.

    Meanwhile SIGTERM, which batch systems send at a time limit, acts as Ctrl-C does.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    last_tenth = -1
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    bar = Progress(*columns, console=console, transient=True)
    with bar if console.is_terminal else nullcontext():
        task = bar.add_task("", total=1)

        def show(text: str, share: float) -> None:
            nonlocal last_tenth
            bar.update(task, description=text, completed=share * 0.999)  # at 1 its clock stops
            if not console.is_terminal and int(10 * share) > last_tenth:
                last_tenth = int(10 * share)
                print(f"{share:4.0%} {text}", file=sys.stderr)

        try:
            yield show
        finally:
            signal.signal(signal.SIGTERM, before)
