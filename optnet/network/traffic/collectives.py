"""Generated traces of collective operations. They depend on the number of ranks alone."""

import math

import numpy as np

from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.options import Family, Spec
from optnet.network.traffic.algorithms import (
    ALGORITHMS,
    Step,
    all_at_once,
    in_steps,
    recursive_doubling,
)
from optnet.network.traffic.model import Trace, check_message_count, trace_of
from optnet.network.traffic.patterns import rank_grid

COLLECTIVES = {
    "all-to-all": Family("all-to-all:flits=64", ("flits",)),
    "all-reduce": Family("all-reduce:flits=1024,algorithm=ring", ("flits", "algorithm")),
    "halo": Family("halo:flits=64,steps=4,grid=8x8", ("flits", "steps", "compute", "grid")),
}


def collective_trace(spec: Spec, fabric: Fabric, count: int) -> Trace:
    """On the ranks from 0 up."""
    if count < 2:
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")
    if spec.family == "halo":
        exchange = _halo_exchange(*_halo_grid(spec, fabric, count))
        steps = spec.integer("steps", 4)
        check_message_count(len(exchange[0]) * steps)
        compute = spec.integer("compute", 0, least=0)
        return _trace([exchange] * steps, count, spec.integer("flits", 64), compute)
    if spec.choice("algorithm", ("ring", "doubling")) == "doubling":
        return _trace(recursive_doubling(count), count, spec.integer("flits", 1024))
    algorithm = ALGORITHMS[spec.family]
    check_message_count(algorithm.messages(count))
    if spec.family == "all-to-all":
        return trace_of(*all_at_once(count)[0], spec.integer("flits", 64), np.empty(0))
    return _trace(algorithm.steps(count), count, math.ceil(spec.integer("flits", 1024) / count))


def _trace(steps: list[Step], count: int, flits: int, compute: int = 0) -> Trace:
    source, destination, waits = in_steps(steps, count)
    return trace_of(source, destination, flits, waits, delay=compute)


def _halo_grid(spec: Spec, fabric: Fabric, count: int) -> tuple[Grid, int]:
    """With the ranks at each point."""
    shape = spec.options.get("grid")
    if shape in (None, "fabric"):
        return (rank_grid(fabric, count) if shape else None) or (_near_cube(count), 1)
    grid = Grid(spec.radices(shape), wraps=True)
    if grid.switch_count != count:
        raise InputError(
            f"the grid has {grid.switch_count:,} points, for {count:,} ranks. Make them agree."
        )
    return grid, 1


def _halo_exchange(grid: Grid, per_point: int) -> Step:
    """Each rank sends to both neighbours in every dimension of a periodic grid."""
    ranks = np.arange(grid.switch_count * per_point)
    units = np.eye(len(grid.radices), dtype=int)
    neighbours = [
        grid.switch_at(grid.coordinates() + step).repeat(per_point) * per_point + ranks % per_point
        for step in np.concatenate([units, -units])
    ]
    return np.tile(ranks, len(neighbours)), np.concatenate(neighbours)


def _near_cube(count: int) -> Grid:
    radices = []
    for dimensions in (3, 2, 1):
        root = round(count ** (1 / dimensions))
        radices.append(next(size for size in range(root, 0, -1) if count % size == 0))
        count //= radices[-1]
    return Grid(tuple(radix for radix in radices if radix > 1), wraps=True)
