"""Locks on files. The kernel frees one however its process ends, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optnet.helpers.files.writing import cannot_write


@contextmanager
def locked(path: Path, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    """Hold a lock on the file `path`, and yield whether it was had. With `wait` it always is."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.open("a+")  # NFS gives a shared lock only to a reader
    except OSError as error:
        raise cannot_write(path.parent.parent, error) from None
    with lock:
        try:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(lock, kind | (0 if wait else fcntl.LOCK_NB))
            is_ours = True
        except OSError as error:
            # Some cluster file systems have no locks, and a campaign must still run on them.
            is_ours = not isinstance(error, BlockingIOError)
        yield is_ours


def is_locked(path: Path) -> bool:
    """Whether any process holds an exclusive lock on the file `path`."""
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
