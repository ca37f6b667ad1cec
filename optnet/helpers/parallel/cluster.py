"""Workers on the machines of a Dask cluster. Each of Dask's threads tends one of our own."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from optnet.helpers.errors import InputError, MachineFault
from optnet.helpers.parallel.workers import Calls, Payload, Timed, WorkerGroup

CONNECT_SECONDS = 10
_KEYS = (
    "Name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE and "
    "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT."
)
_groups: dict[str, WorkerGroup] = {}  # in each Dask worker, by campaign
_ended: set[str] = set()  # campaigns, whose tasks may still be queued
_groups_lock = threading.Lock()


def connect(scheduler: Any, plain_tcp: bool = False) -> Any:
    """Return a Dask client for a scheduler, which is an address or a cluster object.

    An address uses the TLS keys of Dask's configuration, and a cluster object its own. Whoever
    reaches an open scheduler can run code as its user, so a remote one without TLS has to be asked
    for by `plain_tcp`.
    """
    try:
        from distributed import Client, Security
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install optnet with its extra: pip install '.[dask]'"
        ) from None
    address = str(getattr(scheduler, "scheduler_address", scheduler))
    if "://" not in address:
        scheme = "tcp" if plain_tcp or _is_local(f"//{address}") else "tls"
        address = f"{scheme}://{address}"
    is_encrypted = address.startswith(("tls://", "wss://"))
    if not (is_encrypted or plain_tcp or _is_local(address)):
        raise InputError(
            f"--scheduler: {address} is not encrypted, so anyone on that network could run code as "
            "you. Start Dask with TLS, as the manual's recipe does, or give --plain-tcp."
        )
    try:
        keys = getattr(scheduler, "security", None) or Security(require_encryption=is_encrypted)
        if is_encrypted and not (keys.tls_ca_file and keys.tls_client_cert):
            raise InputError(f"--scheduler: {address} needs TLS keys. {_KEYS}")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False, security=keys)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        remedy = "Start one."
        if is_encrypted:
            remedy = f"Start one, or check the keys ({error}). {_KEYS}"
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}. {remedy}") from None


def _is_local(address: str) -> bool:
    """Tell whether an address names this process, or this machine's loopback interface."""
    with suppress(ValueError):
        parts = urlsplit(address)
        host = parts.hostname or ""
        return parts.scheme == "inproc" or host == "localhost" or ip_address(host).is_loopback
    return False


class Cluster:
    """Runs one campaign's tasks on the workers of a Dask cluster."""

    def __init__(self, client: Any, payload: Payload) -> None:
        self._client = client
        self._campaign = payload.campaign
        # Unlike scattered data, a task's result is made again if the worker that holds it dies.
        self._payload = client.submit(Payload, *payload, pure=False)

    @property
    def slots(self) -> int:
        """How many tasks the cluster can run at once."""
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, task: Callable[..., Any], calls: Calls) -> Any:
        """Send a batch of calls to the cluster, and return Dask's future for it."""
        return self._client.submit(_run, self._payload, task, calls, pure=False)

    def result_of(self, task: Any) -> list[Timed]:
        """Wait for a submitted batch, and return its timed results. A lost task is a
        MachineFault."""
        from distributed import KilledWorker

        try:
            return task.result()
        except (KilledWorker, CancelledError, OSError) as error:
            raise MachineFault(
                f"the Dask cluster lost a task ({type(error).__name__}). Check that its scheduler "
                "and workers are running, and have memory."
            ) from None

    def close(self) -> None:
        """End this campaign's worker processes on all machines of the cluster."""
        with suppress(OSError):  # the scheduler may be gone
            self._client.run(_close_group, self._campaign, on_error="ignore")


def _run(payload: Payload, task: Callable[..., Any], calls: Calls) -> list[Timed]:
    """Run a batch of calls inside a Dask worker, in the worker processes of that campaign. Nothing
    runs if the campaign has ended."""
    # A daemon may have no children, lest they be orphaned; ours end with their parent.
    multiprocessing.current_process().daemon = False
    with _groups_lock:
        if payload.campaign in _ended:
            return []
        group = _groups.setdefault(payload.campaign, WorkerGroup(payload, is_on_cluster=True))
    return group.run(task, calls)


def _close_group(campaign: str) -> None:
    """End a campaign's worker processes inside one Dask worker, and have its queued tasks
    skipped."""
    with _groups_lock:
        _ended.add(campaign)
        group = _groups.pop(campaign, None)
    if group:
        group.close()
