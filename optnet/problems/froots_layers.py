"""The problem `froots-layers`: a genome names the layer in which each switch is a leaf."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import Output, Remark
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.routing.engines.froots import (
    UNCOVERED,
    FrootsRouting,
    first_fit_leaves,
    froots,
    layer_count,
)
from optnet.routing.tables import MAX_LANES
from optnet.searches.space import Genome, Model, Step
from optnet.store.folders import Draft

LEAVES = "leaves.csv"
MAX_SWITCHES = 2048
LARGEST_MODEL = 6000  # channels x layers
WORK_PER_STEP = 2e7  # channels looked at
MOST_TRIES = 2000


class FrootsLayers(CampaignProblem):
    """Searches for the fewest layers in which every switch is a leaf once, so that it may fail."""

    figures = ("lanes", "max-load", "stretch")
    output_files = (LEAVES,)
    can_improve = improves_in_threads = True

    def __init__(self, options: TrafficOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        self.seeks_lanes = context.seeks(LANES)
        self._proves = context.goals[0].label if self.seeks_lanes else None
        with located(context.place("fabric")):
            if self.fabric.switch_count > MAX_SWITCHES:
                raise InputError(f"the search takes at most {MAX_SWITCHES:,} switches. Use fewer.")
            self.first_fit = froots(self.fabric)

    def prepare(self) -> None:
        self.graph = nx.from_scipy_sparse_array(self.fabric.adjacency)
        self.coverable = np.flatnonzero(self.first_fit.leaf_layers != UNCOVERED).tolist()
        # Two neighbours cannot be leaves in one layer, so the layers colour this graph.
        among = self.graph.subgraph(self.coverable)
        if not among.edges:
            self.bounds[LANES.name] = 1
        else:
            self.bounds[LANES.name] = 2 if nx.is_bipartite(among) else 3

    def validated_genome(self, genome: Any) -> Genome:
        genes = whole_numbers(genome, "a genome", (self.fabric.switch_count,), np.uint8, UNCOVERED)
        if layer_count(genes) > MAX_LANES or (genes[0] != UNCOVERED and not np.ptp(genes)):
            raise InputError(f"a genome needs from 2 to {MAX_LANES} layers.")
        return genes.copy()

    def decode(self, genome: Genome) -> Design:
        return Design.of(froots(self.fabric, genome))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {"froots": lambda: Design.of(self.first_fit)}

    def admits(self, design: Design) -> bool:
        return isinstance(design.routing, FrootsRouting)

    def starts(self) -> list[Genome]:
        return [self.first_fit.leaf_layers.copy()]

    def sample(self, rng: np.random.Generator) -> Genome:
        """Draw a genome: the layer in which each switch is a leaf, first-fit in a random order."""
        return self._first_fit_by(rng.random(self.fabric.switch_count))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Fit the switches again, layer by layer in a random order, but with a few of them first.

        Without those few this never adds a layer (Culberson's iterated greedy).
        """
        priorities = rng.permutation(256)[genome] + rng.random(len(genome))
        priorities[rng.integers(len(genome), size=rng.integers(3))] = -1
        return self._first_fit_by(priorities)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Fit some whole layers of the mother first, and then what is left of the father's."""
        kept = rng.random(256) < 0.5
        return self._first_fit_by(np.where(kept[mother], mother, 256 + father.astype(int)))

    def tie_break(self, genome: Genome) -> float:
        """The number of leaves in the smallest layer. With none left, a lane is saved."""
        return np.bincount(genome[genome != UNCOVERED], minlength=1).min()

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        if not self.seeks_lanes:
            return genome
        work_per_try = len(genome) * (1 + len(self.fabric.channels.source))
        for _ in range(int(np.clip(WORK_PER_STEP / work_per_try, 1, MOST_TRIES))):
            if layer_count(genome) <= self.bounds[LANES.name]:
                break
            genome = min(self.mutate(genome, rng), genome, key=self._own_cost)
        return genome

    def model(self, rng: np.random.Generator) -> Model | None:
        from ortools.sat.python import cp_model  # slow to import

        layers = range(self.first_fit.lanes)
        if len(self.fabric.channels.source) * len(layers) > LARGEST_MODEL or not self.coverable:
            return None
        cp = cp_model.CpModel()
        leaf = [[cp.new_bool_var("") for _ in self.graph] for _ in layers]
        used = [cp.new_bool_var("") for _ in layers]
        for switch in self.graph:
            cp.add(sum(row[switch] for row in leaf) == int(switch in self.coverable))
            for layer in layers:
                cp.add_implication(leaf[layer][switch], used[layer])
        for row in leaf:
            _require_valid_leaves(cp, self.graph, row)
        for earlier, later in combinations(used, 2):
            cp.add_implication(later, earlier)
        if self.seeks_lanes:
            cp.minimize(sum(used))

        def read(solver: cp_model.CpSolver) -> Genome:
            """Turn the solver's layers into a genome."""
            return self._first_fit_by(
                np.argmax([list(map(solver.value, row)) for row in leaf], axis=0)
            )

        return Model(cp, [one for row in leaf for one in row], read, self._proves)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        assert isinstance(design.routing, FrootsRouting)
        layers = design.routing.leaf_layers.tolist()
        cells = ("" if layer == UNCOVERED else layer for layer in layers)
        rows = zip(self.fabric.switch_names, cells, strict=True)
        write_csv(draft / LEAVES, ("switch", "leaf_in_layer"), rows)
        text = f"Every switch is a leaf in some layer: see {LEAVES}."
        if names := self.first_fit.uncovered:
            text = f"Not covered, since their loss splits the fabric ({len(names)}): "
            text += ", ".join(names)
        return [Remark(text=text)]

    def _first_fit_by(self, priorities: Any) -> Genome:
        """Make each switch a leaf in the first layer that can take it, the lowest priority
        first."""
        return first_fit_leaves(self.fabric.channels, np.argsort(priorities, kind="stable"))

    def _own_cost(self, genome: Genome) -> tuple[int, float]:
        """What `improve` lowers: the number of layers, and then the size of the smallest."""
        return layer_count(genome), self.tie_break(genome)


def _require_valid_leaves(cp: Any, graph: nx.Graph, leaf: list[Any]) -> None:
    """Require that no two leaves of a layer are neighbours, and that the others are connected.

    For that, every other switch but a root has a parent that is nearer the root.
    """
    depth = [cp.new_int_var(0, len(graph), "") for _ in graph]
    root = [cp.new_bool_var("") for _ in graph]
    cp.add_exactly_one(root)
    for switch in graph:
        parents = {other: cp.new_bool_var("") for other in graph[switch]}
        cp.add_exactly_one([leaf[switch], root[switch], *parents.values()])
        for other, chosen in parents.items():
            cp.add_bool_or([~leaf[switch], ~leaf[other]])
            cp.add_implication(chosen, ~leaf[other])
            cp.add(depth[other] < depth[switch]).only_enforce_if(chosen)


FROOTS_LAYERS = ProblemKind(
    TrafficOptions, ("lanes", "max-load"), FrootsLayers, title="Fault-tolerant layers"
)
