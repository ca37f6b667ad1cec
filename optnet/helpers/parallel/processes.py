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
    """Send SIGTERM, and later SIGKILL to those that remain. Return all that were found.

    A process that starts meanwhile gets no SIGTERM, since it may be another's way of tidying up.
    """
    found = find()

    def survivors() -> Processes:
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
    """The oldest goes first, so that a script does not go on when its present step ends."""
    for process in sorted(processes, key=lambda one: (one.create_time(), one.pid)):
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants() -> Processes:
    """Listing them reads every process of the machine, so a cheaper question comes first."""
    return set(psutil.Process().children(recursive=True)) if _has_children() else set()


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Meanwhile a descendant whose parent ends becomes a child of this process, on Linux."""

    def adopt(is_wanted: bool) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(is_wanted), 0, 0, 0)

    adopt(True)
    try:
        yield
    finally:
        adopt(False)


def _marked(mark: str, session: int | None) -> Processes:
    """Those with that variable in their environment or in that session, and their descendants."""
    children, family = defaultdict(list), []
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
    """For a worker, which leads its session."""
    return bool(_marked(mark, os.getpid()) - {psutil.Process()})


def clean_up(mark: str, folder: str, session: int | None) -> None:
    end_processes(lambda: _marked(mark, session))
    shutil.rmtree(folder, ignore_errors=True)


def _watch(mark: str, folder: str) -> None:
    """Wait for a line, which may name a session, or for the death of the process that writes it."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a batch system signals every process of a job
    session = sys.stdin.readline().strip()
    clean_up(mark, folder, int(session) if session else None)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
