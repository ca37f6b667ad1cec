"""Workers on the machines of a Dask cluster. Each of Dask's threads tends one of our own."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from optnet.errors import InputError
from optnet.evaluators.workers import Calls, Payload, Timed, WorkerGroup

CONNECT_SECONDS = 10
_groups: dict[str, WorkerGroup] = {}  # in each Dask worker, by campaign


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install optnet with its extra: pip install '.[dask]'"
        ) from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"--scheduler: no Dask scheduler answers at {address}. "
            "Start one, and give its address as tcp://HOST:PORT."
        ) from None


class Cluster:
    def __init__(self, client: Any, payload: Payload) -> None:
        self._client, self._campaign = client, payload.scratch
        # Unlike scattered data, a task's result is made again if the worker that holds it dies.
        self._payload = client.submit(Payload, *payload, pure=False)

    @property
    def slots(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, task: Callable[..., Any], calls: Calls) -> Any:
        return self._client.submit(_run, self._payload, task, calls, pure=False)

    def close(self) -> None:
        with suppress(OSError):  # the scheduler may be gone
            self._client.run(_close_group, self._campaign, on_error="ignore")


def _run(payload: Payload, task: Callable[..., Any], calls: Calls) -> list[Timed]:
    # A daemon may have no children, lest they be orphaned; ours end with their parent.
    multiprocessing.current_process().daemon = False
    return _groups.setdefault(payload.scratch, WorkerGroup(payload)).run(task, calls)


def _close_group(campaign: str) -> None:
    if group := _groups.pop(campaign, None):
        group.close()
