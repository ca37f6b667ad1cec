"""Run tasks on joblib's worker processes, around one shared object."""

import pickle
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

from joblib import Parallel, delayed

Shared = TypeVar("Shared")
Result = TypeVar("Result")

WORTH_SENDING = 0.05  # seconds of work; a call to joblib costs about a fifth of that


class Pool(Generic[Shared]):
    """Results never depend on where a task ran, so cheap work simply stays in this process."""

    def __init__(self, shared: Shared, jobs: int) -> None:
        self.shared, self.jobs = shared, jobs
        self._pickled = pickle.dumps(shared) if jobs > 1 else b""
        self._seconds_each: dict[Callable[..., Any], float] = {}

    def map(
        self,
        task: Callable[..., Result],
        calls: Sequence[tuple[Any, ...]],
        threads: bool = False,
        costly: bool = False,
    ) -> Iterator[Result]:
        """`task(shared, *call)` for each call, in order.

        `threads` suits a task that releases the interpreter lock: they start at once, and share
        their memory. `costly` overrules what earlier calls of the task took.
        """
        expected = self._seconds_each.get(task, WORTH_SENDING) * len(calls)
        timed: Iterator[tuple[Result, float]]
        if self.jobs == 1 or len(calls) < 2 or (expected < WORTH_SENDING and not costly):
            timed = (_timed(task, self.shared, call) for call in calls)
        elif threads:
            parallel = Parallel(self.jobs, backend="threading", return_as="generator")
            timed = parallel(delayed(_timed)(task, self.shared, call) for call in calls)
        else:
            # Arrays are not memory-mapped, since read-only ones would need other kernels.
            parallel = Parallel(self.jobs, return_as="generator", max_nbytes=None)
            timed = parallel(delayed(_in_worker)(task, self._pickled, call) for call in calls)
        total = 0.0
        for done, (result, seconds) in enumerate(timed, 1):
            total += seconds
            self._seconds_each[task] = total / done
            yield result


def _timed(task: Callable[..., Result], shared: Any, call: tuple[Any, ...]) -> tuple[Result, float]:
    started = time.perf_counter()
    return task(shared, *call), time.perf_counter() - started


def _in_worker(
    task: Callable[..., Result], pickled: bytes, call: tuple[Any, ...]
) -> tuple[Result, float]:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C and ends its workers
    return _timed(task, _unpickled(pickled), call)


@lru_cache(maxsize=1)
def _unpickled(pickled: bytes) -> Any:
    """A worker keeps the shared object, and with it all that is cached on the fabric."""
    return pickle.loads(pickled)
