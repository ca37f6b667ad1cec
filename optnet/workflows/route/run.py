"""Choose the goal, run its campaign, and say what to do if nothing came of it."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from optnet.campaign.ending import ProgressCallback
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import run_plan
from optnet.campaign.run_folder.campaign import (
    CAMPAIGN,
    RUN_FILES,
    StoredGoal,
    check_free,
    load_campaign,
)
from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.precompile import compile_simulator, simulator_compiling
from optnet.designs.routings import Source, design_for, parsed
from optnet.helpers.compiling.events import noting_compilations
from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.outputs import Remark
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.quantities import counted
from optnet.helpers.user_code.registry import plain_name
from optnet.loading import load_fabric
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import list_lids
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.export.outputs import NotExported
from optnet.problems.lash_layers.tables.changes import read_previous
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host
from optnet.routing.tables import empty_table
from optnet.workflows.route.for_collectives import collectives_campaign_for, notes_on_collectives
from optnet.workflows.route.for_load import load_campaign_for
from optnet.workflows.route.more_paths import TRIAL_SHARE, gain_of_more_paths
from optnet.workflows.route.request import COLLECTIVES, MAX_LOAD, RouteRequest

CAMPAIGNS: dict[str, Callable[[RouteRequest, Fabric, int], dict[str, Any]]] = {
    COLLECTIVES: collectives_campaign_for,
    MAX_LOAD: load_campaign_for,
}
FLAGS = {
    "problem.fabric": "FABRIC",
    "problem.previous": "--from",
    "problem.lanes": "--lanes",
    "problem.paths": "--paths",
    "problem.managers": "--manager",
    "problem.site": "--site",
    "problem.traffic": "--traffic",
    "evaluator.against": "--baseline",
    "objective.name": "",
}


def route_fabric(
    request: RouteRequest, out: Path, jobs: int, watch: ProgressCallback, started: float
) -> CampaignResult:
    if math.isnan(request.seconds):
        raise InputError("--time: give a number of seconds.")
    fabric = load_fabric(request.fabric, compute_nodes=request.compute_nodes, site=request.site)
    list_lids(fabric)
    goal = _goal_of(request, fabric)
    request = _with_paths(_with_lanes(request, fabric), fabric, goal)
    shows_paths = request.exports and request.paths == lids_per_host(fabric) == 1
    seconds = request.seconds * (1 - TRIAL_SHARE * shows_paths)
    searched = replace(request, seconds=seconds)
    campaign = CAMPAIGNS[goal](searched, fabric, jobs)
    campaign["problem"] |= dict.fromkeys(("export", "deployable"), request.exports)
    notes = _dropped_jobs(request)
    if goal == COLLECTIVES:
        notes += notes_on_collectives(searched, fabric, jobs)
    source = CampaignSource(campaign, command=request.command, flags=FLAGS, notes=notes)
    plan = make_plan(source)
    check_free(out, (*RUN_FILES, *plan.problem.output_files))
    watch("Loading the compiled search", 0)
    loading = time.time()
    with (
        noting_compilations() as compilations,
        simulator_compiling(jobs > 1 and plan.simulates_only_at_the_end),
    ):
        _compile(goal, request, "finalists" in campaign)
        takes_both = goal == MAX_LOAD or not is_cluster(fabric)
        if takes_both and (shows_paths or request.paths != 1):
            _compile(COLLECTIVES if goal == MAX_LOAD else MAX_LOAD, request, False)
        if "adaptive" in plan.rivals:
            compile_simulator()
    if compilations:  # --time does not count that
        started += time.time() - loading
    started = max(started, time.time() - request.seconds / 2)  # a slow start leaves a search
    result = run_plan(plan, out, Resources(jobs), watch, started)
    if result.design is None:
        lanes = f"on {counted(request.lanes, 'lane')}" if request.lanes else "that fits the ports"
        reason = f"no routing was found {lanes}. Give more --time, or more --lanes."
        result.facts.append(NotExported(reason=reason))
    elif request.minimal and goal == MAX_LOAD and campaign["problem"].get("detours"):
        result.facts.append(
            Remark(text="--time is too short for minimal routes here, so these detour.")
        )
    elif request.minimal and result.design.lanes > result.bounds.get("lanes", 1):
        result.facts.append(Remark(text="More --time may save a lane."))
    if shows_paths and result.design:
        result.facts.append(Remark(text=gain_of_more_paths(result.design.tables, request.seconds)))
    return result


def _with_lanes(request: RouteRequest, fabric: Fabric) -> RouteRequest:
    """One, unless more are asked for, or the routing to repair has more."""
    if request.lanes or request.minimal:
        limit = Deployment.of(request.lanes, request.managers, request.site).lane_limit(fabric)
        return replace(request, lanes=request.lanes or 1) if limit and limit[0] == 1 else request
    with located("--from"):
        previous = read_previous(request.previous, Path(), fabric)
    return request if previous and previous.old.lanes > 1 else replace(request, lanes=1)


def _with_paths(request: RouteRequest, fabric: Fabric, goal: str) -> RouteRequest:
    """As many as a host has LIDs, or as the tables in use have paths, if one lane carries them."""
    needs_lanes = request.minimal and not is_cluster(fabric)
    if needs_lanes or (goal == MAX_LOAD and request.lanes != 1):
        if (request.paths or 1) > 1:
            raise InputError("--paths: all paths share one lane. Drop --lanes and --minimal.")
        return replace(request, paths=1)
    if request.paths:
        return request
    previous = read_previous(request.previous, Path(), fabric)
    paths = [lids_per_host(fabric), previous.old.paths if previous else 1]
    with located("--baseline"):
        stored = (name for name in request.baselines if parsed(name).source is Source.FILES)
        routings = [design_for(fabric, name).routing for name in stored]
    paths += [routing.paths for routing in routings if isinstance(routing, TableRouting)]
    return replace(request, paths=max(paths))


def _dropped_jobs(request: RouteRequest) -> tuple[str, ...]:
    """They are not read again unasked, since the jobs of a cluster change by the hour."""
    if request.allocations or not (
        jobs := (first := _previous_goal(request)) and first.allocations
    ):
        return ()
    return (
        f"{request.previous} was tuned for the jobs of {jobs}, and this repair is not. For that, "
        "give --allocations again.",
    )


def _previous_goal(request: RouteRequest) -> StoredGoal | None:
    if request.previous and Path(request.previous, CAMPAIGN).is_file():
        stored = load_campaign(Path(request.previous))
        return stored.goals[stored.ranked[0]]
    return None


def _goal_of(request: RouteRequest, fabric: Fabric) -> str:
    """Unless the flags say otherwise, a repair keeps the goal of the run that it repairs."""
    goal = request.goal and plain_name(request.goal)
    if goal is not None and goal not in CAMPAIGNS:
        raise InputError(f"--goal: there is no '{request.goal}'. {suggest(goal, CAMPAIGNS)}")
    if request.allocations is not None and goal == MAX_LOAD:
        raise InputError("--allocations is for --goal collectives. Drop one of the two.")
    if goal or request.allocations is not None or request.traffic or request.minimal:
        return goal or (MAX_LOAD if request.allocations is None else COLLECTIVES)
    if first := _previous_goal(request):
        return COLLECTIVES if first.objective in ("slowdown", "bandwidth") else MAX_LOAD
    return COLLECTIVES if is_cluster(fabric) else MAX_LOAD


def _compile(goal: str, request: RouteRequest, simulates: bool) -> None:
    """Route a tiny fabric, so that the kernels are compiled once and off the clock."""
    tiny = RouteRequest("torus:5x4", lanes=2)
    fabric = load_fabric(tiny.fabric)
    for one in (tiny, replace(tiny, lanes=None, minimal=True)) if goal == MAX_LOAD else (tiny,):
        campaign = CAMPAIGNS[goal](one, fabric, 1)
        campaign["problem"]["effort"], campaign["search"]["rounds"] = 0.001, 2
        campaign["finalists"] = None
        if simulates:
            campaign["figure"] = [{"name": "completion-time", "traffic": "ring:flits=8"}]
        with tempfile.TemporaryDirectory() as folder:
            run_plan(make_plan(CampaignSource(campaign)), Path(folder), Resources())
    if request.previous is not None:
        repair_routes(fabric, empty_table(fabric))
