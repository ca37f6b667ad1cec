"""Placing ranks on nodes of several adapters: into whole nodes, and then onto rails."""

import time
from functools import cached_property

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.nodes import links_with_adapters, nodes_of
from optnet.problems.rank_placement.annealing import Cooling, anneal
from optnet.problems.rank_placement.hop_costs import hop_stage
from optnet.problems.rank_placement.improving import HOT, WARM, WORK_PER_TRY
from optnet.problems.rank_placement.sites import Partners, Sites, partners_of, sites_at, sites_of
from optnet.traffic.model import Matrix

MOST_HOSTS_BY_RAIL = 8192  # their distances are a square table
STAGES = 4  # that share the work


class NodePlacer:
    """Improves placements on nodes that have several adapters.

    Its public methods take and give the problem's slots. Its `own` slots are the same ones, ordered
    node by node, and by rail within a node.
    """

    def __init__(
        self, fabric: Fabric, slot_hosts: Array, lengths: Array, matrix: Matrix, ranks: int
    ) -> None:
        self._fabric = fabric
        self._lengths = lengths
        self._matrix = matrix
        nodes = nodes_of(fabric)
        self._slots = np.lexsort((slot_hosts, nodes.rail[slot_hosts], nodes.of_host[slot_hosts]))
        self._own = np.argsort(self._slots)  # [the problem's slot] -> its own
        self._hosts = slot_hosts[self._slots]
        _, self._first, self._node, self._sizes = np.unique(
            nodes.of_host[self._hosts], return_index=True, return_inverse=True, return_counts=True
        )
        self._partners = partners_of(matrix, ranks)
        # Only nodes of the commonest size can trade all their ranks.
        self._swappable_nodes = np.flatnonzero(self._sizes == np.bincount(self._sizes).argmax())

    def hops(self, sources: Array, targets: Array) -> Array:
        """The links that a route crosses, from each of the hosts `sources` to the hosts
        `targets`."""
        between = self._lengths[targets, self._fabric.host_switch[sources]]
        return links_with_adapters(self._fabric, sources, targets, between)

    def packed(self, slots: Array) -> Array:
        """Move ranks from the emptiest nodes to the fullest, until no more nodes are used than
        needed."""
        own = self._own[slots]
        fullest = np.argsort(
            -np.bincount(self._node[own], minlength=len(self._sizes)), kind="stable"
        )
        kept = fullest[: np.searchsorted(self._sizes[fullest].cumsum(), len(own)) + 1]
        is_kept = np.isin(self._node, kept)
        moving = ~is_kept[own]
        own[moving] = np.setdiff1d(np.flatnonzero(is_kept), own)[: moving.sum()]
        return self._slots[own]

    def with_nodes_swapped(self, slots: Array, rng: np.random.Generator) -> Array:
        """Exchange all the ranks of two random nodes of the same size."""
        own = self._own[slots]
        places = np.arange(len(self._sizes))
        used = np.intersect1d(self._node[own], self._swappable_nodes)
        pair = [
            rng.choice(used if len(used) else self._swappable_nodes),
            rng.choice(self._swappable_nodes),
        ]
        places[pair] = pair[::-1]
        return self._slots[self._with_nodes_moved(own, places)]

    def improved(
        self, slots: Array, work: float, deadline: float, rng: np.random.Generator
    ) -> Array:
        """Return better slots: group the ranks into nodes, place the nodes, and then choose the
        rails.

        A job's own numbering is often the best grouping, so that competes with a new one.
        """
        stages = iter(range(STAGES, 0, -1))

        def annealed(at: Array, partners: Partners, sites: Sites, heat: float) -> Array:
            """Anneal the placement `at` on hops, for one stage's share of the work and the time."""
            tries = work / STAGES / (WORK_PER_TRY + 2 * len(partners.rank) / len(at))
            until = time.time() + (deadline - time.time()) / next(stages, 1)
            return anneal(hop_stage, None, at, partners, sites, Cooling(tries, heat, until), rng)

        def with_nodes_placed(own: Array) -> Array:
            """Keep each node's ranks together, and anneal which node each of those groups is on."""
            groups, matrix = self._node[own], self._matrix
            used = np.intersect1d(groups, self._swappable_nodes)
            is_between = np.isin(groups[matrix.source], used) & np.isin(
                groups[matrix.destination], used
            )
            ends = (np.searchsorted(used, groups[one[is_between]]) for one in matrix[:2])
            if len(used) < 2:
                return own
            partners = partners_of(Matrix(*ends, matrix.weight[is_between]), len(used))  # type: ignore[call-arg]
            sites = sites_at(
                np.ones_like(self._swappable_nodes),
                self._node_distances[np.ix_(self._swappable_nodes, self._swappable_nodes)],
            )
            places = np.arange(len(self._sizes))
            places[used] = self._swappable_nodes[
                annealed(np.searchsorted(self._swappable_nodes, used), partners, sites, HOT)
            ]
            return self._with_nodes_moved(own, places)

        given = self._own[slots]
        heat = WARM * (HOT / WARM) ** rng.random()
        regrouped = self._slots[annealed(given, self._partners, self._node_sites, heat)]
        found = [
            given,
            with_nodes_placed(given),
            with_nodes_placed(self._own[self.packed(regrouped)]),
        ]
        # Launchers give a node's ranks its adapters in turn, so that wins a tie.
        best = min([*map(self._rails_in_turn, found), *found], key=self._hop_bytes)
        if len(self._hosts) <= MOST_HOSTS_BY_RAIL:
            best = min(
                best, annealed(best, self._partners, self._rail_sites, HOT), key=self._hop_bytes
            )
        return self._slots[best]

    def _rails_in_turn(self, own: Array) -> Array:
        """Let each node's ranks take its adapters in the order of their numbers."""
        return self._first[self._node[own]] + occurrence(self._node[own])

    def _with_nodes_moved(self, own: Array, places: Array) -> Array:
        """Move the ranks of each node to its entry of `places`. They keep their rails."""
        return own - self._first[self._node[own]] + self._first[places[self._node[own]]]

    def _hop_bytes(self, own: Array) -> float:
        """The traffic times the links crossed, under the placement `own`."""
        hosts, matrix = self._hosts[own], self._matrix
        return float(matrix.weight @ self.hops(hosts[matrix.source], hosts[matrix.destination]))

    @cached_property
    def _node_distances(self) -> Array:
        """[node, node] -> the links there and back, as a mean over the rails."""
        rails = range(0, self._sizes.max(), max(1, self._sizes.max() // 8))
        adapters = (self._hosts[self._first + np.minimum(rail, self._sizes - 1)] for rail in rails)
        total = sum(self.hops(hosts[:, None], hosts).astype(np.float32) for hosts in adapters)
        return np.rint((total + np.transpose(total)) / len(rails))

    @cached_property
    def _node_sites(self) -> Sites:
        """The nodes as sites, for moving ranks between nodes."""
        return sites_at(self._sizes, self._node_distances)

    @cached_property
    def _rail_sites(self) -> Sites:
        """Each slot as a site, for moving ranks among the rails of their own node."""
        hops = self.hops(self._hosts[:, None], self._hosts)
        near = self._first[self._node, None] + np.arange(self._sizes.max())
        distance = (hops + hops.T).clip(max=255).astype(np.uint8)
        return sites_of(
            np.ones_like(self._node), near, self._sizes[self._node], distance, stays_near=True
        )
