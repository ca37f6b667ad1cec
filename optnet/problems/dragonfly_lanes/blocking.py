"""What CP-SAT minimises in place of a simulation: head-of-line blocking, part by part."""

import numpy as np

from optnet.compiling.kernels import Array
from optnet.problems.dragonfly_lanes.assignment import FEATURES, VALUES
from optnet.problems.dragonfly_lanes.classes import RouteClasses
from optnet.routing.dragonfly.levels import ENTRY, PARTS


def blocking_table(classes: RouteClasses, demand: Array, lane_count: int) -> Array:
    """[part, feature, lanes - 1] -> the chance that two packets on one link share their lane and
    ask for different ports next, if that feature deals them over so many lanes in turn.

    `demand` is [source switch, destination].
    """
    table = np.zeros((len(PARTS), len(FEATURES), lane_count))
    sources = np.broadcast_to(np.arange(len(demand))[:, None], demand.shape)
    for part, feature in np.ndindex(table.shape[:2]):
        takes = classes.has_part[part]
        links = (sources if part == ENTRY else classes.channel[part])[takes].astype(np.int64)
        values = (
            classes.classes_by(part if classes.lane_changes else ENTRY, feature)[takes] % VALUES
        )
        cells = (links * VALUES + values) * VALUES + classes.next_port[part][takes]
        size = (links.max(initial=0) + 1) * VALUES**2
        flows = np.bincount(cells, demand[takes], size).reshape(-1, VALUES, VALUES)
        totals = flows.sum(axis=(1, 2)).clip(1e-12)
        for count in range(1, lane_count + 1):
            lanes = np.stack([flows[:, lane::count].sum(axis=1) for lane in range(count)], axis=1)
            apart = (lanes.sum(axis=2) ** 2 - (lanes**2).sum(axis=2)).sum(axis=1)
            table[part, feature, count - 1] = (apart / totals).sum() / demand.sum()
    return table
