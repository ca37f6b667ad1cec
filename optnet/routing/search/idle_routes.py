"""The routes of a cluster that the given traffic does not use, but the next job will."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import one_lane_routes
from optnet.routing.trees import senders_by_entry


def with_idle_routes_of_ftree(routing: TableRouting, demand: Array) -> TableRouting:
    """Give the entries that carry none of `demand` the ports of `ftree`, if one lane stays safe.

    A search for the max load has no reason to spread those, and leaves them on few links. The loads
    under `demand` stay as they are. Every route still arrives, since it follows `ftree` only until
    it meets an entry that is kept.
    """
    fabric = routing.fabric
    is_idle = senders_by_entry(fabric, routing.ports, demand > 0) == 0
    mixed = TableRouting(fabric, np.where(is_idle, one_lane_routes(fabric).ports, routing.ports))
    is_better = mixed.max_load() < routing.max_load() and not mixed.cycle
    return mixed if is_better else routing
