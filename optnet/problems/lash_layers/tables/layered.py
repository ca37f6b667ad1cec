"""A search over a table and a layer for each pair of hosts, for few lanes and a low load."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.evaluators.builtin import LANES, MAX_LOAD, STRETCH
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.tables.aiming import aimed
from optnet.problems.lash_layers.tables.exports import is_exportable, is_plain_table
from optnet.problems.lash_layers.tables.search import LashOptions, TableSearch
from optnet.routing.base import RoutingAbility
from optnet.routing.completion import repair_routes
from optnet.routing.layering import Layering, checked_genome, pack, unpack
from optnet.routing.levels import is_cluster
from optnet.routing.search import load_bounds as bounds
from optnet.routing.search import random_tables as variation
from optnet.routing.search.weights import Weights, whole_weights
from optnet.routing.tables import MAX_LANES
from optnet.routing.trees import pair_demand
from optnet.searches.space import Genome
from optnet.traffic.workload import Workload

BASELINES = ("lash", "updown", "minhop")
SMALL_STEPS = 0.8
SERVICE_WEIGHT = 0.125  # of a pair with a node that does not compute


class LayeredSearch(TableSearch):
    figures = ("lanes", "max-load", "stretch")
    _starts: list[Layering]
    _cap: int | None = None  # on the load, in the units of `_weights`

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        if options.lanes is None and context.most_lanes:
            options = options.model_copy(update={"lanes": min(context.most_lanes, MAX_LANES)})
        super().__init__(options, context, fabric)
        self._traffic_moves = context.has_moving_traffic
        # A user's objective is followed by these moves alone, and not by the compiled search.
        is_own = bool(context.goals) and context.goals[0].objective.is_plugin
        self._takes_small_steps = is_own and not (options.detours or options.previous)
        self._weighting = self._workloads_to_balance(context)
        self._load_bounds: dict[Workload | None, float] = {}

    def _workloads_to_balance(self, context: ProblemContext) -> Sequence[Workload | None]:
        """The compiled search has one demand. A cap must hold, so its traffic goes first."""
        loads = [goal for goal in context.measured if goal.measures(MAX_LOAD)]
        if loads and self.options.load_cap is None:
            return loads[0].cases
        is_one_draw = self._traffic_moves and context.workload and context.workload.is_random
        return [None if is_one_draw and self.options.load_cap is None else context.workload]

    def validated_genome(self, genome: Any) -> Genome:
        return checked_genome(self.fabric, genome)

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
        demands, fabric = [self._demand_of(workload) for workload in self._weighting], self.fabric
        serves = ~fabric.computes & ~is_aggregation(fabric)
        if serves.any() and self.options.load_cap is None:  # lest their routes be long or alike
            talks = replace(fabric, computes=fabric.computes | serves)
            light = SERVICE_WEIGHT * (pair_demand(talks) - pair_demand(fabric))
            return whole_weights([one + light for one in demands])._replace(is_exact=False)
        return whole_weights(demands)

    def decode(self, genome: Genome) -> Design:
        return Design.of(unpack(self.fabric, genome).on(self.fabric))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        names = *BASELINES, "dfsssp", *["ftree"] * is_cluster(self.fabric)
        return {name: partial(route_with, self.fabric, name) for name in names}

    def excess(self, design: Design) -> float:
        """One lane nearly always has room for all traffic. If not, `replacement_for` makes it."""
        over = self._over_the_limits(design)
        if self.options.deployable and (over or design.lanes > 1) and is_plain_table(design):
            return over + (over > 0 or not is_exportable(design, self._deployment))
        return over

    def admits(self, design: Design) -> bool:
        if not is_plain_table(design) or self._over_the_limits(design):
            return False
        return self.options.detours or design.stretch() == 1

    def genome_of(self, design: Design) -> Genome | None:
        rule = design.tables.lane_rule
        if not (rule.is_end_to_end and rule.is_symmetric) or rule.hop_lanes.any():
            return None
        ports, _ = repair_routes(self.fabric, design.tables.ports)
        return pack(self.fabric, Layering(ports, rule.pair_levels()))

    def _over_the_limits(self, design: Design) -> float:
        return max(0, design.lanes - (self.options.lanes or MAX_LANES)) + self._overload(design)

    def _overload(self, design: Design) -> float:
        """The share by which the max load is above the cap."""
        if self._cap is None or not design.routing.can(RoutingAbility.LOADS):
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
                    yield Layering(design.tables.ports, design.tables.lane_rule.pair_levels())

    def sample(self, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, variation.random_layering(self.fabric, rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        is_small = self._takes_small_steps and rng.random() < SMALL_STEPS
        vary = variation.with_one_hop_changed if is_small else variation.mutated
        return pack(self.fabric, vary(self.fabric, unpack(self.fabric, genome), rng))

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        if self._traffic_moves:  # a lane for one hot host would be wasted on the next seed
            return self.mutate(genome, rng)
        layering, demand = unpack(self.fabric, genome), self._weights.demand
        lanes = self.options.lanes or layering.layer_count
        return pack(self.fabric, aimed(self.fabric, layering, demand, lanes, waits, rng))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        parents = unpack(self.fabric, mother), unpack(self.fabric, father)
        return pack(self.fabric, variation.crossed(self.fabric, *parents, rng))
