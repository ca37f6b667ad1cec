"""Garbage collection in optnet's own processes."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_seldom() -> None:
    """Make Python's garbage collector run far less often in this process, and skip its pass at
    exit.

    Importing and compiling make millions of objects that stay. At Python's default, looking through
    them takes a third of a short run.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Collect nothing meanwhile. This suits a short command that imports much, and leaves little
    garbage with cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
