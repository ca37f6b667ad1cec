"""Every collective, as the steps that it takes on a group of ranks."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.nodes import nodes_of
from optnet.network.spec_grammar import Family, Spec
from optnet.traffic.double_tree import DoubleTree
from optnet.traffic.patterns import rank_grid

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
    flits: float = 64
    share: Callable[[int, int], float] = lambda ranks, number: 1  # of the flits, in a message
    bus_factor: Callable[[int], float] = lambda ranks: 0  # nccl-tests' bus bytes, over the size
    by_nodes: bool = False  # whether it takes ranks that follow each other to share a node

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


_SHIFT = Collective(
    lambda n: n - 1, lambda n, at: _shifted(n, at + 1), Waits.LOCKSTEP, bus_factor=lambda n: n - 1
)
_RING = Collective(
    lambda n: n - 1,
    lambda n, _: _shifted(n, 1),
    flits=1024,
    share=lambda n, _: 1 / n,
    bus_factor=lambda n: (n - 1) / n,
)
_ALL_REDUCE = _RING._replace(length=lambda n: 2 * (n - 1), bus_factor=lambda n: 2 * (n - 1) / n)
_BROADCAST = Collective(_doublings, _binomial_tree, flits=1024, bus_factor=lambda _: 1)
_SCATTER = Collective(
    lambda _: 1, lambda n, _: (np.zeros(n - 1, int), np.arange(1, n)), bus_factor=lambda n: n - 1
)
COLLECTIVES = {
    "all-to-all": _SHIFT._replace(waits=Waits.IF_LARGE),
    "all-reduce": _ALL_REDUCE,
    "all-gather": _RING,
    "reduce-scatter": _RING,
    "broadcast": _BROADCAST,
    "reduce": _BROADCAST.backwards(),
    "scatter": _SCATTER,
    "gather": _SCATTER.backwards(),
    "barrier": Collective(_doublings, lambda n, at: _shifted(n, 2**at), flits=1),
    "shift": _SHIFT,
    "doubling": Collective(_doublings, _exchange, Waits.LOCKSTEP),
    "ring": _SHIFT._replace(length=lambda _: 1, bus_factor=lambda _: 1),
}
_OPTIONS = ("flits", "bytes", "ranks", "rails", "phases", "wait", "group", "stride")
ALGORITHMS = ("ring", "doubling", "tree", "hierarchical")
# A letter alone counts in powers of two, as in nccl-tests.
BYTE_UNITS = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("b", 1000), ("ib", 1024))
}
COLLECTIVE_SPECS = {name: Family(f"{name}:flits=64,ranks=names", _OPTIONS) for name in COLLECTIVES}
COLLECTIVE_SPECS |= {
    "all-reduce": Family("all-reduce:flits=1024,algorithm=ring", (*_OPTIONS, "algorithm", "node")),
    "halo": Family("halo:flits=64,steps=4,grid=8x8", (*_OPTIONS, "steps", "compute", "grid")),
}


def collective_of(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    found = COLLECTIVES.get(spec.family) or _halo(spec, fabric)
    if {"flits", "bytes"} <= spec.options.keys():
        raise InputError("flits and bytes both give the size. Keep one.")
    flits = spec.amount("bytes", 0, BYTE_UNITS) / flit_bytes or spec.integer(
        "flits", int(found.flits)
    )
    match spec.choice("algorithm", ALGORITHMS):
        case "doubling":
            found = found._replace(
                length=lambda n: n.bit_length() + 1, step=_recursive_doubling, share=lambda *_: 1
            )
        case "tree":
            tree = cache(partial(DoubleTree, flits))
            found = found._replace(
                length=lambda n: tree(n).length,
                step=lambda n, at: tree(n).step(at),
                share=lambda n, _: 1 / (2 * tree(n).chunks),
                waits=Waits.LOCKSTEP,
            )
        case "hierarchical":
            found = _hierarchical(spec.integer("node", nodes_of(fabric).usual_size))
    if "wait" in spec.options:
        waits = Waits.LOCKSTEP if found.waits is Waits.IF_LARGE else found.waits
        runs_free = spec.choice("wait", ("yes", "no")) == "no"
        found = found._replace(waits=Waits.NOTHING if runs_free else waits)
    return found._replace(flits=flits)


def _hierarchical(size: int) -> Collective:
    """Reduce-scatter inside each node, all-reduce along each rail, and all-gather inside again."""

    def length(ranks: int) -> int:
        if ranks % size:
            raise InputError(
                f"{ranks:,} ranks do not fill nodes of {size}. Give node=N for others."
            )
        return 2 * (size - 1) + 2 * (ranks // size - 1)

    def is_inside(ranks: int, number: int) -> bool:
        return min(number, length(ranks) - 1 - number) < size - 1

    def step(ranks: int, number: int) -> Step:
        every = np.arange(ranks)
        inside = every - every % size + (every + 1) % size
        return (every, inside) if is_inside(ranks, number) else _shifted(ranks, size)

    return _ALL_REDUCE._replace(
        length=length,
        step=step,
        share=lambda n, at: 1 / (size if is_inside(n, at) else n),
        by_nodes=True,
    )


def _halo(spec: Spec, fabric: Fabric) -> Collective:
    steps, exchange = spec.integer("steps", 4), cache(partial(_halo_exchange, spec, fabric))
    return Collective(lambda _: steps, lambda ranks, _: exchange(ranks))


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
