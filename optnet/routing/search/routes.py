"""The one call that searches forwarding tables, and the choice of the search that it runs."""

import math
import time
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric
from optnet.network.nodes import ranked_hosts, split_into_rails
from optnet.routing.by_table import TableRouting
from optnet.routing.levels import is_cluster
from optnet.routing.search.base import RouteSearch, StepBudget
from optnet.routing.search.layers import FreshLayerSearch
from optnet.routing.search.one_lane import STEPS, OneLaneSearch
from optnet.routing.search.refitting import RefitSearch
from optnet.routing.search.task import (
    LANES,
    MAX_LOAD,
    SLOWDOWN,
    WORK_PER_EFFORT,
    RouteTarget,
    SearchTask,
    TablesInUse,
)
from optnet.routing.tables import MAX_LANES
from optnet.traffic.cluster_traffic import ClusterTraffic
from optnet.traffic.workload import Workload

COLLECTIVES = "collectives"
GOALS = (COLLECTIVES, MAX_LOAD, LANES)

# Unless other traffic is given, tables are tuned for these collectives.
SHIFT = "shift:rails=no"
SHIFT_BY_NAME = "shift:ranks=names"
OTHER_COLLECTIVES = {"doubling:ranks=names": 0.15, "ring:ranks=names": 0.05}  # with their weights


def search_routes(
    fabric: Fabric,
    goal: str | None = None,
    *,
    traffic: ClusterTraffic | Workload | Array | None = None,
    lanes: int | None = 1,
    paths: int = 1,
    detours: bool = True,
    load_cap: float | Literal["balanced"] | None = None,
    close_to: TablesInUse | None = None,
    start: TableRouting | None = None,
    weights: Mapping[str, float] | None = None,
    seed: int | np.random.Generator = 0,
    effort: float = 1.0,
    deadline: float = math.inf,
) -> TableRouting:
    """Search forwarding tables for `fabric`, in memory, and return the best that are found.

    `goal` is "collectives", "max-load" or "lanes". By default it is the first on a cluster, and
    the second elsewhere. `traffic` gives the collective or weights the load, which a demand of
    [destination, switch] can do too. The default collectives are the all-to-alls of all software.
    `weights` are those of the annealer's terms.

    As little as pays is changed of the tables `close_to`. With a `start`, the search goes on from
    that routing in a single step.

    `effort` is about the most work to do, and 1 takes about 0.2 s. Work is counted, so equal
    arguments give equal tables, unless `deadline` (as `time.time()` counts) cuts the search short.

    The result may miss `lanes` or `load_cap`, if nothing within them was found.
    """
    goal = goal or usual_goal(fabric)
    if goal not in GOALS:
        raise InputError(f"there is no goal '{goal}'. {suggest(goal, GOALS)}")
    if isinstance(traffic, np.ndarray):
        if goal == COLLECTIVES:
            raise InputError("a demand has no phases. Give a collective, or the goal max-load.")
        traffic = _GivenDemand(traffic)
    load_traffic = traffic if goal != COLLECTIVES and isinstance(traffic, Workload) else None
    if goal == COLLECTIVES:
        targets = _targets_for_collectives(fabric, traffic or ClusterTraffic(), paths)
    else:
        targets = _targets_for_load(goal, load_traffic, paths, is_repair=close_to is not None)
    is_whole_machine = goal == COLLECTIVES and not isinstance(traffic, Workload)
    task = SearchTask(
        targets,
        lanes=lanes,
        paths=paths,
        detours=detours,
        in_use=close_to,
        traffic=load_traffic,
        load_cap=load_cap,
        cap_traffic=load_traffic,
        weights={**(OTHER_COLLECTIVES if is_whole_machine else {}), **(weights or {})},
    )
    search = choose_search(fabric, task)
    return _run(search, start, effort * WORK_PER_EFFORT, deadline, np.random.default_rng(seed))


def usual_goal(fabric: Fabric) -> str:
    """Return the goal that a fabric is routed for, unless another is asked."""
    return COLLECTIVES if is_cluster(fabric) else MAX_LOAD


def choose_search(fabric: Fabric, task: SearchTask) -> RouteSearch[Any]:
    """Return the search that suits the targets of `task`. Its limits have no say in that.

    The annealer needs good routes that one lane can carry. Off a cluster those take detours, so
    without detours the search over layers is the only one there.
    """
    is_on_one_lane = task.in_use is not None and task.in_use.lane_count == 1
    suits_annealer = task.seeks_collectives or (task.seeks(MAX_LOAD) and is_on_one_lane)
    if task.paths > 1 or (suits_annealer and fits_one_lane(fabric, task.detours)):
        return OneLaneSearch(fabric, task)
    if task.in_use is None:
        return FreshLayerSearch(fabric, task)
    return RefitSearch(fabric, task)


def fits_one_lane(fabric: Fabric, detours: bool) -> bool:
    """Tell whether one lane carries good routes: any fabric's with detours, or a cluster's."""
    return detours or is_cluster(fabric)


def ranks_differ_by_name(fabric: Fabric) -> bool:
    """Tell whether Slurm, which goes by name alone, numbers ranks other than leaf by leaf."""
    rails = split_into_rails(fabric, ranked_hosts(fabric, "names"))
    return not np.array_equal(rails[0], ranked_hosts(fabric))


def _targets_for_load(
    goal: str, traffic: Workload | None, paths: int, is_repair: bool
) -> list[RouteTarget]:
    """Spell the goal "lanes" or "max-load" out as figures to lower, the most important first."""
    load = RouteTarget(MAX_LOAD, (traffic,))
    if goal == LANES:
        return [RouteTarget(LANES)] if is_repair else [RouteTarget(LANES), load]
    return [load] if paths == 1 else [load, RouteTarget(MAX_LOAD, (traffic,), stripe=False)]


def _targets_for_collectives(
    fabric: Fabric, traffic: ClusterTraffic | Workload, paths: int
) -> list[RouteTarget]:
    """Spell the goal "collectives" out as figures to lower, the most important first."""
    if isinstance(traffic, Workload):
        return [RouteTarget(SLOWDOWN, (traffic,))]
    # The next job starts on these tables, so the whole machine counts beside the running ones.
    usual = [one for one in (traffic.in_jobs, traffic.on_whole_machine) if one]
    targets = [RouteTarget(SLOWDOWN, workloads) for workloads in usual]
    if not traffic.in_jobs and ranks_differ_by_name(fabric):
        targets.append(RouteTarget(SLOWDOWN, traffic.by_name))
    if paths > 1:
        targets += [RouteTarget(SLOWDOWN, workloads, stripe=False) for workloads in usual]
    return targets


def _run(
    search: RouteSearch[Any],
    start: TableRouting | None,
    work: float,
    deadline: float,
    rng: np.random.Generator,
) -> TableRouting:
    """Take the steps of `search` in a row, and return the best routing that any of them reached.

    Each step goes on from the last, even if that gained nothing, so a near miss is built upon.
    """
    task = search.task
    tables = search.prepare(work / STEPS, rng, start)
    best = search.routing_of(tables)
    if work <= 0:
        return best
    best_cost = _cost_of(search, best)
    if start is None:
        works = search.divide_work(work)
        budgets = [StepBudget(one, deadline, n + 1, n / len(works)) for n, one in enumerate(works)]
    else:
        budgets = [StepBudget(work, deadline)]
    # Tables in use may have more to gain than their targets show, as from a link that is back.
    is_afresh = start is None and task.in_use is None
    bounds = [search.lower_bound(target) if is_afresh else None for target in task.targets]
    for budget in budgets:
        if time.time() >= deadline or _meets_bounds(best_cost, bounds):
            break
        tables = search.step(tables, budget, rng)
        routing = search.routing_of(tables)
        if (cost := _cost_of(search, routing)) <= best_cost:
            best, best_cost = routing, cost
    return best


def _cost_of(search: RouteSearch[Any], routing: TableRouting) -> list[float]:
    """Return what ranks a routing: how far it is beyond the limits, and then each target."""
    task = search.task
    excess = sum(limit.excess(routing) for limit in search.limits)
    excess += max(0, routing.lane_rule.lane_count - (task.lane_budget or MAX_LANES))
    if routing.cycle:
        excess = math.inf
    return [excess, *(target.value_of(routing) for target in task.targets)]


def _meets_bounds(cost: list[float], bounds: list[float | None]) -> bool:
    """Tell whether a routing of that cost keeps the limits, with each target at its bound."""
    excess, *values = cost
    pairs = zip(values, bounds, strict=True)
    return not excess and all(bound is not None and value <= bound + 1e-9 for value, bound in pairs)


class _GivenDemand(Workload):
    """A workload that is known only by its demand, as [destination, switch]."""

    def __init__(self, demand: Array) -> None:
        super().__init__("a given demand")
        self._demand = demand

    def demand_on(self, fabric: Fabric) -> Array:
        return self._demand
