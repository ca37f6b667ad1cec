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
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from optnet.garbage import collect_seldom
from optnet.plugins.files import PluginFile

Calls = Sequence[tuple[Any, ...]]
Timed = tuple[Any, float]  # a result, and the seconds that it took
IDLE_SECONDS = 300  # on a cluster, this ends the workers of a campaign that was killed
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Payload(NamedTuple):
    """The shared object, and the plug-ins that must be loaded before it can be unpickled."""

    files: tuple[PluginFile, ...]
    pickled: bytes
    scratch: str  # the name of a temporary folder, for a worker that needs one

    @classmethod
    def of(cls, shared: Any, files: Sequence[PluginFile]) -> "Payload":
        # Functions of the user's script travel by value and share their globals, so an empty
        # one gives a worker a handle on all the others.
        of_the_script = FunctionType((lambda: None).__code__, vars(sys.modules["__main__"]))
        pickled = cloudpickle.dumps((shared, of_the_script))
        return cls(tuple(files), pickled, f"optnet-{uuid4().hex}")

    @property
    def scratch_folder(self) -> Path:
        return Path(tempfile.gettempdir(), self.scratch)


class WorkerDeath(NamedTuple):
    """The result of a call that ended its worker."""

    timed_out: bool
    exit: str
    traceback: str


class WorkerGroup:
    """As many workers as there are threads that call `run` at once."""

    def __init__(self, payload: Payload) -> None:
        self._payload, self._lock = payload, threading.Lock()
        self._idle: list[_Worker] = []
        self._all: set[_Worker] | None = set()

    def run(self, task: Callable[..., Any], calls: Calls) -> list[Timed]:
        """A call is lost only if it hangs alone, or if it is at hand at two deaths: the first
        may have come from outside."""
        results = self._attempt(task, calls)
        if not isinstance(results, WorkerDeath):
            return results
        if results.timed_out and len(calls) == 1:
            return [(results, 0.0)]
        singly = [self._attempt(task, [call]) for call in calls]
        return [(one, 0.0) if isinstance(one, WorkerDeath) else one[0] for one in singly]

    def close(self) -> None:
        with self._lock:
            workers, self._all = self._all or set(), None
        for worker in workers:
            worker.end()
        shutil.rmtree(self._payload.scratch_folder, ignore_errors=True)

    def _attempt(self, task: Callable[..., Any], calls: Calls) -> list[Timed] | WorkerDeath:
        with self._lock:
            if self._all is None:
                raise RuntimeError("the campaign has ended")
            worker = self._idle.pop() if self._idle else _Worker(self._payload)
            self._all.add(worker)
            task_at_hand = worker.submit(task, calls)
        try:
            results = worker.result_of(task_at_hand)
        except BrokenProcessPool as error:
            with self._lock:
                (self._all or set()).discard(worker)
            return worker.diagnose(error)
        self._idle.append(worker)
        return results


class _Worker:
    def __init__(self, payload: Payload) -> None:
        self._parent_pipe, self._parent_end = multiprocessing.Pipe(duplex=False)
        self._crash_reader, self._crash_log = multiprocessing.Pipe(duplex=False)
        self._last: Future | None = None
        self._executor = ProcessPoolExecutor(
            1,
            timeout=IDLE_SECONDS,
            initializer=_start,
            initargs=(payload, self._parent_pipe, self._crash_log),
            env={name: os.environ.get(name, one) for name, one in _ONE_THREAD.items()},
        )

    def submit(self, task: Callable[..., Any], calls: Calls) -> Future:
        try:
            self._last = self._executor.submit(_run_calls, task, calls)
        except BrokenProcessPool as error:  # it died while idle
            self._last = Future()
            self._last.set_exception(error)
        return self._last

    def result_of(self, task: Future) -> list[Timed]:
        """Loky learns of a death from a pipe, which the worker's forked children hold open."""
        while not wait([task], timeout=0.5).done:
            if not all(one.is_alive() for one in list((self._executor._processes or {}).values())):
                self._parent_end.close()  # this ends them
        return task.result()

    def end(self) -> None:
        # Loky's own thread dies with a traceback if it is shut down before it has seen a task.
        while self._last is not None and not (self._last.running() or self._last.done()):
            time.sleep(0.001)
        self._executor.shutdown(kill_workers=True)
        self._parent_end.close()

    def diagnose(self, error: Exception) -> WorkerDeath:
        said = os.read(self._crash_reader.fileno(), 2**16) if self._crash_reader.poll() else b""
        self.end()
        codes = re.search(r"\{(.+)\}", str(error))  # loky gives the exit code in its text alone
        text = said.decode(errors="replace")
        return WorkerDeath(text.startswith("Timeout"), codes[1] if codes else "cause unknown", text)


def run_timed(task: Callable[..., Any], shared: Any, call: tuple[Any, ...]) -> Timed:
    started = time.perf_counter()
    return task(shared, *call), time.perf_counter() - started


_worker_state: tuple[Payload, Connection, Connection]


def _start(payload: Payload, parent_pipe: Connection, crash_log: Connection) -> None:
    global _worker_state
    _worker_state = payload, parent_pipe, crash_log
    collect_seldom()
    # However the campaign ends, its end of the pipe closes. The kernel then sends SIGIO to
    # this process group, which ends the worker and its children even in the midst of native code.
    # A group of its own also keeps the terminal's Ctrl-C away.
    os.setsid()
    fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)
    if parent_pipe.poll():
        signal.raise_signal(signal.SIGKILL)
    os.dup2(2, 1)  # standard output is for results
    multiprocessing.set_start_method(None, force=True)  # the usual one, where loky set its own
    from optnet.parallel import time_limit  # only now, as it brings in Numba

    time_limit.crash_log = crash_log.fileno()


@cache
def _shared() -> Any:
    """A worker keeps the shared object, and with it all that is cached on the fabric."""
    payload, _, crash_log = _worker_state
    faulthandler.enable(crash_log.fileno())
    for file in payload.files:
        file.load(payload.scratch_folder / str(os.getpid()))
    shared, of_the_script = pickle.loads(payload.pickled)
    # A pool that an objective forks looks the script's functions up by name.
    for name, value in of_the_script.__globals__.items():
        if getattr(value, "__module__", None) == "__main__":
            setattr(sys.modules["__main__"], name, value)
    return shared


def _run_calls(task: Callable[..., Any], calls: Calls) -> list[Timed]:
    return [run_timed(task, _shared(), call) for call in calls]
