"""Tell a fault of the machine from a fault of the design.

Some failures are certainly the machine's, such as a full disk. Others may be either's: memory runs
out on a crowded machine, but also for a design that is far too large. The evaluator settles those
by trying another design.
"""

import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from optnet.evaluators.objective import Unmeasurable
from optnet.helpers.errors import MachineFault, StorageError
from optnet.helpers.parallel.programs import ProgramResult

LITTLE_ROOM = 2**24  # bytes; a program that fills a disk may remove its files as it fails
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BROKEN_DISK = (errno.EIO, errno.EROFS, errno.ESTALE)
_USED_UP = (errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
_CANNOT_RUN = (126, 127)  # the statuses by which shells, env and timeout say so
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGBUS)

MAKE_ROOM = "Make room on the disk, or set TMPDIR."
_CHECK_DISK = "Check the file system."
_FREE_SOME = "Free some memory, processes or files, or give fewer --jobs."
_RESTORE = "Put the program back, or mend the PATH."

_FULL_DISK = re.compile(
    "no space left on device|dis[ck] quota exceeded|dis[ck] (is )?full|file size limit exceeded",
    re.IGNORECASE,
)
_SUSPICIOUS = re.compile(
    "|".join(
        [
            *(re.escape(os.strerror(number)) for number in (*_NO_ROOM, *_BROKEN_DISK, *_USED_UP)),
            "out ?of ?memory|MemoryError|bad_alloc|(not enough|insufficient) memory|oom.kill",
            "(cannot|can't|unable to|failed to) (allocate|fork|start new thread|create.* thread)",
            "memory allocation|allocation failed|memory exhausted|not enough slots|Killed$",
            ": (command )?not found|no such file|no module named|permission denied",
            "(cannot|can't|could not) (open|execute|find module|find or load)|unable to launch",
            "no usable temporary directory",
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)


class ProgramFailure(Unmeasurable):
    """A program gave no answer."""

    def __init__(self, message: str, ended: ProgramResult) -> None:
        super().__init__(message)
        self.ended = ended
        self.standard_error = ended.errors


def stop_if_machines_fault(what: str, error: BaseException) -> None:
    """Raise a `MachineFault` if `error` is certainly the machine's fault. Otherwise return.

    `what` names the work that failed.
    """
    for cause in _causes(error):
        if isinstance(cause, MachineFault):
            raise type(cause)(f"{what}: {cause}") from None
        if message := _certain_fault(cause):
            raise MachineFault(f"{what}: {message}") from None
    if message := _full_temporary_folder():
        raise StorageError(f"{what}: {message}") from None


def stop_if_answer_lacked_room(ended: ProgramResult) -> None:
    """Raise a `StorageError` if a program complained of a full disk, and the disk is nearly full.

    A script goes on after a step has failed, and may then print a wrong number.
    """
    if (line := _line_with(_FULL_DISK, ended.errors)) and _has_little_room(ended.folder):
        raise StorageError(f"the program said: {line}. {MAKE_ROOM}")


def may_be_machines_fault(error: BaseException) -> bool:
    """Whether `error` looks like a lack of memory, room or files, or a kill from outside."""
    for cause in _causes(error):
        if isinstance(cause, MemoryError | ImportError | FileNotFoundError | PermissionError):
            return True
        if ended := _ended_program_in(cause):
            # A shell adds 128 to the signal that ended its command.
            was_killed = -ended.status in _FROM_OUTSIDE or ended.status - 128 in _FROM_OUTSIDE
            if was_killed or _SUSPICIOUS.search(_end_of_output(ended)):
                return True
        elif _SUSPICIOUS.search(str(cause)):
            return True
    return _has_little_room(error.ended.folder if isinstance(error, ProgramFailure) else Path())


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, and then every error that led to it."""
    chain = [error]
    for one in chain:
        yield one
        earlier = [one.__cause__ or one.__context__, *getattr(one, "exceptions", ())]
        chain += [
            cause for cause in earlier if isinstance(cause, BaseException) and cause not in chain
        ]


def _certain_fault(error: BaseException) -> str | None:
    """A message with the remedy if `error` is certainly the machine's fault, and else None."""
    if ended := _ended_program_in(error):
        if line := _line_with(_FULL_DISK, _end_of_output(ended)):
            return f"the program said: {line}. {MAKE_ROOM}"
        if -signal.SIGXFSZ in (ended.status, 128 - ended.status):
            return f"the program passed the limit on a file's size. {MAKE_ROOM}"
        if ended.status in _CANNOT_RUN:
            said = ended.errors.strip().rpartition("\n")[2][:200] or f"status {ended.status}"
            return f"the program cannot run one of its commands ({said}). {_RESTORE}"
        return None
    number = error.errno if isinstance(error, OSError) else None
    if number in _NO_ROOM or _FULL_DISK.search(str(error)):
        return f"{error}. {MAKE_ROOM}"
    if number in _BROKEN_DISK:
        return f"{error}. {_CHECK_DISK}"
    if number in _USED_UP:
        return f"{error}. {_FREE_SOME}"
    if isinstance(error, OSError) and number != errno.E2BIG and _arose_in_starting(error):
        return f"{error.filename} cannot be run ({error.strerror}). {_RESTORE}"
    return None


def _arose_in_starting(error: OSError) -> bool:
    """Whether `subprocess` raised `error` while it tried to start a program."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__") == "subprocess"


def _ended_program_in(error: BaseException) -> ProgramResult | None:
    """The status and output of the program whose failure `error` reports, or None.

    A Python objective may run programs of its own.
    """
    if isinstance(error, ProgramFailure):
        return error.ended
    if isinstance(error, subprocess.CalledProcessError):
        output, errors = (os.fsdecode(text or "") for text in (error.stdout, error.stderr))
        return ProgramResult(error.returncode, output, errors, Path())
    return None


def _end_of_output(ended: ProgramResult) -> str:
    """The end of a program's standard output, and its standard error."""
    return f"{ended.output[-1000:]}\n{ended.errors}"


def _line_with(pattern: re.Pattern[str], text: str) -> str | None:
    """The end of the first line of `text` that matches `pattern`, or None."""
    lines = (line.strip().rstrip(".") for line in text.splitlines() if pattern.search(line))
    return next((line[-200:] for line in lines), None)


def _temporary_folder() -> str:
    """The folder in which a user's program keeps temporary files.

    Python's own choice would pass over a full one, but a program's does not.
    """
    return os.environ.get("TMPDIR") or "/tmp"


def _full_temporary_folder() -> str | None:
    """Try to write a small temporary file. Return a message if there is no room, else None."""
    try:
        handle, name = tempfile.mkstemp(prefix="optnet-", dir=_temporary_folder())
        Path(name).unlink()
        with os.fdopen(handle, "wb") as file:
            file.write(bytes(4096))
    except OSError as error:
        if error.errno in _NO_ROOM:
            return f"{_temporary_folder()} cannot be written ({error.strerror}). {MAKE_ROOM}"
    return None


def _has_little_room(working_folder: Path) -> bool:
    """Whether the disk of the temporary folder or of `working_folder` is nearly full."""
    for folder in (_temporary_folder(), working_folder):
        with suppress(OSError):
            if shutil.disk_usage(folder).free < LITTLE_ROOM:
                return True
    return _full_temporary_folder() is not None
