"""The plug-in's searches for new tables, with a time limit and the goals of `optnet route`."""

import time
from typing import NamedTuple

from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import lids_per_host
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.search.routes import COLLECTIVES, search_routes, usual_goal
from optnet.routing.search.task import MAX_LOAD
from optnet.traffic.cluster_traffic import ClusterTraffic
from optnet.workflows.route.request import effort_in

STEPS_SHARE = 0.7  # of a search's time. The rest is for its start, and for checking its results.
ENTRIES_PER_SECOND = 130_000  # With more, a search has no time to gain anything.


class SearchAllowance(NamedTuple):
    """The lanes, the paths and the seconds that one search may use."""

    lanes: int
    paths: int | None  # None follows the hosts' LIDs.
    seconds: float

    def suffices_for(self, fabric: Fabric) -> bool:
        """Tell whether the seconds are enough for a search to gain anything on `fabric`."""
        entries = fabric.host_count * fabric.switch_count * (self.paths or lids_per_host(fabric))
        return self.seconds > 0 and entries <= ENTRIES_PER_SECOND * max(1, self.seconds)


def lane_budgets(lanes: int) -> list[int]:
    """Return the numbers of lanes to search the hosts' routes on, in turn: all that there are,
    and then one less, in case they leave multicast no room."""
    return [lanes, lanes - 1] if lanes > 1 else [1]


def search(
    fabric: Fabric, allowance: SearchAllowance, traffic: ClusterTraffic
) -> TableRouting | None:
    """Search afresh within a sweep, unless the fabric is too large for the time."""
    return best_routing(fabric, allowance, traffic) if allowance.suffices_for(fabric) else None


def best_routing(
    fabric: Fabric,
    allowance: SearchAllowance,
    traffic: ClusterTraffic,
    previous: TableRouting | None = None,
) -> TableRouting | None:
    """Search for as long as `allowance` allows, afresh or by changing little of `previous`.

    Return None if nothing safe fits the lanes.
    """
    deadline = time.time() + allowance.seconds
    goal = COLLECTIVES if traffic.in_jobs else usual_goal(fabric)
    paths = allowance.paths or max(lids_per_host(fabric), previous.paths if previous else 1)
    if goal == MAX_LOAD and allowance.lanes > 1:  # More lanes do more for the load than paths do.
        paths = 1
    found = search_routes(
        fabric,
        goal,
        traffic=traffic,
        lanes=allowance.lanes,
        paths=paths,
        close_to=PreviousRouting(previous, fabric).tables_in_use() if previous else None,
        seed=1,
        effort=effort_in(allowance.seconds * STEPS_SHARE, fabric),
        deadline=deadline,
    )
    return found if found.lanes <= allowance.lanes and not found.cycle else None
