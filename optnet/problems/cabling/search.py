"""One improving step: anneal several starts briefly, and the best of them for longer."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array, random_streams
from optnet.problems.cabling.annealing import PORT, STATUS, VoltageGraph, anneal, shuffle
from optnet.problems.cabling.groups import TRIVIAL, FiniteGroup, divisors, random_group
from optnet.problems.cabling.rules import CablingRules, sorted_pairs

LARGEST_GROUP = 1024
MOST_ORBITS = 64
ENTRANTS = (24, 6, 1)  # in each stage of the race among groups
SHUFFLES = 20  # for each port
WORK_PER_STRETCH = 2 * 10**7  # between looks at the clock
HOT, WARM, COLD = 0.05, 0.003, 0.0003  # the shares of worse moves that are taken


class ScoredCabling(NamedTuple):
    """A cabling, and its cost in the annealing."""

    cost: float
    pairs: Array


@dataclass(frozen=True)
class GraphSearch:
    """Anneals cablings for short distances, with a symmetry or without."""

    rules: CablingRules
    weights: Array  # This and `far` are as in `VoltageGraph`.
    far: int
    deadline: float
    rng: np.random.Generator

    def from_pairs(self, pairs: Array, work: float, uphill_share: float = WARM) -> ScoredCabling:
        """Anneal the cabling `pairs` with no symmetry, and return the best that was seen."""
        rules = self.rules
        fixed = 2 * len(rules.fixed)
        graph = self._empty_graph(TRIVIAL, rules.degrees)
        ends = np.vstack([rules.fixed[:, ::2], pairs]).ravel()
        taken = ends * graph.neighbours.shape[1] + occurrence(ends)
        graph.ports["mate"][taken] = taken.reshape(-1, 2)[:, ::-1].ravel()
        graph = graph._replace(movable=np.setdiff1d(graph.movable, taken[:fixed]))
        shuffle(graph, 0)
        return self._anneal(graph, np.arange(rules.count), work, uphill_share)

    def symmetric(self, orders: list[int], work: float) -> ScoredCabling:
        """Race random groups of those `orders`, and return the best cabling symmetric under any."""
        groups = [random_group(order, self.rng) for order in self.rng.choice(orders, ENTRANTS[0])]
        found: list[ScoredCabling] = []
        for count in ENTRANTS:
            tried = [
                self._anneal_under(group, work / len(ENTRANTS) / count) for group in groups[:count]
            ]
            groups = [groups[n] for n in np.argsort([one.cost for one in tried], kind="stable")]
            found += tried
        return min(found, key=lambda one: one.cost)

    def _anneal_under(self, group: FiniteGroup, work: float) -> ScoredCabling:
        """Anneal a random cabling that is symmetric under `group`."""
        switches = np.argsort(self.rules.degrees, kind="stable")  # An orbit has one degree.
        graph = self._empty_graph(group, self.rules.degrees[switches][:: group.order])
        shuffle(graph, SHUFFLES * len(graph.movable))
        return self._anneal(graph, switches, work, HOT)

    def _empty_graph(self, group: FiniteGroup, degrees: Array) -> VoltageGraph:
        """Make a graph with an orbit for each of `degrees`, in which all ports are free."""
        count = self.rules.count
        width = max(1, degrees.max())
        ports = np.zeros(len(degrees) * width, PORT)
        ports["mate"] = np.arange(len(ports))
        return VoltageGraph(
            group,
            ports,
            ports.copy(),
            np.flatnonzero(np.arange(width) < degrees[:, None]),
            self.rules.most,
            self.weights,
            self.far,
            np.empty((count, width), np.uint16),
            np.empty((2, count), np.uint64),
            np.empty((4, 3), np.int64),
            np.zeros(1, STATUS),
            random_streams(self.rng),
        )

    def _anneal(
        self, graph: VoltageGraph, switches: Array, work: float, uphill_share: float
    ) -> ScoredCabling:
        """Cool `graph` from `uphill_share` down, and return its best cabling.

        `switches` gives the fabric's number for each of the graph's switches.
        """
        status = graph.status[0]
        stretches = max(8, math.ceil(work / WORK_PER_STRETCH))
        status["temperature"] = 20 * uphill_share * len(graph.neighbours) ** 0.5 / 4
        for number, share in enumerate(np.geomspace(uphill_share, COLD, stretches), 1):
            if len(graph.movable) and time.time() < self.deadline:
                anneal(graph, int(work * number / stretches), share)
        width, order = graph.neighbours.shape[1], graph.group.order
        ports = graph.best[graph.movable]
        here = (graph.movable // width * order)[:, None] + np.arange(order)
        there = (ports["mate"] // width * order)[:, None] + graph.group.times[ports["voltage"]]
        pairs = np.column_stack([here[here < there], there[here < there]])
        return ScoredCabling(status["best"] * order, sorted_pairs(switches[pairs]))


def group_orders(rules: CablingRules) -> list[int]:
    """The orders of the groups under which a cabling within `rules` can be symmetric."""
    alike = int(np.gcd.reduce(np.bincount(rules.degrees))) if rules.is_uniform else 1
    orders = [order for order in divisors(alike) if 1 < order <= LARGEST_GROUP]
    return [order for order in orders if order * MOST_ORBITS >= rules.count] or orders[-1:]
