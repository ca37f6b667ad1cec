"""How good a routing is for the users of a fabric, by one measure for all the plug-in's choices."""

import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.engines.ftree import ftree
from optnet.routing.levels import is_cluster
from optnet.routing.paths import on_paths
from optnet.routing.repair.tuning import LEAST_GAIN, is_enough_for, tuned
from optnet.routing.search.routes import SHIFT, search_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.workload import LiveJobs, Workload

TOLERANCE = 0.005  # Tables may be so much worse than others, and still count as their equal.
# Tables that are so far ahead of optnet's ftree are replaced only for the large gain.
CLEAR_LEAD, LARGE_GAIN = 0.13, 0.08
# A sweep that comes during a tuning has to wait for it, so that is kept within these.
MOST_ENTRIES_TUNED, LONGEST_TUNING = 1_000_000, 2.0  # seconds


class Quality:
    """The figures by which routings of one fabric are compared. Lower is better.

    They are the slowdown of an all-to-all, in each job if jobs are listed, and on a fabric that is
    no cluster the max load. With several paths, that of the base LIDs alone counts too.
    """

    def __init__(self, fabric: Fabric, allocations: str | None) -> None:
        self.fabric = fabric
        self.jobs: Workload | None = None
        self.job_list_error = ""
        if allocations:
            try:
                jobs = LiveJobs("shift", allocations=allocations)
                self.jobs = jobs if jobs.jobs_on(fabric) else None
            except InputError as error:  # The subnet needs its routes all the same.
                self.job_list_error = str(error)
        self._workload = self.jobs or Workload(SHIFT)

    @cached_property
    def counts_slowdown(self) -> bool:
        return self.jobs is not None or is_cluster(self.fabric)

    @property
    def name(self) -> str:
        """The name of the first figure."""
        if self.jobs:
            return "job shift"
        return "shift" if self.counts_slowdown else "max load"

    def figures(self, routing: TableRouting) -> Array:
        """The figure over all paths, and then that of the base LIDs."""
        first = self._figure(routing)
        if routing.paths == 1:
            return np.array([first, first])
        return np.array([first, self._figure(TableRouting(self.fabric, routing.ports))])

    def _figure(self, routing: TableRouting) -> float:
        if not self.counts_slowdown:
            return routing.max_load()
        return slowdown(routing, self._workload.phases_on(self.fabric))

    def is_better(self, one: TableRouting, other: TableRouting, by: float = TOLERANCE) -> bool:
        """Whether `other` is worse than `one` by more than that share, in the first figure."""
        return self._figure(one) * (1 + by) < self._figure(other)

    def improved(
        self,
        in_use: TableRouting,
        effort: float,
        is_thorough: bool,
        must_stop: Callable[[], bool] = lambda: False,
    ) -> TableRouting | None:
        """Return tables for a cluster that `ftree` does not beat: `in_use` itself, if it will do.

        On a worn tree OpenSM's `ftree` can be ahead of optnet's, though not of a short search. So
        if the look `is_thorough`, the tables must be about as good as the result of that too.
        `must_stop` is asked between searches, and if it says so the result is None.
        """
        rival = _ftree_like(in_use)
        # To go over to ftree changes a good part of all entries, which large tables feel most.
        tolerance = TOLERANCE if is_enough_for(effort, in_use) else LEAST_GAIN
        limits = self.figures(rival) * (1 + tolerance)
        best, to_beat = rival, math.inf
        for tables in self._from_near_to_far(in_use, rival, effort):
            figures = self.figures(tables)
            if (figures <= limits).all() and figures[0] < to_beat:
                is_far_ahead = figures[0] <= limits[0] * (1 - CLEAR_LEAD)
                best = tables
                to_beat = figures[0] * (1 - (LARGE_GAIN if is_far_ahead else LEAST_GAIN))
                if not is_thorough or to_beat <= self._bound(in_use.paths):
                    break
            if must_stop():
                return None
        if is_thorough and best.paths > 1:
            return self._with_improved_base(best, effort, must_stop)
        return best

    def _with_improved_base(
        self, routing: TableRouting, effort: float, must_stop: Callable[[], bool]
    ) -> TableRouting | None:
        """Improve the routes to the base LIDs on their own, since much software takes no others.

        A search for several paths lets those fall behind what one path can reach.
        """
        base = TableRouting(self.fabric, routing.ports, routing.lane_rule)
        found = self.improved(base, effort, True, must_stop)
        if found is None or found is base:
            return None if found is None else routing
        ports = np.concatenate([found.path_ports, routing.path_ports[1:]])
        joined = TableRouting(self.fabric, ports, routing.lane_rule)
        over_all_paths, on_base_lids = self.figures(joined)
        return routing if joined.cycle or over_all_paths > on_base_lids else joined

    def _from_near_to_far(
        self, in_use: TableRouting, rival: TableRouting, effort: float
    ) -> Iterator[TableRouting]:
        """Yield the tables in use, a tuning of them, a search afresh, and the rival."""
        yield in_use
        if in_use.path_ports.size <= MOST_ENTRIES_TUNED:
            # Large tables need more work, and otherwise most of their entries would change.
            enough = effort if is_enough_for(effort, in_use) else 2 * effort
            yield tuned(in_use, enough, time.time() + LONGEST_TUNING, self.jobs)
        if is_enough_for(effort, in_use):
            fresh = search_routes(self.fabric, traffic=self.jobs, paths=in_use.paths, effort=effort)
            if not fresh.cycle:
                yield TableRouting(self.fabric, fresh.path_ports, in_use.lane_rule)
        yield rival

    def _bound(self, paths: int) -> float:
        """A slowdown that no tables with so many paths get below."""
        return slowdown_bound(self.fabric, self._workload.phases_on(self.fabric), paths)


def _ftree_like(routing: TableRouting) -> TableRouting:
    """The tables of `ftree` for a routing's fabric, on as many paths and the same SLs."""
    ports = on_paths(ftree(routing.fabric).ports, routing.paths)
    return TableRouting(routing.fabric, ports, routing.lane_rule)
