"""A limit on the time of one call of a user's code."""

import faulthandler
import signal
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from numba.core import event

GRACE = 1.0  # seconds for Python code to heed the alarm, before the worker is ended


class TimeUp(BaseException):
    """Not an Exception, so that an objective's own handlers let it through."""


def time_limit(seconds: float | None) -> AbstractContextManager[Any]:
    """Only the main thread hears an alarm, and that is where workers run their tasks."""
    hears = threading.current_thread() is threading.main_thread()
    return TimeLimit(seconds) if seconds and hears else nullcontext()


class TimeLimit(event.Listener):
    """The clock stands still while Numba compiles, which is no fault of the design at hand."""

    crash_log: int | None = None  # in a worker: where it writes its traceback if it must be ended

    def __init__(self, seconds: float) -> None:
        self._left, self._depth = seconds, 0

    def __enter__(self) -> Self:
        self._handler = signal.signal(signal.SIGALRM, _time_up)
        event.register("numba:compiler_lock", self)
        self._run()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        event.unregister("numba:compiler_lock", self)
        signal.signal(signal.SIGALRM, self._handler)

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
        if self.crash_log is not None:
            # Native code never sees the alarm. This timer needs no help from the interpreter.
            faulthandler.dump_traceback_later(self._left + GRACE, exit=True, file=self.crash_log)

    def _stop(self) -> None:
        if self.crash_log is not None:
            faulthandler.cancel_dump_traceback_later()
        self._left = max(1e-6, signal.setitimer(signal.ITIMER_REAL, 0)[0])


def _time_up(*_: object) -> None:
    raise TimeUp
