"""The campaign of `--goal collectives`."""

from typing import Any

import numpy as np

from optnet.network.fabric import Fabric
from optnet.network.ranks import ranked_hosts, split_into_rails
from optnet.network.traffic.model import MAX_MESSAGES, USUAL_UNITS
from optnet.problems.tables.search import WORK_PER_EFFORT
from optnet.routing.levels import is_cluster
from optnet.simulator.striping import flits_for_all_paths
from optnet.workflows.route.request import BASE_SHIFT, SHIFT, RouteRequest, work_in

OTHER_COLLECTIVES = {"doubling:ranks=names": 0.15, "ring:ranks=names": 0.05}
STEPS = 4
ENOUGH_WORK = 20_000  # in a step, for each route from a leaf to a host: more gains nothing
BASELINE_SECONDS_PER_ROUTE = 4e-6  # with less time than that, they are left out
FINALISTS = 4
SIMULATING_SHARE = 0.15  # of the time
FLITS_PER_SECOND = 8e6  # that a slow core simulates
MESSAGE_FLITS = (64, 512)  # the fewest and the most
FEWEST_PHASES = 24
# The simulation that sets the result beside adaptive routing
SHOWN, SHOWN_FLITS, SHOWN_SEEDS, SHOWING_SHARE = "all-to-all cycles", 512, 3, 0.08
FEWEST_PHASES_SHOWN, MOST_RANKS_SHOWN = 3, 1000


def collectives_campaign_for(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    campaign, seconds = request.campaign(jobs), request.search_seconds(fabric)
    paths = request.paths or 1
    is_usual = not (request.traffic or request.allocations or request.previous)
    flits = seconds * SIMULATING_SHARE * FLITS_PER_SECOND * min(jobs, FINALISTS) / FINALISTS
    if is_usual and (simulated := _all_to_all(fabric, flits, (request.lanes or 1) > 1, paths)):
        campaign["finalists"] = {
            "name": "completion-time",
            "label": "simulated all-to-all",
            "traffic": simulated,
            "count": FINALISTS,
        }
        seconds *= 1 - SIMULATING_SHARE
    flits = seconds * SHOWING_SHARE * FLITS_PER_SECOND * jobs
    is_shown = request.exports and is_cluster(fabric)
    shown = _shown_all_to_all(fabric, flits, paths) if is_shown else None
    if shown:
        campaign["evaluator"]["against"] = [*dict.fromkeys([*request.baselines, "adaptive"])]
        campaign["evaluator"]["fresh_seeds"] = SHOWN_SEEDS
        seconds *= 1 - SHOWING_SHARE
    routes = paths * fabric.host_count * len(fabric.homes)
    work = min(work_in(seconds / (STEPS + 1), fabric), ENOUGH_WORK * routes)
    campaign["problem"] |= {
        "lanes": request.lanes,
        "detours": not request.minimal,
        "effort": work / WORK_PER_EFFORT,
        "weights": {} if request.traffic else OTHER_COLLECTIVES,
    }
    campaign["search"] |= {"seconds": seconds, "rounds": 1 + STEPS}
    campaign["evaluator"]["baselines"] = seconds > routes * BASELINE_SECONDS_PER_ROUTE
    campaign["objective"] = _objectives(request, fabric)
    campaign["figure"] = [] if SHIFT in campaign["objective"] else [SHIFT]
    if paths > 1:
        campaign["objective"].append(BASE_SHIFT)
    if shown:
        campaign["figure"].append({"name": "completion-time", "label": SHOWN, "traffic": shown})
    return campaign


def _shown_all_to_all(fabric: Fabric, flits: float, paths: int) -> str | None:
    """Large messages, in as many of its phases as four designs can be simulated in."""
    ranks = int(fabric.computes.sum())
    size = max(SHOWN_FLITS, flits_for_all_paths(paths, USUAL_UNITS))
    phases = int(flits / (4 * SHOWN_SEEDS) / ranks / size)
    if ranks > MOST_RANKS_SHOWN and phases < FEWEST_PHASES_SHOWN:
        return None
    phases = int(np.clip(phases, FEWEST_PHASES_SHOWN, FEWEST_PHASES))
    return f"shift:rails=no,flits={size},phases={phases}"


def _objectives(request: RouteRequest, fabric: Fabric) -> list[dict[str, Any]]:
    asked = {"name": "slowdown", "traffic": request.traffic or "shift"}
    if request.allocations:
        label = "job slowdown" if request.traffic else "job shift"
        return [asked | {"label": label, "allocations": request.allocations}, SHIFT]
    if request.traffic:
        return [asked | {"label": "slowdown"}]
    rails = split_into_rails(fabric, ranked_hosts(fabric, "names"))
    if np.array_equal(rails[0], ranked_hosts(fabric)):
        return [SHIFT]
    return [SHIFT, asked | {"label": "shift by name", "traffic": "shift:ranks=names"}]


def _all_to_all(fabric: Fabric, flits: float, runs_free: bool, paths: int) -> str | None:
    """The most of one that so many flits allow. Ranks drift apart only over all its phases."""
    ranks = int(fabric.computes.sum())
    size = int(np.clip(flits / ranks**2, *MESSAGE_FLITS)) // 8 * 8
    size = size if paths == 1 else flits_for_all_paths(paths, USUAL_UNITS)
    phases = min(ranks - 1, int(flits / ranks / size), MAX_MESSAGES // ranks)
    if phases == ranks - 1 and phases:
        return f"shift:rails=no,flits={size}" + (",wait=no" if runs_free else "")
    return f"shift:rails=no,flits={size},phases={phases}" if phases >= FEWEST_PHASES else None
