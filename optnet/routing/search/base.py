"""What the three searches for forwarding tables have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation
from optnet.routing.base import Routing
from optnet.routing.by_table import TableRouting
from optnet.routing.search.load_bounds import flow_bound, load_bound
from optnet.routing.search.starts import MinimalStart, minimal_start
from optnet.routing.search.task import MAX_LOAD, RouteLimit, RouteTarget, SearchTask
from optnet.routing.search.weights import whole_weights
from optnet.routing.trees import pair_demand
from optnet.traffic.workload import Workload

SERVICE_WEIGHT = 0.125  # of a pair with a node that does not compute

Tables = TypeVar("Tables")  # a routing, in the form that one search works on


class StepBudget(NamedTuple):
    """What one step may spend, and where it stands in the whole search."""

    work: float
    deadline: float = math.inf  # as `time.time()` counts
    round: int | None = None  # None is a lone step, which may use all lanes at once.
    progress: float = 0  # the share of the whole search that is over


class WholeDemand:
    """The mean demand of some workloads, in the whole numbers that the searches count in."""

    def __init__(
        self, fabric: Fabric, workloads: Sequence[Workload | None], with_services: bool
    ) -> None:
        """`with_services` adds light traffic for the nodes that do not compute, lest their routes
        be long or all alike."""
        self._fabric = fabric
        self.workloads = tuple(workloads)
        demands = [demand_of(fabric, workload) for workload in workloads]
        if with_services:
            talking = replace(fabric, computes=fabric.computes | ~is_aggregation(fabric))
            light = SERVICE_WEIGHT * (pair_demand(talking) - pair_demand(fabric))
            demands = [demand + light for demand in demands]
        weights = whole_weights(demands)
        self.flows = weights.demand  # [destination, switch]
        self.scale = weights.scale  # this many to a host pair
        self.is_exact = weights.is_exact and not with_services

    @cached_property
    def minimal_start(self) -> MinimalStart:
        """Minimal routes that are balanced for this demand."""
        return minimal_start(self._fabric, self.flows)

    def whole(self, load: float) -> int:
        """Convert a load in host pairs to this demand's numbers, rounding down."""
        return int(load * self.scale + 1e-6)


class RouteSearch(ABC, Generic[Tables]):
    """A search for forwarding tables: a start, and a step that improves any tables.

    `search_routes` takes steps in a row. A campaign lets its driver choose where each begins.
    """

    def __init__(self, fabric: Fabric, task: SearchTask) -> None:
        """Check the task. Slow work is left to `prepare`."""
        self.fabric = fabric
        self.task = task
        self._demands: dict[tuple[tuple[Workload | None, ...], bool], WholeDemand] = {}
        self._load_bounds: dict[Workload | None, float] = {}

    @abstractmethod
    def prepare(
        self, work: float, rng: np.random.Generator, given: TableRouting | None = None
    ) -> Tables:
        """Set the search up, and return the tables to start from.

        They are made from `given`, if there is one. Finding a start may take `work`.
        """

    @abstractmethod
    def step(self, tables: Tables, budget: StepBudget, rng: np.random.Generator) -> Tables:
        """Search on from `tables`, and return what is found. Several steps may run in threads."""

    @abstractmethod
    def divide_work(self, work: float) -> list[float]:
        """Return the work of each step, for a whole search that may spend `work`."""

    @abstractmethod
    def routing_of(self, tables: Tables) -> TableRouting:
        """Build the routing that `tables` stand for."""

    @abstractmethod
    def lower_bound(self, target: RouteTarget) -> float | None:
        """Return a value of `target` that no tables of this search get below, if one is known."""

    @property
    def keeps_routes_minimal(self) -> bool:
        """Whether all tables of this search have minimal routes."""
        return False

    @cached_property
    def load_cap(self) -> RouteLimit | None:
        """The task's `load_cap` as a limit, with "balanced" worked out."""
        cap = self.task.load_cap
        if cap is None:
            return None
        target = RouteTarget(MAX_LOAD, (self.task.cap_traffic,))
        if cap == "balanced":
            demand = self.demand_under(target.workloads)
            return RouteLimit(target, demand.minimal_start.balanced_load / demand.scale)
        return RouteLimit(target, cap)

    @property
    def limits(self) -> list[RouteLimit]:
        """The task's limits, after its load cap if it has one."""
        return [self.load_cap, *self.task.limits] if self.load_cap else [*self.task.limits]

    def broken_limits(self, routing: Routing) -> list[RouteLimit]:
        """Return those of the limits on load and slowdown that `routing` exceeds."""
        return [limit for limit in self.limits if limit.excess(routing)]

    def cannot_keep_the_cap(self) -> bool:
        """Tell whether a lower bound proves that no tables keep the task's `load_cap`."""
        cap = self.task.load_cap
        if cap is None or cap == "balanced":
            return False
        return self.load_bound(self.task.cap_traffic) > cap

    def load_bound(self, workload: Workload | None) -> float:
        """Return a lower bound on the max load of this search's tables under `workload`."""
        if workload not in self._load_bounds:
            bound = load_bound if self.task.paths == 1 else flow_bound
            demand = demand_of(self.fabric, workload)
            self._load_bounds[workload] = bound(self.fabric, demand, self.keeps_routes_minimal)
        return self._load_bounds[workload]

    def demand_under(
        self, workloads: Sequence[Workload | None], with_services: bool = False
    ) -> WholeDemand:
        """Return the demand of `workloads`. Equal demands are one object."""
        has_services = (~self.fabric.computes & ~is_aggregation(self.fabric)).any()
        key = tuple(workloads), bool(with_services and has_services)
        if key not in self._demands:
            self._demands[key] = WholeDemand(self.fabric, *key)
        return self._demands[key]


def demand_of(fabric: Fabric, workload: Workload | None) -> Array:
    """Return the traffic to each host from each switch. Without a workload it counts pairs."""
    return workload.demand_on(fabric) if workload else pair_demand(fabric)
