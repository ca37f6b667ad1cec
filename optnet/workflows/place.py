"""`optnet place`: a ready-made `rank-placement` campaign."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optnet.campaign.ending import ProgressCallback
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import run_plan
from optnet.campaign.run_folder.campaign import RUN_FILES, check_free
from optnet.campaign.run_folder.result import CampaignResult
from optnet.evaluators.registry import OBJECTIVES
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.registry import plain_name
from optnet.problems.rank_placement.problem import WORK_PER_EFFORT

# Shares of the time; the rest is for the last measurements and the files.
SEARCH_SHARE, SIMULATED_SEARCH_SHARE = 0.88, 0.6
WORK_PER_SECOND = 4e8  # of one core
SIMULATED_STEPS = 100
MOST_ROUNDS = 100


@dataclass(frozen=True)
class PlaceRequest:
    """What the flags of `optnet place` ask for."""

    problem: Mapping[str, Any]  # keys of [problem]
    simulation: Mapping[str, Any]
    objective: str
    driver: str | None
    seconds: float
    seed: int
    command: str


def place_ranks(
    request: PlaceRequest, out: Path, jobs: int, watch: ProgressCallback, started: float
) -> CampaignResult:
    """Run the placement campaign into `out`, within the request's time from `started` on."""
    if math.isnan(request.seconds):
        raise InputError("--time: give a number of seconds.")
    campaign = _campaign(request, jobs)
    flags = {
        f"{table}.{key}": f"--{key.replace('_', '-')}"
        for table in ("problem", "simulation", "search")
        for key in {"traffic", "routing", "hosts", "driver", *campaign[table]}
    }
    flags |= {"problem.fabric": "FABRIC", "objective.name": "--objective", "simulation": "FABRIC"}
    plan = make_plan(CampaignSource(campaign, command=request.command, flags=flags))
    check_free(out, (*RUN_FILES, *plan.problem.output_files))
    watch("Loading the compiled search", 0)
    plan.problem.prepare()
    started = max(started, time.time() - request.seconds / 2)  # a slow start leaves a search
    return run_plan(plan, out, Resources(jobs), watch, started)


def _campaign(request: PlaceRequest, jobs: int) -> dict[str, Any]:
    """Write the campaign's tables, with a driver and an effort that suit the time and the cores."""
    objective = OBJECTIVES.get(plain_name(request.objective))
    is_exact = objective is not None and not objective.simulated
    seconds = request.seconds * (SEARCH_SHARE if is_exact else SIMULATED_SEARCH_SHARE)
    search: dict[str, Any] = {"seconds": seconds, "rounds": MOST_ROUNDS}
    if request.driver:
        search["driver"] = request.driver
    elif is_exact:  # a large job does best with one long step on each core
        search |= {"driver": "local", "kick": 0, "batch": jobs}
    steps = 1 if "batch" in search else SIMULATED_STEPS
    effort = seconds / steps * WORK_PER_SECOND / WORK_PER_EFFORT
    return {
        "seed": request.seed,
        "problem": {"kind": "rank-placement", "effort": min(effort, 10**6), **request.problem},
        "search": search,
        "objective": [{"name": request.objective}],
        "simulation": dict(request.simulation),
    }
