"""`lash-layers` from the routing of an earlier run, changing as little of it as will do."""

from collections.abc import Callable

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.errors import InputError, located
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.changes import changes_of
from optnet.problems.lash_layers.layered import LayeredProblem
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.problem import REPAIRED
from optnet.routing.by_table import TableRouting
from optnet.routing.layering import Layering, pack, unpack
from optnet.routing.repair.added_links import use_added_links
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.repair.repairer import Repairer
from optnet.routing.search.refitting import RefitSearch
from optnet.searches.space import Ability, Genome, Step


class Repair(LayeredProblem):
    """Starts from the one repair of the old routing, and searches on if that needs more lanes.

    Of equal designs it prefers that with the fewest changes.
    """

    previous: PreviousRouting
    search: RefitSearch

    def __init__(
        self,
        options: LashOptions,
        context: ProblemContext,
        search: RefitSearch,
        previous: PreviousRouting | None,
    ) -> None:
        super().__init__(options, context, search, previous)
        with located(context.place("previous")):
            if options.load_cap is not None:
                raise InputError("a repair takes no load_cap. Remove it.")
            if not self.previous.old.lane_rule.is_symmetric:
                raise InputError(
                    f"{options.previous} does not keep each pair on one lane in both directions. "
                    "Route for collectives, or give a run that was made for the load."
                )

    def why_unable(self, ability: Ability) -> str | None:
        return "a repair has none"

    def given_start(self) -> TableRouting:
        old = self.previous.old
        repairer = Repairer(old)
        result = repairer.repair(self.fabric)
        has_new_detours = old.stretch() == 1 and result.routing.stretch() > 1
        has_moved_whole_routes = result.subnet is not None
        self._tries_shortest_ways = repairer.needs_one_lane_only and (
            has_new_detours or has_moved_whole_routes
        )
        return result.routing

    def prepare(self) -> None:
        super().prepare()
        self._search_start = self.start
        # Mending on one lane pays a price for its speed, which a search may be able to spare.
        if self._tries_shortest_ways:
            self._search_start = self.search.prepare(self.options.work, np.random.default_rng(0))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        # Old tables that can deadlock are not shown on layers that they never had.
        mended = Layering(self.start.ports) if self.previous.old.cycle else self.start
        return {REPAIRED: lambda: Design.of(mended.on(self.fabric)), **super().baselines()}

    def tie_break(self, genome: Genome) -> float:
        changes = changes_of(self.previous, self.decode(genome).tables)
        return changes.entries + changes.levels

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Fit the mended routes into the lanes that there were."""
        fits = unpack(self.fabric, genome).layer_count <= self.search.lanes
        if fits and not self._tries_shortest_ways:
            return genome
        found = self.search.step(self._search_start, self.step_budget(step), rng)
        if found.layer_count > self.search.lanes:
            return genome
        return pack(self.fabric, self._with_added_links(found))

    def _with_added_links(self, layering: Layering) -> Layering:
        """Move some routes onto the links that the old fabric lacked."""
        added = np.flatnonzero(self.previous.old_channel == NEW)
        return use_added_links(self.fabric, layering, added)
