"""Hear when Numba compiles, so that a clock can stand still meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from numba.core import event


class _Listener(event.Listener):
    """Calls `pause` when Numba's outermost compilation starts, and `go_on` when it ends."""

    def __init__(self, pause: Callable[[], None], go_on: Callable[[], None]) -> None:
        self._pause = pause
        self._go_on = go_on
        self._depth = 0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._pause()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._go_on()


def paused_by_compiling(
    pause: Callable[[], None], go_on: Callable[[], None]
) -> AbstractContextManager[Any]:
    """Return a context in which `pause` is called whenever Numba starts to compile, and `go_on`
    when it has finished."""
    return event.install_listener("numba:compiler_lock", _Listener(pause, go_on))


@contextmanager
def noting_compilations() -> Iterator[Sequence[object]]:
    """Yield a list that gains entries whenever Numba compiles, so that it stays empty if nothing is
    compiled."""
    with event.install_recorder("numba:compile") as recorder:
        yield recorder.buffer
