"""How good a routing is for the users of a fabric, by one measure for all the plug-in's choices."""

from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.live.options import EngineOptions
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.levels import is_cluster
from optnet.routing.repair.tuning import LEAST_GAIN
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.cluster_traffic import ClusterTraffic
from optnet.traffic.phases import Phases

TOLERANCE = 0.005  # Tables may be so much worse than others, and still count as their equal.


class Quality:
    """The figures by which routings of one fabric are compared. Lower is better.

    They are the slowdowns of the all-to-alls that the site's software sends, in each job if jobs
    are listed. On a fabric that is no cluster, the one figure is the max load.
    """

    def __init__(self, fabric: Fabric, options: EngineOptions) -> None:
        self.fabric = fabric
        self.traffic = ClusterTraffic(options.software)
        self.job_list_error = ""
        if options.allocations:
            try:
                self.traffic = self.traffic.with_running_jobs(options.allocations, fabric)
            except InputError as error:  # The subnet needs its routes all the same.
                self.job_list_error = str(error)

    @cached_property
    def counts_slowdown(self) -> bool:
        return bool(self.traffic.in_jobs) or is_cluster(self.fabric)

    @property
    def name(self) -> str:
        """What the mean of the figures is, for the log."""
        if self.traffic.in_jobs:
            return "job all-to-all"
        return "all-to-all" if self.counts_slowdown else "max load"

    def figures(self, routing: TableRouting) -> Array:
        """The figures of traffic that is striped over all the routing's paths."""
        if not self.counts_slowdown:
            return np.array([routing.max_load()])
        return np.array([slowdown(routing, phases) for phases in self._patterns])

    def bounds(self, paths: int) -> Array:
        """The slowdowns that no tables with so many paths get below."""
        return np.array([slowdown_bound(self.fabric, phases, paths) for phases in self._patterns])

    def is_better(self, one: TableRouting, other: TableRouting, by: float = TOLERANCE) -> bool:
        """Whether `one` is ahead of `other` by that share in the mean, and clearly behind in no
        figure. A gain for some software is no reason to slow other software down."""
        ours, theirs = self.figures(one), self.figures(other)
        is_behind = (ours > theirs * (1 + LEAST_GAIN)).any()
        return bool(ours.mean() * (1 + by) < theirs.mean() and not is_behind)

    @property
    def _patterns(self) -> list[Phases]:
        return [workload.phases_on(self.fabric) for workload in self.traffic.most_important]
