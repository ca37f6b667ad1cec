"""The campaign of `--goal max-load`."""

from typing import Any

from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.layers.problem import ladder_rounds
from optnet.problems.lash_layers.tables.search import WORK_PER_EFFORT
from optnet.routing.levels import is_cluster
from optnet.routing.tables import USUAL_DATA_LANES
from optnet.workflows.route.request import SHIFT, RouteRequest, work_in

STEPS_FOR_FEWEST_LANES = 10
REPAIR_TRIES = 3
STEPS_ON_PATHS = 4  # the first finds the turns
FIRST_FIT_SECONDS = 2.5e-7  # times the square of the channels, where there are many cycles
FIRST_FIT_SHARE = 0.25  # of the time, at most


def load_campaign_for(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    campaign, seconds = request.campaign(jobs), request.search_seconds(fabric)
    lanes, detours = request.lanes, not request.minimal
    layering = FIRST_FIT_SECONDS * len(fabric.channels.source) ** 2
    if layering > max(1, seconds * FIRST_FIT_SHARE) and not is_cluster(fabric):
        # There is no time to layer LASH, or minimal routes to start from.
        lanes, detours = lanes or (None if request.previous else 1), True
        campaign["evaluator"] |= {"baselines": False, "against": [*request.baselines, "updown"]}
    limits: dict[str, Any]
    if lanes is None or not detours:
        limits, goals = {"lanes": lanes, "load_cap": "balanced"}, ["lanes", "max-load"]
        steps, rounds = float(STEPS_FOR_FEWEST_LANES), None
    else:
        limits, goals = {"lanes": lanes, "detours": True}, ["max-load"]
        # Every lane budget gets steps of one size, which keeps a larger one from doing worse.
        steps, rounds = ladder_rounds(USUAL_DATA_LANES), ladder_rounds(lanes)
    if request.previous is not None:
        limits, goals = limits | {"load_cap": None}, ["lanes"]
        steps, rounds = steps * REPAIR_TRIES / STEPS_FOR_FEWEST_LANES, 1 + REPAIR_TRIES
    objectives: list[dict[str, Any]] = [{"name": name} for name in goals]
    if (request.paths or 1) > 1:
        limits, steps, rounds = {"lanes": lanes, "detours": detours}, STEPS_ON_PATHS, STEPS_ON_PATHS
        objectives = [{"name": "max-load"}, {"name": "max-load", "stripe": False}]
    effort = work_in(seconds / steps, fabric) / WORK_PER_EFFORT
    campaign["problem"] |= {"traffic": request.traffic, "effort": effort, **limits}
    campaign["search"] |= {"seconds": seconds, "rounds": rounds}
    campaign["objective"] = objectives
    if request.baselines or is_cluster(fabric):
        campaign["figure"] = [SHIFT, {"name": "bandwidth"}]
    return campaign
