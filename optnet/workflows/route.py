"""The ready-made `lash-layers` campaign behind `optnet route`."""

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import ProgressCallback, run_plan
from optnet.campaign.store.folder import check_free
from optnet.campaign.store.result import CampaignResult
from optnet.errors import InputError
from optnet.evaluators.pool import Resources
from optnet.infiniband.addresses import list_lids
from optnet.infiniband.export import MAX_DATA_LANES, USUAL_DATA_LANES
from optnet.loading import load_fabric
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.problem import WORK_PER_EFFORT, ladder_rounds
from optnet.routing.rerouting import mend_routes
from optnet.routing.tables import empty_table

# Steps are sized by counted work, not by the clock, so that a seed repeats its result. This is
# the work that a slow core does in a second while the search's state fits its cache.
WORK_PER_SECOND = 4e7
CACHED_ENTRIES = 250_000
STEPS_FOR_FEWEST_LANES = 10
REPAIR_TRIES = 3
FLAGS = {"problem.fabric": "FABRIC", "problem.previous": "--from", "problem.traffic": "--traffic"}
LOADING_SECONDS = 3  # a start that takes longer is compiling, which --time does not count
# Seconds that are kept back for the last checks and the export
CLOSING_SECONDS = 0.7
CLOSING_SECONDS_PER_ENTRY = 1.5e-6


@dataclass(frozen=True)
class RouteRequest:
    fabric: str
    lanes: int | None = None
    seconds: float = 60
    traffic: str | None = None
    mapping: str = "linear"
    seed: int = 1
    previous: str | None = None
    command: str = ""


def route_fabric(
    request: RouteRequest, out: Path, jobs: int, watch: ProgressCallback, started: float
) -> CampaignResult:
    if math.isnan(request.seconds):
        raise InputError("--time: give a number of seconds.")
    fabric = load_fabric(request.fabric)
    list_lids(fabric)
    campaign = _budgeted(request, fabric, jobs)
    campaign["problem"]["export"] = True
    if request.previous is not None:
        campaign = _as_repair(campaign, request)
    plan = make_plan(CampaignSource(campaign, command=request.command, flags=FLAGS))
    check_free(out)
    watch("Loading the compiled search (the first start takes about a minute)", 0)
    if _compile(repairs=request.previous is not None) > LOADING_SECONDS:
        started = time.time()
    result = run_plan(plan, out, Resources(jobs), watch, started)
    if result.design is None or result.design.lanes > MAX_DATA_LANES:
        result.outputs = [
            f"Nothing is exported: no routing was found on InfiniBand's {MAX_DATA_LANES} lanes. "
            f"Give more --time, or allow detours with --lanes {USUAL_DATA_LANES}."
        ]
    elif request.lanes is None and result.design.lanes > result.bounds["lanes"]:
        result.outputs.append("More --time may save a lane, and --lanes sets a limit on them.")
    return result


def _campaign(request: RouteRequest, jobs: int) -> dict[str, Any]:
    minimal = request.lanes is None
    return {
        "seed": request.seed,
        "problem": {
            "kind": "lash-layers",
            "fabric": request.fabric,
            "traffic": request.traffic,
            "mapping": request.mapping,
            **({"load_cap": "balanced"} if minimal else {"lanes": request.lanes, "detours": True}),
        },
        # Tabu search always moves on, so a step that came close to saving a lane is built upon.
        "search": {"driver": "local", "method": "tabu", "kick": 0, "batch": jobs},
        "objective": [{"name": name} for name in ("lanes", "max-load")[0 if minimal else 1 :]],
    }


def _budgeted(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    entries = fabric.host_count * fabric.switch_count
    closing = CLOSING_SECONDS + CLOSING_SECONDS_PER_ENTRY * entries
    seconds = max(request.seconds - closing, request.seconds / 2)
    # Every lane budget gets steps of one size, which is what keeps a larger one from doing worse.
    steps = STEPS_FOR_FEWEST_LANES if request.lanes is None else ladder_rounds(USUAL_DATA_LANES)
    work = seconds / steps * WORK_PER_SECOND / (2 if entries > CACHED_ENTRIES else 1)
    campaign = _campaign(request, jobs)
    campaign["problem"]["effort"] = work / WORK_PER_EFFORT
    campaign["search"] |= {
        "seconds": seconds,
        "rounds": request.lanes and ladder_rounds(request.lanes),
    }
    return campaign


def _as_repair(campaign: dict[str, Any], request: RouteRequest) -> dict[str, Any]:
    problem, search = campaign["problem"], campaign["search"]
    effort = problem["effort"] * STEPS_FOR_FEWEST_LANES / REPAIR_TRIES
    return campaign | {
        "problem": problem | {"previous": request.previous, "load_cap": None, "effort": effort},
        "search": search | {"rounds": 1 + REPAIR_TRIES},
        "objective": [{"name": "lanes"}],
    }


def _compile(repairs: bool) -> float:
    """Route a tiny fabric, so that the kernels are compiled once and off the clock."""
    started = time.time()
    for lanes in (None, 2):
        campaign = _campaign(RouteRequest("torus:5x4", lanes), jobs=1)
        campaign["problem"]["effort"], campaign["search"]["rounds"] = 0.001, 2
        with tempfile.TemporaryDirectory() as folder:
            run_plan(make_plan(CampaignSource(campaign)), Path(folder), Resources())
    if repairs:
        ring = load_fabric("torus:4")
        mend_routes(ring, empty_table(ring))
    return time.time() - started
