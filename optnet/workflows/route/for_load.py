"""The campaign of `--goal max-load`."""

from typing import Any

from optnet.network.fabric import Fabric
from optnet.routing.levels import is_cluster
from optnet.routing.search import one_lane, refitting
from optnet.routing.search.layers import STEPS_FOR_FEWEST_LANES, ladder_rounds
from optnet.routing.tables import USUAL_DATA_LANES
from optnet.workflows.route.columns import WHOLE_MACHINE
from optnet.workflows.route.request import RouteRequest, effort_in

FIRST_FIT_SECONDS = 2.5e-7  # times the square of the channels, where there are many cycles
FIRST_FIT_SHARE = 0.25  # of the time, at most


def load_campaign_for(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    """Return the tables of a campaign that lowers the max load, or with `--minimal` the lanes."""
    campaign = request.common_tables(jobs)
    seconds = request.search_seconds(fabric)
    lanes = request.lanes
    detours = not request.minimal
    if _lacks_time_for_layers(request, fabric):
        detours = True
        if lanes is None and not request.previous:
            lanes = 1
        campaign["evaluator"] |= {"baselines": False, "against": [*request.baselines, "updown"]}
    limits: dict[str, Any] = {"lanes": lanes}
    objectives: list[dict[str, Any]]
    steps: float  # A step takes this part of the time.
    if lanes is None or not detours:
        limits["load_cap"] = "balanced"
        objectives = [{"name": "lanes"}, {"name": "max-load"}]
        steps, rounds = STEPS_FOR_FEWEST_LANES, None
    else:
        limits["detours"] = True
        objectives = [{"name": "max-load"}]
        # Every lane budget gets steps of one size, which keeps a larger one from doing worse.
        steps, rounds = ladder_rounds(USUAL_DATA_LANES), ladder_rounds(lanes)
    if request.previous is not None:
        limits["load_cap"] = None
        objectives = [{"name": "lanes"}]
        steps, rounds = steps * refitting.TRIES / STEPS_FOR_FEWEST_LANES, 1 + refitting.TRIES
    if (request.paths or 1) > 1:
        limits = {"lanes": lanes, "detours": detours}
        objectives = [{"name": "max-load"}, {"name": "max-load", "stripe": False}]
        steps = rounds = one_lane.STEPS  # The first of them finds the turns.
    effort = effort_in(seconds / steps, fabric)
    campaign["problem"] |= {"traffic": request.traffic, "effort": effort, **limits}
    campaign["search"] |= {"seconds": seconds, "rounds": rounds}
    campaign["objective"] = objectives
    if request.baselines or is_cluster(fabric):
        campaign["figure"] = [*WHOLE_MACHINE.figures(), {"name": "bandwidth"}]
    return campaign


def notes_on_load(request: RouteRequest, fabric: Fabric) -> tuple[str, ...]:
    """Say so if the routes will detour, although `--minimal` was given."""
    if request.minimal and _lacks_time_for_layers(request, fabric):
        return ("--time is too short for minimal routes here, so these detour.",)
    return ()


def _lacks_time_for_layers(request: RouteRequest, fabric: Fabric) -> bool:
    """Tell whether it would take too long to layer LASH, or minimal routes to start from."""
    layering = FIRST_FIT_SECONDS * len(fabric.channels.source) ** 2
    allowed = max(1, request.search_seconds(fabric) * FIRST_FIT_SHARE)
    return layering > allowed and not is_cluster(fabric)
