"""The algorithms of the all-reduce."""

from functools import cache, partial

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.network.spec_grammar import Spec
from optnet.traffic.collectives import (
    COMMON_OPTIONS,
    RING_ALL_REDUCE,
    Collective,
    CollectiveKind,
    Step,
    Waits,
    exchange,
    shifted,
    with_size_and_waits,
)
from optnet.traffic.communicator import Communicator
from optnet.traffic.double_tree import DoubleTree, TreesOverNodes

ALGORITHMS = ("ring", "doubling", "tree", "hierarchical")


def _all_reduce(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    """Build the all-reduce by the algorithm that the spec names."""
    match spec.choice("algorithm", ALGORITHMS):
        case "doubling":
            collective = RING_ALL_REDUCE._replace(
                length=lambda ranks: ranks.bit_length() + 1,
                step=_recursive_doubling,
                share=lambda ranks, number: 1,
                on_nodes=None,
            )
        case "tree":
            flits = with_size_and_waits(RING_ALL_REDUCE, spec, flit_bytes).flits
            collective = _tree_all_reduce(flits)
        case "hierarchical":
            collective = _hierarchical_all_reduce(spec.integer("node", nodes_of(fabric).usual_size))
        case _:
            collective = RING_ALL_REDUCE
    return with_size_and_waits(collective, spec, flit_bytes)


def _recursive_doubling(ranks: int, number: int) -> Step:
    """Return one step of the all-reduce by recursive doubling.

    Ranks past the largest power of two hand their data in first, and get the result last.
    """
    core = 2 ** (ranks.bit_length() - 1)
    if 0 < number < ranks.bit_length():
        return exchange(core, 1 << (number - 1))
    extra = np.arange(core, ranks)
    return (extra - core, extra) if number else (extra, extra - core)


def _tree_all_reduce(flits: float) -> Collective:
    """Return the all-reduce of so many flits on a double binary tree."""
    tree = cache(partial(DoubleTree, flits))
    return RING_ALL_REDUCE._replace(
        length=lambda ranks: tree(ranks).length,
        step=lambda ranks, number: tree(ranks).step(number),
        share=lambda ranks, number: 1 / (2 * tree(ranks).chunks),
        waits=Waits.LOCKSTEP,
        on_nodes=_trees_over_nodes,
    )


def _trees_over_nodes(collective: Collective, communicator: Communicator) -> Collective:
    """Return the tree all-reduce with a double tree over the nodes for each channel."""
    trees = TreesOverNodes(collective.flits, communicator)

    def step(ranks: int, number: int) -> Step:
        senders, receivers, _ = trees.step(number)
        return senders, receivers

    def share(ranks: int, number: int) -> Array:
        return trees.step(number)[2]

    return collective._replace(length=lambda ranks: trees.length, step=step, share=share)


def _hierarchical_all_reduce(node_size: int) -> Collective:
    """Return the all-reduce in three parts, for nodes of `node_size` ranks.

    They are a reduce-scatter inside each node, an all-reduce along each rail, and an all-gather
    inside each node again.
    """

    def length(ranks: int) -> int:
        """Return the number of steps, and refuse a number of ranks that leaves a node part full."""
        if ranks % node_size:
            raise InputError(
                f"{ranks:,} ranks do not fill nodes of {node_size}. Give node=N for others."
            )
        return 2 * (node_size - 1) + 2 * (ranks // node_size - 1)

    def is_inside_nodes(ranks: int, number: int) -> bool:
        """Whether that step belongs to the first or the last part, which stay inside nodes."""
        return min(number, length(ranks) - 1 - number) < node_size - 1

    def step(ranks: int, number: int) -> Step:
        """Return that step's messages, which go round each node or else along each rail."""
        if not is_inside_nodes(ranks, number):
            return shifted(ranks, node_size)
        every = np.arange(ranks)
        return every, every - every % node_size + (every + 1) % node_size

    def share(ranks: int, number: int) -> float:
        """Return the share of the collective's size that one message of that step holds."""
        return 1 / (node_size if is_inside_nodes(ranks, number) else ranks)

    return RING_ALL_REDUCE._replace(
        length=length, step=step, share=share, by_nodes=True, on_nodes=None
    )


ALL_REDUCE = CollectiveKind(
    "all-reduce:flits=1024,algorithm=ring",
    (*COMMON_OPTIONS, "algorithm", "node"),
    build=_all_reduce,
)
