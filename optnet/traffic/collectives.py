"""Every collective, as the steps that it takes on a group of ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.network.spec_grammar import Family, Spec
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import Trace, Units
from optnet.traffic.patterns import rank_grid, ranks_further_on

Step = tuple[Array, Array]  # the senders and receivers of the messages of one step
COMMON_OPTIONS = ("flits", "bytes", "ranks", "rails", "phases", "wait", "group", "stride")
# A letter alone counts in powers of two, as in nccl-tests.
BYTE_UNITS = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("b", 1000), ("ib", 1024))
}


class Waits(Enum):
    """What a rank waits for before it sends the messages of a step."""

    NOTHING = auto()  # All receives are posted at the start.
    IF_LARGE = auto()  # Only large messages go in lockstep, as in MPI's all-to-all.
    RECEIVES = auto()  # It waits for all that was sent to it since it last sent.
    LOCKSTEP = auto()  # It waits for its last send and its last receive.


class Collective(NamedTuple):
    """A collective operation, as functions that give its steps on any number of ranks.

    Any step can be had by its number, so a long collective can be sampled.
    """

    length: Callable[[int], int]  # ranks -> the number of steps
    step: Callable[[int, int], Step]  # (ranks, number) -> that step's messages
    waits: Waits = Waits.RECEIVES
    flits: float = 64  # its size
    # (ranks, number) -> the share of the size in each message of that step
    share: Callable[[int, int], Array | float] = lambda ranks, number: 1
    bus_factor: Callable[[int], float] = lambda ranks: 0  # nccl-tests' bus bytes, over the size
    by_nodes: bool = False  # whether it takes ranks that follow each other to share a node
    is_all_to_all: bool = False  # whether every rank sends one message to every other
    window: int = 1  # the steps that a rank has under way at once
    sends_in_order: bool = False  # whether a rank sends no more than `window` messages at once
    # If NCCL runs it otherwise where ranks share nodes, this gives its steps for one such group.
    on_nodes: Callable[["Collective", Communicator], "Collective"] | None = None
    is_relayed: bool = False  # whether a message leaves its node on its receiver's rail
    communicator: Communicator | None = None  # of the one group that it has been fitted to

    def among(self, communicator: Communicator | None) -> "Collective":
        """Return the collective as one group runs it, on the nodes that the group's ranks share."""
        if communicator is None or not communicator.shares_nodes:
            return self
        fitted = self.on_nodes(self, communicator) if self.on_nodes else self
        return fitted._replace(communicator=communicator)

    def relays(self, senders: Array, receivers: Array) -> Array:
        """Return, for each of some messages, the rank whose adapter sends it."""
        if self.is_relayed and self.communicator:
            return self.communicator.relays(senders, receivers)
        return senders

    def between_adapters(self) -> "Collective":
        """Return the collective as the network sees it, for counting.

        A message comes from the rank whose adapter sends it, and those inside a node are left out.
        """
        if self.communicator is None:
            return self
        node = self.communicator.node

        def step(ranks: int, number: int) -> Step:
            senders, receivers = self.step(ranks, number)
            leaves = node[senders] != node[receivers]
            return self.relays(senders, receivers)[leaves], receivers[leaves]

        return self._replace(step=step)

    def in_windows(self) -> "Collective":
        """Return the collective with the steps of each window joined, as they are counted."""

        def step(ranks: int, number: int) -> Step:
            numbers = range(self.length(ranks))[number * self.window :][: self.window]
            senders, receivers = zip(*(self.step(ranks, one) for one in numbers), strict=True)
            return np.concatenate(senders), np.concatenate(receivers)

        if self.window == 1:
            return self
        return self._replace(
            length=lambda ranks: -(-self.length(ranks) // self.window), step=step, window=1
        )

    def thinned(self, most: int) -> "Collective":
        """Return the collective with an even spread of at most so many of its steps."""

        def length(ranks: int) -> int:
            return min(most, self.length(ranks))

        def step(ranks: int, number: int) -> Step:
            return self.step(ranks, (2 * number + 1) * self.length(ranks) // (2 * length(ranks)))

        return self._replace(length=length, step=step)

    def messages(self, ranks: int) -> int:
        """Estimate the number of its messages on so many ranks, from its middle step alone."""
        return self.length(ranks) * len(self.step(ranks, self.length(ranks) // 2)[0])

    def backwards(self) -> "Collective":
        """Return the collective with its steps in reverse order, and each message turned round."""

        def step(ranks: int, number: int) -> Step:
            """Return the original step that is `number` from the end, with its ends swapped."""
            senders, receivers = self.step(ranks, self.length(ranks) - 1 - number)
            return receivers, senders

        return self._replace(step=step)


class Group(NamedTuple):
    """Ranks that run a collective together, and the collective as they run it."""

    members: Array  # hosts, or ranks that are yet to be put on hosts
    collective: Collective

    @property
    def length(self) -> int:
        """The number of its steps."""
        return self.collective.length(len(self.members))

    @property
    def messages(self) -> int:
        """An estimate of the number of its messages."""
        return self.collective.messages(len(self.members))

    def step(self, number: int) -> Step:
        """Return the senders and the receivers of one step, as members."""
        senders, receivers = self.collective.step(len(self.members), number)
        return self.members[senders], self.members[receivers]

    def shares(self, number: int, count: int) -> Array:
        """Return the share of the size in each of a step's `count` messages.

        Past its last step a group starts over.
        """
        return np.full(count, self.collective.share(len(self.members), number % self.length))

    def relays(self, senders: Array, receivers: Array) -> Array:
        """Return, for each message between two members, the member whose adapter sends it."""
        if self.collective.communicator is None:
            return senders
        place = np.empty(self.members.max() + 1, np.int32)
        place[self.members] = np.arange(len(self.members))
        return self.members[self.collective.relays(place[senders], place[receivers])]

    def counted(self) -> "Group":
        """Return the group with a step for each window, of the flows that the network sees."""
        return Group(self.members, self.collective.between_adapters().in_windows())


@dataclass(frozen=True, kw_only=True)
class CollectiveKind(Family):
    """A named collective: the options of its spec, and how it is built from them."""

    build: Callable[[Spec, Fabric, int], Collective]  # The last argument is the bytes of a flit.
    # One that measures the fabric, as the field's tools do, runs by default leaf by leaf and rail
    # by rail, with all groups in step, and none of its flows stays inside a node.
    measures_fabric: bool = False
    is_striped: bool = True  # whether a flow is spread over all of a host's paths
    # If its trace is more than its steps, this builds it for all jobs.
    own_trace: Callable[[Spec, Fabric, Sequence[Group], Units], Trace] | None = None
    # If it may leave ranks unused, this says how many it takes of those that are offered.
    ranks_taken: Callable[[Spec, Fabric, int], int] | None = None


def fixed_collective(name: str, collective: Collective) -> CollectiveKind:
    """Describe a collective that takes only the options that all collectives have."""

    def build(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
        """Return the collective with the size and the waiting that the spec asks for."""
        return with_size_and_waits(collective, spec, flit_bytes)

    return CollectiveKind(f"{name}:flits=64,ranks=names", COMMON_OPTIONS, build=build)


def with_size_and_waits(collective: Collective, spec: Spec, flit_bytes: int) -> Collective:
    """Return the collective with the spec's options `flits`, `bytes` and `wait` applied."""
    flits = _size_in_flits(spec, collective.flits, flit_bytes)
    waits = collective.waits
    if spec.choice("wait", ("yes", "no")) == "no":
        waits = Waits.NOTHING
    elif "wait" in spec.options and waits is Waits.IF_LARGE:
        waits = Waits.LOCKSTEP
    return collective._replace(flits=flits, waits=waits)


def _size_in_flits(spec: Spec, default: float, flit_bytes: int) -> float:
    """Return the size that the spec gives as `flits` or as `bytes`, or else the default."""
    if {"flits", "bytes"} <= spec.options.keys():
        raise InputError("flits and bytes both give the size. Keep one.")
    if "bytes" in spec.options:
        return spec.amount("bytes", None, BYTE_UNITS) / flit_bytes
    return spec.integer("flits", int(default))


def shifted(ranks: int, by: int) -> Step:
    """Return the step in which each rank sends to the one `by` further on, round a ring."""
    return np.arange(ranks), (np.arange(ranks) + by) % ranks


def _doublings(ranks: int) -> int:
    """Return how often 1 must be doubled to reach `ranks`: its binary logarithm, rounded up."""
    return (ranks - 1).bit_length()


def exchange(ranks: int, bits: int) -> Step:
    """Return the step in which ranks whose numbers differ in just those bits send to each other."""
    partners = np.arange(ranks) ^ bits
    return np.flatnonzero(partners < ranks), partners[partners < ranks]


def _binomial_tree(ranks: int, depth: int) -> Step:
    """Return the step in which the ranks at that depth of a binomial tree send to their children.

    With a step for each depth, all of a rank's sends wait for its one receive.
    """
    children = np.flatnonzero(np.bitwise_count(np.arange(ranks)) == depth + 1)
    return children - 2 ** np.log2(children).astype(int), children


def _ring_for_each_channel(collective: Collective, communicator: Communicator) -> Collective:
    """Return a ring's collective with its data split among the rings of all channels."""
    senders, receivers, shares = map(np.concatenate, zip(*communicator.rings(), strict=True))
    return collective._replace(
        step=lambda ranks, number: (senders, receivers), share=lambda ranks, number: shares / ranks
    )


_ONE_SHIFT = Collective(
    length=lambda ranks: 1,
    step=lambda ranks, number: shifted(ranks, 1),
    waits=Waits.LOCKSTEP,
    bus_factor=lambda ranks: 1,
)
_ALL_EXCHANGES = Collective(
    _doublings, lambda ranks, number: exchange(ranks, 1 << number), Waits.LOCKSTEP
)

# An all-gather and a reduce-scatter both pass each rank's share once round a ring.
RING_PASS = Collective(
    length=lambda ranks: ranks - 1,
    step=lambda ranks, number: shifted(ranks, 1),
    flits=1024,
    share=lambda ranks, number: 1 / ranks,
    bus_factor=lambda ranks: (ranks - 1) / ranks,
    on_nodes=_ring_for_each_channel,
)
RING_ALL_REDUCE = RING_PASS._replace(
    length=lambda ranks: 2 * (ranks - 1), bus_factor=lambda ranks: 2 * (ranks - 1) / ranks
)
# A parent serves its children one after the other, so that the largest subtree starts first.
BROADCAST = Collective(
    _doublings, _binomial_tree, flits=1024, bus_factor=lambda ranks: 1, sends_in_order=True
)
REDUCE = BROADCAST.backwards()
SCATTER = Collective(
    length=lambda ranks: 1,
    step=lambda ranks, number: (np.zeros(ranks - 1, int), np.arange(1, ranks)),
    bus_factor=lambda ranks: ranks - 1,
)
GATHER = SCATTER.backwards()
BARRIER = Collective(_doublings, lambda ranks, number: shifted(ranks, 2**number), flits=1)
DOUBLING = replace(fixed_collective("doubling", _ALL_EXCHANGES), measures_fabric=True)
RING = replace(fixed_collective("ring", _ONE_SHIFT), measures_fabric=True)


def _halo(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    """Build the halo exchange, which repeats one step as often as the option `steps` says."""
    steps = spec.integer("steps", 4)
    step = cache(partial(_halo_exchange, spec, fabric))
    collective = Collective(lambda ranks: steps, lambda ranks, number: step(ranks))
    return with_size_and_waits(collective, spec, flit_bytes)


def _halo_grid(spec: Spec, fabric: Fabric, count: int) -> tuple[Grid, int]:
    """Return the grid of a halo exchange on `count` ranks, and the number of ranks at each point.

    The option `grid` gives its sizes, or asks for the fabric's own. Otherwise it is near a cube.
    """
    shape = spec.options.get("grid")
    if shape == "fabric" and (own := rank_grid(fabric, count)):
        return own
    if shape in (None, "fabric"):
        return _near_cube(count), 1
    grid = Grid(spec.radices(shape), wraps=True)
    if grid.switch_count != count:
        raise InputError(
            f"the grid has {grid.switch_count:,} points, for {count:,} ranks. Make them agree."
        )
    return grid, 1


def _halo_exchange(spec: Spec, fabric: Fabric, count: int) -> Step:
    """Return the step in which each rank sends to both neighbours in every dimension of a grid."""
    grid, per_point = _halo_grid(spec, fabric, count)
    units = np.eye(len(grid.radices), dtype=int)
    steps = np.concatenate([units, -units])
    neighbours = [ranks_further_on(grid, per_point, step) for step in steps]
    return np.tile(np.arange(count), len(neighbours)), np.concatenate(neighbours)


def _near_cube(count: int) -> Grid:
    """Return a periodic grid of `count` points, in up to three dimensions of similar size."""
    radices = []
    for dimensions in (3, 2, 1):
        root = round(count ** (1 / dimensions))
        radices.append(next(size for size in range(root, 0, -1) if count % size == 0))
        count //= radices[-1]
    return Grid(tuple(radix for radix in radices if radix > 1), wraps=True)


HALO = CollectiveKind(
    "halo:flits=64,steps=4,grid=8x8", (*COMMON_OPTIONS, "steps", "compute", "grid"), build=_halo
)
