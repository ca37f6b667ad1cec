"""What a search for forwarding tables is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from optnet.helpers.compiling.kernels import Array
from optnet.routing.base import Routing
from optnet.routing.by_table import tables_of
from optnet.routing.congestion import slowdown
from optnet.routing.engines.first_fit import UNPLACED
from optnet.traffic.workload import Workload

# Work is counted in steps of the compiled searches, so it is the same on every machine.
WORK_PER_EFFORT = 1e7

# The figures that the searches can follow. Bandwidth is raised, and the others are lowered.
LANES = "lanes"
MAX_LOAD = "max-load"
SLOWDOWN = "slowdown"
BANDWIDTH = "bandwidth"

ROUNDING = 1e-6  # A figure is within its limit if it exceeds it by no more than this share.


@dataclass(frozen=True)
class RouteTarget:
    """A figure to improve, and the traffic under which it is measured."""

    figure: str | None  # None stands for one that no search of routes can follow.
    workloads: tuple[Workload | None, ...] = (None,)  # None is uniform traffic.
    stripe: bool = True  # If this is false, it is measured on the base LIDs alone.
    worst: bool = False  # whether the worst of the workloads counts, or their mean

    def value_of(self, routing: Routing) -> float:
        """Measure the lanes, the max load or the slowdown of `routing`."""
        if self.figure == LANES:
            return routing.lanes
        if not self.stripe:
            routing = routing.on_base_lids()
        return self.combined([self._value_under(workload, routing) for workload in self.workloads])

    def combined(self, values: Sequence[float]) -> float:
        """Return the worst or the mean of `values`, of which there is one for each workload."""
        return max(values) if self.worst else fmean(values)

    def _value_under(self, workload: Workload | None, routing: Routing) -> float:
        """Measure the max load or the slowdown of `routing` under one workload."""
        if self.figure == MAX_LOAD:
            return routing.max_load(workload.demand_on(routing.fabric) if workload else None)
        assert self.figure == SLOWDOWN and workload is not None
        return slowdown(tables_of(routing), workload.phases_on(routing.fabric))


class RouteLimit(NamedTuple):
    """The highest max load, or the highest slowdown, that a routing may have."""

    target: RouteTarget
    at_most: float

    def excess(self, routing: Routing) -> float:
        """Return the share by which `routing` is above the limit, or 0 if it is within."""
        share = (self.target.value_of(routing) - self.at_most) / max(1, self.at_most)
        return share if share > ROUNDING else 0.0


class TablesInUse(NamedTuple):
    """Tables to stay close to. They are numbered as the fabric of the search is."""

    ports: Array  # [path, host, switch]; an entry may be NO_ROUTE, or name a dead port
    levels: Array | None = None  # [host, host]; UNPLACED for a new host, and None for one lane
    were_minimal: bool = False  # If so, a repair on layers tries minimal routes first.

    @property
    def lane_count(self) -> int:
        """The number of lanes that the tables are on."""
        if self.levels is None:
            return 1
        return int(self.levels[self.levels != UNPLACED].max(initial=0)) + 1


@dataclass(frozen=True)
class SearchTask:
    """The targets and the limits of one search for forwarding tables."""

    targets: Sequence[RouteTarget]  # the most important first
    lanes: int | None = None  # a budget; for collectives, the number to use
    paths: int = 1
    detours: bool = False
    in_use: TablesInUse | None = None
    traffic: Workload | None = None  # what to balance, if no target is a max load

    # The highest max load under `cap_traffic`. "balanced" is about what DFSSSP reaches.
    load_cap: float | Literal["balanced"] | None = None
    cap_traffic: Workload | None = None
    limits: Sequence[RouteLimit] = ()
    most_lanes: int | None = None  # Unlike `lanes`, this never makes a search use more.

    weights: Mapping[str, float] = field(default_factory=dict)  # of the annealer's terms
    folder: Path = Path()  # where the files are that `weights` names
    needs_policy: bool = False  # whether its lanes must fit a QoS policy of modest size
    pareto: bool = False  # If so, each step aims at another part of a front.

    def seeks(self, figure: str) -> bool:
        """Tell whether `figure` is that of the first target."""
        return bool(self.targets) and self.targets[0].figure == figure

    @property
    def seeks_collectives(self) -> bool:
        """Whether the first target, apart from lanes, is a slowdown or the bandwidth."""
        figures = [target.figure for target in self.targets if target.figure != LANES]
        return bool(figures) and figures[0] in (SLOWDOWN, BANDWIDTH)

    @property
    def lane_budget(self) -> int | None:
        """The lower of `lanes` and `most_lanes`, or None if neither is given."""
        return min(filter(None, (self.lanes, self.most_lanes)), default=None)

    @property
    def lanes_on_offer(self) -> int | None:
        """The lanes that a search may spread onto, or None if it keeps to those of its start.

        `most_lanes` alone offers none, except with detours, which cannot do without a budget.
        """
        return self.lane_budget if self.lanes or self.detours else None
