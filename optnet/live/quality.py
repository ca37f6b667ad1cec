"""How good a routing is for the users of a fabric, by one measure for all the plug-in's choices."""

import math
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
from optnet.routing.repair.tuning import is_enough_for, tuned
from optnet.routing.search.routes import SHIFT
from optnet.traffic.workload import LiveJobs, Workload

TOLERANCE = 0.005  # Tables may be so much worse than others, and still count as their equal.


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

    def at_least_as_good_as_ftree(self, in_use: TableRouting, effort: float) -> TableRouting:
        """Return `in_use` unless `ftree` would do better on this cluster, and else tables that it
        does not beat. Those that change few entries are preferred."""
        rival = ftree(self.fabric)
        limits = self.figures(rival) * (1 + TOLERANCE)
        if (self.figures(in_use) <= limits).all():
            return in_use
        rival = TableRouting(self.fabric, on_paths(rival.ports, in_use.paths), in_use.lane_rule)
        for start in (in_use, rival) if is_enough_for(effort, in_use) else ():
            found = tuned(start, effort, math.inf, self.jobs)
            if (self.figures(found) <= limits).all():
                return found
        return rival
