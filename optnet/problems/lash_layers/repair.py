"""`lash-layers` from the routing of an earlier run, changing as little of it as will do."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.added_links import use_added_links
from optnet.problems.lash_layers.genome import Layering, fit_layers, pack, unpack
from optnet.problems.lash_layers.options import WORK_PER_EFFORT, LashOptions
from optnet.problems.lash_layers.orders.cover import SPARING
from optnet.problems.lash_layers.orders.restoring import restore_hops, restore_layers
from optnet.problems.lash_layers.orders.search import NO_CAP, OrderSearch
from optnet.problems.lash_layers.orders.seeding import orders_of
from optnet.problems.lash_layers.problem import LashLayers
from optnet.problems.lash_layers.repair_summary import (
    REPAIR_FILES,
    changes_of,
    loop_of,
    read_previous,
    write_changes,
)
from optnet.problems.outputs import Output
from optnet.problems.problem import ProblemContext, StandIn
from optnet.routing.first_fit import UNPLACED
from optnet.routing.previous import NEW
from optnet.routing.rerouting import mend_routes
from optnet.routing.routed import RoutedFabric
from optnet.searches.space import Ability, Genome, Step
from optnet.store.folders import Draft

MINIMAL_WORK_PER_ENTRY = 1000  # spent on keeping routes minimal, before detours are allowed


class Repair(LashLayers):
    baselines_compete = False

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        with located(context.place("previous")):
            if options.load_cap is not None:
                raise InputError("a repair takes no load_cap. Remove it.")
            previous = read_previous(options.previous, context.folder, fabric)
            assert previous is not None
            _check_layered(previous.old, str(options.previous))
        super().__init__(options.model_copy(update={"detours": True}), context, fabric)
        self.previous = previous
        self.output_files += REPAIR_FILES
        self.target = self.options.lanes or previous.old.routing.lane_rule.lane_count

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
        self._mended = start
        fits = start.layer_count <= self.target
        self._starts, self._cap = [self._with_added_links(start) if fits else start], None
        self._was_minimal = self.previous.old.stretch() == 1
        self._find_bounds()

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """Old tables that can deadlock are not shown on layers that they never had."""
        mended = Layering(self._mended.ports) if self.previous.old.cycle else self._mended
        return {"previous, mended": partial(mended.design, self.fabric), **super().baselines()}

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
                return pack(self.fabric, self._with_added_links(Layering(search.ports(), layers)))
        return genome

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        changes = write_changes(self.previous, design, draft.path)
        return [*super().write_outputs(design, genome, draft), changes]

    def stand_in(self, best: Design, baselines: Mapping[str, Design]) -> StandIn | None:
        """No baseline will do: it would change most entries."""
        return super().stand_in(best, {})

    def given_loops(self) -> dict[str, Design]:
        return loop_of(self.options.previous, self.previous)

    def _with_added_links(self, layering: Layering) -> Layering:
        added = np.flatnonzero(self.previous.old_channel == NEW)
        return use_added_links(self.fabric, layering, added)

    def _orders(self, rng: np.random.Generator) -> Array:
        """Those that the old routes climb, as far as they still go."""
        remains = Layering(self.previous.ports, self._known_levels).design(self.fabric)
        orders = orders_of(remains, rng)
        return np.resize(orders, (self.target, orders.shape[1]))


def _check_layered(old: RoutedFabric, name: str) -> None:
    if not old.routing.lane_rule.is_symmetric:
        raise InputError(
            f"{name} does not keep each pair on one lane in both directions. "
            "Route for collectives, or give a run that was made for the load."
        )
