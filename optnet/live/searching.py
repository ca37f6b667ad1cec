"""The engine's searches within a sweep, which are those of `optnet route`."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from optnet.designs.archive import save_design
from optnet.designs.design import Design
from optnet.live.options import FABRIC
from optnet.network.fabric import Fabric
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import SHIFT, RouteRequest
from optnet.workflows.route.run import route_fabric

LEAST_GAIN_IN_A_SWEEP = 0.08
TUNING_SECONDS = 1.5
ENTRIES_PER_SECOND = 130_000  # with more, a search has no time to gain anything


class Effort(NamedTuple):
    scratch: Path  # a folder
    lanes: int
    paths: int | None
    seconds: float

    def suffices_for(self, fabric: Fabric) -> bool:
        entries = fabric.host_count * fabric.switch_count * (self.paths or lids_per_host(fabric))
        return self.seconds > 0 and entries <= ENTRIES_PER_SECOND * max(1, self.seconds)


def lane_budgets(lanes: int) -> list[int]:
    """If the hosts leave multicast no room, they get a lane less."""
    return [lanes, lanes - 1] if lanes > 1 else [1]


def search(
    fabric: Fabric, effort: Effort, previous: TableRouting | None = None
) -> TableRouting | None:
    return best_routing(fabric, effort, previous) if effort.suffices_for(fabric) else None


def best_routing(
    fabric: Fabric, effort: Effort, previous: TableRouting | None = None, jobs: str | None = None
) -> TableRouting | None:
    """The best that the time allows, afresh or by changing little of `previous`."""
    with tempfile.TemporaryDirectory(dir=effort.scratch) as name:
        scratch = Path(name)
        write_net_file(fabric, scratch / FABRIC)
        guids = fabric.host_addresses["port_guid"][fabric.computes].tolist()
        (listed := scratch / "compute.guids").write_text("".join(f"{one:#x}\n" for one in guids))
        request = RouteRequest(
            str(scratch / FABRIC),
            effort.lanes,
            effort.seconds,
            allocations=jobs,
            exports=False,
            compute_nodes=str(listed),
            paths=effort.paths,
        )
        if previous:
            save_design(Design.of(previous), scratch / "previous")
            request = replace(request, previous=str(scratch / "previous"))
        design = route_fabric(request, scratch / "run", 1, lambda *_: None, time.time()).design
    return design.tables.on_fabric(fabric) if design else None


def tuned(repaired: TableRouting, effort: Effort) -> TableRouting | None:
    """A cluster's faults add up, and a moment's search wins most of that back. None if not."""
    fabric, seconds = repaired.fabric, min(effort.seconds, TUNING_SECONDS)
    effort = effort._replace(seconds=seconds, paths=repaired.paths)
    if not (is_cluster(fabric) and effort.suffices_for(fabric)):
        return None
    shift = Workload(SHIFT["traffic"]).phases_on(fabric)
    to_beat = slowdown(repaired, shift) * (1 - LEAST_GAIN_IN_A_SWEEP)
    if to_beat <= slowdown_bound(fabric, shift, repaired.paths):
        return None
    found = search(fabric, effort, repaired)
    return found if found and slowdown(found, shift) < to_beat else None
