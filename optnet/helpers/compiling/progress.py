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
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


@contextmanager
def compiling() -> Iterator[None]:
    """Numba compiles in one thread at a time. A kernel that another calls counts with that one."""
    global _done, _is_compiling
    if _is_compiling:
        yield
        return
    _is_compiling = True
    try:
        with _displays[-1](f"Compiling, only this once: {counted(_done, 'function')} done"):
            yield
    finally:
        _done, _is_compiling = _done + 1, False
