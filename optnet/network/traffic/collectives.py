"""Every collective, as the steps that it takes on a group of ranks."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.options import Family, Spec
from optnet.network.traffic.patterns import rank_grid

Step = tuple[Array, Array]  # the senders and receivers of the messages of one step


class Waits(Enum):
    """What a rank waits for before it sends the messages of a step."""

    NOTHING = auto()  # all receives are posted at the start
    IF_LARGE = auto()  # as in MPI's all-to-all, which exchanges large messages pair by pair
    RECEIVES = auto()  # since it last sent
    LOCKSTEP = auto()  # its last send and its last receive


class Collective(NamedTuple):
    """Any step can be had by its number, so a long one can be sampled."""

    length: Callable[[int], int]  # on so many ranks
    step: Callable[[int, int], Step]  # (ranks, number)
    waits: Waits = Waits.RECEIVES
    flits: int = 64
    splits: bool = False  # whether a message holds one rank's share of the flits

    def steps(self, ranks: int) -> Iterator[Step]:
        return (self.step(ranks, number) for number in range(self.length(ranks)))

    def messages(self, ranks: int) -> int:
        """About how many, without making them."""
        return self.length(ranks) * len(self.step(ranks, self.length(ranks) // 2)[0])

    def backwards(self) -> "Collective":
        return self._replace(step=lambda n, at: self.step(n, self.length(n) - 1 - at)[::-1])


def _shifted(ranks: int, by: int) -> Step:
    return np.arange(ranks), (np.arange(ranks) + by) % ranks


def _doublings(ranks: int) -> int:
    return (ranks - 1).bit_length()


def _exchange(ranks: int, bit: int) -> Step:
    partners = np.arange(ranks) ^ (1 << bit)
    return np.flatnonzero(partners < ranks), partners[partners < ranks]


def _recursive_doubling(ranks: int, number: int) -> Step:
    """Ranks past the largest power of two hand their data in first, and get the result last."""
    core = 2 ** (ranks.bit_length() - 1)
    if 0 < number < ranks.bit_length():
        return _exchange(core, number - 1)
    extra = np.arange(core, ranks)
    return (extra - core, extra) if number else (extra, extra - core)


def _binomial_tree(ranks: int, depth: int) -> Step:
    """A step for each depth, so that all of a rank's sends wait for its one receive."""
    children = np.flatnonzero(np.bitwise_count(np.arange(ranks)) == depth + 1)
    return children - 2 ** np.log2(children).astype(int), children


_SHIFT = Collective(lambda n: n - 1, lambda n, at: _shifted(n, at + 1), Waits.LOCKSTEP)
_RING = Collective(lambda n: n - 1, lambda n, _: _shifted(n, 1), flits=1024, splits=True)
_BROADCAST = Collective(_doublings, _binomial_tree, flits=1024)
_SCATTER = Collective(lambda _: 1, lambda n, _: (np.zeros(n - 1, int), np.arange(1, n)))
COLLECTIVES = {
    "all-to-all": _SHIFT._replace(waits=Waits.IF_LARGE),
    "all-reduce": _RING._replace(length=lambda n: 2 * (n - 1)),
    "all-gather": _RING,
    "reduce-scatter": _RING,
    "broadcast": _BROADCAST,
    "reduce": _BROADCAST.backwards(),
    "scatter": _SCATTER,
    "gather": _SCATTER.backwards(),
    "barrier": Collective(_doublings, lambda n, at: _shifted(n, 2**at), flits=1),
    "shift": _SHIFT,
    "doubling": Collective(_doublings, _exchange, Waits.LOCKSTEP),
    "ring": _SHIFT._replace(length=lambda _: 1),
}
_OPTIONS = ("flits", "ranks", "rails", "phases", "wait")
COLLECTIVE_SPECS = {name: Family(f"{name}:flits=64,ranks=names", _OPTIONS) for name in COLLECTIVES}
COLLECTIVE_SPECS |= {
    "all-reduce": Family("all-reduce:flits=1024,algorithm=ring", (*_OPTIONS, "algorithm")),
    "halo": Family("halo:flits=64,steps=4,grid=8x8", (*_OPTIONS, "steps", "compute", "grid")),
}


def collective_of(spec: Spec, fabric: Fabric) -> Collective:
    if spec.family == "halo":
        steps, exchange = spec.integer("steps", 4), cache(partial(_halo_exchange, spec, fabric))
        found = Collective(lambda _: steps, lambda ranks, _: exchange(ranks))
    elif spec.choice("algorithm", ("ring", "doubling")) == "doubling":
        found = Collective(lambda n: n.bit_length() + 1, _recursive_doubling, flits=1024)
    else:
        found = COLLECTIVES[spec.family]
    if "wait" in spec.options:
        waits = Waits.LOCKSTEP if found.waits is Waits.IF_LARGE else found.waits
        runs_free = spec.choice("wait", ("yes", "no")) == "no"
        found = found._replace(waits=Waits.NOTHING if runs_free else waits)
    return found._replace(flits=spec.integer("flits", found.flits))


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


def _halo_exchange(spec: Spec, fabric: Fabric, count: int) -> Step:
    """Each rank sends to both neighbours in every dimension of a periodic grid."""
    (grid, per_point), ranks = _halo_grid(spec, fabric, count), np.arange(count)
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
