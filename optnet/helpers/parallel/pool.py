"""Run tasks around one shared object: here, in joblib's threads or processes, or on a cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pickle import PicklingError
from typing import Any, Generic, NamedTuple, TypeVar

from joblib import Parallel, cpu_count, delayed

from optnet.helpers.arrays import whole_number
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.cluster import Cluster
from optnet.helpers.parallel.workers import (
    Calls,
    Payload,
    Timed,
    WorkerDeath,
    WorkerGroup,
    cannot_start,
    run_timed,
)
from optnet.helpers.user_code.files import PluginFile

Shared = TypeVar("Shared")
Result = TypeVar("Result")

WORTH_SENDING = 0.05  # seconds of work that pay for a trip to a worker
WORTH_STARTING = 1.0  # seconds of work that are done here before any worker is started


class Resources(NamedTuple):
    """Where work may run: in so many local jobs, or on a Dask cluster."""

    jobs: int = 1
    client: Any = None  # of Dask; its workers then take the place of the jobs


def job_count(jobs: int | None) -> int:
    """Return how many jobs to run at once. None means all cores, and negative numbers count back
    from -1 for all, as in joblib."""
    count = whole_number(jobs or -1, "jobs", -1024, 1024)
    return count if count > 0 else max(1, cpu_count() + 1 + count)


class _LocalWorkers:
    """Runs tasks in worker processes on this machine, each tended by a thread."""

    def __init__(self, jobs: int, payload: Payload) -> None:
        self.slots = jobs
        self._group = WorkerGroup(payload)
        self._threads = ThreadPoolExecutor(jobs)

    def submit(self, task: Callable[..., Any], calls: Calls) -> Future[list[Timed]]:
        """Queue a batch of calls for the next free worker, and return its future."""
        try:
            return self._threads.submit(self._group.run, task, calls)
        except RuntimeError as error:  # no thread can be started
            raise cannot_start(error) from None

    def result_of(self, task: Future[list[Timed]]) -> list[Timed]:
        """Wait for a submitted batch, and return its timed results."""
        return task.result()

    def close(self) -> None:
        """Cancel what is queued, and end the workers."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._group.close()


class Pool(Generic[Shared]):
    """Runs tasks on one shared object, wherever that pays: here, in threads, in worker processes or
    on a cluster.

    Results never depend on where a task ran, so cheap work simply stays in this process.
    """

    def __init__(
        self, shared: Shared, resources: Resources, files: Sequence[PluginFile] = ()
    ) -> None:
        self.shared = shared
        self._resources = resources
        self._files = tuple(files)
        self._seconds_each: dict[Callable[..., Any], float] = {}
        self._seconds_spent = 0.0

    def close(self) -> None:
        """End the workers, if any were started."""
        if "_workers" in vars(self):
            self._workers.close()

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self._resources.jobs if self._resources.client is None else self._workers.slots

    def map(
        self,
        task: Callable[..., Result],
        calls: Calls,
        *,
        threads: bool = False,
        costly: bool = False,
        guarded: bool = False,
    ) -> Iterator[Result | WorkerDeath]:
        """Yield `task(shared, *call)` for each call, in order, or a WorkerDeath for a call that
        ended its worker.

        `threads` suits a task that releases the interpreter lock: they start at once, and share
        their memory. `costly` overrules what earlier calls of the task took. A `guarded` task may
        hang or crash, so it never runs in this process.
        """
        total = 0.0
        timed_results = self._run(task, calls, threads, costly, guarded)
        for done, (result, seconds) in enumerate(timed_results, 1):
            total += seconds
            self._seconds_spent += seconds
            self._seconds_each[task] = total / done
            yield result

    def _run(
        self, task: Callable[..., Any], calls: Calls, threads: bool, costly: bool, guarded: bool
    ) -> Iterator[Timed]:
        """Choose where the calls run, by their expected cost and the flags of `map`, and yield each
        result with its seconds."""
        jobs, client = self._resources
        while calls and not (guarded or threads or client) and self._seconds_spent < WORTH_STARTING:
            yield run_timed(task, self.shared, calls[0])
            calls = calls[1:]
        each = WORTH_SENDING if costly else self._seconds_each.get(task, WORTH_SENDING)
        alone = (jobs == 1 and client is None) or len(calls) < 2
        if not calls or (not guarded and (alone or each * len(calls) < WORTH_SENDING)):
            yield from (run_timed(task, self.shared, call) for call in calls)
        elif threads and not guarded and client is None:
            parallel = Parallel(jobs, backend="threading", return_as="generator")
            yield from parallel(delayed(run_timed)(task, self.shared, call) for call in calls)
        else:
            yield from self._send(task, calls, each)

    def _send(self, task: Callable[..., Any], calls: Calls, each: float) -> Iterator[Timed]:
        """Run the calls in workers, in batches sized by the seconds that `each` takes, and yield
        the timed results in order.

        Cheap calls travel together, and very cheap ones are not even shared out.
        """
        size = len(calls)
        if each * size > WORTH_SENDING / 25:
            size = min(math.ceil(size / self._workers.slots), math.ceil(WORTH_SENDING / each))
        starts = range(0, len(calls), size)
        for future in [self._workers.submit(task, calls[start : start + size]) for start in starts]:
            yield from self._workers.result_of(future)

    @cached_property
    def _workers(self) -> _LocalWorkers | Cluster:
        """The local workers or the cluster, set up at first use with the pickled shared object."""
        try:
            payload = Payload.of(self.shared, self._files)
        except (TypeError, PicklingError) as error:
            raise InputError(
                f"a plug-in cannot be sent to the workers ({error}). "
                "Put it in a file, and name it as file.py:name."
            ) from None
        jobs, client = self._resources
        return _LocalWorkers(jobs, payload) if client is None else Cluster(client, payload)
