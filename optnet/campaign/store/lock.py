"""The lock that keeps two campaigns out of one run folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optnet.errors import InputError, StorageError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The kernel frees the lock however the process ends, so none is ever stale."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("a")
    except OSError as error:
        raise StorageError(
            f"{path}: cannot be written ({error.strerror}). Choose another place."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{path}: another optnet is running here. Wait for it, or stop it."
            ) from None
        except OSError:
            pass  # some cluster file systems have no locks, and a campaign must still run on them
        yield


def is_running(path: Path) -> bool:
    try:
        with (path / ".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
