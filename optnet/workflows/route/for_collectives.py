"""The campaign of `--goal collectives`."""

from typing import Any

import numpy as np

from optnet.network.fabric import Fabric
from optnet.routing.levels import is_cluster
from optnet.routing.search.one_lane import ENOUGH_WORK, STEPS, route_count
from optnet.routing.search.routes import (
    OTHER_COLLECTIVES,
    SHIFT_BY_NAME,
    fits_one_lane,
    ranks_differ_by_name,
)
from optnet.routing.search.task import WORK_PER_EFFORT
from optnet.simulator.striping import flits_for_all_paths
from optnet.traffic.model import MAX_MESSAGES, USUAL_UNITS
from optnet.workflows.route import simulated
from optnet.workflows.route.request import BASE_SHIFT, SHIFT, RouteRequest, effort_in

BASELINE_SECONDS_PER_ROUTE = 4e-6  # With less time than that, the baselines are left out.
FINALISTS = 4
SIMULATING_SHARE = 0.15  # of the time
FLITS_PER_SECOND = 8e6  # that a slow core simulates
MESSAGE_FLITS = (64, 512)  # the fewest and the most
FEWEST_PHASES = 24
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
    if finalists := _finalists(request, fabric, jobs):
        campaign["finalists"] = finalists
        seconds *= 1 - SIMULATING_SHARE
    shown = simulated.affordable_all_to_all(request, fabric, jobs) if is_cluster(fabric) else None
    if shown:
        campaign["evaluator"]["against"] = [*dict.fromkeys([*request.baselines, "adaptive"])]
        campaign["evaluator"]["fresh_seeds"] = simulated.SEEDS
        seconds = max(seconds - shown.seconds(jobs), seconds / 2)
    routes = route_count(fabric, paths)
    effort = min(effort_in(seconds / (STEPS + 1), fabric), ENOUGH_WORK * routes / WORK_PER_EFFORT)
    campaign["problem"] |= {
        "lanes": request.lanes,
        "detours": not request.minimal,
        "effort": effort,
    }
    if not request.traffic and fits_one_lane(fabric, not request.minimal):
        campaign["problem"]["weights"] = OTHER_COLLECTIVES
    campaign["search"] |= {"seconds": seconds, "rounds": 1 + STEPS}
    campaign["evaluator"]["baselines"] = seconds > routes * BASELINE_SECONDS_PER_ROUTE
    campaign["objective"] = _objectives(request, fabric)
    campaign["figure"] = [] if SHIFT in campaign["objective"] else [SHIFT]
    if paths > 1:
        campaign["objective"].append(BASE_SHIFT)
    if shown:
        campaign["figure"].append(
            {"name": "completion-time", "label": simulated.LABEL, "traffic": shown.traffic}
        )
    return campaign


def notes_on_collectives(request: RouteRequest, fabric: Fabric, jobs: int) -> tuple[str, ...]:
    """Say how much of the all-to-all is simulated, or that the routes cannot be tuned."""
    if is_cluster(fabric):
        return (simulated.note_on_all_to_all(request, fabric, jobs),)
    return () if fits_one_lane(fabric, not request.minimal) else (NEEDS_LAYERS,)


def _objectives(request: RouteRequest, fabric: Fabric) -> list[dict[str, Any]]:
    """Return the slowdowns to lower: of the jobs, of the traffic given, or else of a shift."""
    asked = {"name": "slowdown", "traffic": request.traffic or "shift"}
    if request.allocations:
        label = "job slowdown" if request.traffic else "job shift"
        return [asked | {"label": label, "allocations": request.allocations}, SHIFT]
    if request.traffic:
        return [asked | {"label": "slowdown"}]
    if ranks_differ_by_name(fabric):
        return [SHIFT, asked | {"label": "shift by name", "traffic": SHIFT_BY_NAME}]
    return [SHIFT]


def _finalists(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any] | None:
    """Return the [finalists] table that lets a simulated all-to-all pick among the best designs.

    Return None if the tables are for other traffic or for a repair, or if time is too short.
    """
    if request.traffic or request.allocations or request.previous:
        return None
    seconds = request.search_seconds(fabric) * SIMULATING_SHARE
    flits = seconds * FLITS_PER_SECOND * min(jobs, FINALISTS) / FINALISTS
    traffic = _largest_all_to_all(fabric, flits, (request.lanes or 1) > 1, request.paths or 1)
    if traffic is None:
        return None
    label = "a simulated sample of phases" if "phases=" in traffic else "simulated all-to-all"
    return {"name": "completion-time", "label": label, "traffic": traffic, "count": FINALISTS}


def _largest_all_to_all(fabric: Fabric, flits: float, ranks_drift: bool, paths: int) -> str | None:
    """Name the traffic with as much of an all-to-all as so many flits allow, or None if too little.

    If `ranks_drift`, they do not wait for each other. That shows only over all the phases.
    """
    ranks = int(fabric.computes.sum())
    if paths == 1:
        size = int(np.clip(flits / ranks**2, *MESSAGE_FLITS)) // 8 * 8
    else:
        size = flits_for_all_paths(paths, USUAL_UNITS)
    phases = min(ranks - 1, int(flits / ranks / size), MAX_MESSAGES // ranks)
    traffic = f"shift:rails=no,flits={size}"
    if 0 < phases == ranks - 1:
        return f"{traffic},wait=no" if ranks_drift else traffic
    return f"{traffic},phases={phases}" if phases >= FEWEST_PHASES else None
