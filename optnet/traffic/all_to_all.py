"""The all-to-all as the libraries run it: an order of partners, and how many it serves at once."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.spec_grammar import Spec
from optnet.traffic.collectives import (
    COMMON_OPTIONS,
    Collective,
    CollectiveKind,
    Step,
    Waits,
    exchange,
    shifted,
    with_size_and_waits,
)
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import MAX_RANKS

NCCL_WINDOW = 8  # NCCL runs a step on each of its channels, whose number varies with the machine.


class Algorithm(NamedTuple):
    """An order of the steps, and the window that it has unless the user gives one."""

    collective: Collective
    window: int


@cache
def nccl_shifts(size: int) -> Array:
    """Return the distances at which NCCL sends, in its order.

    They are the triangular numbers 1, 3, 6, 10 and so on, modulo the next power of two. Those reach
    every remainder once, and the ones of `size` or more are left out.
    """
    power = 1 << (size - 1).bit_length()
    distances = np.arange(1, power).cumsum() % power
    return distances[distances < size]


def _next_shift(ranks: int, number: int) -> Step:
    return shifted(ranks, number + 1)


def _nccl_shift(ranks: int, number: int) -> Step:
    return shifted(ranks, int(nccl_shifts(ranks)[number]))


def _shifting_by_nodes(
    collective: Collective, communicator: Communicator, keeps_window: bool = False
) -> Collective:
    """Return NCCL's all-to-all where ranks share nodes.

    It shifts by whole batches of ranks, and takes a step for each rank of a batch. A channel serves
    those steps together, so unless it `keeps_window` its window is as many times wider. The steps
    inside the batches come last, so that each window holds whole shifts.
    """
    batch = communicator.batch_size
    shifts = nccl_shifts(len(communicator) // batch).tolist()
    rounds = [(shift, place) for shift in shifts for place in range(batch)]
    rounds += [(0, place) for place in range(1, batch)]
    return collective._replace(
        step=lambda ranks, number: (np.arange(ranks), communicator.partners(*rounds[number])),
        window=collective.window * (1 if keeps_window else batch),
    )


def _xor_exchange(ranks: int, number: int) -> Step:
    """Pair rank r with r xor the step on a power of two, and else shift, as MPICH does."""
    if ranks.bit_count() > 1:
        return _next_shift(ranks, number)
    return exchange(ranks, number + 1)


PAIRWISE = Collective(
    length=lambda ranks: ranks - 1,
    step=_next_shift,
    waits=Waits.IF_LARGE,
    bus_factor=lambda ranks: ranks - 1,
    is_all_to_all=True,
    sends_in_order=True,
)
NCCL_ALL_TO_ALL = PAIRWISE._replace(
    step=_nccl_shift, window=NCCL_WINDOW, on_nodes=_shifting_by_nodes, is_relayed=True
)
ALGORITHMS = {
    "pairwise": Algorithm(PAIRWISE, 1),
    "xor": Algorithm(PAIRWISE._replace(step=_xor_exchange), 1),
    "nccl": Algorithm(NCCL_ALL_TO_ALL, NCCL_WINDOW),
    "linear": Algorithm(PAIRWISE, MAX_RANKS),
}


def _chosen(spec: Spec) -> Collective:
    """Return the all-to-all by the spec's `algorithm` and `window`."""
    collective, window = ALGORITHMS[spec.choice("algorithm", tuple(ALGORITHMS))]
    return collective._replace(window=min(MAX_RANKS, spec.integer("window", window)))


def _all_to_all(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    collective = _chosen(spec)
    if collective.on_nodes and "window" in spec.options:
        collective = collective._replace(on_nodes=partial(_shifting_by_nodes, keeps_window=True))
    return with_size_and_waits(collective, spec, flit_bytes)


def _shift(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    collective = _chosen(spec)._replace(waits=Waits.LOCKSTEP, on_nodes=None)
    return with_size_and_waits(collective, spec, flit_bytes)


_OPTIONS = (*COMMON_OPTIONS, "algorithm", "window")
ALL_TO_ALL = CollectiveKind("all-to-all:flits=64,algorithm=nccl", _OPTIONS, build=_all_to_all)
SHIFT = CollectiveKind("shift:flits=64,ranks=names", _OPTIONS, build=_shift, measures_fabric=True)
