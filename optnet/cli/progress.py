"""What a command shows on standard error while it works."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from optnet.cli.output import terminal
from optnet.helpers.compiling.progress import compiling_shown_by
from optnet.helpers.terminal import printable

SECONDS_BETWEEN_LINES = 4  # on compiling, in a log


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that shows a text and a share done. A log gets a line for each tenth.

    Meanwhile SIGTERM, which batch systems send at a time limit, acts as Ctrl-C does.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(file=terminal())
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task("", total=1)
    last_tenth = -1
    last_line = 0.0

    def show(text: str, share: float) -> None:
        nonlocal last_tenth
        # The bar's clock would stop at 1.
        bar.update(task, description=printable(text), completed=share * 0.999)
        if not console.is_terminal and int(10 * share) > last_tenth:
            last_tenth = int(10 * share)
            print(f"{share:4.0%} {text}", file=sys.stderr)

    @contextmanager
    def show_compiling(text: str) -> Iterator[None]:
        """Show `text` in place of the bar's own while a function is compiled."""
        nonlocal last_line
        before = bar.tasks[0].description
        bar.update(task, description=text)
        # Until the first line, the input may still be refused, and that message stands alone.
        if last_tenth >= 0 and time.time() > last_line + SECONDS_BETWEEN_LINES:
            last_line = time.time()
            print(f"     {text}", file=sys.stderr)
        yield
        bar.update(task, description=before)

    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with bar if console.is_terminal else nullcontext(), compiling_shown_by(show_compiling):
            yield show
    finally:
        signal.signal(signal.SIGTERM, handler)


def spinner(text: str) -> AbstractContextManager[object]:
    """Show a spinner with `text` on a terminal, for compiling while there is no bar.

    It leaves nothing behind, and a log gets nothing.
    """
    from rich.console import Console

    console = Console(file=terminal())
    return console.status(text) if console.is_terminal else nullcontext()
