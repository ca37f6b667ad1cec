"""Several routes to each host, one for each of its LIDs.

Between hosts, a table of several paths is [path, host, switch]. A subnet's table is [row, switch],
with a row for each host, then for each switch, and then for each host on each further path.
"""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric

MOST_PATHS = 128  # under the highest LMC
Others = ParamSpec("Others")
OfTable = Callable[Concatenate[Fabric, Array, Others], Array]


def path_by_path(function: OfTable[Others]) -> OfTable[Others]:
    """Decorate a function of one table so that it also takes a table of several paths, and then
    stacks its result for each."""

    @wraps(function)
    def for_each_path(
        fabric: Fabric, ports: Array, /, *more: Others.args, **keys: Others.kwargs
    ) -> Array:
        """Call the function on a single table, or on each path's table in turn."""
        if ports.ndim == 2:
            return function(fabric, ports, *more, **keys)
        return np.stack([function(fabric, table, *more, **keys) for table in ports])

    return for_each_path


def on_paths(ports: Array, paths: int) -> Array:
    """Return tables [path, host, switch] for that many paths, as switches hold them for so many
    LIDs. If `ports` has fewer, its paths repeat."""
    tables = ports.reshape(-1, *ports.shape[-2:])
    return tables[np.arange(paths) % len(tables)]


def lids_per_host(fabric: Fabric) -> int:
    """Return how many LIDs every computing host has at least, by its LMC."""
    return 1 << int(fabric.host_addresses["lmc"][fabric.computes].min(initial=7))


def ends_of_rows(fabric: Fabric, rows: int) -> Array:
    """Return the destination of each row of a subnet's table, as the number of an end: hosts come
    first, and then switches."""
    ends = np.arange(rows)
    further = ends[len(fabric.end_switch) :]
    further[:] = np.arange(len(further)) % fabric.host_count
    return ends


def switches_of_rows(fabric: Fabric, rows: int) -> Array:
    """Return, for each row of a subnet's table, the switch at which its routes end."""
    return fabric.end_switch[ends_of_rows(fabric, rows)]


def host_rows(fabric: Fabric, rows: int) -> Array:
    """Return, for each [path, host], its row in a subnet's table of so many rows."""
    is_host = ends_of_rows(fabric, rows) < fabric.host_count
    return np.flatnonzero(is_host).reshape(-1, fabric.host_count)


def subnet_table(path_ports: Array, to_switches: Array) -> Array:
    """Join the tables to hosts and the table to switches into one subnet's table."""
    return np.concatenate([path_ports[0], to_switches, *path_ports[1:]])
