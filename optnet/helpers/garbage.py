"""Garbage collection in optnet's own processes."""

import atexit
import gc


def collect_seldom() -> None:
    """Importing and compiling make millions of objects that stay. At Python's default, looking
    through them takes a third of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
