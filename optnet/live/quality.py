"""How good a routing is for the users of a fabric, by one measure for all the plug-in's choices."""

import math
from collections.abc import Iterator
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
from optnet.routing.search.routes import SHIFT
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.workload import LiveJobs, Workload

TOLERANCE = 0.005  # Tables may be so much worse than others, and still count as their equal.
CLEAR_LEAD = 0.13  # over optnet's ftree; OpenSM's has not been seen further ahead of that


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

    def improved(self, in_use: TableRouting, effort: float, is_thorough: bool) -> TableRouting:
        """Return tables for a cluster that `ftree` does not beat: `in_use` itself, if it will do.

        On a worn tree OpenSM's `ftree` may be somewhat ahead of optnet's. So if the look
        `is_thorough`, tables that are not clearly ahead of it are tuned as well, where that pays.
        """
        rival = _ftree_like(in_use)
        limits = self.figures(rival) * (1 + TOLERANCE)
        best, lowest = rival, math.inf
        for tables in self._from_near_to_far(in_use, rival, effort):
            figures = self.figures(tables)
            if (figures <= limits).all() and figures[0] < lowest * (1 - LEAST_GAIN):
                best, lowest = tables, figures[0]
                is_far_ahead = lowest <= limits[0] * (1 - CLEAR_LEAD)
                if not is_thorough or is_far_ahead or self._is_near_bound(lowest, in_use.paths):
                    break
        return best

    def _from_near_to_far(
        self, in_use: TableRouting, rival: TableRouting, effort: float
    ) -> Iterator[TableRouting]:
        """Yield the tables in use and the rival, with a tuning of each between them."""
        yield in_use
        if is_enough_for(effort, in_use):
            yield tuned(in_use, effort, math.inf, self.jobs)
            yield tuned(rival, effort, math.inf, self.jobs)
        yield rival

    def _is_near_bound(self, figure: float, paths: int) -> bool:
        """Whether no tables can be enough faster than that to be worth their changes."""
        phases = self._workload.phases_on(self.fabric)
        return figure * (1 - LEAST_GAIN) <= slowdown_bound(self.fabric, phases, paths)


def _ftree_like(routing: TableRouting) -> TableRouting:
    """The tables of `ftree` for a routing's fabric, on as many paths and the same SLs."""
    ports = on_paths(ftree(routing.fabric).ports, routing.paths)
    return TableRouting(routing.fabric, ports, routing.lane_rule)
