"""Worker processes that may hang or die without harm to anything else.

Each is an executor of its own from joblib's loky, since one death ends all the tasks of an
executor, and then none can be blamed.
"""

import faulthandler
import fcntl
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from optnet.garbage import collect_seldom
from optnet.plugins import PluginFile

Calls = Sequence[tuple[Any, ...]]
Timed = tuple[Any, float]  # a result, and the seconds that it took
IDLE_SECONDS = 300  # on a cluster, this ends the workers of a campaign that was killed
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Parcel(NamedTuple):
    """The shared object, and the plug-ins that must be loaded before it can be unpickled."""

    files: tuple[PluginFile, ...]
    pickled: bytes
    scratch: str  # the name of a temporary folder, for a worker that needs one

    @property
    def scratch_folder(self) -> Path:
        return Path(tempfile.gettempdir(), self.scratch)


class Lost(NamedTuple):
    """The result of a call that ended its worker."""

    timed_out: bool
    exit: str
    traceback: str


class Crew:
    """As many workers as there are threads that call `run` at once."""

    def __init__(self, parcel: Parcel) -> None:
        self._parcel, self._lock = parcel, threading.Lock()
        self._idle: list[_Worker] = []
        self._all: set[_Worker] | None = set()

    def run(self, task: Callable[..., Any], calls: Calls) -> list[Timed]:
        """A call is lost only if it hangs alone, or if it is at hand at two deaths: the first
        may have come from outside."""
        results = self._attempt(task, calls)
        if not isinstance(results, Lost):
            return results
        if results.timed_out and len(calls) == 1:
            return [(results, 0.0)]
        singly = [self._attempt(task, [call]) for call in calls]
        return [(one, 0.0) if isinstance(one, Lost) else one[0] for one in singly]

    def close(self) -> None:
        with self._lock:
            workers, self._all = self._all or set(), None
        for worker in workers:
            worker.end()
        shutil.rmtree(self._parcel.scratch_folder, ignore_errors=True)

    def _attempt(self, task: Callable[..., Any], calls: Calls) -> list[Timed] | Lost:
        with self._lock:
            if self._all is None:
                raise RuntimeError("the campaign has ended")
            worker = self._idle.pop() if self._idle else _Worker(self._parcel)
            self._all.add(worker)
            task_at_hand = worker.submit(task, calls)
        try:
            results = task_at_hand.result()
        except BrokenProcessPool as error:
            with self._lock:
                (self._all or set()).discard(worker)
            return worker.post_mortem(error)
        self._idle.append(worker)
        return results


class _Worker:
    def __init__(self, parcel: Parcel) -> None:
        self._lifeline, self._held = multiprocessing.Pipe(duplex=False)
        self._heard, self._last_words = multiprocessing.Pipe(duplex=False)
        self._last: Future | None = None
        self._executor = ProcessPoolExecutor(
            1,
            timeout=IDLE_SECONDS,
            initializer=_start,
            initargs=(parcel, self._lifeline, self._last_words),
            env={name: os.environ.get(name, one) for name, one in _ONE_THREAD.items()},
        )

    def submit(self, task: Callable[..., Any], calls: Calls) -> Future:
        try:
            self._last = self._executor.submit(_run_calls, task, calls)
        except BrokenProcessPool as error:  # it died while idle
            self._last = Future()
            self._last.set_exception(error)
        return self._last

    def end(self) -> None:
        # Loky's own thread dies with a traceback if it is shut down before it has seen a task.
        while self._last is not None and not (self._last.running() or self._last.done()):
            time.sleep(0.001)
        self._executor.shutdown(kill_workers=True)
        self._held.close()

    def post_mortem(self, error: Exception) -> Lost:
        said = os.read(self._heard.fileno(), 2**16) if self._heard.poll() else b""
        self.end()
        codes = re.search(r"\{(.+)\}", str(error))  # loky gives the exit code in its text alone
        text = said.decode(errors="replace")
        return Lost(text.startswith("Timeout"), codes[1] if codes else "cause unknown", text)


def run_timed(task: Callable[..., Any], shared: Any, call: tuple[Any, ...]) -> Timed:
    started = time.perf_counter()
    return task(shared, *call), time.perf_counter() - started


_arrived: tuple[Parcel, Connection, Connection]


def _start(parcel: Parcel, lifeline: Connection, last_words: Connection) -> None:
    global _arrived
    _arrived = parcel, lifeline, last_words
    collect_seldom()
    # However the campaign ends, its end of the lifeline closes. The kernel then sends SIGIO to
    # this process group, which ends the worker and its children even in the midst of native code.
    # A group of its own also keeps the terminal's Ctrl-C away.
    os.setsid()
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        signal.raise_signal(signal.SIGKILL)
    os.dup2(2, 1)  # standard output is for results
    from optnet.evaluators.time_limit import TimeLimit  # only now, as it brings in Numba

    TimeLimit.last_words = last_words.fileno()


@cache
def _shared() -> Any:
    """A worker keeps the shared object, and with it all that is cached on the fabric."""
    parcel, _, last_words = _arrived
    faulthandler.enable(last_words.fileno())
    for file in parcel.files:
        file.load(parcel.scratch_folder / str(os.getpid()))
    return pickle.loads(parcel.pickled)


def _run_calls(task: Callable[..., Any], calls: Calls) -> list[Timed]:
    return [run_timed(task, _shared(), call) for call in calls]
