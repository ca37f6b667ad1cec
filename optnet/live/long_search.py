"""The search outside the sweeps, which keeps the tables as good as fresh ones."""

import logging
import math
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.helpers.errors import InputError
from optnet.live.improving import improved
from optnet.live.layout import FOUND, SEARCH
from optnet.live.options import EngineOptions
from optnet.live.quality import Quality
from optnet.live.searching import SearchAllowance, best_routing
from optnet.live.state import cables_of, identity_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.levels import is_cluster
from optnet.routing.repair.subnet import host_tables, subnets_around
from optnet.routing.subnet.routing import SubnetRouting

NO_GAIN = 3  # the exit status of a search that found nothing better
MOST_LOSS = 0.01  # Tables may be so much worse than fresh ones, if that spares a change.
GENTLE_SHARE = 0.25  # of the time again, to get as far with few changes


def long_search(folder: Path, options: EngineOptions) -> int:
    """Search for tables on one lane, and leave them in FOUND if they beat those in use. Return the
    exit status.

    Tables near those in use are preferred, if they are nearly as good as fresh ones.
    """
    in_use = load_design(folder / SEARCH).tables
    fabric = in_use.fabric
    quality = Quality(fabric, options)
    # Tables that were taken over get one search even if there is to be no long one.
    seconds = options.long_seconds or options.seconds

    def searched(share: float, previous: TableRouting | None) -> TableRouting:
        """Search for that share of the time, and move routes if multicast needs the room."""
        allowance = SearchAllowance(1, options.paths_on(fabric), seconds * share)
        found = best_routing(fabric, allowance, quality.traffic, previous)
        if not found:
            return in_use
        if is_cluster(fabric):
            found = improved(found, quality, options.repair_effort, is_thorough=False) or found
        return host_tables(next(subnets_around(found, 1)))

    best = searched(1, None)
    pays = quality.is_better(best, in_use, by=MOST_LOSS)
    if pays and quality.counts_slowdown:
        gentle = searched(GENTLE_SHARE, in_use.on_one_lane())
        if quality.is_better(gentle, in_use) and not quality.is_better(best, gentle, by=MOST_LOSS):
            best = gentle
    figures = quality.figures(best).mean(), quality.figures(in_use).mean()
    logging.info("the long search found %s %.4g, against %.4g in use", quality.name, *figures)
    if not pays:
        return NO_GAIN
    save_design(Design.of(best), folder / FOUND)
    return 0


class LongSearch:
    """Decides when the long search runs, and looks after its process."""

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self._folder, self._options = folder, options
        self._process: subprocess.Popen[bytes] | None = None
        self._due = math.inf
        self._cables = ""
        self._identity = ""  # of the last sweep's fabric
        self.searched = ""  # the identity of the fabric of the last search that was started

    def note_sweep(self, fabric: Fabric, needs_search: bool) -> None:
        """Plan a search for when the cables have settled, if the fabric is new and `needs_search`.

        Only a change of cables between switches puts the search off, or stops it, since hosts
        reboot all the time.
        """
        if (cables := cables_of(fabric)) != self._cables:
            self._stop()
            self._cables, self._due = cables, math.inf
        identity = identity_of(fabric)
        if identity != self._identity and needs_search and self._options.long_seconds:
            self._due = min(self._due, time.monotonic() + self._options.settle_seconds)
        self._identity = identity

    def make_due(self) -> None:
        self._due = 0

    def start_if_due(self, in_use: SubnetRouting) -> None:
        """Start a process that runs `long_search` at a low priority, unless one runs.

        It gets a copy of the routing in use, since sweeps go on meanwhile.
        """
        if self._process or time.monotonic() < self._due:
            return
        self._due, self.searched = math.inf, self._identity
        shutil.rmtree(self._folder / SEARCH, ignore_errors=True)
        command = ["nice", sys.executable, "-P", "-m", "optnet.live", str(self._folder), "search"]
        with suppress(InputError):  # The disk may be full.
            save_design(Design.of(host_tables(in_use)), self._folder / SEARCH)
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def exit_status(self) -> int | None:
        """Return the status of a search that has ended since the last call, or else None."""
        status = self._process.poll() if self._process else None
        if status is not None:
            self._process = None
        return status

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None
