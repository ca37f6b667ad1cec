"""Answer OpenSM's sweeps, and between them tend the long search and the steps of a change."""

import hashlib
import logging
import math
import select
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.helpers.quantities import counted
from optnet.live import protocol
from optnet.live.engine import Engine, SweepOutcome
from optnet.live.long_search import NO_GAIN, start_long_search
from optnet.live.options import ANSWER, FABRIC, EngineOptions
from optnet.live.state import identity_of
from optnet.live.status import RoutingFacts
from optnet.live.warm_up import load_repairs
from optnet.routing.congestion import slowdown
from optnet.routing.repair.subnet import host_tables
from optnet.routing.repair.upload_plan import HELD
from optnet.routing.subnet.routing import SubnetRouting
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import SHIFT

WATCH_SECONDS = 0.25  # also the least time between two steps, in which old packets arrive


class Server:
    """The engine's end of the socket to the library in OpenSM."""

    def __init__(self, folder: Path, options: EngineOptions, connection: socket.socket) -> None:
        self.folder, self.options, self.engine = folder, options, Engine(folder, options)
        self._connection = connection
        self._shift = Workload(SHIFT["traffic"])
        self._in_use: SubnetRouting | None = None
        self._search: subprocess.Popen[bytes] | None = None
        self._search_due = math.inf
        self._identity = ""  # of the last sweep's fabric
        self._jobs_seen: bytes | None = None
        self._wants_sweep = self._is_warm = False

    def serve(self) -> None:
        """Answer sweeps until OpenSM closes the connection, which raises ConnectionError."""
        protocol.send(self._connection)
        while True:
            if select.select([self._connection], [], [], WATCH_SECONDS)[0]:
                self._answer(protocol.receive(self._connection))
            elif self._wants_sweep:
                self._wants_sweep = False
                protocol.send(self._connection)
            elif not self._is_warm:
                self._is_warm = True
                load_repairs()
            else:
                self.engine.prepare()
                self._tend_long_search()

    def _answer(self, request: protocol.SweepRequest) -> None:
        """Route one sweep and send the answer. On any error the library must route by itself."""
        started = time.monotonic()
        self._store(Path(FABRIC), request.text)
        try:
            outcome = self.engine.route(sweep := request.sweep(Path(FABRIC)))
            lanes = counted(outcome.subnet.lanes_used, "lane")
            said = (
                f"{outcome.action} in {time.monotonic() - started:.2f} s, deadlock-free on {lanes}"
            )
            message = "; ".join([said, *outcome.notes])
            answer = protocol.answer(outcome.subnet, message, sweep.cabling)
        except Exception as error:
            logging.exception("this sweep is left to the library")
            reason = str(error).removesuffix(".") or type(error).__name__
            return protocol.send(self._connection, protocol.refusal(reason))
        self._store(ANSWER, answer)
        protocol.send(self._connection, answer)
        logging.info("%s", message)
        self._follow_up(outcome)

    def _store(self, name: Path, content: bytes) -> None:
        """Replace a file in the folder. A full disk is ignored, or it would stop the routing."""
        with suppress(InputError), replacing(self.folder / name, "wb") as file:
            file.write(content)

    def _follow_up(self, outcome: SweepOutcome) -> None:
        """After a sweep, plan the next step or the long search, and store facts for --status."""
        change, fabric = self.engine.change, outcome.subnet.fabric
        self._in_use = outcome.subnet
        self._wants_sweep = bool(change and change.later)
        if (identity := identity_of(fabric)) != self._identity:
            self._stop_search()
            self._identity, self._search_due = identity, math.inf
            if identity != self.engine.state.searched or not outcome.action.startswith("kept"):
                self._search_due = time.monotonic() + self.options.settle_seconds
        shift = slowdown(outcome.subnet.between_hosts(), self._shift.phases_on(fabric))
        warnings = [note for note in outcome.notes if note == HELD or "is not used" in note]
        facts = RoutingFacts(slowdown=shift, is_under_way=self._wants_sweep, warnings=warnings)
        self._store(RoutingFacts.PATH, facts.model_dump_json().encode())

    def _stop_search(self) -> None:
        if self._search:
            self._search.kill()
            self._search.wait()
        self._search = None

    def _tend_long_search(self) -> None:
        """Start the long search when it is due, and ask for a sweep when it has found better
        tables.

        Routes that need their lanes are left alone, since new ones would move pairs to other SLs.
        """
        state, in_use = self.engine.state, self._in_use
        if self._search and (status := self._search.poll()) is not None:
            self._search, self._wants_sweep = None, status == 0
            if status in (0, NO_GAIN) and not state.is_stale(self.folder):
                state.searched = self._identity
                self.engine.save()
            return
        if self._search or self.engine.change or not (in_use and in_use.is_safe_on_any_lanes):
            return
        if self.options.allocations:
            with suppress(OSError):  # The job list may not be there yet.
                jobs = hashlib.sha256(Path(self.options.allocations).read_bytes()).digest()
                if jobs != self._jobs_seen:
                    self._jobs_seen, self._search_due = jobs, 0
        is_due = self.options.long_seconds and self._search_due <= time.monotonic()
        if is_due and not state.is_stale(self.folder):  # Else another manager has taken over.
            self._search_due = math.inf
            with suppress(InputError):  # The disk may be full.
                self._search = start_long_search(self.folder, host_tables(in_use))
