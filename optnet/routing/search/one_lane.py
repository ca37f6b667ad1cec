"""The search for routes that are safe on one lane: for collectives, and for several paths."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.engines.ftree import OneLane, one_lane_routes
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host, on_paths
from optnet.routing.search.annealing.annealer import WORK_RATIO, Annealer
from optnet.routing.search.annealing.costs import CostWeights, WeightedTraffic, weighted_traffic
from optnet.routing.search.annealing.safe_tables import SafeTables
from optnet.routing.search.annealing.spare_lanes import destination_lanes
from optnet.routing.search.base import RouteSearch, StepBudget
from optnet.routing.search.refitting import RefitSearch
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.search.starts import balanced_on_one_lane, with_siblings_routes
from optnet.routing.search.task import (
    LANES,
    MAX_LOAD,
    SLOWDOWN,
    RouteTarget,
    SearchTask,
    TablesInUse,
)
from optnet.routing.tables import MAX_LANES, by_destination
from optnet.traffic.workload import Workload

STEPS = 4
ENOUGH_WORK = 20_000  # in a step, for each route from a leaf to a LID. More gains nothing.
# A step whose result breaks a limit anneals again, and gives the limit these weights in turn.
LIMIT_WEIGHTS = (0.3, 1.5, 8)


class PathTables(NamedTuple):
    """Tables that are safe on one lane together, and the lanes that spread their traffic."""

    ports: Array  # [path, host, switch]
    lanes: Array  # [destination]


def route_count(fabric: Fabric, paths: int) -> int:
    """Count the routes from a leaf to a LID, by which the annealer's work is measured."""
    return paths * fabric.host_count * len(fabric.edge_switches)


def has_minimal_start(fabric: Fabric) -> bool:
    """Tell whether the routes that this search starts from are all shortest ones."""
    return TableRouting(fabric, one_lane_routes(fabric).ports).stretch() == 1


class OneLaneSearch(RouteSearch[PathTables]):
    """Anneals the routes within a set of permitted turns, and then spreads them over any lanes."""

    space: SafeTables
    fresh_ports: Array  # the table of `ftree`, or of up*/down* on a fabric far from a tree
    _in_use: Array | None = None  # the tables whose entries cost nothing

    def __init__(self, fabric: Fabric, task: SearchTask) -> None:
        """Settle how many lanes the routes will be spread over, and the weights of the
        annealer's cost."""
        super().__init__(fabric, task)
        self.lanes_in_use = _destination_lanes_in_use(fabric, task)
        self.lane_count = min(
            task.lanes or int(self.lanes_in_use.max()) + 1, task.most_lanes or MAX_LANES
        )
        figures = {target.figure for target in task.targets}
        # Spare lanes do nothing for a load.
        if LANES in figures or (figures == {MAX_LOAD} and not self.lanes_in_use.any()):
            self.lane_count = 1
            self.lanes_in_use = np.zeros_like(self.lanes_in_use)
        self._weights = CostWeights(fabric, task, self.lane_count > 1)

    def prepare(
        self, work: float, rng: np.random.Generator, given: TableRouting | None = None
    ) -> PathTables:
        """Choose the permitted turns, and return the tables to start from.

        Both follow the tables in use, or else `given`. Afresh they are those of `ftree` on a
        cluster, and those of a search for a low load elsewhere.
        """
        fabric, task = self.fabric, self.task
        self.fresh_ports, permitted = one_lane_routes(fabric)
        self.space = SafeTables(fabric, OneLane(self._striped(self.fresh_ports), permitted))
        if task.in_use:
            ports = task.in_use.ports
            has_new_lids = task.paths > lids_per_host(fabric) and len(ports) == 1
            self._in_use = self._striped(ports[0]) if has_new_lids else on_paths(ports, task.paths)
            self.space = self._space_around(self._in_use, work, rng)
            if given is not None:
                return self.with_lanes(self.space.fitted(self._on_all_paths(given)), rng)
        elif given is not None:
            self.space = self.space.around(self._on_all_paths(given))
        elif task.detours and not is_cluster(fabric):
            self.space = self.space.around(self._striped(balanced_on_one_lane(fabric, work, rng)))
        return self.with_lanes(self.space.start.ports, rng)

    def divide_work(self, work: float) -> list[float]:
        """Return as few equal steps as can use the work, up to four, since a long cooling ends
        best."""
        enough = ENOUGH_WORK * route_count(self.fabric, self.task.paths)
        steps = int(np.clip(math.ceil(work / enough), 1, STEPS))
        return [min(work / steps, enough)] * steps

    def step(self, tables: PathTables, budget: StepBudget, rng: np.random.Generator) -> PathTables:
        """Anneal once. Limits weigh in only if that breaks them, so idle ones change nothing."""
        if len(self.fabric.edge_switches) < 2:
            return tables
        ports = self._annealed(tables.ports, budget, rng)
        pressed: dict[RouteTarget, list[WeightedTraffic]] = {}
        for weight in LIMIT_WEIGHTS:
            broken = self.broken_limits(TableRouting(self.fabric, ports)) if self.limits else []
            if not broken or time.time() >= budget.deadline:
                break
            for target, _ in broken:
                pressed[target] = weighted_traffic(target, weight, target.stripe)
            more = [term for terms in pressed.values() for term in terms]
            ports = self._annealed(ports, budget, rng, more)
        return self.with_lanes(ports, rng)

    def routing_of(self, tables: PathTables) -> TableRouting:
        return TableRouting(self.fabric, tables.ports, by_destination(self.fabric, tables.lanes))

    def lower_bound(self, target: RouteTarget) -> float | None:
        """Return a lower bound on a slowdown. This search has none for other figures."""
        if target.figure != SLOWDOWN:
            return None
        workloads = filter(None, target.workloads)
        return target.combined([self.slowdown_bound(one, target.stripe) for one in workloads])

    def slowdown_bound(self, workload: Workload, stripe: bool) -> float:
        """Return a lower bound on the slowdown of `workload`, on all paths or the base LIDs."""
        paths = self.task.paths if stripe else 1
        return slowdown_bound(self.fabric, workload.phases_on(self.fabric), paths)

    @cached_property
    def keeps_routes_minimal(self) -> bool:
        """Without detours no route grows longer, but those of the start may be long already."""
        if self.task.detours:
            return False
        return TableRouting(self.fabric, self.space.start.ports).stretch() == 1

    def with_lanes(self, ports: Array, rng: np.random.Generator) -> PathTables:
        """Choose a lane for each destination of `ports`.

        Hosts keep an SL for as long as they are connected, so lanes that are in use stay.
        """
        if self.lanes_in_use.any():
            return PathTables(ports, self.lanes_in_use)
        return PathTables(ports, destination_lanes(self.fabric, ports[0], self.lane_count, rng))

    def best_on_one_path(self, work: float, rng: np.random.Generator) -> TableRouting:
        """Return what one step of this search finds on one lane, if each host has one LID."""
        search = OneLaneSearch(self.fabric, replace(self.task, paths=1, lanes=1, in_use=None))
        start = self.space.start._replace(ports=self.space.start.ports[:1])
        search.space = SafeTables(self.fabric, start)
        budget = StepBudget(min(work, ENOUGH_WORK * route_count(self.fabric, 1)))
        return TableRouting(self.fabric, search._annealed(start.ports, budget, rng))

    def _space_around(self, in_use: Array, work: float, rng: np.random.Generator) -> SafeTables:
        """Return safe tables that start near `in_use`.

        If its turns leave some switch without a route, a cluster falls back on the turns of a
        tree. Elsewhere those would change most routes for the worse, so the search over channel
        orders first finds turns that are nearly the old ones.
        """
        space = self.space.around(in_use)
        keeps_old_turns = space.start.permitted is not self.space.start.permitted
        if keeps_old_turns or not self.task.detours or is_cluster(self.fabric):
            return space
        task = replace(self.task, lanes=1, paths=1, in_use=TablesInUse(in_use[:1]))
        refit = RefitSearch(self.fabric, task)
        found = refit.step(refit.prepare(work, rng), StepBudget(work), rng)
        if found.layer_count > 1:
            return space
        return self.space.around(on_paths(found.ports, len(in_use))).around(in_use)

    def _annealed(
        self,
        ports: Array,
        budget: StepBudget,
        rng: np.random.Generator,
        more: Sequence[WeightedTraffic] = (),
    ) -> Array:
        """Run the annealer once from `ports`, with `more` terms in its cost. Return its tables."""
        space = self.space
        costs = self._weights.draw_costs(budget.work, rng, self._in_use, more)
        annealer = Annealer(
            self.fabric, space.fitted(ports), space.start.permitted, costs, self.task.detours, rng
        )
        annealer.run(budget.work * WORK_RATIO, budget.deadline)
        return space.with_unused_entries(annealer.ports(), space.start.ports)

    def _striped(self, ports: Array) -> Array:
        """Make tables for all the task's paths from the one table `ports`."""
        return with_siblings_routes(self.fabric, ports, self.task.paths)

    def _on_all_paths(self, routing: TableRouting) -> Array:
        """Return the tables of `routing`, with as many paths as the task has."""
        if routing.paths == 1:
            return self._striped(routing.ports)
        return on_paths(routing.path_ports, self.task.paths)


def _destination_lanes_in_use(fabric: Fabric, task: SearchTask) -> Array:
    """Return the lane of each destination in the tables in use.

    All are 0 if there are no such tables, or their lanes do not go by destination alone, or they
    exceed the budget. A new host gets lane 0.
    """
    lanes = np.zeros(fabric.host_count, np.uint8)
    if task.in_use is None or task.in_use.levels is None:
        return lanes
    stayed = task.in_use.levels.diagonal() != UNPLACED
    levels = task.in_use.levels[stayed][:, stayed]
    if (levels == levels[:1]).all() and levels.max(initial=0) < (task.lane_budget or math.inf):
        lanes[stayed] = levels.max(axis=0, initial=0)
    return lanes
