"""`lash-layers` for lanes and load, afresh."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES, MAX_LOAD
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective
from optnet.helpers.errors import InputError
from optnet.helpers.outputs import Output
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.layers import starts
from optnet.problems.lash_layers.layers.bundles import Bundles, coarse_to_fine
from optnet.problems.lash_layers.layers.improving import Improver
from optnet.problems.lash_layers.outputs import MoreLanes
from optnet.problems.lash_layers.tables.layered import LayeredSearch
from optnet.problems.lash_layers.tables.search import WORK_PER_EFFORT, LashOptions
from optnet.routing.layering import Layering, fit_layers, pack, unpack
from optnet.routing.search import random_tables as variation
from optnet.routing.search.orders.search import NO_CAP
from optnet.routing.tables import MAX_LANES
from optnet.searches.space import Ability, Genome, Model, Step

if TYPE_CHECKING:
    from optnet.problems.lash_layers.layers.subproblems import Subproblems

# With detours, the search climbs a ladder: the rounds that it spends on 1, 2, 3, ... lanes.
# A larger budget thus repeats all the steps of a smaller one, and cannot end worse.
RUNGS = (8, 4, 3, 2, 2, *[1] * (MAX_LANES - 5))
COOLING_FROM = 0.75  # the share of the budget after which the lanes are left as they are


def ladder_rounds(lanes: int) -> int:
    """The rounds that it takes to climb to a budget, the round of the starts included."""
    return 1 + sum(RUNGS[:lanes])


class LashLayers(LayeredSearch):
    _shortest_load: float | None = None  # what more lanes would give a lone one

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        if options.detours and options.lanes is None:
            place = context.place("detours")
            raise InputError(f"{place}: detours need a lane budget. Add lanes = 1, or more.")
        super().__init__(options, context, fabric)

    def why_unable(self, ability: Ability) -> str | None:
        if self.options.detours and ability is not Ability.SAMPLING:
            return "with detours this problem has none"
        return None

    def prepare(self) -> None:
        fabric, options, demand = self.fabric, self.options, self._weights.demand
        needs_policy = options.export and options.lanes != 1
        choices = list(coarse_to_fine(fabric, demand)) if needs_policy else []
        self._bundles = Bundles(fabric, demand)
        if options.load_cap == "balanced" or not options.detours or choices:
            self._bundles, ports, self._cap = starts.bundled_start(fabric, demand, choices)
        bundles = self._bundles
        if options.detours:
            rng = np.random.default_rng(0)
            start = Layering(starts.one_lane_start(bundles.fabric, bundles.demand, rng))
        else:
            start = fit_layers(bundles.fabric, ports)
        self._starts = [bundles.for_all(start)]
        if options.load_cap != "balanced":
            self._cap = (
                None if options.load_cap is None else int(options.load_cap * self._weights.scale)
            )
        self._find_bounds()
        if options.export and options.lanes == 1 and self.context.seeks(MAX_LOAD):
            shortest = Layering(starts.minimal_start(fabric, demand)[0]).on(fabric)
            self._shortest_load = shortest.max_load(demand)

    def every_genome(self) -> Iterator[Genome]:
        layerings = variation.every_layering(self.fabric, self.options.lanes or MAX_LANES)
        return (pack(self.fabric, layering) for layering in layerings)

    def tie_break(self, genome: Genome) -> float:
        """The pairs in the last layer: with none left, a lane is saved."""
        layers = unpack(self.fabric, genome).layers
        return 0 if layers is None else int((layers == layers.max()).sum()) // 2

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        fabric, options = self.fabric, self.options
        if not len(fabric.links):
            return genome
        start, bundles = unpack(fabric, genome), self._bundles
        work = options.effort * WORK_PER_EFFORT
        improver = Improver(
            bundles.fabric, bundles.demand, options.detours, work, step.deadline, rng
        )
        exceeds = bool(self._over_the_limits(Design.of(start.on(fabric))))
        improved = self._improved(improver, bundles.of_firsts(start), exceeds, step)
        return pack(fabric, bundles.for_all(improved))

    def _improved(self, improver: Improver, start: Layering, exceeds: bool, step: Step) -> Layering:
        floor, rng = self._floor * self._weights.scale, improver.rng
        if self.context.pareto and rng.random() < 0.5:  # a front has two ends to work towards
            layers = min(start.layer_count + int(rng.integers(2)), self.options.lanes or MAX_LANES)
            return improver.lower_load(start, layers, floor)
        fewest = self._layers_to_seek(start, step.progress)
        if fewest < start.layer_count or exceeds:
            improved = improver.fewer_layers(start, self._cap or NO_CAP, fewest)
            has_moved = not np.array_equal(improved.ports, start.ports)
            if has_moved or improved.layer_count < start.layer_count:
                return improved
        return improver.lower_load(start, self._layers_to_use(start, step.round), floor)

    def _layers_to_seek(self, start: Layering, progress: float) -> int:
        if self.context.seeks(LANES) and (len(self.context.goals) == 1 or progress < COOLING_FROM):
            return int(self.bounds[LANES.name])
        return min(start.layer_count, self.options.lanes or MAX_LANES)

    def _layers_to_use(self, start: Layering, round_number: int) -> int:
        budget = self.options.lanes
        if budget is None or self.context.seeks(LANES):
            return start.layer_count
        climbed = sum(round_number > last for last in accumulate(RUNGS))
        return min(budget, 1 + climbed) if self.options.detours else budget

    def model(self, rng: np.random.Generator) -> Model | None:
        goal = self._own_objective
        start, budget = self._starts[0], self.options.lanes
        within_cap = self._cap is None or self.options.load_cap == "balanced"
        if goal == LANES and within_cap:  # the start shows that this many layers suffice
            budget = min(start.layer_count, budget or MAX_LANES)
        # Without a budget, a proof must allow a layer for every pair.
        pairs = self.fabric.host_count * (self.fabric.host_count - 1) // 2
        layers = budget or (
            start.layer_count if within_cap and not goal else min(MAX_LANES, pairs + 1)
        )
        first = self.context.goals[0]
        model = self._subproblems().whole(start, layers, goal, self._later_criteria())
        if model is None:
            return None
        proves = first.label if self._is_exact(first) else None
        return replace(model, proves=proves, holds_every_design=self._keeps_the_cap_exactly)

    def _later_criteria(self) -> list[tuple[Objective, str | None]]:
        """The goals after the first that the model has. Load stands in for a simulation."""
        criteria: list[tuple[Objective, str | None]] = []
        for place, goal in enumerate(() if self.context.pareto else self.context.goals):
            if goal.objective.simulated:
                return [*criteria, (MAX_LOAD, None)]
            if not self._is_exact(goal) or (goal.measures(MAX_LOAD) and self._weights.scale != 1):
                break
            criteria += [(goal.objective, goal.label)] if place else []
        return criteria

    def _is_exact(self, goal: Goal) -> bool:
        """Whether the model's optimum is that of the goal."""
        if goal.minimises(MAX_LOAD):
            return self._has_whole_loads and list(goal.cases) == list(self._weighting)
        return goal.minimises(LANES) and self._keeps_the_cap_exactly

    @property
    def _has_whole_loads(self) -> bool:
        return self._weights.is_exact and bool((self.fabric.channel_rates == 1).all())

    @property
    def _keeps_the_cap_exactly(self) -> bool:
        return self._has_whole_loads or self._cap is None

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if not len(self.fabric.links):
            return None
        base = unpack(self.fabric, genome)
        subproblems = self._subproblems()
        too_hot = self._overload(self.decode(genome)) > 0
        if self._layers_to_seek(base, rng.random()) < base.layer_count and not too_hot:
            return subproblems.fewer_layers(base, rng)
        return subproblems.lower_load(
            base, max(base.layer_count, self._layers_to_use(base, 0)), rng
        )

    def _on_more_lanes(self, design: Design) -> list[Output]:
        if self._shortest_load is None:
            return []
        demand, scale = self._weights.demand, self._weights.scale
        load, shortest = design.peak_load(demand) / scale, self._shortest_load / scale
        return [
            MoreLanes(load=load, shortest=shortest, bound=self._floor, stretch=design.stretch())
        ]

    def _subproblems(self) -> "Subproblems":
        from optnet.problems.lash_layers.layers.subproblems import (
            Subproblems,  # OR-Tools is slow to import
        )

        return Subproblems(self.fabric, self._weights.demand, self._cap)
