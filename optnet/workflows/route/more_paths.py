"""What four paths to each host would gain on a subnet that has one."""

import math

import numpy as np

from optnet.opensm.addresses import LAST_UNICAST_LID, lids_needed
from optnet.problems.lash_layers.collectives.annealer import WORK_RATIO, Annealer, Costs, Term
from optnet.problems.lash_layers.collectives.costs import BANDWIDTH_ON_PATHS
from optnet.problems.lash_layers.collectives.space import SafeTables
from optnet.problems.lash_layers.collectives.starts import with_siblings_routes
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.engines.ftree import one_lane_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import LEAST_GAIN, SHIFT, work_in

PATHS = 4
TRIAL_SHARE = 0.04  # of the time
WORK_PER_ROUTE = 4000, 100_000  # from a leaf to a host: with less, or more, a trial gains nothing


def gain_of_more_paths(routing: TableRouting, seconds: float) -> str:
    """A short search shows what can be had at least. Without time for it, a bound says at most."""
    fabric = routing.fabric
    if lids_needed(fabric, PATHS) > LAST_UNICAST_LID:
        return "Four paths to each host would need more LIDs than a subnet has."
    shift = Workload(SHIFT["traffic"]).phases_on(fabric)
    now, found = slowdown(routing, shift), slowdown_bound(fabric, shift, PATHS)
    routes, work = (
        fabric.host_count * len(fabric.edge_switches),
        work_in(seconds * TRIAL_SHARE, fabric),
    )
    is_tried = found < now and work * WORK_RATIO >= WORK_PER_ROUTE[0] * routes
    if is_tried:
        start = with_siblings_routes(fabric, routing.ports, PATHS)
        ports, permitted = SafeTables(fabric, one_lane_routes(fabric)).around(start).start
        costs, rng = Costs([Term(shift, 1)], BANDWIDTH_ON_PATHS), np.random.default_rng(0)
        annealer = Annealer(fabric, ports, permitted, costs, True, rng)
        annealer.run(min(work * WORK_RATIO, WORK_PER_ROUTE[1] * routes), math.inf)
        found = slowdown(TableRouting(fabric, annealer.ports()), shift)
    if found > now * (1 - LEAST_GAIN):
        return f"Four paths to each host {'did' if is_tried else 'would'} not lower its shift."
    change = f"lowered shift from {now:.2f} to" if is_tried else f"shift is {now:.2f}, and could be"
    return (
        f"With --paths {PATHS}, {'a short trial ' * is_tried}{change} {found:.2f}"
        f"{' at best' * (not is_tried)}, for software that stripes, as UCX can."
    )
