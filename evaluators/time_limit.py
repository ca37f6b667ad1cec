"""A limit on the time of one evaluation, for the main thread of a worker."""

import faulthandler
import signal
from typing import Any, Self

from numba.core import event

GRACE = 1.0  # seconds for Python code to heed the alarm, before the worker is ended


class TimeUp(BaseException):
    """Not an Exception, so that an objective's own handlers let it through."""


class TimeLimit(event.Listener):
    """The clock stands still while Numba compiles, which is no fault of the design at hand."""

    last_words = 2  # where a worker that has to be ended writes its traceback

    def __init__(self, seconds: float) -> None:
        self._left, self._depth = seconds, 0

    def __enter__(self) -> Self:
        signal.signal(signal.SIGALRM, _time_up)
        event.register("numba:compiler_lock", self)
        self._run()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        event.unregister("numba:compiler_lock", self)

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._stop()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._run()

    def _run(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._left)
        # Native code never sees the alarm. This timer needs no help from the interpreter.
        faulthandler.dump_traceback_later(self._left + GRACE, exit=True, file=self.last_words)

    def _stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._left = max(1e-6, signal.setitimer(signal.ITIMER_REAL, 0)[0])


def _time_up(*_: object) -> None:
    raise TimeUp
