"""`lash-layers` from the routing of an earlier run, changing as little of it as will do."""

from pathlib import Path

import numpy as np

from optnet.compiled import Array
from optnet.designs.archive import BEST, load_design
from optnet.designs.design import Design
from optnet.errors import InputError, located
from optnet.files.inputs import note_input
from optnet.problems.lash_layers.genome import Layering, fit_layers, pack, unpack
from optnet.problems.lash_layers.orders.cover import SPARING
from optnet.problems.lash_layers.orders.restoring import restore_hops, restore_layers
from optnet.problems.lash_layers.orders.search import NO_CAP, OrderSearch
from optnet.problems.lash_layers.orders.seeding import orders_of
from optnet.problems.lash_layers.problem import WORK_PER_EFFORT, LashLayers, LashOptions
from optnet.problems.lash_layers.repair_summary import changes_of, write_changes
from optnet.problems.problem import ProblemContext
from optnet.routing.first_fit import UNPLACED
from optnet.routing.previous import NEW, PreviousRouting
from optnet.routing.rerouting import mend_routes
from optnet.searches.space import Ability, Genome, Step

MINIMAL_WORK_PER_ENTRY = 1000  # spent on keeping routes minimal, before detours are allowed


class Repair(LashLayers):
    def __init__(self, options: LashOptions, context: ProblemContext) -> None:
        with located(context.place("previous")):
            if options.load_cap is not None:
                raise InputError("a repair takes no load_cap. Remove it.")
            old = _load_layered(context.folder / str(options.previous))
        super().__init__(options.model_copy(update={"detours": True}), context)
        self.previous = PreviousRouting(old, self.fabric)
        self.target = self.options.lanes or old.routing.lane_rule.lane_count
        if (self.previous.old_host == NEW).all():
            raise InputError(
                f"{options.previous} shares no host with {self.fabric.name}, by GUID and place. "
                "Give the run of this fabric, or route it afresh."
            )

    def why_unable(self, ability: Ability) -> str | None:
        return "a repair has none"

    def prepare(self) -> None:
        fabric, levels = self.fabric, self.previous.levels
        ports, broken = mend_routes(fabric, self.previous.ports)
        self._known_levels = np.where(levels == UNPLACED, 0, levels).astype(np.uint8)
        start = Layering(ports, self._known_levels)
        if start.design(fabric).cycle:
            moved = broken[:, fabric.host_switch]
            start = fit_layers(
                fabric, ports, np.where(moved | moved.T, UNPLACED, levels).astype(np.uint8)
            )
        self._starts, self._cap = [start], None
        self._was_minimal = self.previous.old.stretch() == 1
        self._find_bounds()

    def tie_break(self, genome: Genome) -> float:
        changes = changes_of(self.previous, self.decode(genome))
        return changes.entries + changes.levels

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Fit the mended routes into the lanes that there were."""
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
                return pack(self.fabric, Layering(search.ports(), layers))
        return genome

    def write_outputs(self, genome: Genome, folder: Path) -> list[str]:
        changes = write_changes(self.previous, self.decode(genome), folder)
        return [*changes, *super().write_outputs(genome, folder)]

    def _orders(self, rng: np.random.Generator) -> Array:
        """Those that the old routes climb, as far as they still go."""
        remains = Layering(self.previous.ports, self._known_levels).design(self.fabric)
        orders = orders_of(remains, rng)
        return np.resize(orders, (self.target, orders.shape[1]))


def _load_layered(folder: Path) -> Design:
    design = load_design(folder)
    note_input(folder / BEST)
    rule = design.routing.lane_rule
    levels = rule.pair_levels()
    if (
        design.adapts
        or not rule.is_end_to_end
        or rule.hop_lanes.any()
        or (levels != levels.T).any()
    ):
        raise InputError(
            f"{folder} does not keep each pair on one lane in both directions. "
            "Give a run of optnet route, or of lash-layers."
        )
    return design
