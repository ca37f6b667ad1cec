"""Run a user's program, so that nothing of it outlives its time or its caller."""

import fcntl
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

OUTPUT_BYTES, ERROR_BYTES = 2**20, 2**12  # that are kept, from the end


class Ended(NamedTuple):
    status: int  # below 0 for a signal
    output: str
    errors: str


def run_program(words: Sequence[str], folder: Path) -> Ended:
    """If it is interrupted, the exception gets the attribute `standard_error`."""
    its_end, our_end = os.pipe()
    with (
        os.fdopen(its_end) as its_pipe,
        os.fdopen(our_end, "w"),
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        program = subprocess.Popen(
            words,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            pass_fds=[its_end],
            process_group=0,
        )
        try:
            # Should this process die, its end closes, and the kernel sends the group SIGIO.
            fcntl.fcntl(its_pipe, fcntl.F_SETOWN, -program.pid)
            fcntl.fcntl(its_pipe, fcntl.F_SETFL, os.O_ASYNC)
            program.wait()
        except BaseException as interruption:
            vars(interruption)["standard_error"] = _end_of(errors, ERROR_BYTES)
            raise
        finally:
            fcntl.fcntl(its_pipe, fcntl.F_SETFL, 0)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(program.pid, signal.SIGKILL)
            program.wait()
        return Ended(
            program.returncode, _end_of(output, OUTPUT_BYTES), _end_of(errors, ERROR_BYTES)
        )


def _end_of(file: IO[bytes], most: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - most))
    return file.read(most).decode("utf-8-sig", "replace")
