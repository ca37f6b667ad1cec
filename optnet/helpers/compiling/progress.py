"""Tell whoever shows progress what is being compiled. This does not import Numba, which is slow."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from optnet.helpers.quantities import counted

# Called with a line of text, and entered for as long as that kernel compiles
Display = Callable[[str], AbstractContextManager[object]]
_displays: list[Display] = [nullcontext]
_done, _is_compiling = 0, False


@contextmanager
def compiling_shown_by(display: Display) -> Iterator[None]:
    """Have `display` tell the user of each kernel that is compiled meanwhile."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


@contextmanager
def compiling() -> Iterator[None]:
    """Show a line of progress while one kernel compiles, and count the kernel as done afterwards.

    Numba compiles in one thread at a time. A kernel that another calls counts with that one.
    """
    global _done, _is_compiling
    if _is_compiling:
        yield
        return
    _is_compiling = True
    try:
        with _displays[-1](f"Compiling, only this once: {counted(_done, 'function')} done"):
            yield
    finally:
        _done = _done + 1
        _is_compiling = False
