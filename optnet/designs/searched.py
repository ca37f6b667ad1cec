"""Designs whose routes are searched: thoroughly for a user, or quickly for each of many fabrics."""

import math
from pathlib import Path
from typing import Any

from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.helpers.arrays import whole_number
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import check_room_for
from optnet.routing.by_table import TableRouting
from optnet.routing.search import routes
from optnet.routing.search.starts import quick_start
from optnet.routing.search.task import MAX_LOAD, WORK_PER_EFFORT
from optnet.routing.search.weights import whole_weights
from optnet.routing.tables import MAX_DATA_LANES
from optnet.routing.trees import pair_demand
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.workload import Workload

# This is a quick search's work for each unit of effort. A small table needs less.
QUICK_WORK, QUICK_WORK_PER_ENTRY = 1e7, 1500
CLOSING_FACTOR = 30  # times that work, for the routes of the winner among many fabrics
CLOSING_SHARE = 0.15  # of a campaign's seconds, that is kept back for those


def search_routes(
    fabric: Any,
    goal: str | None = None,
    *,
    traffic: str | Path | Array | None = None,
    mapping: str | Path | Array = "linear",
    lanes: int = 1,
    paths: int = 1,
    minimal: bool = False,
    effort: float = 1.0,
    seed: int = 0,
) -> Design:
    """Search forwarding tables that cannot deadlock, as `optnet route` does, and write no files.

    `goal` is "collectives", "max-load" or "lanes". By default it is the first on a cluster without
    `traffic`, and else the second. An `effort` of 1 takes about 0.2 s. Equal arguments give equal
    tables on every machine.
    """
    fabric = fabric if isinstance(fabric, Fabric) else load_fabric(fabric)
    lanes, paths = whole_number(lanes, "lanes", 1), whole_number(paths, "paths", 1)
    if lanes > MAX_DATA_LANES:
        raise InputError(f"lanes: InfiniBand has at most {MAX_DATA_LANES}. Give fewer.")
    with located("paths"):
        if paths.bit_count() > 1:
            raise InputError("a host has 1, 2, 4, 8 or more LIDs. Give a power of two.")
        check_room_for(fabric, paths)
    if not (isinstance(effort, int | float) and 0 <= effort < math.inf):
        raise InputError(f"effort: cannot use {effort!r}. Give a number such as 1.")
    workload = None
    if traffic is not None:
        named = SimulationSettings.naming(traffic, mapping)
        workload, goal = Workload(named.traffic, named.mapping), goal or MAX_LOAD
    routing = routes.search_routes(
        fabric,
        goal,
        traffic=workload,
        lanes=lanes,
        paths=paths,
        detours=not minimal,
        effort=effort,
        seed=whole_number(seed, "seed"),
    )
    if routing.lanes > lanes or routing.fault():
        raise InputError(
            f"no minimal routes were found within lanes={lanes}. Give more lanes or more effort, "
            "or allow detours."
        )
    return Design.of(routing)


def balanced_demand(fabric: Fabric, workload: Workload | None) -> Array:
    """[destination host, switch] -> the traffic that routes are balanced for, in whole numbers."""
    return whole_weights([workload.demand_on(fabric) if workload else pair_demand(fabric)]).demand


def quickly_searched(
    fabric: Fabric,
    demand: Array,
    lanes: int,
    effort: float,
    deadline: float = math.inf,
    seed: Any = 0,
) -> TableRouting:
    """Lower the max load under `demand` for a moment, as suits one of many fabrics."""
    entries = fabric.host_count * fabric.switch_count
    return routes.search_routes(
        fabric,
        MAX_LOAD,
        traffic=demand,
        lanes=lanes,
        start=quick_start(fabric, demand, lanes).on(fabric),
        seed=seed,
        effort=effort * min(QUICK_WORK, QUICK_WORK_PER_ENTRY * entries) / WORK_PER_EFFORT,
        deadline=deadline,
    )


def searched_for_longer(
    design: Design, demand: Array, lanes: int, effort: float, deadline: float, share: float
) -> Design:
    """Search the routes of a winning fabric with `share` of the closing work. Return `design`
    itself unless the load falls."""
    effort *= max(1, CLOSING_FACTOR * share)
    found = design.routed_by(quickly_searched(design.fabric, demand, lanes, effort, deadline))
    return min(design, found, key=lambda one: one.peak_load(demand))
