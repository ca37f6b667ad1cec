"""The engine's searches, which are those of `optnet route`: within a sweep, and outside it."""

import logging
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from optnet.campaign.store.result import CampaignResult
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.infiniband.net_file import write_net_file
from optnet.live.options import CURRENT, FABRIC, FOUND, SEARCH, STATE, EngineOptions
from optnet.network.fabric import Fabric
from optnet.routing.levels import is_cluster
from optnet.workflows.route.request import RouteRequest
from optnet.workflows.route.run import route_fabric

NO_GAIN = 3  # the long search's exit status


def search(
    folder: Path, fabric: Fabric, lanes: int, seconds: float, previous: Design | None = None
) -> Design | None:
    """The best design that the time allows, afresh or by changing little of `previous`."""
    with tempfile.TemporaryDirectory(dir=folder / STATE) as name:
        scratch = Path(name)
        write_net_file(fabric, scratch / FABRIC)
        request = RouteRequest(str(scratch / FABRIC), lanes, seconds)
        if previous:
            save_design(previous, scratch / "previous")
            request = replace(request, previous=str(scratch / "previous"))
        design = _route(request, scratch).design
    return design and design.on_fabric(fabric)


def _route(request: RouteRequest, scratch: Path) -> CampaignResult:
    request = replace(request, exports=False)
    return route_fabric(request, scratch / "run", 1, lambda *_: None, time.time())


def start_long_search(folder: Path) -> subprocess.Popen[bytes]:
    """On a copy of the routing in use, since sweeps go on meanwhile."""
    shutil.rmtree(folder / SEARCH, ignore_errors=True)
    shutil.copytree(folder / CURRENT, folder / SEARCH / "current")
    command = ["nice", sys.executable, "-P", "-m", "optnet.live", str(folder), "search"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def long_search(folder: Path, options: EngineOptions) -> int:
    """Leave a design in FOUND if it beats the one in use. Return the exit status."""
    scratch = folder / SEARCH
    current = load_design(scratch / "current")
    fabric, name = current.fabric, str(scratch / "current")
    write_net_file(fabric, scratch / FABRIC)
    for_collectives = bool(options.allocations) or is_cluster(fabric)
    request = RouteRequest(
        str(scratch / FABRIC),
        options.lanes_on(fabric) if for_collectives else current.lanes,
        options.long_seconds,
        previous=name if for_collectives else None,
        allocations=options.allocations,
        baselines=(name,),
    )
    result = _route(request, scratch)
    if not (result.design and result.best):
        return NO_GAIN
    goal = result.ranked_by[0]
    before, after = result.baselines[name].objectives[goal], result.best.objectives[goal]
    logging.info("the long search took %s from %.4g to %.4g", goal, before, after)
    if after >= before:
        return NO_GAIN
    save_design(result.design, folder / FOUND)
    return 0
