"""The problem `lash-layers`, as the drivers and the evaluator see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.errors import InputError, located
from optnet.evaluators.builtin import LANES, MAX_LOAD, STRETCH
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective
from optnet.infiniband.export import EXPORTED_FILES
from optnet.network.fabric import Fabric
from optnet.network.traffic.workload import Workload
from optnet.problems.exports import (
    export_or_explain,
    exportable_stand_in,
    is_exportable,
    is_plain_table,
)
from optnet.problems.lash_layers import bounds, starts, variation
from optnet.problems.lash_layers.aiming import aimed
from optnet.problems.lash_layers.bundles import Bundles, coarse_to_fine
from optnet.problems.lash_layers.genome import Layering, checked_genome, fit_layers, pack, unpack
from optnet.problems.lash_layers.improving import Improver
from optnet.problems.lash_layers.options import (
    WORK_PER_EFFORT,
    LashOptions,
    check_size,
    deployment_of,
)
from optnet.problems.lash_layers.orders.search import NO_CAP
from optnet.problems.lash_layers.weights import Weights, whole_weights
from optnet.problems.outputs import MoreLanes, Output
from optnet.problems.problem import Problem, ProblemContext, StandIn
from optnet.routing.rerouting import mend_routes
from optnet.routing.tables import MAX_LANES
from optnet.routing.trees import pair_demand
from optnet.searches.space import Ability, Genome, Model, Step
from optnet.store.folders import Draft

if TYPE_CHECKING:
    from optnet.problems.lash_layers.subproblems import Subproblems

BASELINES = ("lash", "updown", "minhop")
# With detours, the search climbs a ladder: the rounds that it spends on 1, 2, 3, ... lanes.
# A larger budget thus repeats all the steps of a smaller one, and cannot end worse.
RUNGS = (8, 4, 3, 2, 2, *[1] * (MAX_LANES - 5))
COOLING_FROM = 0.75  # the share of the budget after which the lanes are left as they are


def ladder_rounds(lanes: int) -> int:
    """The rounds that it takes to climb to a budget, the round of the starts included."""
    return 1 + sum(RUNGS[:lanes])


class LashLayers(Problem):
    Options = LashOptions
    figures = ("lanes", "max-load", "stretch")
    can_improve = improves_in_threads = True

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        super().__init__(options, context)
        self.fabric = fabric
        if options.detours and options.lanes is None and options.previous is None:
            place = context.place("detours")
            raise InputError(f"{place}: detours need a lane budget. Add lanes = 1, or more.")
        if options.lanes is None and context.most_lanes:
            options = options.model_copy(update={"lanes": min(context.most_lanes, MAX_LANES)})
        self._deployment = deployment_of(options, context, fabric)
        self.options, self.context = options, replace(context, place=str)
        with located(context.place("fabric")):
            check_size(fabric)
        self._weighting = self._workloads_to_balance(context)
        self._load_bounds: dict[Workload | None, float] = {}
        self._shortest_load: float | None = None  # what more lanes would give a lone one
        self.output_files = EXPORTED_FILES if options.export else ()

    def _workloads_to_balance(self, context: ProblemContext) -> Sequence[Workload | None]:
        """The compiled search has one demand. A cap must hold, so its traffic goes first."""
        loads = [goal for goal in context.measured if goal.measures(MAX_LOAD)]
        return loads[0].cases if loads and self.options.load_cap is None else [context.workload]

    def why_unable(self, ability: Ability) -> str | None:
        if self.options.detours and ability is not Ability.SAMPLING:
            return "with detours this problem has none"
        return None

    def validated_genome(self, genome: Any) -> Genome:
        return checked_genome(self.fabric, genome)

    def prepare(self) -> None:
        fabric, options, demand = self.fabric, self.options, self._weights.demand
        needs_policy = options.export and options.lanes != 1
        choices = list(coarse_to_fine(fabric, demand)) if needs_policy else []
        self._bundles = Bundles(fabric, demand)
        self._cap: int | None = None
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
            shortest = Layering(starts.minimal_start(fabric, demand)[0]).design(fabric)
            self._shortest_load = shortest.peak_load(demand)

    def _find_bounds(self) -> None:
        minimal = not self.options.detours
        lanes = bounds.fewest_minimal_lanes(self.fabric) if minimal else 1
        self.bounds = {LANES.name: lanes, STRETCH.name: 1}
        # With several workloads the search follows their mean, which no single bound covers.
        self._floor = self._load_bound(self._weighting[0]) if len(self._weighting) == 1 else 0.0
        too_hot = isinstance(self.options.load_cap, float) and self._floor > self.options.load_cap
        self.is_infeasible = too_hot or lanes > (self.options.lanes or lanes)

    def bound_on(self, goal: Goal) -> float | None:
        if goal.measures(MAX_LOAD):
            return goal.combine([self._load_bound(workload) for workload in goal.cases])
        return super().bound_on(goal)

    def _load_bound(self, workload: Workload | None) -> float:
        if workload not in self._load_bounds:
            demand, minimal = self._demand_of(workload), not self.options.detours
            self._load_bounds[workload] = bounds.load_bound(self.fabric, demand, minimal)
        return self._load_bounds[workload]

    def _demand_of(self, workload: Workload | None) -> Array:
        return workload.demand_on(self.fabric) if workload else pair_demand(self.fabric)

    @cached_property
    def _weights(self) -> Weights:
        return whole_weights([self._demand_of(workload) for workload in self._weighting])

    def decode(self, genome: Genome) -> Design:
        return unpack(self.fabric, genome).design(self.fabric)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {name: partial(route_with, self.fabric, name) for name in BASELINES}

    def excess(self, design: Design) -> float:
        """One lane nearly always has room for all traffic, and else `stand_in` makes some."""
        over = self._over_the_limits(design)
        if self.options.deployable and (over or design.lanes > 1):
            return over + (over > 0 or not is_exportable(design, self._deployment))
        return over

    def admits(self, design: Design) -> bool:
        if not is_plain_table(design) or self._over_the_limits(design):
            return False
        return self.options.detours or design.stretch() == 1

    def genome_of(self, design: Design) -> Genome | None:
        rule = design.routing.lane_rule
        if not (rule.is_end_to_end and rule.is_symmetric) or rule.hop_lanes.any():
            return None
        ports, _ = mend_routes(self.fabric, design.routing.ports)
        return pack(self.fabric, Layering(ports, rule.pair_levels()))

    def stand_in(self, best: Design, baselines: Mapping[str, Design]) -> StandIn | None:
        if not self.options.deployable:
            return None
        is_within = not self._over_the_limits(best)
        return exportable_stand_in(best, is_within, baselines, self._deployment)

    def _over_the_limits(self, design: Design) -> float:
        return max(0, design.lanes - (self.options.lanes or MAX_LANES)) + self._overload(design)

    def _overload(self, design: Design) -> float:
        """The share by which the peak load is above the cap."""
        if self._cap is None:
            return 0
        peak = design.peak_load(None if self._weighting == [None] else self._weights.demand)
        return max(0.0, peak - self._cap) / max(1, self._cap)

    def starts(self) -> list[Genome]:
        """On its own objectives the search soon passes the baselines; on others it may never."""
        rivals = [] if self._own_objective else list(self._baselines_in_space())
        return [pack(self.fabric, layering) for layering in (*self._starts, *rivals)]

    @property
    def _own_objective(self) -> Objective | None:
        """The first goal's, if the compiled search and CP-SAT can follow it."""
        return next(filter(self.context.seeks, (LANES, MAX_LOAD)), None)

    def _baselines_in_space(self) -> Iterator[Layering]:
        for name in BASELINES:
            with suppress(InputError):  # LASH may run out of lanes
                design = route_with(self.fabric, name)
                if not design.cycle and (self.options.detours or design.stretch() == 1):
                    yield Layering(design.routing.ports, design.routing.lane_rule.pair_levels())

    def sample(self, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, variation.random_layering(self.fabric, rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, variation.mutated(self.fabric, unpack(self.fabric, genome), rng))

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        layering, demand = unpack(self.fabric, genome), self._weights.demand
        lanes = self.options.lanes or layering.layer_count
        return pack(self.fabric, aimed(self.fabric, layering, demand, lanes, waits, rng))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        parents = unpack(self.fabric, mother), unpack(self.fabric, father)
        return pack(self.fabric, variation.crossed(self.fabric, *parents, rng))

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
        exceeds = bool(self._over_the_limits(start.design(fabric)))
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
        return replace(model, proves=first.label) if model and self._is_exact(first) else model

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
        unrounded = self._weights.is_exact and bool((self.fabric.channel_rates == 1).all())
        if goal.minimises(MAX_LOAD):
            return unrounded and list(goal.cases) == list(self._weighting)
        return goal.minimises(LANES) and (unrounded or self._cap is None)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if not len(self.fabric.links):
            return None
        base = unpack(self.fabric, genome)
        subproblems = self._subproblems()
        too_hot = self._overload(base.design(self.fabric)) > 0
        if self._layers_to_seek(base, rng.random()) < base.layer_count and not too_hot:
            return subproblems.fewer_layers(base, rng)
        return subproblems.lower_load(
            base, max(base.layer_count, self._layers_to_use(base, 0)), rng
        )

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        if not self.options.export:
            return []
        export = export_or_explain(design, draft, self._deployment)
        if self._shortest_load is None:
            return [export]
        demand, scale = self._weights.demand, self._weights.scale
        load, shortest = design.peak_load(demand) / scale, self._shortest_load / scale
        return [
            export,
            MoreLanes(load=load, shortest=shortest, bound=self._floor, stretch=design.stretch()),
        ]

    def _subproblems(self) -> "Subproblems":
        from optnet.problems.lash_layers.subproblems import (
            Subproblems,  # OR-Tools is slow to import
        )

        return Subproblems(self.fabric, self._weights.demand, self._cap)
