"""The problem `intermediate-nodes`. A genome has each broken route's choice of node.

No route is offered more nodes than it needs, so every design has the fewest lanes.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from pydantic import Field

from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES, MAX_LOAD
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import Output, Remark
from optnet.network.connectivity import check_usable
from optnet.network.naming import find_link
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.intermediate_nodes.balancing import (
    RouteChoices,
    RouteLoads,
    balance_choices,
    count_loads,
)
from optnet.routing.local_rerouting.broken_routes import MOST_CHOICES, BrokenRoutes, dimension_order
from optnet.routing.local_rerouting.intermediate import IntermediateRouting, through_nodes
from optnet.routing.trees import pair_demand
from optnet.searches.space import Genome, Model, Step
from optnet.store.folders import Draft

TRIES_PER_ROUTE = 400
MOST_TRIES = 2_000_000
NODES = "intermediate.csv"
LARGEST_MODEL = 5000  # choices
FREED_ROUTES = 40


class IntermediateOptions(TrafficOptions):
    """The [problem] table of `intermediate-nodes`."""

    failed: list[str] = Field(default=[], max_length=1000)  # links, besides those of the spec


class IntermediateNodes(CampaignProblem):
    """Searches through which node each route of a torus goes, that a failed link has broken."""

    figures = ("lanes", "max-load", "stretch")
    output_files = (NODES,)
    can_improve = improves_in_threads = True

    def __init__(self, options: IntermediateOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        with located(context.place("fabric")):
            self.routing = dimension_order(self.fabric)
        with located(context.place("failed")):
            named = np.array([find_link(self.fabric, name) for name in options.failed], int)
            self.fabric = check_usable(self.fabric.without_links(named))
            self.broken = BrokenRoutes(self.fabric, self.routing)
            self.example_routing = self.decode(self.broken.first_valid).routing
            if fault := self.example_routing.incompleteness():
                raise InputError(f"{fault}. Fail fewer links.")
            if not self.broken.choices:
                raise InputError("no link has failed. Name some, or add failed=5 to the spec.")
        self._choice_counts = np.array(list(map(len, self.broken.choices)))
        load = next((goal for goal in context.goals if goal.minimises(MAX_LOAD)), None)
        self._workloads = load.workloads if load else tuple(filter(None, [context.workload]))
        # The model counts flows, which are the loads only if all links have the usual rate.
        has_usual_rates = bool((self.fabric.channel_rates == 1).all())
        self._proves = load.label if load and len(load.workloads) < 2 and has_usual_rates else None

    def prepare(self) -> None:
        fabric, broken = self.fabric, self.broken
        self.bounds[LANES.name] = broken.sets * self.routing.lane_rule.lane_count
        demands = [workload.demand_on(fabric) for workload in self._workloads]
        self._demand = np.mean(demands or [pair_demand(fabric)], axis=0, dtype=float)
        choices = np.append(0, self._choice_counts.cumsum()), np.concatenate(broken.choices)
        tables = fabric.channels, self.routing.ports, fabric.first_host
        self._routes = RouteChoices(
            *tables, broken.destination.copy(), broken.source.copy(), *choices
        )

    def validated_genome(self, genome: Any) -> Genome:
        chosen = whole_numbers(
            genome, "a genome", self._choice_counts.shape, np.uint8, MOST_CHOICES - 1
        )
        if (chosen >= self._choice_counts).any():
            raise InputError("a genome names a choice that its route lacks. Start from sample.")
        return chosen.copy()

    def decode(self, genome: Genome) -> Design:
        via, sets = self.broken.via(genome), self.broken.sets
        return Design.of(through_nodes(self.fabric, self.routing, via, sets))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        shortest, first = self.starts()
        return {
            "first-valid": lambda: self.decode(first),
            "shortest": lambda: self.decode(shortest),
        }

    def admits(self, design: Design) -> bool:
        return isinstance(design.routing, IntermediateRouting)

    def starts(self) -> list[Genome]:
        """Every route through its shortest detour, and every route through its first valid node."""
        return [np.zeros_like(self.broken.first_valid), self.broken.first_valid.copy()]

    def sample(self, rng: np.random.Generator) -> Genome:
        return rng.integers(self._choice_counts).astype(np.uint8)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Draw new nodes for up to a tenth of the routes.

        One is too little for a simulation to see.
        """
        changes = rng.random(len(genome)) < rng.random() / 10
        changes[rng.integers(len(genome))] = True
        return np.where(changes, rng.integers(1 + self.sample(rng)), genome).astype(np.uint8)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Take all the routes to one destination from the same parent."""
        is_mothers = rng.random(self.fabric.host_count) < 0.5
        return np.where(is_mothers[self.broken.destination], mother, father)

    def every_genome(self) -> Iterator[Genome]:
        return (np.array(one, np.uint8) for one in product(*map(range, self._choice_counts)))

    def _loads_of(self, genome: Genome) -> RouteLoads:
        """Count the channels' loads under `genome`."""
        return count_loads(self._routes, self.broken.via(genome), self._demand)

    def tie_break(self, genome: Genome) -> float:
        """The 8-norm of the channels' loads, which is lower if fewer links are near the peak."""
        return float(np.linalg.norm(self._loads_of(genome).loads, 8))

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        tries = min(TRIES_PER_ROUTE * len(genome), MOST_TRIES)
        return balance_choices(self._routes, self._loads_of(genome), genome, tries, rng)

    def model(self, rng: np.random.Generator) -> Model | None:
        if self._choice_counts.sum() > LARGEST_MODEL:
            return None
        is_whole_space = self.broken.is_complete and self.broken.sets == 2
        free = np.flatnonzero(self.broken.nodes == 1)
        return self._model(self.starts()[0], free, self._proves if is_whole_space else None)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Build a model in which only the routes over the hottest links are free."""
        from optnet.problems.intermediate_nodes.model import channels_through  # slow to import

        loads = self._loads_of(genome).loads
        routes = np.flatnonzero(self.broken.nodes == 1)
        heat = [
            loads[[*channels_through(self._routes, one, genome[one])]].max()
            for one in routes.tolist()
        ]
        hottest = np.argsort(-np.array(heat) * rng.uniform(0.9, 1, len(routes)))
        return self._model(genome, routes[hottest[:FREED_ROUTES]], None)

    def _model(self, genome: Genome, free: Array, proves: str | None) -> Model:
        """Build the model of the max load in which the `free` routes may leave their nodes in
        `genome`."""
        from optnet.problems.intermediate_nodes.model import load_model  # slow to import

        return load_model(self._routes, self._loads_of(genome), genome, free, proves)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        broken = self.broken
        switches = np.array(self.fabric.switch_names, object)
        assert isinstance(design.routing, IntermediateRouting)
        nodes = design.routing.rule.via[broken.destination, broken.source]
        hosts = np.array(self.fabric.host_names, object)[broken.destination]
        rows = zip(switches[broken.source], hosts, switches[nodes], strict=True)
        write_csv(draft / NODES, ("switch", "destination", "through"), rows)
        return [Remark(text=f"{len(nodes):,} routes go through an intermediate node: see {NODES}.")]


INTERMEDIATE_NODES = ProblemKind(
    IntermediateOptions, ("lanes", "max-load"), IntermediateNodes, title="Detours around faults"
)
