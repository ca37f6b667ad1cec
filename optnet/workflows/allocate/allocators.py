"""The methods that choose a job's hosts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from optnet.designs.design import Design
from optnet.designs.usual import usual_design
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.nodes import nodes_of, ranked_hosts
from optnet.routing.engines.partitions import JobPartition, contained_routes, find_partition
from optnet.routing.engines.updown import breadth_first, central_switches, updown

RUNS_TRIED = 16
MOST_WASTE = 1.25  # a box may be this many times the smallest that would do


def offered_hosts(fabric: Fabric) -> Array:
    """Return the hosts that jobs may get, in the order in which they are handed out.

    A node that lacks one of its adapters is left out.
    """
    return ranked_hosts(fabric, "nodes" if nodes_of(fabric).usual_size > 1 else "leaves")


class Allocator(ABC):
    """A method of giving hosts to jobs, with the hosts and channels that are free now."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.order = offered_hosts(fabric)
        self.node_size = nodes_of(fabric).usual_size
        self.free_hosts = np.isin(np.arange(fabric.host_count), self.order)
        self.free_channels = np.ones(len(fabric.channels.source), bool)

    @cached_property
    def design(self) -> Design:
        """The fabric's routing as it now is. A method may change it for each job."""
        return usual_design(self.fabric)

    def take(self, size: int) -> JobPartition | None:
        """Reserve a partition for a job of `size` hosts, or return None if there is no room now.

        It may hold more hosts than the job uses, which are then the last.
        """
        size += -size % self.node_size  # A job gets whole nodes.
        partition = self._find(size) if size <= self.free_hosts.sum() else None
        if partition is not None:
            self.free_hosts[partition.hosts] = self.free_channels[partition.channels] = False
        return partition

    def release(self, partition: JobPartition) -> None:
        """Free the hosts and channels of a job that has ended."""
        self.free_hosts[partition.hosts] = self.free_channels[partition.channels] = True

    @abstractmethod
    def _find(self, size: int) -> JobPartition | None:
        """Choose a free partition of at least `size` hosts, or return None."""

    def _without_links(self, hosts: Array) -> JobPartition:
        """Return a partition of these hosts that reserves no channel."""
        return JobPartition(hosts, np.zeros_like(self.free_channels))


class Scattered(Allocator):
    """Gives a job the first free hosts, wherever they are."""

    def _find(self, size: int) -> JobPartition:
        return self._without_links(self.order[self.free_hosts[self.order]][:size])


class Contiguous(Allocator):
    """Gives a job the first free box of a torus or mesh, and elsewhere hosts in a row."""

    def _find(self, size: int) -> JobPartition | None:
        grid, order = self.fabric.layout, self.order
        if isinstance(grid, Grid):
            return self._find_box(grid, size)
        free_before = np.append(0, self.free_hosts[order].cumsum())
        starts = np.flatnonzero(free_before[size:] - free_before[:-size] == size)
        return self._without_links(order[starts[0] :][:size]) if len(starts) else None

    def _find_box(self, grid: Grid, size: int) -> JobPartition | None:
        """Return the first free box of switches with at least `size` hosts, or None."""
        per_switch = self.fabric.host_count // grid.switch_count
        is_free = self.free_hosts[::per_switch].reshape(grid.radices, order="F")
        for shape in _shapes(grid, math.ceil(size / per_switch)):
            fits = is_free
            for axis, side in enumerate(shape):
                fits = np.logical_and.reduce([np.roll(fits, -n, axis) for n in range(side)])
                if not grid.wraps:
                    fits = fits.take(range(grid.radices[axis] - side + 1), axis)
            if fits.any():
                box = np.argwhere(fits.T)[0][::-1] + np.argwhere(np.ones(shape[::-1]))[:, ::-1]
                hosts = grid.switch_at(box)[:, None] * per_switch + np.arange(per_switch)
                return self._without_links(hosts.ravel())
        return None


def _shapes(grid: Grid, switches: int) -> list[tuple[int, ...]]:
    """List the sides of boxes that hold so many switches: the smallest first, then the most
    compact.

    Dimension order would leave a box that is longer than half of a ring, unless it is all of it.
    """
    sides = [
        [n for n in range(1, k + 1) if not grid.wraps or 2 * (n - 1) < k or n == k]
        for k in grid.radices
    ]
    enough = [shape for shape in product(*sides) if math.prod(shape) >= switches]
    most = MOST_WASTE * min(map(math.prod, enough))
    fitting = (shape for shape in enough if math.prod(shape) <= most)
    return sorted(fitting, key=lambda shape: (math.prod(shape), sum(shape)))


class UdFlex(Allocator):
    """Gives a job any free part that hangs together below one root, with routes of its own."""

    def __init__(self, fabric: Fabric) -> None:
        super().__init__(fabric)
        self._top_down = breadth_first(fabric, central_switches(fabric)[0])
        self.design = Design.of(updown(fabric, self._top_down))

    def _find(self, size: int) -> JobPartition | None:
        fabric, top_down, routing = self.fabric, self._top_down, self.design.tables
        found = (
            find_partition(fabric, top_down, hosts, self.free_channels, size)
            for hosts in self._choices(size)
        )
        partition = next(filter(None, found), None)
        if partition is not None and partition.channels.any():
            ports = contained_routes(fabric, top_down, partition, routing.ports)
            self.design = Design.from_tables(fabric, ports)
        return partition

    def _choices(self, size: int) -> Iterator[Array]:
        """Yield masks of the hosts to find a partition among.

        That is all free hosts, or with rails some runs of whole nodes.
        """
        if self.node_size == 1:
            yield self.free_hosts
            return
        free = self.order[self.free_hosts[self.order]]
        starts = np.linspace(0, (len(free) - size) // self.node_size, RUNS_TRIED).astype(int)
        for start in np.unique(starts) * self.node_size:
            yield np.isin(np.arange(self.fabric.host_count), free[start : start + size])


METHODS: dict[str, type[Allocator]] = {
    "udflex": UdFlex,
    "contiguous": Contiguous,
    "scattered": Scattered,
}


def find_method(name: str) -> type[Allocator]:
    """Return the allocator that `--method` names."""
    if name not in METHODS:
        raise InputError(f"--method: there is no '{name}'. {suggest(name, METHODS)}")
    return METHODS[name]
