"""A short search that makes a cluster's all-to-alls faster, at a price for each changed entry."""

from statistics import fmean

from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.search.annealing.costs import USUAL_WEIGHTS
from optnet.routing.search.one_lane import route_count
from optnet.routing.search.routes import COLLECTIVES, search_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.search.task import WORK_PER_EFFORT, TablesInUse
from optnet.traffic.cluster_traffic import ClusterTraffic

ENTRIES_PER_EFFORT = 80_000  # With larger tables, a search has too little work to gain anything.
LEAST_GAIN = 0.02  # the share of a slowdown that other tables must win to be worth their changes
# A failure makes few routes costly, so this much work for each route of the fabric is enough.
REPAIR_WORK_PER_ROUTE = 800
LEAST_REPAIR_EFFORT = 0.3


def is_enough_for(effort: float, routing: TableRouting) -> bool:
    """Whether a search with that effort can gain anything on tables of this size."""
    return effort > 0 and routing.path_ports.size <= ENTRIES_PER_EFFORT * max(2, effort)


def tuned(
    routing: TableRouting,
    effort: float,
    deadline: float,
    traffic: ClusterTraffic,
    change_weight: float = USUAL_WEIGHTS["changes"],
) -> TableRouting:
    """Return tables near those of `routing`, under which `traffic` is slowed less.

    They are safe on one lane, as `routing` must be, and keep its SLs.
    """
    found = search_routes(
        routing.fabric,
        COLLECTIVES,
        traffic=traffic,
        paths=routing.paths,
        close_to=TablesInUse(routing.path_ports),
        weights={"changes": change_weight},
        effort=effort,
        deadline=deadline,
    )
    if found.cycle:
        return routing
    return TableRouting(routing.fabric, found.path_ports, routing.lane_rule, routing.outer_lanes)


def tuned_if_it_pays(
    mended: TableRouting, effort: float, deadline: float, traffic: ClusterTraffic
) -> TableRouting | None:
    """Return `tuned` tables, or None if their gain is too small to be worth the changes.

    A cluster's faults add up, and a moment's search wins most of that back.
    """
    fabric, paths = mended.fabric, mended.paths
    patterns = [workload.phases_on(fabric) for workload in traffic.most_important]
    to_beat = fmean(slowdown(mended, phases) for phases in patterns) * (1 - LEAST_GAIN)
    if to_beat <= fmean(slowdown_bound(fabric, phases, paths) for phases in patterns):
        return None
    enough = REPAIR_WORK_PER_ROUTE * route_count(fabric, paths) / WORK_PER_EFFORT
    found = tuned(mended, min(effort, max(enough, LEAST_REPAIR_EFFORT)), deadline, traffic)
    return found if fmean(slowdown(found, phases) for phases in patterns) < to_beat else None
