"""A small process that cleans up after a user's code, even if optnet itself is killed."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from optnet.helpers.parallel import processes


class Workspace(NamedTuple):
    """Where a user's code runs, and how a watchdog knows what belongs to it."""

    folder: Path  # for temporary files; it is made when it is needed
    mark: str  # the name of an environment variable, which every process inherits
    is_on_cluster: bool = False  # so that it may not see the campaign's files

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Yield a new folder inside the workspace, and remove it afterwards."""
        self.folder.mkdir(0o700, exist_ok=True)  # a node's temporary folder is shared
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as name:
            yield Path(name)


class Watchdog:
    """A separate process that ends the processes of its workspace and removes the folder, when it
    is told to or when the process that made it dies."""

    def __init__(self, is_on_cluster: bool = False) -> None:
        name = uuid4().hex
        folder = Path(tempfile.gettempdir(), f"optnet-{name}")
        mark = f"OPTNET_WORKSPACE_{name}"
        self.workspace = Workspace(folder, mark, is_on_cluster)
        self._lock = threading.Lock()
        self._is_told = False
        self._session: int | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", processes.__file__, mark, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def start_cleaning(self, session: int | None = None) -> None:
        """Tell the watchdog to clean up now, without waiting for it. Only the first call counts.

        The `session` of a worker that has just died finds the processes that lack the mark.
        """
        assert self._process.stdin is not None
        with self._lock:
            if self._is_told:
                return
            self._is_told = True
            self._session = session
            with suppress(BrokenPipeError), self._process.stdin as orders:
                orders.write(f"{session or ''}\n".encode())

    def close(self) -> None:
        """Have the workspace cleaned up, and wait until that is done."""
        self.start_cleaning()
        if self._process.wait() != 0:  # the watchdog itself was killed
            processes.clean_up(self.workspace.mark, str(self.workspace.folder), self._session)


workers_own: Workspace | None = None  # in a worker


@contextmanager
def watched_workspace() -> Iterator[Workspace]:
    """Yield a workspace that a watchdog will clean up. A worker has its own, and any other process
    gets one for the occasion."""
    if workers_own is not None:
        yield workers_own
        return
    watchdog = Watchdog()
    try:
        yield watchdog.workspace
    finally:
        watchdog.close()
