"""What CP-SAT minimises in place of a simulation: how packets hold each other up, part by part."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.problems.dragonfly_lanes.assignment import FEATURES, VALUES
from optnet.problems.dragonfly_lanes.classes import RouteClasses
from optnet.routing.engines.dragonfly.levels import ENTRY, PARTS


def spreading_table(classes: RouteClasses, demand: Array, lane_count: int) -> Array:
    """[part, feature, lanes - 1] -> the chance that a packet shares its lane with a hot host's.

    Any destination of its link may be the hot one. This takes the place of `blocking_table` for
    switches with output queues.
    """
    table = np.zeros((len(PARTS), len(FEATURES), lane_count))
    hosts = np.broadcast_to(np.arange(demand.shape[1]), demand.shape)
    for part in PARTS:
        takes, links = _links_of(classes, part)
        ends, end = np.unique(links * demand.shape[1] + hosts[takes], return_inverse=True)
        end_links = ends // demand.shape[1]
        size = links.max(initial=0) + 1
        shares = 1 / np.bincount(end_links, minlength=size).clip(1)
        for feature in range(len(FEATURES)):
            values = _values_of(classes, part, feature)[takes]
            flows = np.bincount(links * VALUES + values, demand[takes], size * VALUES)
            values_of_ends = np.zeros(len(ends), np.int64)
            np.bitwise_or.at(values_of_ends, end, 1 << values.astype(np.int64))
            for count, lane in zip(*np.tril_indices(lane_count), strict=True):
                dealt = np.arange(lane, VALUES, count + 1)
                is_on_lane = (values_of_ends & (1 << dealt).sum()) > 0
                hot = np.bincount(end_links, is_on_lane, size)
                sharing = flows.reshape(size, VALUES)[:, dealt].sum(axis=1)
                table[part, feature, count] += sharing @ (hot * shares) / demand.sum()
    return table


def _links_of(classes: RouteClasses, part: int) -> tuple[Array, Array]:
    """Return a mask [source switch, destination] of the routes with `part`, and each one's link."""
    takes = classes.has_part[part]
    links = np.nonzero(takes)[0] if part == ENTRY else classes.channel[part][takes]
    return takes, links.astype(np.int64)


def _values_of(classes: RouteClasses, part: int, feature: int) -> Array:
    """[source switch, destination] -> the value that `feature` has for that route, in `part`."""
    return classes.classes_by(part if classes.lane_changes else ENTRY, feature) % VALUES


def blocking_table(classes: RouteClasses, demand: Array, lane_count: int) -> Array:
    """[part, feature, lanes - 1] -> the chance that two packets on one link block each other.

    They do if they share their lane and ask for different ports next. The feature deals them over
    so many lanes in turn. `demand` is [source switch, destination].
    """
    table = np.zeros((len(PARTS), len(FEATURES), lane_count))
    for part, feature in np.ndindex(table.shape[:2]):
        takes, links = _links_of(classes, part)
        values = _values_of(classes, part, feature)[takes]
        cells = (links * VALUES + values) * VALUES + classes.next_port[part][takes]
        size = (links.max(initial=0) + 1) * VALUES**2
        flows = np.bincount(cells, demand[takes], size).reshape(-1, VALUES, VALUES)
        totals = flows.sum(axis=(1, 2)).clip(1e-12)
        for count in range(1, lane_count + 1):
            lanes = np.stack([flows[:, lane::count].sum(axis=1) for lane in range(count)], axis=1)
            apart = (lanes.sum(axis=2) ** 2 - (lanes**2).sum(axis=2)).sum(axis=1)
            table[part, feature, count - 1] = (apart / totals).sum() / demand.sum()
    return table
