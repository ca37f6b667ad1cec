"""The all-reduce on a double binary tree (Sanders, Speck and Träff, 2009), with NCCL's trees.

Each tree takes half of the data up to its root and down again, chunk by chunk. A rank has
children in at most one of them, so it sends and receives on four edges at most. The edges take
turns, so that in a step no rank sends or receives twice.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.traffic.communicator import Communicator

TURNS = 4
# With this many chunks, filling the pipeline takes little of the time.
CHUNKS_PER_LEVEL = 128
MOST_CHUNKS = 512
SMALLEST_CHUNK = 512  # flits


class DoubleTree:
    """The steps of an all-reduce of so many flits on two binary trees over the ranks.

    An edge is one direction of a link of one tree.
    """

    def __init__(self, flits: float, ranks: int) -> None:
        child = np.arange(1, ranks)
        bit = child & -child
        above = child ^ bit | bit << 1
        parent = np.where(above < ranks, above, child ^ bit)
        depth = np.zeros(ranks, int)
        for _ in range(ranks.bit_length()):
            depth[child] = depth[parent] + 1
        height = int(depth.max())
        other = np.arange(ranks)[::-1] if ranks % 2 == 0 else np.roll(np.arange(ranks), -1)
        self._senders = np.concatenate([child, parent, other[child], other[parent]])
        self._receivers = np.concatenate([parent, child, other[parent], other[child]])
        self._first_round = np.tile(np.append(height - depth[child], height + depth[parent]), 2)
        self._turn = _edge_turns(self._senders, self._receivers, ranks)
        most = min(MOST_CHUNKS, CHUNKS_PER_LEVEL * max(1, height))
        self.chunks = 2 ** int(np.log2(np.clip(flits / 2 / SMALLEST_CHUNK, 1, most)))
        self.length = TURNS * (2 * height + self.chunks - 1)

    def step(self, number: int) -> tuple[Array, Array]:
        """Return the senders and the receivers of the chunks that are sent in that step."""
        chunk = number // TURNS - self._first_round
        is_busy = (self._turn == number % TURNS) & (chunk >= 0) & (chunk < self.chunks)
        return self._senders[is_busy], self._receivers[is_busy]


class TreesOverNodes:
    """The steps of an all-reduce of so many flits, where ranks share nodes.

    Each channel takes an equal part of the data through a double tree over its heads. Inside a node
    the chunks go up a chain to the head, from a round before the trees start, and come down it
    until a round after they end. The two directions take turns.
    """

    def __init__(self, flits: float, communicator: Communicator) -> None:
        self._heads = communicator.heads
        self._chains = communicator.chains()
        self._tree = DoubleTree(flits / communicator.channels, len(communicator.node_sizes))
        self.length = self._tree.length + 2 * TURNS

    def step(self, number: int) -> tuple[Array, Array, Array]:
        """Return the senders and the receivers of that step, and their shares of the data."""
        chunks = self._tree.chunks
        upper, lower, shares = self._chains
        if number % 2 == 0:
            senders, receivers, is_busy = lower, upper, number < TURNS * chunks
        else:
            senders, receivers, is_busy = upper, lower, number >= self.length - TURNS * chunks
        inside = slice(None if is_busy else 0)
        outward, inward = (self._heads[:, ends].ravel() for ends in self._tree.step(number - TURNS))
        of_heads = np.full(len(outward), 1 / len(self._heads))
        return (
            np.append(senders[inside], outward),
            np.append(receivers[inside], inward),
            np.append(shares[inside], of_heads) / (2 * chunks),
        )


def _edge_turns(senders: Array, receivers: Array, ranks: int) -> Array:
    """Give each edge one of four turns, so that no rank sends or receives twice in a turn.

    Once dummy edges give every rank four edges each way, the edges split into four perfect
    matchings.
    """
    edges = len(senders)
    senders, receivers = (
        np.append(ends, np.arange(ranks).repeat(TURNS - np.bincount(ends, minlength=ranks)))
        for ends in (senders, receivers)
    )
    turns = np.full(len(senders), -1)
    for turn in range(TURNS):
        left = np.flatnonzero(turns < 0)
        ends = senders[left].astype(np.int32), receivers[left].astype(np.int32)
        graph = csr_array((np.ones(len(left)), ends), shape=(ranks, ranks))
        matched = left[csgraph.maximum_bipartite_matching(graph, "column")[ends[0]] == ends[1]]
        turns[matched[np.unique(senders[matched], return_index=True)[1]]] = turn
    return turns[:edges]
