"""The search outside the sweeps, which keeps the tables as good as fresh ones."""

import logging
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.live.options import FOUND, SEARCH, EngineOptions
from optnet.live.searching import SearchAllowance, best_routing
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.levels import is_cluster
from optnet.routing.repair.subnet import host_tables, subnets_around
from optnet.routing.search.routes import SHIFT
from optnet.traffic.workload import Workload

NO_GAIN = 3  # the exit status of a search that found nothing better
MOST_LOSS = 0.01  # Tables may be so much worse than fresh ones, if that spares a change.
GENTLE_SHARE = 0.25  # of the time again, to get as far with few changes


def start_long_search(folder: Path, in_use: TableRouting) -> subprocess.Popen[bytes]:
    """Start a process that runs `long_search` at a low priority. It gets a copy of the routing
    in use, since sweeps go on meanwhile."""
    shutil.rmtree(folder / SEARCH, ignore_errors=True)
    save_design(Design.of(in_use), folder / SEARCH)
    command = ["nice", sys.executable, "-P", "-m", "optnet.live", str(folder), "search"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def long_search(folder: Path, options: EngineOptions) -> int:
    """Search for tables on one lane, and leave them in FOUND if they beat those in use. Return the
    exit status.

    Tables near those in use are preferred, if they are nearly as good as fresh ones.
    """
    in_use = load_design(folder / SEARCH).tables
    fabric, jobs = in_use.fabric, options.allocations
    name, score = _sought_figure(fabric, jobs)

    def searched(share: float, previous: TableRouting | None) -> TableRouting:
        """Search for that share of the time, and move routes if multicast needs the room."""
        allowance = SearchAllowance(1, options.paths_on(fabric), options.long_seconds * share)
        found = best_routing(fabric, allowance, previous, jobs)
        return host_tables(next(subnets_around(found, 1))) if found else in_use

    best = searched(1, None)
    before = score(in_use)
    enough = score(best) * (1 + MOST_LOSS)
    if before > enough and (jobs or is_cluster(fabric)):
        gentle = searched(GENTLE_SHARE, in_use.on_one_lane())
        best = gentle if score(gentle) <= enough else best
    logging.info("the long search found %s %.4g, against %.4g in use", name, score(best), before)
    if before <= enough:
        return NO_GAIN
    save_design(Design.of(best), folder / FOUND)
    return 0


def _sought_figure(fabric: Fabric, jobs: str | None) -> tuple[str, Callable[[TableRouting], float]]:
    """Return the name of the figure that the search lowers on this fabric, and a function that
    measures it."""
    if not (jobs or is_cluster(fabric)):
        return "max load", TableRouting.max_load
    workload = Workload("shift", allocations=jobs) if jobs else Workload(SHIFT)
    phases = workload.phases_on(fabric)
    return "job shift" if jobs else "shift", lambda routing: slowdown(routing, phases)
