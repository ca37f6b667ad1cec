"""A limit on the time of one call of a user's code."""

import faulthandler
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from optnet.helpers.compiling.events import paused_by_compiling

GRACE = 1.0  # seconds for Python code to heed the alarm, before the worker is ended
crash_log: int | None = None  # in a worker: where it writes its traceback if it must be ended
has_expired = False  # a worker resets this for each call
_clocks: list[tuple[Callable[[], None], Callable[[], None]]] = []  # how to stop and run each


class TimeUp(BaseException):
    """Raised in code whose time limit has passed. It is not an Exception, so that an objective's
    own handlers let it through."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise TimeUp in the enclosed code after so many seconds. With None there is no limit.

    The clock stands still while Numba compiles, which is no fault of the design at hand.

    Only the main thread hears an alarm, and that is where workers run their tasks.
    """
    if not seconds or threading.current_thread() is not threading.main_thread():
        yield
        return
    left = seconds

    def run() -> None:
        """Start the timers with the time that is left."""
        signal.setitimer(signal.ITIMER_REAL, left)
        if crash_log is not None:
            # Native code never sees the alarm. This timer needs no help from the interpreter.
            faulthandler.dump_traceback_later(left + GRACE, exit=True, file=crash_log)

    def stop() -> None:
        """Stop the timers, and remember the time that is left."""
        nonlocal left
        if crash_log is not None:
            faulthandler.cancel_dump_traceback_later()
        left = max(1e-6, signal.setitimer(signal.ITIMER_REAL, 0)[0])

    handler = signal.signal(signal.SIGALRM, _time_up)
    _clocks.append((stop, run))
    try:
        with paused_by_compiling(stop, run):
            run()
            yield
    finally:
        _clocks.pop()
        stop()
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def clock_stopped() -> Iterator[None]:
    """Pause the current time limit while the enclosed code tidies up, which must neither count nor
    be cut short. A time that is up stays so."""
    if not _clocks or threading.current_thread() is not threading.main_thread():
        yield
        return
    stop, run = _clocks[-1]
    was_running = signal.getitimer(signal.ITIMER_REAL)[0] > 0
    stop()
    try:
        yield
    finally:
        if was_running:
            run()


def _time_up(*_: object) -> None:
    """Handle the alarm signal: note that the time has expired, and raise TimeUp."""
    global has_expired
    has_expired = True
    raise TimeUp
