"""Run a user's program, so that nothing of it outlives its time or its caller."""

import os
import selectors
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.parallel.processes import (
    Processes,
    adopting_orphans,
    descendants,
    end_processes,
)
from optnet.helpers.parallel.time_limit import clock_stopped
from optnet.helpers.terminal import as_shown

OUTPUT_BYTES, ERROR_BYTES = 2**20, 2**12  # that are kept, from the end
SECONDS_BETWEEN_LOOKS = 0.05
SECONDS_FOR_LATE_OUTPUT = 0.5
_PIPE_BYTES = 2**20  # the most that a pipe holds


class ProgramResult(NamedTuple):
    """How a program ended: its exit status, and the last of its output and errors as a terminal
    would show them."""

    status: int  # below 0 for a signal
    output: str
    errors: str
    folder: Path  # in which it ran


class _Tail:
    """The end of a stream. The rest is dropped as it comes, so it fills neither disk nor memory."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept = bytearray()
        self._is_cut = False

    def add(self, piece: bytes) -> None:
        """Append newly read bytes, and drop the oldest beyond the limit."""
        self._kept += piece
        if len(self._kept) > self._most:
            del self._kept[: -self._most]
            self._is_cut = True

    def text(self) -> str:
        """Return what was kept, as a terminal would show it. It starts with "..." if the beginning
        was dropped."""
        text = self._kept.decode("utf-8-sig", "replace")
        if self._is_cut:  # the rest of a line must not pass for an answer
            text = "..." + text
        return as_shown(text)


class _Streams:
    """A program's standard output and standard error."""

    def __init__(self, program: subprocess.Popen[bytes]) -> None:
        self.output, self.errors = _Tail(OUTPUT_BYTES), _Tail(ERROR_BYTES)
        self._selector = selectors.PollSelector()
        for pipe, tail in ((program.stdout, self.output), (program.stderr, self.errors)):
            assert pipe is not None
            self._selector.register(pipe, selectors.EVENT_READ, tail)

    @property
    def are_open(self) -> bool:
        """Whether either stream is still open."""
        return bool(self._selector.get_map())

    def read_what_comes(self, seconds: float) -> None:
        """Wait up to so many seconds for output, and read what is there as soon as there is any."""
        for stream, _ in self._selector.select(seconds):
            if piece := os.read(stream.fd, _PIPE_BYTES):
                stream.data.add(piece)
            else:
                self._selector.unregister(stream.fileobj)

    def read_for(self, seconds: float) -> None:
        """Read both streams for so many seconds, or until both are closed."""
        deadline = time.monotonic() + seconds
        while self.are_open and (left := deadline - time.monotonic()) > 0:
            self.read_what_comes(left)

    def pass_time(self, seconds: float) -> None:
        """Wait about so many seconds, and read meanwhile, so that a process that prints as it ends
        is not held up by a full pipe."""
        if self.are_open:
            self.read_for(seconds)
        else:
            time.sleep(seconds)


def run_program(words: Sequence[str], folder: Path, mark: str) -> ProgramResult:
    """Run a command in a folder, and return its status and output. All processes that it leaves
    behind are ended.

    `mark` is the environment variable by which a workspace's watchdog finds them. If the program is
    interrupted, the exception gets the attribute `standard_error`.
    """
    strangers = descendants()
    with adopting_orphans():
        program = subprocess.Popen(
            words,
            cwd=folder,
            env=None if mark in os.environ else os.environ | {mark: "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        )
        streams = _Streams(program)
        try:
            return _wait_for_exit(program, streams, folder)
        except BaseException as interruption:
            vars(interruption)["standard_error"] = streams.errors.text()
            raise
        finally:
            with clock_stopped():
                _end_program(program, streams, strangers)


def _wait_for_exit(
    program: subprocess.Popen[bytes], streams: _Streams, folder: Path
) -> ProgramResult:
    """Read a running program's output until it exits, and return how it ended."""
    while streams.are_open and program.poll() is None:
        streams.read_what_comes(SECONDS_BETWEEN_LOOKS)
    status = program.wait()
    with clock_stopped():
        streams.read_what_comes(0)
        at_its_end = ProgramResult(status, streams.output.text(), streams.errors.text(), folder)
        if not streams.are_open:
            return at_its_end
        # A filter such as tee may still be passing on the answer, and then soon ends by itself.
        # What a process prints that goes on and on is no part of the answer.
        streams.read_for(SECONDS_FOR_LATE_OUTPUT)
        if streams.are_open and at_its_end.output.strip():
            return at_its_end
        return ProgramResult(status, streams.output.text(), streams.errors.text(), folder)


def _end_program(program: subprocess.Popen[bytes], streams: _Streams, strangers: Processes) -> None:
    """End the program and every other descendant of this process, except for the `strangers`, which
    were there before it."""
    with program:
        ended = end_processes(lambda: descendants() - strangers, streams.pass_time)
    for process in ended:
        with suppress(ChildProcessError):  # only the adopted ones are ours to collect
            os.waitpid(process.pid, os.WNOHANG)
