"""Find and end the processes that a user's code has left, in whatever group or session they are.

This file is also the watchdog's program. It imports nothing of optnet, so that it starts quickly.
"""

import ctypes
import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

SECONDS_TO_END = 3.0  # between SIGTERM and SIGKILL; mpirun takes two to end its ranks
SECONDS_BETWEEN_LOOKS = 0.02
_PR_SET_CHILD_SUBREAPER = 36

Processes = set[psutil.Process]


def end_processes(
    find: Callable[[], Processes], pause: Callable[[float], object] = time.sleep
) -> Processes:
    """End the processes that `find` returns, by SIGTERM and later SIGKILL. Return all that were
    found.

    A process that starts meanwhile gets no SIGTERM, since it may be another's way of tidying up.
    """
    found = find()

    def survivors() -> Processes:
        """Look for new processes, and return all found so far that are still alive."""
        found.update(find())
        return set(filter(_is_alive, found))

    try:
        _send(found, signal.SIGTERM)
        _send(found, signal.SIGCONT)  # a stopped process would not hear the other
        deadline = time.monotonic() + SECONDS_TO_END
        while survivors() and time.monotonic() < deadline:
            pause(SECONDS_BETWEEN_LOOKS)
    finally:
        # One that waits for a dead file server, or belongs to another user, may never end.
        deadline = time.monotonic() + SECONDS_TO_END
        while (left := survivors()) and time.monotonic() < deadline:
            _send(left, signal.SIGKILL)
            time.sleep(SECONDS_BETWEEN_LOOKS)
    return found


def _send(processes: Processes, number: signal.Signals) -> None:
    """Send a signal to each process. The oldest goes first, so that a script does not go on when
    its present step ends."""
    for process in sorted(processes, key=lambda one: (one.create_time(), one.pid)):
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _has_children() -> bool:
    """Tell whether this process has any child, without waiting for one or collecting it."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants() -> Processes:
    """Return all processes that descend from this one.

    Listing them reads every process of the machine, so a cheaper question comes first.
    """
    return set(psutil.Process().children(recursive=True)) if _has_children() else set()


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Have any descendant whose parent ends meanwhile become a child of this process. It works on
    Linux only."""

    def adopt(is_wanted: bool) -> None:
        """Turn Linux's adoption of orphans by this process on or off."""
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(is_wanted), 0, 0, 0)

    adopt(True)
    try:
        yield
    finally:
        adopt(False)


def _marked(mark: str, session: int | None) -> Processes:
    """Return the processes that have the variable `mark` in their environment or are in that
    session, with their descendants."""
    children = defaultdict(list)
    family = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
            if os.getsid(pid) == session or mark in process.environ():
                family.append(process)
    for member in family:
        family.extend(children.pop(member.pid, []))
    return set(family)


def has_left_processes(mark: str) -> bool:
    """Tell whether any other process has this worker's mark, or is in the session that it leads."""
    return bool(_marked(mark, os.getpid()) - {psutil.Process()})


def clean_up(mark: str, folder: str, session: int | None) -> None:
    """End all processes that have that mark or are in that session, and remove their temporary
    folder."""
    end_processes(lambda: _marked(mark, session))
    shutil.rmtree(folder, ignore_errors=True)


def _watch(mark: str, folder: str) -> None:
    """Run as the watchdog: wait for a line on standard input or for its writer's death, and then
    clean up. The line may name a session."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a batch system signals every process of a job
    session = sys.stdin.readline().strip()
    clean_up(mark, folder, int(session) if session else None)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
