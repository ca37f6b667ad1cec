"""A whole dragonfly, in the arrays that adaptive routings read."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.routing.engines.dragonfly.routes import GLOBAL, LOCAL, dragonfly_routes
from optnet.routing.levels import is_cluster

LONGEST_MINIMAL_ROUTE = 3  # local, global, local


class DragonflyTables(NamedTuple):
    """A dragonfly's minimal routes, its groups, and each switch's local and global ports."""

    minimal: Array  # [destination, switch] -> the number of a port
    group: Array  # [switch]
    host_group: Array  # [host]
    exits: Array  # [switch, LOCAL or GLOBAL, index] -> the number of a port
    exit_count: Array  # [switch, LOCAL or GLOBAL]


class IntactDragonfly(NamedTuple):
    """A dragonfly with its groups marked, and its tables."""

    fabric: Fabric
    tables: DragonflyTables


@lru_cache(maxsize=2)
def intact_dragonfly(fabric: Fabric) -> IntactDragonfly:
    """Find a fabric's dragonfly groups and minimal routes. One that lacks a link of a minimal route
    is refused."""
    fabric = as_dragonfly(fabric)
    routes = dragonfly_routes(fabric)
    group = fabric.switch_groups.astype(np.int32)
    if routes.detours.any():
        host, switch = np.argwhere(routes.detours)[0]
        ends = fabric.switch_names[switch], fabric.switch_names[fabric.host_switch[host]]
        raise InputError(
            f"a link is missing on the minimal route from '{ends[0]}' to '{ends[1]}', and adaptive "
            "routings need them all. Use d3r, dla or min on a dragonfly with failures."
        )
    host_group = group[fabric.host_switch]
    exits = np.stack([listed_ports(routes.port_kind == kind) for kind in (-1, LOCAL, GLOBAL)], 1)
    counts = np.count_nonzero(exits, axis=2)
    exits = np.ascontiguousarray(exits[:, :, : counts.max()])
    tables = DragonflyTables(routes.ports, group, host_group, exits, counts)
    return read_only(IntactDragonfly(fabric, tables))


def is_whole_dragonfly(fabric: Fabric) -> bool:
    """Tell whether a fabric is a dragonfly with all its minimal routes. Only the cabling counts, so
    that a spec and its file are routed alike.

    A small tree can be cut into groups too, and so can a HyperX, in which every switch has a link
    to every other group. Neither is taken for a dragonfly.
    """
    if fabric.distances.max() > LONGEST_MINIMAL_ROUTE or is_cluster(fabric):
        return False
    try:
        dragonfly = intact_dragonfly(fabric).fabric
    except InputError:
        return False
    group, channels = dragonfly.switch_groups, dragonfly.channels
    reaches = np.zeros((dragonfly.switch_count, group.max() + 1), bool)
    reaches[channels.source, group[channels.target]] = True
    return not reaches.all()


def listed_ports(chosen: Array) -> Array:
    """Turn a mask [switch, port] into a row for each switch that lists its chosen port numbers,
    followed by zeros."""
    numbers = np.argsort(~chosen, axis=1, kind="stable")
    is_chosen = np.take_along_axis(chosen, numbers, axis=1)
    return np.where(is_chosen, numbers, 0).astype(np.uint8)
