"""How NCCL lays its messages on the nodes and the adapters of a group of ranks.

The rules are those of NCCL 2.30, for nodes in which each GPU has an adapter beside it and all GPUs
are joined by NVLink. The named collectives, `training` and Chakra traces all follow this file.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of

LARGEST_BATCH = 8  # the ranks of one node that a channel of the all-to-all serves together


class Links(NamedTuple):
    """Messages between members, of which no member sends two or receives two."""

    senders: Array
    receivers: Array
    shares: Array  # of the data that all channels together pass on


@dataclass(frozen=True, eq=False)
class Communicator:
    """The nodes and the adapters of a group's members, which are numbered from 0.

    A group uses only the adapters of its own members, since NCCL reaches another GPU's adapter
    through that GPU. Two communicators are equal if they differ only in which nodes they are on.
    """

    node: Array  # [member] -> its node. Nodes are numbered in the order of their first members.
    rail: Array  # [member]
    adapter: Array  # [member] -> the place of its adapter among those of its node

    @staticmethod
    def on(fabric: Fabric, hosts: Array) -> "Communicator":
        """Return the communicator whose member n runs on the nth of `hosts`."""
        nodes = nodes_of(fabric)
        node = _in_order_of_appearance(nodes.of_host[hosts])
        return Communicator(node, nodes.rail[hosts], nodes.place_in_node[hosts])

    @staticmethod
    def apart(size: int) -> "Communicator":
        """Return a communicator of that size, each of whose members has a node to itself."""
        return Communicator(np.arange(size), np.zeros(size, int), np.zeros(size, int))

    def split(self, members: Array) -> "Communicator":
        """Return the communicator of some of the members, in that order."""
        node = _in_order_of_appearance(self.node[members])
        return Communicator(node, self.rail[members], self.adapter[members])

    def __len__(self) -> int:
        return len(self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Communicator) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> bytes:
        return np.array([self.node, self.rail, self.adapter], np.int32).tobytes()

    @cached_property
    def node_sizes(self) -> Array:
        """[node] -> the number of members on it."""
        return np.bincount(self.node)

    @property
    def shares_nodes(self) -> bool:
        """Whether any two members are on one node."""
        return len(self.node_sizes) < len(self)

    @cached_property
    def heads(self) -> Array:
        """[channel, node] -> the member by whose adapter the channel enters and leaves the node.

        Each node puts its nth channel on its nth adapter, and all keep as many channels as the node
        with the fewest has. So a channel changes rails at a node that lacks an adapter.
        """
        pairs = self.node.astype(np.int64) << 32 | self.adapter
        _, first_on_adapter = np.unique(pairs, return_index=True)
        adapters = np.bincount(self.node[first_on_adapter])
        return first_on_adapter[adapters.cumsum() - adapters + np.arange(adapters.min())[:, None]]

    @property
    def channels(self) -> int:
        """The number of channels, not counting those that repeat another's adapters."""
        return len(self.heads)

    @cached_property
    def _next_in_node(self) -> Array:
        """[member] -> the next one round its node, in the order of their adapters."""
        order = np.lexsort((self.adapter, self.node))
        following = np.arange(1, len(self) + 1)
        ends = self.node_sizes.cumsum()
        following[ends - 1] = ends - self.node_sizes
        return order[following][np.argsort(order)]

    def rings(self) -> tuple[Links, Links]:
        """Return the links of all channels' rings: those inside nodes, and those between them.

        A ring enters a node at its head, visits every member, and comes back to the head's adapter
        to leave. All channels go round a node in one order, so they share its inner links.
        """
        senders = np.flatnonzero(self.node_sizes[self.node] > 1)
        inside = Links(senders, self._next_in_node[senders], np.ones(len(senders)))
        heads = self.heads if len(self.node_sizes) > 1 else self.heads[:0]
        shares = np.full(heads.size, 1 / self.channels)
        return inside, Links(heads.ravel(), np.roll(heads, -1, axis=1).ravel(), shares)

    def chains(self) -> Links:
        """Return the links inside nodes on which the trees of all channels send downwards.

        A channel's chain starts at its head and visits the node's other members in turn.
        """
        is_head = np.isin(self._next_in_node, self.heads)
        shares = 1 - is_head / self.channels
        senders = np.flatnonzero((shares > 0) & (self.node_sizes[self.node] > 1))
        return Links(senders, self._next_in_node[senders], shares[senders])

    @cached_property
    def batch_size(self) -> int:
        """The members that move as one in the all-to-all: a node's, or an equal part of each."""
        if len(self.node_sizes) == 1:
            return len(self)
        return int(np.gcd.reduce(self.node_sizes, initial=LARGEST_BATCH))

    def partners(self, batches_on: int, members_on: int) -> Array:
        """Return whom each member sends to in one round of the all-to-all.

        That is a member so many batches further on, and so many places further on in its batch.
        """
        batches = np.argsort(self.node, kind="stable").reshape(-1, self.batch_size)
        partners = np.empty(len(self), int)
        partners[batches] = np.roll(batches, (-batches_on, -members_on), axis=(0, 1))
        return partners

    def relays(self, senders: Array, receivers: Array) -> Array:
        """Return, for each message between two members, the member whose adapter sends it.

        A message for another node leaves on its receiver's rail, which NCCL calls PXN. If the group
        has no member on that rail in the sender's node, the sender uses its own adapter.
        """
        relays = self._member_on_rail[self.node[senders], self.rail[receivers]]
        is_direct = (
            (self.node[senders] == self.node[receivers])
            | (self.rail[senders] == self.rail[receivers])
            | (relays < 0)
        )
        return np.where(is_direct, senders, relays)

    @cached_property
    def _member_on_rail(self) -> Array:
        """[node, rail] -> its first member there, or -1."""
        rails = int(self.rail.max()) + 1
        places, first = np.unique(self.node * rails + self.rail, return_index=True)
        members = np.full(len(self.node_sizes) * rails, -1)
        members[places] = first
        return members.reshape(-1, rails)


def _in_order_of_appearance(values: Array) -> Array:
    """Number the distinct values from 0, in the order in which they first occur."""
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[which]
