"""The campaign of `--goal collectives`."""

import math
from typing import Any

from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.routing.levels import is_cluster
from optnet.routing.search.one_lane import ENOUGH_WORK, STEPS, route_count
from optnet.routing.search.routes import OTHER_COLLECTIVES, fits_one_lane, ranks_differ_by_name
from optnet.routing.search.task import WORK_PER_EFFORT
from optnet.workflows.route import simulated
from optnet.workflows.route.columns import BY_NAME, WHOLE_MACHINE, in_jobs
from optnet.workflows.route.request import RouteRequest, effort_in

BASELINE_SECONDS_PER_ROUTE = 4e-6  # With less time than that, the baselines are left out.
STEPS_SHARE = 0.8  # of the search's time; the rest is for its start, the baselines and counting
MOST_COUNTS_SIDE_BY_SIDE = 1e8  # hosts x channels; past this, two steps at once need gigabytes
NEEDS_LAYERS = (
    "Minimal routes need several lanes here, and only routes on one lane are tuned for "
    "collectives. So the search lowers the max load, and keeps the tables with the lowest "
    "slowdown. To tune them, drop --minimal."
)


def collectives_campaign_for(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    """Return the tables of a campaign that lowers the slowdown of collectives."""
    campaign = request.common_tables(jobs)
    seconds = request.search_seconds(fabric)
    paths = request.paths or 1
    shown = simulated.affordable_all_to_alls(request, fabric, jobs) if is_cluster(fabric) else None
    if shown:
        campaign["evaluator"]["against"] = [*dict.fromkeys([*request.baselines, "adaptive"])]
        campaign["evaluator"]["fresh_seeds"] = simulated.SEEDS
        seconds = max(seconds - shown.seconds(jobs), seconds / 2)
    routes = route_count(fabric, paths)
    steps, effort = _steps_in(seconds, fabric, paths)
    campaign["problem"] |= {
        "lanes": request.lanes,
        "detours": not request.minimal,
        "effort": effort,
    }
    if not request.traffic and fits_one_lane(fabric, not request.minimal):
        campaign["problem"]["weights"] = OTHER_COLLECTIVES
    campaign["search"] |= {"seconds": seconds, "rounds": 1 + steps}
    if _is_large(fabric):
        campaign["search"]["batch"] = 1
    campaign["evaluator"]["baselines"] = seconds > routes * BASELINE_SECONDS_PER_ROUTE
    campaign["objective"], campaign["figure"] = _slowdowns(request, fabric)
    if shown:
        campaign["figure"] += shown.figures()
    return campaign


def notes_on_collectives(request: RouteRequest, fabric: Fabric, jobs: int) -> tuple[str, ...]:
    """Say how much of the all-to-all is simulated, or that the routes cannot be tuned."""
    if is_cluster(fabric):
        return (simulated.note_on_all_to_alls(request, fabric, jobs),)
    return () if fits_one_lane(fabric, not request.minimal) else (NEEDS_LAYERS,)


def _slowdowns(
    request: RouteRequest, fabric: Fabric
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the slowdowns to lower, the most important first, and those that are only shown.

    Traffic that is given comes first. Otherwise the all-to-all of any jobs does. The next job
    starts on these tables, so the whole machine counts beside them.
    """
    given = []
    served = [WHOLE_MACHINE]
    if request.traffic:
        label = "job slowdown" if request.allocations else "slowdown"
        table = {"name": "slowdown", "label": label, "traffic": request.traffic}
        given.append(table | {"allocations": request.allocations})
        if not request.allocations:
            served = []
    elif request.allocations:
        served.insert(0, in_jobs(request.allocations))
    on_base_lids = [ranks.on_base_lids() for ranks in served or [WHOLE_MACHINE]]
    if not (request.traffic or request.allocations) and ranks_differ_by_name(fabric):
        served.append(BY_NAME)
    if (request.paths or 1) > 1:
        served += on_base_lids
    shown = dict.fromkeys([WHOLE_MACHINE, *served])
    figures = [figure for ranks in shown for figure in ranks.figures()]
    if not nodes_of(fabric).are_single:
        figures.append(WHOLE_MACHINE.figure_on_rails())
    return [*given, *(ranks.objective(request.patterns) for ranks in served)], figures


def _steps_in(seconds: float, fabric: Fabric, paths: int) -> tuple[int, float]:
    """Return the number of the annealer's steps in that time, and the effort of each.

    They are as few as can use the time, since a long cooling ends best. On a large fabric, only a
    step that has all the time pays for listing the whole all-to-all.
    """
    effort = effort_in(seconds * STEPS_SHARE, fabric)
    enough = ENOUGH_WORK * route_count(fabric, paths) / WORK_PER_EFFORT
    steps = 1 if _is_large(fabric) else min(STEPS, math.ceil(effort / enough))
    return steps, min(effort / steps, enough)


def _is_large(fabric: Fabric) -> bool:
    return fabric.host_count * len(fabric.channels.source) > MOST_COUNTS_SIDE_BY_SIDE
