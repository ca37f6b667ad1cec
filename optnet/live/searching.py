"""The engine's searches, which are those of `optnet route`: within a sweep, and outside it."""

import logging
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.infiniband.net_file import write_net_file
from optnet.live.options import CURRENT, FABRIC, FOUND, SEARCH, STATE, EngineOptions
from optnet.live.repairs import fitted
from optnet.network.fabric import Fabric
from optnet.network.traffic.workload import Workload
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.levels import is_cluster
from optnet.routing.slowdown_bounds import slowdown_bound
from optnet.workflows.route.request import SHIFT, RouteRequest
from optnet.workflows.route.run import route_fabric

NO_GAIN = 3  # the long search's exit status
LEAST_GAIN = 0.03  # for which the tables in use are replaced
LEAST_GAIN_IN_A_SWEEP = 0.08
TUNING_SECONDS = 1.5
MOST_ENTRIES_TUNED = 200_000  # beyond that, so short a search gains nothing


def lane_budgets(lanes: int) -> list[int]:
    """If the hosts leave multicast no room, they get a lane less."""
    return [lanes, lanes - 1] if lanes > 1 else [1]


def search(
    folder: Path, fabric: Fabric, lanes: int, seconds: float, previous: TableRouting | None = None
) -> TableRouting | None:
    """The best design that the time allows, afresh or by changing little of `previous`."""
    with tempfile.TemporaryDirectory(dir=folder / STATE) as name:
        scratch = Path(name)
        request = _request(fabric, scratch, lanes, seconds)
        if previous:
            save_design(Design.of(previous), scratch / "previous")
            request = replace(request, previous=str(scratch / "previous"))
        design = _route(request, scratch / "run").design
    return design.tables.on_fabric(fabric) if design else None


def tuned(folder: Path, repaired: TableRouting, lanes: int, seconds: float) -> TableRouting | None:
    """A cluster's faults add up, and a moment's search wins most of that back. None if not."""
    fabric = repaired.fabric
    if not is_cluster(fabric) or repaired.ports.size > MOST_ENTRIES_TUNED:
        return None
    shift = Workload(SHIFT["traffic"]).phases_on(fabric)
    to_beat = slowdown(repaired, shift) * (1 - LEAST_GAIN_IN_A_SWEEP)
    if to_beat <= slowdown_bound(fabric, shift):
        return None
    found = search(folder, fabric, lanes, min(seconds, TUNING_SECONDS), repaired)
    return found if found and slowdown(found, shift) < to_beat else None


def _request(fabric: Fabric, scratch: Path, lanes: int, seconds: float) -> RouteRequest:
    write_net_file(fabric, scratch / FABRIC)
    guids = fabric.host_addresses["port_guid"][fabric.computes].tolist()
    (listed := scratch / "compute.guids").write_text("".join(f"{one:#x}\n" for one in guids))
    return RouteRequest(str(scratch / FABRIC), lanes, seconds, compute_nodes=str(listed))


def _route(request: RouteRequest, out: Path) -> CampaignResult:
    request = replace(request, exports=False)
    return route_fabric(request, out, 1, lambda *_: None, time.time())


def start_long_search(folder: Path) -> subprocess.Popen[bytes]:
    """On a copy of the routing in use, since sweeps go on meanwhile."""
    shutil.rmtree(folder / SEARCH, ignore_errors=True)
    shutil.copytree(folder / CURRENT, folder / SEARCH / "current")
    command = ["nice", sys.executable, "-P", "-m", "optnet.live", str(folder), "search"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def long_search(folder: Path, options: EngineOptions) -> int:
    """Leave a design in FOUND if it beats the one in use. Return the exit status."""
    scratch, current = folder / SEARCH, str(folder / SEARCH / "current")
    fabric = load_design(current).fabric
    lanes = options.lanes_on(fabric)
    for budget in lane_budgets(lanes):
        request = replace(
            _request(fabric, scratch, budget, options.long_seconds),
            previous=current if options.allocations or is_cluster(fabric) else None,
            allocations=options.allocations,
            baselines=(current,),
        )
        result = _route(request, scratch / f"on-{budget}-lanes")
        if not (result.design and result.best and any(fitted(result.design.tables, lanes))):
            continue
        goal = result.ranked_by[0]
        if result.is_in_use:
            break
        before, after = result.baselines[current].objectives[goal], result.best.objectives[goal]
        logging.info("the long search found %s %.4g, against %.4g in use", goal, after, before)
        if after > before * (1 - LEAST_GAIN):
            break
        save_design(result.design, folder / FOUND)
        return 0
    return NO_GAIN
