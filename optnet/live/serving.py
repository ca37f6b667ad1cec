"""Answer OpenSM's sweeps, and between them watch the job list and the long search."""

import hashlib
import logging
import math
import os
import select
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from optnet.designs.archive import BEST
from optnet.errors import InputError
from optnet.files.writing import replacing
from optnet.live import protocol
from optnet.live.engine import REPAIRED, SEARCHED, Engine
from optnet.live.options import CURRENT, FABRIC, EngineOptions
from optnet.live.searching import start_long_search
from optnet.quantities import counted

WATCH_SECONDS = 1


class Server:
    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self.folder, self.options, self.engine = folder, options, Engine(folder, options)
        self._opensm = os.getppid()
        self._search: subprocess.Popen[bytes] | None = None
        self._has_routed, self._search_due = False, math.inf
        self._jobs_seen: bytes | None = None

    def serve(self, connection: socket.socket) -> None:
        """Until OpenSM closes the connection."""
        requests = connection.makefile("rb")
        while True:
            if not select.select([connection], [], [], WATCH_SECONDS)[0]:
                self._tend_search()
            elif (text := protocol.read_request(requests)) is None:
                return
            else:
                connection.sendall(self.answer(text))

    def answer(self, text: str) -> bytes:
        started = time.monotonic()
        with suppress(InputError), replacing(self.folder / FABRIC) as file:
            file.write(text)
        try:
            subnet, action, notes = self.engine.route(protocol.parse_request(Path(FABRIC), text))
            lanes = counted(subnet.lanes_used, "lane")
            seconds = time.monotonic() - started
            message = "; ".join([f"{action} in {seconds:.2f} s, deadlock-free on {lanes}", *notes])
            answer = protocol.answer(subnet, self.options.multicast_level, message)
        except Exception as error:
            logging.exception("this sweep is left to OpenSM")
            return protocol.refusal(str(error).removesuffix(".") or type(error).__name__)
        logging.info("%s", message)
        self._has_routed = True
        if action in (REPAIRED, SEARCHED):  # a switch that only reboots gets its old tables back
            self._search_due = time.monotonic() + self.options.settle_seconds
        return answer

    def _tend_search(self) -> None:
        if self._search and self._search.poll() is None:
            return
        if self._search and self._search.returncode == 0 and os.getppid() == self._opensm:
            os.kill(self._opensm, signal.SIGHUP)  # which starts a heavy sweep
        self._search = None
        if self.options.allocations:
            with suppress(OSError):  # it may not be there yet
                jobs = hashlib.sha256(Path(self.options.allocations).read_bytes()).digest()
                if jobs != self._jobs_seen:
                    self._jobs_seen, self._search_due = jobs, 0
        can_start = self._has_routed and (self.folder / CURRENT / BEST).exists()
        if self.options.long_seconds and can_start and self._search_due <= time.monotonic():
            self._search_due, self._search = math.inf, start_long_search(self.folder)
