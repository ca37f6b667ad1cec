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
from optnet.network.fabric import Fabric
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
    """The [problem] table of `ndt-ports`."""

    per_node: bool = False


class NdtPorts(CampaignProblem):
    """Searches which ports of a twin-torus node go on which of its two cards."""

    figures = (CROSSINGS.name,)
    output_files = OUTPUT_FILES

    def __init__(self, options: NdtOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        counted = [goal for goal in context.measured if goal.measures(CROSSINGS)]
        self._weighting_workloads = counted[0].cases if counted else [context.workload]
        has_traffic = any(goal.workloads for goal in counted) or context.workload is not None
        with located(context.place("fabric")):
            self.radices = _read_radices(options.fabric, has_traffic or options.per_node)
            self._dimension_split = TwinTorus(self.radices, dimension_split(len(self.radices)))
            # A plug-in may never look at the network, so only our own objectives call for it.
            objectives = [goal.objective for goal in context.measured]
            if has_traffic or any(one != CROSSINGS and not one.is_plugin for one in objectives):
                self.fabric = twin_torus(self._dimension_split)
        self.configurations = (
            self._dimension_split.node_count if options.per_node else 1
        )  # in a genome
        self.example_routing = TwinRouting(self._dimension_split, np.empty(0))
        self.ports_per_card = len(self.radices)
        # Swapping the two cards changes nothing while their hosts send alike.
        self.mirrored = not has_traffic and self.configurations == 1
        first = context.goals[0]
        self._is_simulated = first.objective.simulated
        # This is 1 if the crossings are to be lowered, -1 if raised, and 0 if they are no goal.
        self.sign = int(first.cost(1)) if first.measures(CROSSINGS) else 0
        self._proves = first.label if self.mirrored and self.sign > 0 else None
        self.can_improve = self.improves_in_threads = self.sign != 0

    def prepare(self) -> None:
        counts = [self._counts_under(workload) for workload in self._weighting_workloads]
        self.counts = read_only(counts[0] if len(counts) == 1 else np.mean(counts, axis=0))
        apart = ~np.eye(2 * self.ports_per_card + 2, dtype=bool)
        routes_between = np.where(apart, self.counts + self.counts.transpose(0, 2, 1), 0)
        self.weights = np.broadcast_to(
            routes_between, (self.configurations, *routes_between.shape[1:])
        ) * (self.sign or 1)

    def bound_on(self, goal: Goal) -> float | None:
        """A lower bound on the crossings under traffic, from each node's own best configuration.

        Nodes are independent in this cost.
        """
        if not goal.measures(CROSSINGS) or not goal.workloads:
            return None
        by_workload = [self._counts_under(workload) for workload in goal.workloads]
        if (
            math.comb(2 * self.ports_per_card, self.ports_per_card) * by_workload[0].size
            > MOST_LISTED
        ):
            return None
        every = np.array(list(self._every_configuration()))[:, None]
        return goal.combine([float(crossings(every, c).min(axis=0).mean()) for c in by_workload])

    def _counts_under(self, workload: Workload | None) -> Array:
        """[node, way in, way out] -> the routes through a node under `workload`."""
        return route_counts(self.radices, workload, self.configurations > 1)

    def validated_genome(self, genome: Any) -> Genome:
        ports = 2 * self.ports_per_card
        return whole_numbers(
            genome, "a genome", (self.configurations * ports,), np.uint8, ports - 1
        ).copy()

    def decode(self, genome: Genome) -> Design:
        return Design.of(TwinRouting(TwinTorus(self.radices, self._cards_of(genome)), self.counts))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        rng = np.random.default_rng(0)
        return {
            "dimension-split": lambda: Design.of(TwinRouting(self._dimension_split, self.counts)),
            "random-mean": lambda: [self.decode(self.sample(rng)) for _ in range(RANDOM_BASELINES)],
        }

    def admits(self, design: Design) -> bool:
        return (
            isinstance(design.routing, TwinRouting)
            and len(design.routing.layout.cards) <= self.configurations
        )

    def starts(self) -> list[Genome]:
        return [
            self._genome_for(clustered(self.weights)),
            self._genome_for(self._dimension_split.cards.repeat(self.configurations, 0)),
        ]

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._genome_for(
            rng.permuted(self._dimension_split.cards.repeat(self.configurations, 0), axis=1)
        )

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Swap two ports between the cards of one node."""
        return self._swap_at_node(genome, int(rng.integers(self.configurations)), rng)

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        """Swap two ports at a node whose internal link packets waited for.

        That link is all that a swap changes.
        """
        if self.configurations == 1:
            return self.mutate(genome, rng)
        fabric = twin_torus(TwinTorus(self.radices, self._cards_of(genome)))
        by_node = np.bincount(fabric.channels.source // 2, waits.sum(axis=1) * fabric.is_internal)
        return self._swap_at_node(genome, drawn_by(by_node**2 + 1, rng)[0], rng)

    def _swap_at_node(self, genome: Genome, node: int, rng: np.random.Generator) -> Genome:
        """Return `genome` with two random ports swapped between the cards of `node`."""
        orders = genome.reshape(self.configurations, -1).copy()
        a, b = rng.integers(self.ports_per_card, size=2) + np.array([0, self.ports_per_card])
        orders[node, [a, b]] = orders[node, [b, a]]
        return self._genome_for(self._cards_of(orders))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Take each node from either parent, and mix one node's ports by partially matched
        crossover."""
        of_mother, of_father = (
            mother.reshape(self.configurations, -1),
            father.reshape(self.configurations, -1),
        )
        orders = np.where(rng.random((self.configurations, 1)) < 0.5, of_mother, of_father)
        node = rng.integers(self.configurations)
        # Genomes keep each card's ports sorted, which PMX would mistake for information.
        mixed = (
            rng.permuted(parent[node].reshape(2, -1), axis=1).ravel().tolist()
            for parent in (of_mother, of_father)
        )
        orders[node] = cxPartialyMatched(*mixed)[0]
        return self._genome_for(self._cards_of(orders))

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        weights = np.ascontiguousarray(self.weights, float)
        return self._genome_for(
            chained_swaps(self._cards_of(genome), weights, KICKS, random_streams(rng))
        )

    def every_genome(self) -> Iterator[Genome]:
        if self.configurations == 1:  # `product` would list all the rows before it gave the first.
            return (self._genome_for(row[None, :]) for row in self._every_configuration())
        return (
            self._genome_for(np.array(rows))
            for rows in product(self._every_configuration(), repeat=self.configurations)
        )

    def model(self, rng: np.random.Generator) -> Model | None:
        if self.configurations > NODES_IN_A_MODEL:
            return None
        return self._model(
            self._dimension_split.cards.repeat(self.configurations, 0),
            np.arange(self.configurations),
        )

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if self.configurations == 1 or not (self.sign or self._is_simulated):
            return None
        model = self._model(
            self._cards_of(genome), rng.permutation(self.configurations)[:NODES_IN_A_MODEL]
        )
        for criterion in model.later:
            model.cp_model.minimize(criterion.expression)
        return model

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        assert isinstance(design.routing, TwinRouting)
        return [write_cabling(design.routing.layout, draft.path)]

    @property
    def built_fabric(self) -> Fabric | None:
        """The fabric, if a goal needs it. A twin torus may be too large to build."""
        return vars(self).get("fabric")

    def _model(self, cards: Array, nodes: Array) -> Model:
        """Build the CP-SAT model of the cards of `nodes`. The other nodes keep their `cards`."""
        weights = self.weights[nodes]
        if not (self.sign or self._is_simulated):
            weights = np.zeros_like(weights)
        if any(self._weighting_workloads):
            weights = np.rint(weights * 1e7 / (np.abs(weights).max() or 1))
        cp, chosen, cut = bisection_model(weights, self.mirrored)

        def read(solver: "CpSolver") -> Genome:
            """Turn the solver's cards into a genome."""
            cards[nodes] = [[solver.value(card) for card in row] for row in chosen]
            return self._genome_for(cards)

        decisions = [card for row in chosen for card in row]
        if self.sign or not self._is_simulated:
            cp.minimize(cut)
            return Model(cp, decisions, read, self._proves)
        # The crossings predict the simulated goal, but prove nothing of it.
        return Model(cp, decisions, read, later=[Criterion(cut)])

    def _every_configuration(self) -> Iterator[Array]:
        """Yield every way to split one node's ports in half, as the card of each port."""
        first_movable = 1 if self.mirrored else 0
        for second_card in combinations(
            range(first_movable, 2 * self.ports_per_card), self.ports_per_card
        ):
            yield np.bincount(second_card, minlength=2 * self.ports_per_card).astype(np.uint8)

    def _cards_of(self, genome: Genome) -> Array:
        """[node, port] -> the card that `genome` puts it on."""
        return (
            genome.reshape(self.configurations, -1).argsort(axis=1) >= self.ports_per_card
        ).astype(np.uint8)

    def _genome_for(self, cards: Array) -> Genome:
        """Turn the card of each port into a genome. Equal designs get the same genome."""
        if self.mirrored:
            cards = cards ^ cards[:, :1]
        return cards.argsort(axis=1, kind="stable").astype(np.uint8).ravel()


def _read_radices(text: str, lists_nodes: bool) -> tuple[int, ...]:
    """Read the sizes of a twin torus from its spec, and refuse one that is too large.

    The limit is lower if the search `lists_nodes`, as it does for traffic or `per_node`.
    """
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
