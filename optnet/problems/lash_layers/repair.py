"""`lash-layers` from the routing of an earlier run, changing as little of it as will do."""

from collections.abc import Callable

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.tables.changes import changes_of
from optnet.problems.lash_layers.tables.layered import LayeredSearch
from optnet.problems.lash_layers.tables.search import REPAIRED, WORK_PER_EFFORT, LashOptions
from optnet.routing.completion import repair_routes
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.layering import Layering, fit_layers, pack, unpack
from optnet.routing.repair.added_links import use_added_links
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.search.orders.cover import SPARING
from optnet.routing.search.orders.restoring import restore_hops, restore_layers
from optnet.routing.search.orders.search import NO_CAP, OrderSearch
from optnet.routing.search.orders.seeding import orders_of
from optnet.searches.space import Ability, Genome, Step

MINIMAL_WORK_PER_ENTRY = 1000  # spent on keeping routes minimal, before detours are allowed


class Repair(LayeredSearch):
    previous: PreviousRouting

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        super().__init__(options.model_copy(update={"detours": True}), context, fabric)
        rule = self.previous.old.lane_rule
        self.target = self.options.lanes or rule.lane_count
        with located(context.place("previous")):
            if options.load_cap is not None:
                raise InputError("a repair takes no load_cap. Remove it.")
            if not rule.is_symmetric:
                raise InputError(
                    f"{options.previous} does not keep each pair on one lane in both directions. "
                    "Route for collectives, or give a run that was made for the load."
                )

    def why_unable(self, ability: Ability) -> str | None:
        return "a repair has none"

    def prepare(self) -> None:
        fabric, levels = self.fabric, self.previous.levels
        ports, broken = repair_routes(fabric, self.previous.ports)
        self._known_levels = np.where(levels == UNPLACED, 0, levels).astype(np.uint8)
        start = Layering(ports, self._known_levels)
        if start.on(fabric).cycle:
            moved = broken[:, fabric.host_switch]
            start = fit_layers(
                fabric, ports, np.where(moved | moved.T, UNPLACED, levels).astype(np.uint8)
            )
        self._repaired = start
        fits = start.layer_count <= self.target
        self._starts = [self._with_added_links(start) if fits else start]
        self._was_minimal = self.previous.old.stretch() == 1
        self._find_bounds()

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """Old tables that can deadlock are not shown on layers that they never had."""
        repaired = Layering(self._repaired.ports) if self.previous.old.cycle else self._repaired
        return {REPAIRED: lambda: Design.of(repaired.on(self.fabric)), **super().baselines()}

    def tie_break(self, genome: Genome) -> float:
        changes = changes_of(self.previous, self.decode(genome).tables)
        return changes.entries + changes.levels

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Fit the repaired routes into the lanes that there were."""
        if unpack(self.fabric, genome).layer_count <= self.target:
            return genome
        ports, work = self._starts[0].ports, self.options.effort * WORK_PER_EFFORT
        tiers = (
            [(False, min(work, MINIMAL_WORK_PER_ENTRY * ports.size))] if self._was_minimal else []
        )
        for detours, allowed in [*tiers, (True, work)]:
            search = OrderSearch(
                self.fabric, self._weights.demand, ports, self._orders(rng), detours, rng
            )
            if search.run(NO_CAP, SPARING, allowed, step.deadline):
                restore_hops(search.cover, ports)
                layers = search.layers()
                if layers is not None:
                    restore_layers(search.cover, layers, self.previous.levels)
                return pack(self.fabric, self._with_added_links(Layering(search.ports(), layers)))
        return genome

    def _with_added_links(self, layering: Layering) -> Layering:
        added = np.flatnonzero(self.previous.old_channel == NEW)
        return use_added_links(self.fabric, layering, added)

    def _orders(self, rng: np.random.Generator) -> Array:
        """Those that the old routes climb, as far as they still go."""
        remains = Layering(self.previous.ports, self._known_levels).on(self.fabric)
        orders = orders_of(remains, rng)
        return np.resize(orders, (self.target, orders.shape[1]))
