"""The problem `ndt-ports`, as the drivers and the evaluator see it.

A genome is a permutation of the 2n ports, whose first half goes on card 0; or one for each node.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
from deap.tools import cxPartialyMatched

from optnet.designs.design import Design
from optnet.evaluators.builtin import CROSSINGS
from optnet.evaluators.goal import Goal
from optnet.helpers.arrays import read_only, whole_numbers
from optnet.helpers.compiling.kernels import Array, random_streams
from optnet.helpers.errors import InputError, located
from optnet.helpers.outputs import Output
from optnet.network.generators.classic import dimension_split, twin_torus
from optnet.network.generators.specs import FAMILIES
from optnet.network.layouts import TwinTorus
from optnet.network.spec_grammar import Spec
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.ndt_ports.bisection import bisection_model, chained_swaps, clustered
from optnet.problems.ndt_ports.outputs import (
    OUTPUT_FILES,
    TwinCabling,
    twin_exhibits,
    write_cabling,
)
from optnet.routing.engines.route_counts import crossings
from optnet.routing.engines.twin import TwinRouting, route_counts
from optnet.searches.space import Criterion, Genome, Model, Step, drawn_by
from optnet.store.folders import Draft
from optnet.traffic.workload import Workload

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpSolver

MAX_DIMENSIONS = 32
MAX_ROUTES = 2**53  # through one node; floats count exactly up to here
MAX_WALKED_NODES = 4096
KICKS = 20
RANDOM_BASELINES = 32
NODES_IN_A_MODEL = 64
MOST_LISTED = 10**7  # entries of route counts that the bound may sum


class NdtOptions(TrafficOptions):
    per_node: bool = False


class NdtPorts(CampaignProblem):
    figures = (CROSSINGS.name,)
    output_files = OUTPUT_FILES

    def __init__(self, options: NdtOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        counted = [goal for goal in context.measured if goal.measures(CROSSINGS)]
        self._weighting = counted[0].cases if counted else [context.workload]
        walks = any(goal.workloads for goal in counted) or context.workload is not None
        with located(context.place("fabric")):
            self.radices = _read_radices(options.fabric, walks or options.per_node)
            self.split = TwinTorus(self.radices, dimension_split(len(self.radices)))
            # A plug-in may never look at the network, so only our own objectives call for it.
            objectives = [goal.objective for goal in context.measured]
            if walks or any(one != CROSSINGS and not one.is_plugin for one in objectives):
                self.fabric = twin_torus(self.split)
        self.rows = self.split.node_count if options.per_node else 1
        self.example_routing = TwinRouting(self.split, np.empty(0))
        self.half = len(self.radices)
        # Swapping the two cards changes nothing while their hosts send alike.
        self.mirrored = not walks and self.rows == 1
        first = context.goals[0]
        self._is_simulated = first.objective.simulated
        self.sign = int(first.cost(1)) if first.measures(CROSSINGS) else 0
        self._proves = first.label if self.mirrored and self.sign > 0 else None
        self.can_improve = self.improves_in_threads = self.sign != 0

    def prepare(self) -> None:
        counts = [self._counts_under(workload) for workload in self._weighting]
        self.counts = read_only(counts[0] if len(counts) == 1 else np.mean(counts, axis=0))
        apart = ~np.eye(2 * self.half + 2, dtype=bool)
        ties = (self.counts + self.counts.transpose(0, 2, 1)) * apart
        self.weights = np.broadcast_to(ties, (self.rows, *ties.shape[1:])) * (self.sign or 1)

    def bound_on(self, goal: Goal) -> float | None:
        """Nodes are independent in this cost, so each node's own best makes a bound."""
        if not goal.measures(CROSSINGS) or not goal.workloads:
            return None
        by_workload = [self._counts_under(workload) for workload in goal.workloads]
        if math.comb(2 * self.half, self.half) * by_workload[0].size > MOST_LISTED:
            return None
        every = np.array(list(self._every_row()))[:, None]
        return goal.combine([float(crossings(every, c).min(axis=0).mean()) for c in by_workload])

    def _counts_under(self, workload: Workload | None) -> Array:
        return route_counts(self.radices, workload, self.rows > 1)

    def validated_genome(self, genome: Any) -> Genome:
        ports = 2 * self.half
        return whole_numbers(genome, "a genome", (self.rows * ports,), np.uint8, ports - 1).copy()

    def decode(self, genome: Genome) -> Design:
        return Design.of(TwinRouting(TwinTorus(self.radices, self._cards(genome)), self.counts))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        rng = np.random.default_rng(0)
        return {
            "dimension-split": lambda: Design.of(TwinRouting(self.split, self.counts)),
            "random-mean": lambda: [self.decode(self.sample(rng)) for _ in range(RANDOM_BASELINES)],
        }

    def admits(self, design: Design) -> bool:
        return (
            isinstance(design.routing, TwinRouting)
            and len(design.routing.layout.cards) <= self.rows
        )

    def starts(self) -> list[Genome]:
        return [
            self._genome(clustered(self.weights)),
            self._genome(self.split.cards.repeat(self.rows, 0)),
        ]

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._genome(rng.permuted(self.split.cards.repeat(self.rows, 0), axis=1))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Swap two ports between the cards of one node."""
        return self._swapped(genome, int(rng.integers(self.rows)), rng)

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        """At a node whose internal link packets waited for, since that is all a swap changes."""
        if self.rows == 1:
            return self.mutate(genome, rng)
        fabric = twin_torus(TwinTorus(self.radices, self._cards(genome)))
        by_node = np.bincount(fabric.channels.source // 2, waits.sum(axis=1) * fabric.is_internal)
        return self._swapped(genome, drawn_by(by_node**2 + 1, rng)[0], rng)

    def _swapped(self, genome: Genome, node: int, rng: np.random.Generator) -> Genome:
        orders = genome.reshape(self.rows, -1).copy()
        a, b = rng.integers(self.half, size=2) + np.array([0, self.half])
        orders[node, [a, b]] = orders[node, [b, a]]
        return self._genome(self._cards(orders))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Whole nodes from either parent, and PMX in one of them."""
        hers, his = mother.reshape(self.rows, -1), father.reshape(self.rows, -1)
        orders = np.where(rng.random((self.rows, 1)) < 0.5, hers, his)
        node = rng.integers(self.rows)
        # Genomes keep each card's ports sorted, which PMX would mistake for information.
        mixed = (
            rng.permuted(parent[node].reshape(2, -1), axis=1).ravel().tolist()
            for parent in (hers, his)
        )
        orders[node] = cxPartialyMatched(*mixed)[0]
        return self._genome(self._cards(orders))

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        weights = np.ascontiguousarray(self.weights, float)
        return self._genome(chained_swaps(self._cards(genome), weights, KICKS, random_streams(rng)))

    def every_genome(self) -> Iterator[Genome]:
        if self.rows == 1:  # `product` would list all the rows before it gave the first
            return (self._genome(row[None, :]) for row in self._every_row())
        return (
            self._genome(np.array(rows)) for rows in product(self._every_row(), repeat=self.rows)
        )

    def model(self, rng: np.random.Generator) -> Model | None:
        if self.rows > NODES_IN_A_MODEL:
            return None
        return self._model(self.split.cards.repeat(self.rows, 0), np.arange(self.rows))

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if self.rows == 1 or not (self.sign or self._is_simulated):
            return None
        model = self._model(self._cards(genome), rng.permutation(self.rows)[:NODES_IN_A_MODEL])
        for criterion in model.later:
            model.cp_model.minimize(criterion.expression)
        return model

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        assert isinstance(design.routing, TwinRouting)
        return [write_cabling(design.routing.layout, draft.path)]

    def notes(self) -> list[str]:
        return []

    def _model(self, cards: Array, nodes: Array) -> Model:
        weights = self.weights[nodes] * (self.sign != 0 or self._is_simulated)
        if any(self._weighting):
            weights = np.rint(weights * 1e7 / (np.abs(weights).max() or 1))
        cp, chosen, cut = bisection_model(weights, self.mirrored)

        def read(solver: "CpSolver") -> Genome:
            cards[nodes] = [[solver.value(card) for card in row] for row in chosen]
            return self._genome(cards)

        decisions = [card for row in chosen for card in row]
        if self.sign or not self._is_simulated:
            cp.minimize(cut)
            return Model(cp, decisions, read, self._proves)
        return Model(cp, decisions, read, later=[Criterion(cut)])  # crossings go with throughput

    def _every_row(self) -> Iterator[Array]:
        for second_card in combinations(range(self.mirrored, 2 * self.half), self.half):
            yield np.bincount(second_card, minlength=2 * self.half).astype(np.uint8)

    def _cards(self, genome: Genome) -> Array:
        return (genome.reshape(self.rows, -1).argsort(axis=1) >= self.half).astype(np.uint8)

    def _genome(self, cards: Array) -> Genome:
        cards = cards ^ cards[:, :1] if self.mirrored else cards
        return cards.argsort(axis=1, kind="stable").astype(np.uint8).ravel()


def _read_radices(text: str, lists_nodes: bool) -> tuple[int, ...]:
    if not text.strip().lower().startswith("ndt:") or "," in text:
        raise InputError(f"cannot use '{text}'. Give a twin torus with no options, like ndt:5x5x5.")
    radices = Spec(text, FAMILIES, "fabric").radices()
    if len(radices) > MAX_DIMENSIONS or math.prod(radices) * sum(radices) > MAX_ROUTES:
        raise InputError(
            f"past the limit of {MAX_DIMENSIONS} dimensions, or of 2^53 for nodes x the sum of the "
            "radices. Use a smaller torus."
        )
    if lists_nodes and math.prod(radices) > MAX_WALKED_NODES:
        raise InputError(
            f"`traffic` and `per_node` take at most {MAX_WALKED_NODES:,} nodes. Use fewer."
        )
    return radices


NDT_PORTS = ProblemKind(
    NdtOptions,
    (CROSSINGS.name,),
    NdtPorts,
    outputs=(TwinCabling,),
    title="The ports of a twin node",
    exhibits=twin_exhibits,
)
