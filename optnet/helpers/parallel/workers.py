"""Worker processes that may hang or die without harm to anything else.

Each is an executor of its own from joblib's loky, since one death ends all the tasks of an
executor, and then none can be blamed.
"""

import faulthandler
import multiprocessing
import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import cache
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from optnet.helpers.errors import MachineFault
from optnet.helpers.garbage import collect_seldom
from optnet.helpers.parallel import watchdog
from optnet.helpers.parallel.processes import has_left_processes
from optnet.helpers.parallel.watchdog import Watchdog, Workspace
from optnet.helpers.user_code.files import PluginFile

Calls = Sequence[tuple[Any, ...]]
Timed = tuple[Any, float]  # a result, and the seconds that it took
_STARTED = b"started\n"  # what a worker first writes to its crash log
IDLE_SECONDS = 300  # on a cluster, this ends the workers of a campaign that was killed
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Payload(NamedTuple):
    """The shared object, and the plug-ins that must be loaded before it can be unpickled."""

    files: tuple[PluginFile, ...]
    pickled: bytes
    campaign: str  # a name that no other has

    @classmethod
    def of(cls, shared: Any, files: Sequence[PluginFile]) -> "Payload":
        """Pickle the shared object for the workers, together with the users' files that it
        needs."""
        # Functions of the user's script travel by value and share their globals, so an empty
        # one gives a worker a handle on all the others.
        of_the_script = FunctionType((lambda: None).__code__, vars(sys.modules["__main__"]))
        pickled = cloudpickle.dumps((shared, of_the_script))
        return cls(tuple(files), pickled, uuid4().hex)


class WorkerDeath(NamedTuple):
    """The result of a call that ended its worker."""

    timed_out: bool
    exit: str
    traceback: str
    had_started: bool  # if not, it never saw the call


class WorkerGroup:
    """Worker processes that are started on demand, one for each thread that calls `run` at the same
    time."""

    def __init__(self, payload: Payload, is_on_cluster: bool = False) -> None:
        self._payload = payload
        self._is_on_cluster = is_on_cluster
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._all: set[_Worker] | None = set()

    def run(self, task: Callable[..., Any], calls: Calls) -> list[Timed]:
        """Run the calls in a worker, and return their timed results. If the worker dies, each call
        is tried again alone.

        A call gives a WorkerDeath only if it hangs alone, or if it is at hand at two deaths: the
        first may have come from outside.
        """
        results = self._attempt(task, calls)
        if not isinstance(results, WorkerDeath):
            return results
        if results.timed_out and len(calls) == 1:
            return [(results, 0.0)]
        singly = [self._attempt(task, [call]) for call in calls]
        for one in singly:
            if isinstance(one, WorkerDeath) and not one.had_started:
                raise cannot_start(one.exit)
        return [(one, 0.0) if isinstance(one, WorkerDeath) else one[0] for one in singly]

    def close(self) -> None:
        """End all workers, and the processes that they have started."""
        with self._lock:
            workers = self._all or set()
            self._all = None
        for worker in workers:  # so that their programs all have the same time to end
            worker.watchdog.start_cleaning()
        for worker in workers:
            worker.end()

    def _attempt(self, task: Callable[..., Any], calls: Calls) -> list[Timed] | WorkerDeath:
        """Run the calls once in an idle or new worker. Return their timed results, or a WorkerDeath
        if it died."""
        with self._lock:
            if self._all is None:
                raise RuntimeError("the campaign has ended")
            try:
                worker = self._idle.pop() if self._idle else self._new_worker()
                self._all.add(worker)
                task_at_hand = worker.submit(task, calls)
            except (OSError, RuntimeError) as error:  # the second if no thread can be started
                raise cannot_start(error) from None
        try:
            answer = worker.result_of(task_at_hand)
        except BrokenProcessPool as error:
            death = worker.diagnose(error)
            self._forget(worker)
            return death
        if not answer.left_processes:
            self._idle.append(worker)
            return answer.results
        worker.end()
        self._forget(worker)
        rest = calls[len(answer.results) :]
        if rest:
            return answer.results + self.run(task, rest)
        return answer.results

    def _new_worker(self) -> "_Worker":
        return _Worker(self._payload, self._is_on_cluster)

    def _forget(self, worker: "_Worker") -> None:
        """Take a worker that has ended off the list of those to close."""
        with self._lock:
            if self._all is not None:
                self._all.discard(worker)


def cannot_start(cause: object) -> MachineFault:
    """Return the error that tells a user why no worker process could be started."""
    return MachineFault(
        f"a worker process cannot start ({cause}). Free some memory, processes or temporary "
        "space, or give fewer --jobs."
    )


class _WorkerReply(NamedTuple):
    """What a worker sends back for a batch of calls."""

    results: list[Timed]
    # The last call ran out of time and left processes. They end with the worker, and so another
    # worker must take the calls that remain.
    left_processes: bool


class _Worker:
    """One worker process, with its watchdog and the pipe to which it writes a crash's traceback."""

    def __init__(self, payload: Payload, is_on_cluster: bool) -> None:
        self.watchdog = Watchdog(is_on_cluster)
        workspace = self.watchdog.workspace
        self._crash_reader, self._crash_log = multiprocessing.Pipe(duplex=False)
        self._last: Future | None = None
        self._session: int | None = None  # of the process that has the task at hand
        self._ending = threading.Lock()
        threads = {name: os.environ.get(name, one) for name, one in _ONE_THREAD.items()}
        self._executor = ProcessPoolExecutor(
            1,
            timeout=IDLE_SECONDS,
            initializer=_start,
            initargs=(payload, workspace, self._crash_log),
            env=threads | {workspace.mark: "1"},
        )

    def submit(self, task: Callable[..., Any], calls: Calls) -> Future:
        """Hand a batch of calls to the process, and return its future."""
        self._session = None
        try:
            self._last = self._executor.submit(_run_calls, task, calls)
            self._session = next((process.pid for process in self._processes), None)
        except BrokenProcessPool as error:  # it died while idle
            self._last = Future()
            self._last.set_exception(error)
        return self._last

    @property
    def _processes(self) -> list[Any]:
        """The executor's operating-system process, in a list that is empty while there is none."""
        return list((self._executor._processes or {}).values())

    def result_of(self, task: Future) -> _WorkerReply:
        """Wait for the reply to a batch. If the process dies, have its children ended meanwhile.

        Loky learns of a death from a pipe, which the worker's forked children hold open.
        """
        while not wait([task], timeout=0.5).done:
            if any(process.exitcode for process in self._processes):
                self.watchdog.start_cleaning(self._session)
        return task.result()

    def end(self) -> None:
        """End the process and all that it has started."""
        # Loky's own thread dies with a traceback if it is shut down before it has seen a task.
        while self._last is not None and not (self._last.running() or self._last.done()):
            time.sleep(0.001)
        with self._ending:
            self.watchdog.close()  # first, since loky would send SIGKILL with no warning
            feeder = getattr(self._executor._call_queue, "_thread", None)
            self._executor.shutdown(kill_workers=True)
            # That thread frees the queue's semaphores. If the program ends in the midst of that,
            # loky prints a warning of a leak.
            if feeder:
                feeder.join(timeout=1)

    def diagnose(self, error: Exception) -> WorkerDeath:
        """Clean up after the process has died, and return what its exit code and crash log tell of
        the cause."""
        said = os.read(self._crash_reader.fileno(), 2**16) if self._crash_reader.poll() else b""
        self.watchdog.start_cleaning(self._session)
        self.end()
        codes = re.search(r"\{(.+)\}", str(error))  # loky gives the exit code in its text alone
        text = said.replace(_STARTED, b"").decode(errors="replace")
        cause = codes[1] if codes else "cause unknown"
        return WorkerDeath(text.startswith("Timeout"), cause, text, _STARTED in said)


def run_timed(task: Callable[..., Any], shared: Any, call: tuple[Any, ...]) -> Timed:
    """Return the result of `task(shared, *call)`, and the seconds that it took."""
    started = time.perf_counter()
    return task(shared, *call), time.perf_counter() - started


_worker_state: tuple[Payload, Workspace, Connection]


def _start(payload: Payload, workspace: Workspace, crash_log: Connection) -> None:
    """Set up a new worker process: its workspace, its own session, its output and its crash log."""
    global _worker_state
    _worker_state = payload, workspace, crash_log
    watchdog.workers_own = workspace
    collect_seldom()
    os.setsid()  # this keeps the terminal's Ctrl-C away
    os.dup2(2, 1)  # standard output is for results
    multiprocessing.set_start_method(None, force=True)  # the usual one, where loky set its own
    from optnet.helpers.parallel import time_limit  # only now, as it brings in Numba

    time_limit.crash_log = crash_log.fileno()
    os.write(crash_log.fileno(), _STARTED)


@cache
def _shared() -> Any:
    """Load the users' files in a worker, and return the unpickled shared object.

    A worker keeps the shared object, and with it all that is cached on the fabric.
    """
    payload, workspace, crash_log = _worker_state
    faulthandler.enable(crash_log.fileno())
    for file in payload.files:
        try:
            file.load(workspace.folder / "plug-ins")
        except OSError as error:
            raise cannot_start(error) from None
    shared, of_the_script = pickle.loads(payload.pickled)
    # A pool that an objective forks looks the script's functions up by name.
    for name, value in of_the_script.__globals__.items():
        if getattr(value, "__module__", None) == "__main__":
            setattr(sys.modules["__main__"], name, value)
    return shared


def _run_calls(task: Callable[..., Any], calls: Calls) -> _WorkerReply:
    """Run a batch of calls inside a worker. It stops early if a call runs out of time and leaves
    processes behind."""
    from optnet.helpers.parallel import time_limit

    _, workspace, _ = _worker_state
    results = []
    for call in calls:
        time_limit.has_expired = False
        results.append(run_timed(task, _shared(), call))
        if time_limit.has_expired and has_left_processes(workspace.mark):
            return _WorkerReply(results, left_processes=True)
    return _WorkerReply(results, left_processes=False)
