"""The campaign of `--goal collectives`."""

from typing import Any

import numpy as np

from optnet.network.fabric import Fabric
from optnet.network.ranks import ranked_hosts, split_into_rails
from optnet.problems.lash_layers.tables.search import WORK_PER_EFFORT
from optnet.routing.levels import is_cluster
from optnet.simulator.striping import flits_for_all_paths
from optnet.traffic.model import MAX_MESSAGES, USUAL_UNITS
from optnet.workflows.route import simulated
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


def collectives_campaign_for(request: RouteRequest, fabric: Fabric, jobs: int) -> dict[str, Any]:
    campaign, seconds = request.campaign(jobs), request.search_seconds(fabric)
    paths = request.paths or 1
    is_usual = not (request.traffic or request.allocations or request.previous)
    flits = seconds * SIMULATING_SHARE * FLITS_PER_SECOND * min(jobs, FINALISTS) / FINALISTS
    if is_usual and (ranking := _all_to_all(fabric, flits, (request.lanes or 1) > 1, paths)):
        label = "a simulated sample of phases" if "phases=" in ranking else "simulated all-to-all"
        campaign["finalists"] = {
            "name": "completion-time",
            "label": label,
            "traffic": ranking,
            "count": FINALISTS,
        }
        seconds *= 1 - SIMULATING_SHARE
    is_compared = _is_compared(request, fabric)
    shown = simulated.affordable_all_to_all(request, fabric, jobs) if is_compared else None
    if shown:
        campaign["evaluator"]["against"] = [*dict.fromkeys([*request.baselines, "adaptive"])]
        campaign["evaluator"]["fresh_seeds"] = simulated.SEEDS
        seconds = max(seconds - shown.seconds(jobs), seconds / 2)
    routes = paths * fabric.host_count * len(fabric.edge_switches)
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
        campaign["figure"].append(
            {"name": "completion-time", "label": simulated.LABEL, "traffic": shown.traffic}
        )
    return campaign


def notes_on_collectives(request: RouteRequest, fabric: Fabric, jobs: int) -> tuple[str, ...]:
    """Say how much of the all-to-all the simulated figure covers."""
    if not _is_compared(request, fabric):
        return ()
    return (simulated.note_on_all_to_all(request, fabric, jobs),)


def _is_compared(request: RouteRequest, fabric: Fabric) -> bool:
    return request.exports and is_cluster(fabric)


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
