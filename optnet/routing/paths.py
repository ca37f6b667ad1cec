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
    """Let a function of one table take a table of several paths."""

    @wraps(function)
    def of_any(fabric: Fabric, ports: Array, /, *more: Others.args, **keys: Others.kwargs) -> Array:
        if ports.ndim == 2:
            return function(fabric, ports, *more, **keys)
        return np.stack([function(fabric, table, *more, **keys) for table in ports])

    return of_any


def on_paths(ports: Array, paths: int) -> Array:
    """[path, host, switch], as switches hold it for so many LIDs: the paths repeat."""
    tables = ports.reshape(-1, *ports.shape[-2:])
    return tables[np.arange(paths) % len(tables)]


def lids_per_host(fabric: Fabric) -> int:
    return 1 << int(fabric.host_addresses["lmc"][fabric.computes].min(initial=7))


def ends_of_rows(fabric: Fabric, rows: int) -> Array:
    ends = np.arange(rows)
    further = ends[len(fabric.end_switch) :]
    further[:] = np.arange(len(further)) % fabric.host_count
    return ends


def switches_of_rows(fabric: Fabric, rows: int) -> Array:
    return fabric.end_switch[ends_of_rows(fabric, rows)]


def host_rows(fabric: Fabric, rows: int) -> Array:
    """[path, host] -> its row in a subnet's table"""
    is_host = ends_of_rows(fabric, rows) < fabric.host_count
    return np.flatnonzero(is_host).reshape(-1, fabric.host_count)


def subnet_table(path_ports: Array, to_switches: Array) -> Array:
    return np.concatenate([path_ports[0], to_switches, *path_ports[1:]])
