"""The OpenSMs on this machine that run with a plug-in's folder, and what is amiss with them."""

import fcntl
import os
import re
import socket
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from optnet.helpers.validation import StrictModel
from optnet.live.layout import LIBRARY, LOG, MANAGERS, OPTIONS, SETTINGS, STATE

MOST_SILENT_SECONDS = 10  # The library renews its record every second.
_SETTINGS_FLAG = re.compile(r"\0(?:-F\0?|--?config[=\0])([^\0]+)")


class Manager(StrictModel):
    """What the library records of the OpenSM that it runs in. `plugin/manager.c` writes it."""

    machine: str
    pid: int
    port: str
    state: Literal["master", "standby", "discovering", "inactive"]
    routed_by: str  # OpenSM's routing engine in the last sweep; empty until this master has routed
    is_foreign: bool  # whether the folder belongs to another subnet
    engine_pid: int  # 0 if no engine runs
    engine_is_starting: bool
    # These are the checksums of the files as they were when OpenSM, or its engine, read them.
    settings: int
    library: int
    options: int
    renewed: float = 0  # the time of the record's file

    @property
    def title(self) -> str:
        """The words with which a sentence about this manager starts."""
        return f"The OpenSM on port {self.port}"

    @property
    def is_frozen(self) -> bool:
        """Whether it has stopped without ending, so that its record may no longer be true."""
        return time.time() > self.renewed + MOST_SILENT_SECONDS or _is_halted(self.pid)

    @property
    def is_master(self) -> bool:
        """Whether it is at work as the master of the folder's subnet."""
        return self.state == "master" and not (self.is_foreign or self.is_frozen)

    def faults(self, folder: Path) -> list[str]:
        """Say what would keep it from routing as the folder's files say, as master or standby."""
        if self.is_frozen:
            return [
                f"{self.title} shows no sign of life, so another manager may have taken over. "
                f"Check the disk of {folder}, and restart it."
            ]
        if self.is_foreign:
            return [
                f"{self.title} is on another subnet than the one that {folder} belongs to, so "
                "optnet does not route for it. Give that port a folder of its own, with optnet "
                "plugin --out. To give this folder to that subnet instead, remove "
                f"{folder / STATE} and restart that OpenSM."
            ]
        found = []
        if not self.engine_pid or _is_halted(self.engine_pid):
            found.append(
                f"{self.title} has no engine: its process is dead or stopped. The library starts "
                f"it again. If this stays so, see {folder / LOG}."
            )
        elif self.engine_is_starting:
            found.append(
                f"{self.title} has no engine yet: its process is starting. If this stays so, see "
                f"{folder / LOG}."
            )
        started_with = {SETTINGS: self.settings, LIBRARY: self.library, OPTIONS: self.options}
        changed = [name for name, old in started_with.items() if _differs(folder / name, old)]
        if changed:
            found.append(
                f"{self.title} does not run with what is now in {' and '.join(changed)}. Restart "
                f"it, with -F {folder / SETTINGS}."
            )
        return found


def running_managers(folder: Path) -> list[Manager]:
    """Return the OpenSMs on this machine that have the folder's library loaded."""
    records = map(_read_if_locked, sorted((folder / MANAGERS).glob("*.json")))
    return [one for one in records if one and one.machine == socket.gethostname()]


def unrecorded_managers(folder: Path, recorded: list[Manager]) -> list[str]:
    """Say why each other OpenSM that was started with the folder's settings has no record."""
    found = []
    for pid in sorted(started_with(folder) - {one.pid for one in recorded}):
        if _has_loaded(pid, folder / LIBRARY):
            found.append(
                f"OpenSM (process {pid}) cannot write to {folder}, so its state is not known. Make "
                "room on that disk, and make the folder writable."
            )
        else:
            found.append(
                f"OpenSM (process {pid}) runs without the library {folder / LIBRARY}. Restart it, "
                "with that folder as LD_LIBRARY_PATH. If this stays so, its log says why, and "
                "optnet plugin builds the library anew."
            )
    return found


def started_with(folder: Path) -> set[int]:
    """Return the process ids of the OpenSMs whose command line names the folder's settings."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # It has ended meanwhile, or is another user's.
            if process.name() != "opensm":
                continue
            for named in _SETTINGS_FLAG.findall("\0".join(process.cmdline())):
                if Path(process.cwd(), named).resolve() == folder / SETTINGS:
                    found.add(process.pid)
    return found


def _read_if_locked(path: Path) -> Manager | None:
    """Read a record, or return None if its OpenSM no longer holds it."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        facts = os.fstat(file.fileno())
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            manager = Manager.model_validate_json(file.read())
            return manager.model_copy(update={"renewed": facts.st_mtime})
        if not os.path.samestat(facts, path.stat()):  # A new record has just replaced it.
            return _read_if_locked(path)
    return None


def _is_halted(pid: int) -> bool:
    """Whether a process has ended or is stopped."""
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
    except psutil.NoSuchProcess:
        return True


def _has_loaded(pid: int, library: Path) -> bool:
    """Whether a process has this very file loaded, and not one that it has since replaced."""
    with suppress(OSError):
        return os.fsencode(f" {library}\n") in Path(f"/proc/{pid}/maps").read_bytes()
    return False


def _differs(path: Path, checksum: int) -> bool:
    """Whether a file now has another checksum. One that is missing is reported elsewhere."""
    return path.is_file() and zlib.crc32(path.read_bytes()) != checksum
