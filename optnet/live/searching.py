"""The engine's searches within a sweep, which are those of `optnet route`."""

import time
from typing import NamedTuple

from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import lids_per_host
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.search.routes import COLLECTIVES, search_routes, usual_goal
from optnet.routing.search.task import LANES, MAX_LOAD
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import effort_in

STEPS_SHARE = 0.7  # of a search's time. The rest is for its start, and for checking its results.
ENTRIES_PER_SECOND = 130_000  # with more, a search has no time to gain anything


class Effort(NamedTuple):
    lanes: int
    paths: int | None
    seconds: float

    def suffices_for(self, fabric: Fabric) -> bool:
        entries = fabric.host_count * fabric.switch_count * (self.paths or lids_per_host(fabric))
        return self.seconds > 0 and entries <= ENTRIES_PER_SECOND * max(1, self.seconds)


def lane_budgets(lanes: int) -> list[int]:
    """If the hosts leave multicast no room, they get a lane less."""
    return [lanes, lanes - 1] if lanes > 1 else [1]


def search(fabric: Fabric, effort: Effort) -> TableRouting | None:
    """Search afresh within a sweep, unless the fabric is too large for the time."""
    return best_routing(fabric, effort) if effort.suffices_for(fabric) else None


def best_routing(
    fabric: Fabric, effort: Effort, previous: TableRouting | None = None, jobs: str | None = None
) -> TableRouting | None:
    """Search for as long as `effort` allows, afresh or by changing little of `previous`.

    `jobs` names a file of jobs to tune for. Return None if nothing safe fits the lanes.
    """
    deadline = time.time() + effort.seconds
    goal = COLLECTIVES if jobs else usual_goal(fabric)
    paths = effort.paths or max(lids_per_host(fabric), previous.paths if previous else 1)
    if goal == MAX_LOAD and effort.lanes > 1:  # More lanes do more for the load than paths do.
        paths = 1
    if goal == MAX_LOAD and previous and paths == 1:
        goal = LANES
    found = search_routes(
        fabric,
        goal,
        traffic=Workload("shift", allocations=jobs) if jobs else None,
        lanes=effort.lanes,
        paths=paths,
        close_to=PreviousRouting(previous, fabric).tables_in_use() if previous else None,
        seed=1,
        effort=effort_in(effort.seconds * STEPS_SHARE, fabric),
        deadline=deadline,
    )
    return found if found.lanes <= effort.lanes and not found.cycle else None
