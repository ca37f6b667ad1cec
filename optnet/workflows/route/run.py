"""Choose the goal, the lanes and the paths of `optnet route`, and run its campaign."""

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
    StoredCampaign,
    StoredGoal,
    check_free,
    load_campaign,
)
from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.draining import drained_for_routing
from optnet.designs.earlier_run import EarlierRun
from optnet.designs.loading import load_fabric
from optnet.designs.precompile import compile_simulator, simulator_compiling
from optnet.designs.routings import Source, design_for, parsed
from optnet.helpers.compiling.events import noting_compilations
from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.registry import plain_name
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import list_lids
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.lmc import check_lmc, may_have_lids_for
from optnet.opensm.site import Site, read_site
from optnet.problems.lash_layers.all_to_all import ALL_TO_ALL
from optnet.problems.lash_layers.changes import read_previous
from optnet.problems.lash_layers.kind import lowers_load_on_all_lids
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.ftree import one_lane_routes
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host
from optnet.routing.search.one_lane import has_minimal_start
from optnet.routing.search.routes import COLLECTIVES, fits_one_lane, usual_goal
from optnet.routing.search.task import MAX_LOAD
from optnet.routing.tables import empty_table
from optnet.traffic.software import PATTERNS, SHIFT, patterns_sent_by
from optnet.workflows.route.for_collectives import collectives_campaign_for, notes_on_collectives
from optnet.workflows.route.for_load import load_campaign_for, notes_on_load
from optnet.workflows.route.request import RouteRequest, effort_in
from optnet.workflows.route.training_step import TrainingStep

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
    "problem.drained": "--drained",
    "problem.traffic": "--traffic",
    "evaluator.against": "--baseline",
    "objective.name": "",
}
TINY_TORUS = "torus:5x4"
TINY_TREE = "fattree:k=3,n=3,failed=6"  # Its start is above the bound, so it takes a step.
PATHS_TRIAL_SHARE = 0.04  # of the time, to try four paths on a subnet that has one


def route_fabric(
    request: RouteRequest, out: Path, jobs: int, watch: ProgressCallback, started: float
) -> CampaignResult:
    """Run the campaign that `request` asks for, in the folder `out`. Time runs from `started`."""
    if math.isnan(request.seconds):
        raise InputError("--time: give a number of seconds.")
    earlier = EarlierRun.among(Path(), request.fabric, previous=request.previous)
    request = _with_kept_settings(request, earlier)
    _check_software(request)
    fabric = earlier.load_fabric(
        request.fabric, compute_nodes=request.compute_nodes, site=request.site
    )
    list_lids(fabric)  # A dump whose LIDs are missing or wrong is refused before the search.
    with located("--drained"):
        drained, site = (Path(one) if one else None for one in (request.drained, request.site))
        fabric = drained_for_routing(fabric, drained, earlier, site)
    goal = _choose_goal(request, fabric)
    request, notes = _with_paths(_with_lanes(request, fabric, goal), fabric, goal, earlier)
    if goal == COLLECTIVES and not request.software:
        request, on_software = _with_kept_software(request, earlier)
        notes += on_software
    source = _campaign_for(request, fabric, goal, jobs, notes)
    plan = make_plan(source)
    check_free(out, (*RUN_FILES, *plan.problem.output_files))
    watch("Loading the compiled search", 0)
    loading = time.time()
    with (
        noting_compilations() as compilations,
        simulator_compiling(jobs > 1 and plan.simulates_only_at_the_end),
    ):
        _compile(request, fabric, goal)
        if goal == MAX_LOAD and (_tries_more_paths(request, fabric) or request.paths != 1):
            _compile(request, fabric, COLLECTIVES)  # Paths are always annealed.
        if any(one.objective.simulated for one in plan.reported):
            compile_simulator()
    if compilations:  # --time does not count compiling.
        started += time.time() - loading
    # However slow the start was, the search keeps half of its time.
    started = max(started, time.time() - source.table("search")["seconds"] / 2)
    return run_plan(plan, out, Resources(jobs), watch, started)


def _with_kept_settings(request: RouteRequest, earlier: EarlierRun) -> RouteRequest:
    """Give the request the site and the managers of an earlier run, unless it has its own."""
    with located("--from" if earlier.is_repaired else "FABRIC"):
        kept = earlier.export_keys(request.site, request.managers, request.replace_adaptive)
    return replace(request, **kept)


def _check_software(request: RouteRequest) -> None:
    """Refuse software that is not known, or that would play no part."""
    with located("--software"):
        patterns_sent_by(request.software)
    if request.software and request.traffic and request.allocations is None:
        raise InputError("--software and --traffic both say what to tune for. Drop one of the two.")


def _with_kept_software(
    request: RouteRequest, earlier: EarlierRun
) -> tuple[RouteRequest, tuple[str, ...]]:
    """Serve only the patterns that the run to repair, or the plug-in, served. Return a note if that
    leaves any out."""
    patterns = patterns_sent_by(earlier.plugin.software if earlier.plugin else ())
    previous = _previous_campaign(request)
    if previous and ALL_TO_ALL in previous.goals:
        traffic = previous.goals[ALL_TO_ALL].traffic
        patterns = tuple(pattern for pattern in PATTERNS if pattern.served in traffic)
    served = tuple(pattern.name for pattern in patterns)
    if len(served) in (0, len(PATTERNS)):
        return request, ()
    note = (
        f"{request.previous or request.fabric} was tuned for {' and '.join(served)} alone, and so "
        "is this routing. To change that, give --software."
    )
    return replace(request, software=served), (note,)


def _campaign_for(
    request: RouteRequest, fabric: Fabric, goal: str, jobs: int, notes: tuple[str, ...]
) -> CampaignSource:
    """Write the campaign of `goal`, with an export, advice, and `notes` on what was chosen."""
    closing: dict[str, Any] = {"export": True, "deployable": True, "advice": True}
    if _tries_more_paths(request, fabric):
        closing["paths_trial"] = effort_in(request.seconds * PATHS_TRIAL_SHARE, fabric)
        request = replace(request, seconds=request.seconds * (1 - PATHS_TRIAL_SHARE))
    step = TrainingStep.asked_by(request, fabric, jobs)
    if step:
        request = replace(request, seconds=request.seconds - step.seconds)
    campaign = CAMPAIGNS[goal](request, fabric, jobs)
    campaign["problem"] |= closing
    if step:
        notes += step.add_to(campaign)
    notes += _notes_on_dropped_jobs(request)
    if goal == COLLECTIVES:
        notes += notes_on_collectives(request, fabric, jobs)
    else:
        notes += notes_on_load(request, fabric)
    return CampaignSource(campaign, command=request.command, flags=FLAGS, notes=notes)


def _tries_more_paths(request: RouteRequest, fabric: Fabric) -> bool:
    """Tell whether the result will say what four paths would gain for `shift`."""
    return request.paths == lids_per_host(fabric) == 1 and SHIFT in request.patterns


def _choose_goal(request: RouteRequest, fabric: Fabric) -> str:
    """Return the goal that the flags name or imply, that of the run to repair, or the fabric's."""
    if request.goal is not None:
        goal = plain_name(request.goal)
        if goal not in CAMPAIGNS:
            raise InputError(f"--goal: there is no '{request.goal}'. {suggest(goal, CAMPAIGNS)}")
        if request.allocations is not None and goal == MAX_LOAD:
            raise InputError("--allocations is for --goal collectives. Drop one of the two.")
        if request.software and goal == MAX_LOAD:
            raise InputError("--software is for --goal collectives. Drop one of the two.")
        return goal
    if request.allocations is not None or request.software:
        return COLLECTIVES
    if request.traffic:
        return MAX_LOAD
    # --minimal changes the goal only where it rules out the routes that collectives start from.
    if request.minimal and not has_minimal_start(fabric):
        return MAX_LOAD
    if first := _previous_goal(request):
        return COLLECTIVES if first.objective in ("slowdown", "bandwidth") else MAX_LOAD
    return usual_goal(fabric)


def _with_lanes(request: RouteRequest, fabric: Fabric, goal: str) -> RouteRequest:
    """Set the lanes to one, unless more are asked for or the routing to repair has more.

    With `--minimal` they are left open, if the ports have more than one. Where the site's settings
    leave a fresh routing only one, the run is that of `--lanes 1`.
    """
    if request.lanes or request.minimal:
        deployment = Deployment.of(request.lanes, request.managers, request.site)
        limit = deployment.lane_limit(fabric)
        if request.lanes is None and limit and limit[0] == 1:
            return replace(request, lanes=1)
        if request.previous or (limit and limit[0] < (request.lanes or 0)):
            return request  # The problem refuses more lanes than the ports have.
        only_spreads = goal == COLLECTIVES and fits_one_lane(fabric, not request.minimal)
        left = deployment.lanes_left_by_site(fabric, only_spreads)
        return replace(request, lanes=1) if left and left[0] == 1 else request
    with located("--from"):
        previous = read_previous(request.previous, Path(), fabric)
    return request if previous and previous.old.lanes > 1 else replace(request, lanes=1)


def _with_paths(
    request: RouteRequest, fabric: Fabric, goal: str, earlier: EarlierRun
) -> tuple[RouteRequest, tuple[str, ...]]:
    """Set the paths to as many as a host has LIDs, or as the tables in use have, if that is more.

    It is one path where the routes need several lanes, or gain more from those than from paths.
    Also return notes on baselines whose paths are not followed.
    """
    if not fits_one_lane(fabric, not request.minimal):
        if (request.paths or 1) > 1:
            raise InputError(
                "--paths: all paths share one lane, and minimal routes need more here. Drop "
                "--minimal."
            )
        return replace(request, paths=1), ()
    if request.paths:
        compared = max(_paths_of_baselines(request, fabric).values(), default=1)
        return replace(request, paths_of_baselines=compared), ()
    is_repair = request.previous is not None
    if goal == MAX_LOAD and not lowers_load_on_all_lids(fabric, request.lanes, is_repair):
        return replace(request, paths=1), ()
    with located("--from"):
        previous = read_previous(request.previous, Path(), fabric)
    asked = max(previous.old.paths if previous else 1, earlier.paths_to_keep())
    of_baselines = _paths_of_baselines(request, fabric)
    with located("--site"):
        site = read_site(Path(request.site)) if request.site else Site()
        # A baseline is only compared with, so it is no reason to give the ports new LIDs.
        in_use = [n for n in of_baselines.values() if may_have_lids_for(site, fabric, n)]
        asked = max([asked, *in_use])
        check_lmc(site, fabric, asked)
    paths = max(asked, lids_per_host(fabric))
    notes = tuple(
        f"The baseline {name} has {count} paths to each host, and this routing {paths}. For as "
        f"many, give --paths {count}, which raises the LMC and so gives the ports new LIDs."
        for name, count in of_baselines.items()
        if count > paths
    )
    compared = max(of_baselines.values(), default=1)
    return replace(request, paths=paths, paths_of_baselines=compared), notes


def _paths_of_baselines(request: RouteRequest, fabric: Fabric) -> dict[str, int]:
    """Return the paths to each host of every baseline that is stored tables, by its name."""
    with located("--baseline"):
        stored = (name for name in request.baselines if parsed(name).source is Source.FILES)
        routings = {name: design_for(fabric, name).routing for name in stored}
    return {name: one.paths for name, one in routings.items() if isinstance(one, TableRouting)}


def _notes_on_dropped_jobs(request: RouteRequest) -> tuple[str, ...]:
    """Say so if the run to repair was tuned for jobs, and this one is not.

    They are not read again unasked, since the jobs of a cluster change by the hour.
    """
    first = _previous_goal(request)
    if request.allocations or first is None or not first.allocations:
        return ()
    return (
        f"{request.previous} was tuned for the jobs of {first.allocations}, and this repair is "
        "not. For that, give --allocations again.",
    )


def _previous_goal(request: RouteRequest) -> StoredGoal | None:
    """Return the first goal of the run that `--from` names, or None if it names no run."""
    stored = _previous_campaign(request)
    return stored.goals[stored.ranked[0]] if stored else None


def _previous_campaign(request: RouteRequest) -> StoredCampaign | None:
    """Return the campaign of the run that `--from` names, or None if it names no run."""
    if request.previous and Path(request.previous, CAMPAIGN).is_file():
        return load_campaign(Path(request.previous))
    return None


def _compile(request: RouteRequest, like: Fabric, goal: str) -> None:
    """Route a tiny fabric for `goal`, so that the kernels are compiled once and off the clock.

    It is a tree if that spares `like` the search over channel orders, which is slow to compile.
    """
    is_tree = goal == COLLECTIVES and is_cluster(like)
    tiny = RouteRequest(TINY_TREE if is_tree else TINY_TORUS, lanes=2)
    fabric = load_fabric(tiny.fabric)
    requests = [tiny]
    if goal == MAX_LOAD:
        requests.append(replace(tiny, lanes=None, minimal=True))
    for one in requests:
        campaign = CAMPAIGNS[goal](one, fabric, 1)
        campaign["problem"]["effort"] = 0.001
        campaign["search"]["rounds"] = 2
        campaign["figure"] = []
        campaign["evaluator"]["against"] = []
        with tempfile.TemporaryDirectory() as folder:
            run_plan(make_plan(CampaignSource(campaign)), Path(folder), Resources())
    if is_tree:  # A worn cluster may need more turns than the tiny tree does.
        one_lane_routes(load_fabric(TINY_TORUS))
    if request.previous is not None:
        repair_routes(fabric, empty_table(fabric))
