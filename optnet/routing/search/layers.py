"""The search for few lanes and a low max load, with a layer for each pair of hosts."""

from functools import cached_property
from itertools import accumulate
from operator import attrgetter

import numpy as np

from optnet.routing.by_table import TableRouting
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.base import RouteSearch, StepBudget, WholeDemand
from optnet.routing.search.bundles import Bundles, coarse_to_fine
from optnet.routing.search.load_bounds import fewest_minimal_lanes
from optnet.routing.search.orders.improving import LayerImprover
from optnet.routing.search.orders.search import NO_CAP
from optnet.routing.search.starts import minimal_start, one_lane_start
from optnet.routing.search.task import LANES, MAX_LOAD, ROUNDING, RouteLimit, RouteTarget
from optnet.routing.tables import MAX_LANES, USUAL_DATA_LANES

# With detours, the search climbs a ladder: these are the rounds that it spends on 1, 2, 3, ...
# lanes. A larger budget thus repeats all the steps of a smaller one, and cannot end worse.
RUNGS = (8, 4, 3, 2, 2, *[1] * (MAX_LANES - 5))
STEPS_FOR_FEWEST_LANES = 10
LANES_SETTLED_FROM = 0.75  # the share of the search after which the lanes are left as they are


def ladder_rounds(lanes: int) -> int:
    """Return the rounds that it takes to climb to so many lanes, with the round of the start."""
    return 1 + sum(RUNGS[:lanes])


def layering_of(routing: TableRouting) -> Layering:
    """Return the table and the layers of a routing that keeps each pair on one lane both ways."""
    rule = routing.lane_rule
    return Layering(routing.ports, rule.pair_levels() if rule.lane_count > 1 else None)


class LayeringSearch(RouteSearch[Layering]):
    """The base of the two searches whose tables have one path, and a layer for each pair."""

    def routing_of(self, tables: Layering) -> TableRouting:
        return tables.on(self.fabric)

    @cached_property
    def demand(self) -> WholeDemand:
        """The demand to balance: that of the first target that is a max load, if there is one."""
        loads = [target.workloads for target in self.task.targets if target.figure == MAX_LOAD]
        return self.demand_under(loads[0] if loads else [self.task.traffic], with_services=True)

    @cached_property
    def fewest_lanes(self) -> int:
        """A lower bound on the lanes."""
        return fewest_minimal_lanes(self.fabric) if self.keeps_routes_minimal else 1

    def lower_bound(self, target: RouteTarget) -> float | None:
        """Return a lower bound on the lanes, or on the max load under a single workload."""
        if target.figure == LANES:
            return self.fewest_lanes
        if target.figure == MAX_LOAD and len(target.workloads) == 1:
            return self.load_bound(target.workloads[0])
        return None


class FreshLayerSearch(LayeringSearch):
    """Searches channel orders and routes afresh. Each step drops layers, or lowers the load."""

    _bundles: Bundles
    _stops_at_the_bound = False

    @property
    def keeps_routes_minimal(self) -> bool:
        return not self.task.detours

    def prepare(
        self, work: float, rng: np.random.Generator, given: TableRouting | None = None
    ) -> Layering:
        """Start from `given`, or else from balanced routes: up*/down* on one lane with detours,
        and layered minimal ones without."""
        if given is not None:
            self._bundles = Bundles(self.fabric)
            return layering_of(given)
        self._stops_at_the_bound = True
        self._floor(self.demand)  # It is computed once here, and not by each thread.
        self._bundles, start = self._start_for(self.demand, rng)
        cap = self._broken_cap(start)
        if cap and self.capped_demand(cap) is not self.demand:
            self._bundles, start = self._start_for(self.capped_demand(cap), rng)
        return start

    def divide_work(self, work: float) -> list[float]:
        """Return ten equal steps, or with detours one step for each round of the ladder up to
        the lane budget."""
        if self.task.seeks(LANES) or not self.task.detours:
            return [work / STEPS_FOR_FEWEST_LANES] * STEPS_FOR_FEWEST_LANES
        # All usual budgets get steps of one size, which keeps a larger one from doing worse.
        lanes = self.task.lane_budget or 1
        size = work / ladder_rounds(max(lanes, USUAL_DATA_LANES))
        return [size] * (ladder_rounds(lanes) - 1)

    def step(self, tables: Layering, budget: StepBudget, rng: np.random.Generator) -> Layering:
        """Drop layers or lower the load. A cap's own traffic is balanced only where it binds."""
        if not len(self.fabric.links):
            return tables
        if cap := self._broken_cap(tables):
            return self._improved(tables, self.capped_demand(cap), cap, budget, rng)
        found = self._improved(tables, self.demand, None, budget, rng)
        if all(self.capped_demand(cap) is self.demand for cap in self._caps):
            return found
        if cap := self._broken_cap(found):
            # Layers that were dropped regardless of the cap may leave no way back under it.
            start = tables if found.layer_count < tables.layer_count else found
            return self._improved(start, self.capped_demand(cap), cap, budget, rng)
        return found

    def layers_to_seek(self, start: Layering, progress: float) -> int:
        """Return how few layers a step from `start` tries to reach."""
        has_other_targets = len(self.task.targets) > 1
        if self.task.seeks(LANES) and not (has_other_targets and progress >= LANES_SETTLED_FROM):
            return self.fewest_lanes
        return min(start.layer_count, self.task.lane_budget or MAX_LANES)

    def layers_to_use(self, start: Layering, round_number: int | None) -> int:
        """Return how many layers a step from `start` may use to lower the load."""
        budget = self.task.lanes_on_offer
        if budget is None or self.task.seeks(LANES):
            return start.layer_count
        if not self.task.detours or round_number is None:
            return budget
        climbed = [last for last in accumulate(RUNGS) if round_number > last]
        return min(budget, 1 + len(climbed))

    def on_fewest_layers(
        self, tables: Layering, budget: StepBudget, rng: np.random.Generator
    ) -> Layering:
        """Drop layers for as long as that leaves the max load no higher than it is."""
        bundles = self._bundles
        flows = bundles.bundled_demand(self.demand.flows)
        found = bundles.bundled(tables)
        load = int(found.on(bundles.fabric).max_load(flows) + ROUNDING)
        improver = LayerImprover(
            bundles.fabric, flows, self.task.detours, budget.work, budget.deadline, rng
        )
        found = min(found, fit_layers(bundles.fabric, found.ports), key=attrgetter("layer_count"))
        while found.layer_count > self.fewest_lanes:
            fewer = improver.fewer_layers(found, load, self.fewest_lanes)
            if fewer.layer_count >= found.layer_count:
                break
            found = fewer
        return bundles.unbundled(found)

    def capped_demand(self, cap: RouteLimit) -> WholeDemand:
        """Return the demand whose max load `cap` limits."""
        return self.demand_under(cap.target.workloads)

    @property
    def _caps(self) -> list[RouteLimit]:
        """The limits on a max load, which are the only ones that this search can steer by."""
        return [limit for limit in self.limits if limit.target.figure == MAX_LOAD]

    def _broken_cap(self, layering: Layering) -> RouteLimit | None:
        """Return the first limit on a max load that `layering` exceeds, if any."""
        if not self._caps:
            return None
        routing = Layering(layering.ports).on(self.fabric)
        return next((cap for cap in self._caps if cap.excess(routing)), None)

    def _start_for(self, demand: WholeDemand, rng: np.random.Generator) -> tuple[Bundles, Layering]:
        """Choose how to bundle the hosts, and return that with a start that balances `demand`."""
        bundles = Bundles(self.fabric)
        shortest = None
        if self.task.needs_policy and self.task.lane_budget != 1:
            # The coarsest bundles are taken that are as well balanced as single hosts.
            for choice in coarse_to_fine(self.fabric):
                flows = choice.bundled_demand(demand.flows)
                ports = minimal_start(choice.fabric, flows).ports
                load = Layering(ports).on(choice.fabric).max_load(flows)
                if load <= demand.minimal_start.balanced_load:
                    bundles, shortest = choice, ports
                    break
        if self.task.detours:
            flows = bundles.bundled_demand(demand.flows)
            start = Layering(one_lane_start(bundles.fabric, flows, rng))
        elif shortest is None:
            start = fit_layers(self.fabric, demand.minimal_start.ports)
        else:
            start = fit_layers(bundles.fabric, shortest)
        return bundles, bundles.unbundled(start)

    def _improved(
        self,
        whole: Layering,
        demand: WholeDemand,
        broken_cap: RouteLimit | None,
        budget: StepBudget,
        rng: np.random.Generator,
    ) -> Layering:
        """Run the compiled search from `whole`, for fewer layers or else for a lower load.

        It tries for fewer layers if those are sought, or if `whole` breaks a cap. The load that it
        lowers is that of `demand`.
        """
        task, bundles = self.task, self._bundles
        start = bundles.bundled(whole)

        def improver(balanced: WholeDemand) -> LayerImprover:
            """Set the compiled search up to count its loads in that demand."""
            flows = bundles.bundled_demand(balanced.flows)
            return LayerImprover(
                bundles.fabric, flows, task.detours, budget.work, budget.deadline, rng
            )

        layers = self.layers_to_use(start, budget.round)
        fewest = self.layers_to_seek(start, budget.progress)
        if task.pareto and rng.random() < 0.5:  # A front has two ends to work towards.
            layers = min(start.layer_count + int(rng.integers(2)), task.lane_budget or MAX_LANES)
        elif fewest < start.layer_count or broken_cap:
            own_caps = (cap for cap in self._caps if cap.target.workloads == demand.workloads)
            if cap := broken_cap or next(own_caps, None):
                capped = self.capped_demand(cap)
                found = improver(capped).fewer_layers(start, capped.whole(cap.at_most), fewest)
            else:
                found = improver(demand).fewer_layers(start, NO_CAP, fewest)
            has_moved = not np.array_equal(found.ports, start.ports)
            if has_moved or found.layer_count < start.layer_count:
                return bundles.unbundled(found)
        return bundles.unbundled(improver(demand).lower_load(start, layers, self._floor(demand)))

    def _floor(self, demand: WholeDemand) -> float:
        """Return the load, in the numbers of `demand`, at which a step may stop lowering it.

        The mean of several workloads has no known bound. A lone step from given tables is too
        short to be worth computing one.
        """
        if not self._stops_at_the_bound or len(demand.workloads) > 1:
            return 0
        return self.load_bound(demand.workloads[0]) * demand.scale
