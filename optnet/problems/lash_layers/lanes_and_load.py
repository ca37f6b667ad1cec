"""`lash-layers` for few lanes and a low load, afresh."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES, MAX_LOAD
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective
from optnet.helpers.errors import InputError
from optnet.helpers.outputs import Output, Remark
from optnet.problems.campaign_problem import RefinesWinner
from optnet.problems.context import ProblemContext
from optnet.problems.findings import Findings
from optnet.problems.lash_layers.layered import LayeredProblem
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.outputs import MoreLanes
from optnet.routing.layering import Layering, pack, unpack
from optnet.routing.levels import is_cluster
from optnet.routing.search import random_tables
from optnet.routing.search.base import StepBudget, WholeDemand
from optnet.routing.search.idle_routes import with_idle_routes_of_ftree
from optnet.routing.search.layers import FreshLayerSearch
from optnet.routing.tables import MAX_LANES
from optnet.searches.space import Ability, Genome, Model

if TYPE_CHECKING:
    from optnet.problems.lash_layers.layer_subproblems import LayerSubproblems

SAVING_LANES_SHARE = 0.04  # of the time, to take the winner off the lanes that it does not need


class LanesAndLoad(LayeredProblem, RefinesWinner):
    """The problem around `FreshLayerSearch`. Without detours it has CP-SAT models and a listing."""

    search: FreshLayerSearch
    _shortest_load: float | None = None  # what more lanes would give a routing on one

    def __init__(
        self, options: LashOptions, context: ProblemContext, search: FreshLayerSearch
    ) -> None:
        if options.detours and search.task.lane_budget is None:
            place = context.place("detours")
            raise InputError(f"{place}: detours need a lane budget. Add lanes = 1, or more.")
        super().__init__(options, context, search)
        # Other goals than these two may gain from lanes that the max load does not need.
        is_counted = all(
            goal.minimises(MAX_LOAD) or goal.minimises(LANES) for goal in context.goals
        )
        may_spread = self.search.task.lane_budget != 1 and context.seeks(MAX_LOAD)
        self._saves_lanes = is_counted and may_spread and not context.pareto
        self._spreads_idle_routes = is_counted and is_cluster(self.fabric)
        self.refining_share = SAVING_LANES_SHARE if self._saves_lanes else 0

    def why_unable(self, ability: Ability) -> str | None:
        if self.options.detours and ability is not Ability.SAMPLING:
            return "with detours this problem has none"
        return super().why_unable(ability)

    def prepare(self) -> None:
        """Make the start. For an export on one lane, also measure shortest routes, to say what
        more lanes would gain."""
        super().prepare()
        is_one_lane = self.search.task.lane_budget == 1
        if self.options.export and is_one_lane and self.context.seeks(MAX_LOAD):
            demand = self.search.demand
            shortest = Layering(demand.minimal_start.ports).on(self.fabric)
            self._shortest_load = shortest.max_load(demand.flows) / demand.scale

    def refined(self, design: Design, deadline: float, share: float = 1) -> Design:
        """Take the winner off the lanes that it does not need, and spread its idle routes."""
        design = self._on_fewest_lanes(design, deadline, share)
        if not (self._spreads_idle_routes and design.lanes == 1):
            return design
        routing = with_idle_routes_of_ftree(design.tables, self.search.demand.flows)
        if routing is design.tables or not (self.options.detours or routing.stretch() == 1):
            return design
        return self._if_allowed(Design.of(routing)) or design

    def _if_allowed(self, design: Design) -> Design | None:
        """Return the design if it keeps the limits and can be handed out."""
        return design if not self.excess(design) and self.can_hand_out(design) else None

    def _on_fewest_lanes(self, design: Design, deadline: float, share: float) -> Design:
        """Take the winner off those lanes that do nothing for its max load."""
        genome = self.genome_of(design) if self._saves_lanes and design.lanes > 1 else None
        if genome is None:
            return design
        budget = StepBudget(self.options.work * share, deadline)
        rng = np.random.default_rng(0)
        layering = self.search.on_fewest_layers(unpack(self.fabric, genome), budget, rng)
        fewer = Design.of(layering.on(self.fabric))
        if fewer.lanes >= design.lanes:
            return design
        return self._if_allowed(fewer) or design

    def every_genome(self) -> Iterator[Genome]:
        most_layers = self.search.task.lane_budget or MAX_LANES
        layerings = random_tables.every_layering(self.fabric, most_layers)
        return (pack(self.fabric, layering) for layering in layerings)

    def tie_break(self, genome: Genome) -> float:
        """Count the pairs in the last layer. With none left, a lane is saved."""
        layers = unpack(self.fabric, genome).layers
        return 0 if layers is None else int((layers == layers.max()).sum()) // 2

    def model(self, rng: np.random.Generator) -> Model | None:
        """Build the CP-SAT model of all minimal routings in layers, or return None if it would
        be too large."""
        subproblems = self._subproblems(self.search.demand)
        objective = self.followed_objective
        model = subproblems.whole(self.start, self._model_layers(), objective, self._later_goals())
        if model is None:
            return None
        first = self.context.goals[0]
        proves = first.label if self._is_modelled_exactly(first) else None
        return replace(model, proves=proves, holds_every_design=self._keeps_the_cap_exactly)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Build a CP-SAT model near `genome`, which empties its last layer or lowers its max
        load."""
        if not len(self.fabric.links):
            return None
        search = self.search
        base = unpack(self.fabric, genome)
        seeks_fewer = search.layers_to_seek(base, rng.random()) < base.layer_count
        if search.load_cap and self.overload(self.decode(genome)):
            subproblems = self._subproblems(search.capped_demand(search.load_cap))
        else:
            subproblems = self._subproblems(search.demand)
            if seeks_fewer:
                return subproblems.fewer_layers(base, rng)
        layers = max(base.layer_count, search.layers_to_use(base, 0))
        return subproblems.lower_load(base, layers, rng)

    def gain_of_more_lanes(self, design: Design) -> list[Output]:
        """Compare the max load on one lane with that of shortest routes, and with the bound."""
        if self._shortest_load is None:
            return []
        demand = self.search.demand
        bound = self.search.load_bound(demand.workloads[0]) if len(demand.workloads) == 1 else 0
        load = design.peak_load(demand.flows) / demand.scale
        stretch = design.stretch()
        return [MoreLanes(load=load, shortest=self._shortest_load, bound=bound, stretch=stretch)]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        """Add the advice to give more time, if the lanes are sought and still above their bound."""
        outputs = super().closing_outputs(findings)
        if self.options.advice and self.context.seeks(LANES) and findings.design:
            fewest = findings.bounds.get(self.context.goals[0].label, 1)
            if findings.design.lanes > fewest:
                outputs.append(Remark(text="More --time may save a lane."))
        return outputs

    def _model_layers(self) -> int:
        """Return how many layers the whole model needs to hold an optimum."""
        budget = self.search.task.lane_budget
        objective = self.followed_objective
        start_keeps_the_cap = self.options.load_cap in (None, "balanced")
        if objective == LANES and start_keeps_the_cap:  # The start shows that so many suffice.
            return min(self.start.layer_count, budget or MAX_LANES)
        if offered := self.search.task.lanes_on_offer:
            return offered
        if objective is None and start_keeps_the_cap:
            return min(self.start.layer_count, budget or MAX_LANES)
        # Without a budget, a proof must allow a layer for every pair.
        pairs = self.fabric.host_count * (self.fabric.host_count - 1) // 2
        return min(budget or MAX_LANES, pairs + 1)

    def _later_goals(self) -> list[tuple[Objective, str | None]]:
        """List what the whole model minimises after the first goal, each with the label it proves.

        The list ends at the first goal that the model does not have exactly. If that one is
        simulated, the max load stands in for it, and proves nothing.
        """
        if self.context.pareto:
            return []
        later: list[tuple[Objective, str | None]] = []
        for place, goal in enumerate(self.context.goals):
            if goal.objective.simulated:
                return [*later, (MAX_LOAD, None)]
            is_scaled = goal.measures(MAX_LOAD) and self.search.demand.scale != 1
            if is_scaled or not self._is_modelled_exactly(goal):
                break
            if place > 0:
                later.append((goal.objective, goal.label))
        return later

    def _is_modelled_exactly(self, goal: Goal) -> bool:
        """Tell whether the optimum of the whole model is that of `goal`."""
        if not self._keeps_the_cap_exactly:
            return False
        if goal.minimises(MAX_LOAD):
            demand = self.search.demand
            return self._has_whole_loads(demand) and tuple(goal.cases) == demand.workloads
        return goal.minimises(LANES)

    def _has_whole_loads(self, demand: WholeDemand) -> bool:
        """Tell whether the loads under `demand` are whole numbers, so that none is rounded."""
        return demand.is_exact and bool((self.fabric.channel_rates == 1).all())

    @property
    def _keeps_the_cap_exactly(self) -> bool:
        """Whether the model allows exactly those loads that `load_cap` does."""
        cap = self.search.load_cap
        return cap is None or self._has_whole_loads(self.search.capped_demand(cap))

    def _subproblems(self, demand: WholeDemand) -> "LayerSubproblems":
        """Return the maker of CP-SAT models that lower the load under `demand`."""
        # OR-Tools is slow to import.
        from optnet.problems.lash_layers.layer_subproblems import LayerSubproblems

        cap = self.search.load_cap
        if cap is None:
            return LayerSubproblems(self.fabric, demand.flows)
        capped = self.search.capped_demand(cap)
        return LayerSubproblems(self.fabric, demand.flows, capped.whole(cap.at_most), capped.flows)
