"""A short search that makes a cluster's all-to-all faster, at a price for each changed entry."""

from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.search.routes import COLLECTIVES, SHIFT, search_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.search.task import TablesInUse
from optnet.traffic.workload import Workload

ENTRIES_PER_EFFORT = 80_000  # With larger tables, a search has too little work to gain anything.
LEAST_GAIN = 0.02  # the share of a slowdown that a search must win for a repair to take its changes


def is_enough_for(effort: float, routing: TableRouting) -> bool:
    """Whether a search with that effort can gain anything on tables of this size."""
    return effort > 0 and routing.path_ports.size <= ENTRIES_PER_EFFORT * max(2, effort)


def tuned(
    routing: TableRouting, effort: float, deadline: float, jobs: Workload | None = None
) -> TableRouting:
    """Return tables near those of `routing` with a lower slowdown, of the `jobs` if there are any.

    They are safe on one lane, as `routing` must be, and keep its SLs.
    """
    found = search_routes(
        routing.fabric,
        COLLECTIVES,
        traffic=jobs,
        paths=routing.paths,
        close_to=TablesInUse(routing.path_ports),
        effort=effort,
        deadline=deadline,
    )
    if found.cycle:
        return routing
    return TableRouting(routing.fabric, found.path_ports, routing.lane_rule, routing.outer_lanes)


def tuned_if_it_pays(
    mended: TableRouting, effort: float, deadline: float, jobs: Workload | None = None
) -> TableRouting | None:
    """Return `tuned` tables, or None if their gain is too small to be worth the changes.

    A cluster's faults add up, and a moment's search wins most of that back.
    """
    phases = (jobs or Workload(SHIFT)).phases_on(mended.fabric)
    to_beat = slowdown(mended, phases) * (1 - LEAST_GAIN)
    if to_beat <= slowdown_bound(mended.fabric, phases, mended.paths):
        return None
    found = tuned(mended, effort, deadline, jobs)
    return found if slowdown(found, phases) < to_beat else None
