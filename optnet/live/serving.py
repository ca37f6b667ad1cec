"""Answer OpenSM's sweeps, and between them tend the long search and the steps of a change."""

import gc
import logging
import select
import socket
import time
from contextlib import suppress
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.helpers.quantities import counted
from optnet.live import protocol
from optnet.live.candidates import UNCHANGED
from optnet.live.choice import ADOPTED
from optnet.live.engine import Engine, SweepOutcome
from optnet.live.layout import ANSWER, FABRIC
from optnet.live.long_search import NO_GAIN, LongSearch
from optnet.live.options import EngineOptions
from optnet.live.state import identity_of
from optnet.live.status import RoutingFacts
from optnet.live.warm_up import load_repairs
from optnet.live.watched_file import WatchedFile
from optnet.routing.congestion import slowdown
from optnet.traffic.cluster_traffic import ClusterTraffic

WATCH_SECONDS = 0.25  # also the least time between two steps, in which old packets arrive


class Server:
    """The engine's end of the socket to the library in OpenSM."""

    def __init__(self, folder: Path, options: EngineOptions, connection: socket.socket) -> None:
        self.folder, self.options, self.engine = folder, options, Engine(folder, options)
        self._connection = connection
        self._all_to_alls = ClusterTraffic()
        self._search = LongSearch(folder, options)
        self._jobs = WatchedFile(options.allocations, is_known=False)
        self._drained = self._roots = WatchedFile(None)  # Each sweep reads these anew.
        self._facts = RoutingFacts()
        self._wants_sweep = self._is_warm = self._has_garbage = False

    def serve(self) -> None:
        """Answer sweeps until OpenSM closes the connection, which raises ConnectionError."""
        protocol.send(self._connection)
        while True:
            if self._is_asked(WATCH_SECONDS):
                self._answer(protocol.receive(self._connection))
                self._has_garbage = True
            elif self._wants_sweep:
                self._wants_sweep = False
                protocol.send(self._connection)
            elif not self._is_warm:
                self._is_warm = True
                load_repairs()
                gc.collect()
                gc.freeze()  # The loaded code stays, so later collections need not look at it.
            elif self._has_garbage:
                # Left to itself, the collector would let the cycles of hundreds of sweeps pile up.
                self._has_garbage = False
                gc.collect()
            elif self.engine.goal and not self.engine.state.is_stale(self.folder):
                self._use_the_pause()  # If the state is stale, another manager has taken over.

    def _answer(self, request: protocol.SweepRequest) -> None:
        """Route one sweep and send the answer. On any error the library must route by itself."""
        started = time.monotonic()
        self._store(Path(FABRIC), request.text)
        try:
            sweep = request.sweep(Path(FABRIC))
            self._drained, self._roots = map(
                WatchedFile, (self.options.drained, sweep.root_guid_file)
            )
            outcome = self.engine.route(sweep)
            lanes = counted(outcome.subnet.lanes_used, "lane")
            said = (
                f"{outcome.action} in {time.monotonic() - started:.2f} s, deadlock-free on {lanes}"
            )
            message = "; ".join([said, *outcome.notes, *outcome.warnings])
            answer = protocol.answer(outcome.subnet, message, sweep.cabling, outcome.cleared)
        except Exception as error:
            logging.exception("this sweep is left to the library")
            reason = str(error).removesuffix(".") or type(error).__name__
            return protocol.send(self._connection, protocol.refusal(reason))
        self._store(ANSWER, answer)
        protocol.send(self._connection, answer)
        logging.info("%s", message)
        lists = (self.options.drained, self._drained), (sweep.root_guid_file, self._roots)
        self._follow_up(outcome, {path: file.digest for path, file in lists if path})

    def _store(self, name: Path, content: bytes) -> None:
        """Replace a file in the folder. A full disk is ignored, or it would stop the routing."""
        with suppress(InputError), replacing(self.folder / name, "wb") as file:
            file.write(content)

    def _follow_up(self, outcome: SweepOutcome, drain_lists: dict[str, str]) -> None:
        """After a sweep, plan the next step or the long search, and store facts for --status.

        `drain_lists` has the digests of the files from which the sweep knew what is drained.
        """
        engine, fabric = self.engine, outcome.subnet.fabric
        assert engine.goal is not None
        is_kept = outcome.action == UNCHANGED
        is_searched = is_kept and identity_of(engine.goal.fabric) == engine.state.searched
        self._search.note_sweep(engine.goal.fabric, needs_search=not is_searched)
        if outcome.action.startswith(ADOPTED) and not engine.state.searched:
            self._search.make_due()
        # A drain is over only when a further sweep shows that the switches have taken its tables.
        is_draining = any(part.state == "draining" for part in outcome.drains)
        self._wants_sweep = bool(engine.change.later) if engine.change else is_draining
        routes = outcome.subnet.between_hosts()
        shift, window, at_once = (
            slowdown(routes, workload.phases_on(fabric))
            for workload in self._all_to_alls.on_whole_machine
        )
        self._facts = RoutingFacts(
            slowdown=shift,
            window=window,
            at_once=at_once,
            warnings=outcome.warnings,
            drains=outcome.drains,
            drain_lists=drain_lists,
        )
        # The look can take seconds, and until there are facts --status cannot vouch for a drain.
        self._store_facts(is_under_way=True)
        self._look_for_faster_tables()
        self._tend_long_search()  # While many hosts reboot, there may be no pause for that.
        self._store_facts(self._wants_sweep)

    def _store_facts(self, is_under_way: bool) -> None:
        facts = self._facts.model_copy(update={"is_under_way": is_under_way})
        self._store(RoutingFacts.PATH, facts.model_dump_json().encode())

    def _look_for_faster_tables(self) -> None:
        """Ask for a sweep if the engine finds faster tables for a new fabric or job list."""
        if self._jobs.has_changed():
            self.engine.note_new_jobs()
            self._search.make_due()
        self._wants_sweep |= self.engine.improve(must_stop=self._is_asked)

    def _is_asked(self, seconds: float = 0) -> bool:
        """Whether a sweep's request is waiting, or comes within so many seconds."""
        return bool(select.select([self._connection], [], [], seconds)[0])

    def _use_the_pause(self) -> None:
        """Between sweeps, heed the files that have changed, and get ready for the next failure."""
        self._wants_sweep = self._drained.has_changed() | self._roots.has_changed()
        self._look_for_faster_tables()
        self._tend_long_search()
        if self._wants_sweep:
            self._store_facts(is_under_way=True)
        else:
            self.engine.prepare()

    def _tend_long_search(self) -> None:
        """Ask for a sweep if the long search has found tables, or start one that is due.

        Routes that need their lanes get no long search, since it would move pairs to other SLs.
        """
        engine = self.engine
        assert engine.goal is not None
        if (status := self._search.exit_status()) in (0, NO_GAIN):
            self._wants_sweep |= status == 0
            engine.state.searched = self._search.searched
            engine.save()
        is_at_rest = not (self._wants_sweep or engine.change)
        if is_at_rest and not engine.is_pinned and engine.goal.is_safe_on_any_lanes:
            self._search.start_if_due(engine.goal)
