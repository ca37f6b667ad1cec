"""What the three problems of `lash-layers` do alike: limits, the export, and the closing advice."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from optnet.designs.design import Design
from optnet.designs.export_settings import save_export_settings
from optnet.helpers.errors import InputError, located
from optnet.helpers.outputs import Output, Remark
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import find_port
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.export.files import EXPORTED_FILES
from optnet.opensm.lmc import check_lmc
from optnet.opensm.site import Site, read_site
from optnet.problems.campaign_problem import CampaignProblem, Replacement, ReplacesUnusable
from optnet.problems.context import ProblemContext
from optnet.problems.exporting import (
    export_or_explain,
    exportable_replacement,
    is_exportable,
    is_plain_table,
)
from optnet.problems.findings import Findings
from optnet.problems.lash_layers.advice import gain_of_more_paths, on_fewer_paths, route_summary
from optnet.problems.lash_layers.all_to_all import advice_on_software, floor_beside
from optnet.problems.lash_layers.beside_rivals import beside_adaptive, slower_in_simulation
from optnet.problems.lash_layers.changes import REPAIR_FILES, write_changes
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.step_time import step_time
from optnet.routing.base import RoutingAbility
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.search.base import RouteSearch, StepBudget
from optnet.routing.search.one_lane import OneLaneSearch
from optnet.routing.search.refitting import RefitSearch
from optnet.routing.tables import MAX_LANES
from optnet.searches.space import Genome, Step
from optnet.store.folders import Draft

REPAIRED = "previous, mended"  # the baseline of a repair


class TableProblem(CampaignProblem, ReplacesUnusable):
    """A problem whose designs are forwarding tables, and whose improving step is `search`'s."""

    options: LashOptions
    can_improve = True
    improves_in_threads = True

    def __init__(
        self,
        options: LashOptions,
        context: ProblemContext,
        search: RouteSearch[Any],
        previous: PreviousRouting | None = None,
    ) -> None:
        """Read the site and the managers of the export, keep the search to the lanes that the site
        leaves, and name the files that will be written."""
        super().__init__(options, context)
        self.search = search
        self.fabric = search.fabric
        self.previous = previous
        # The problem is sent to the workers, which these two functions need not survive.
        self.context = replace(context, place=str, given={})
        self._deployment = _deployment_of(options, context, search.fabric, search.task.lane_budget)
        if options.export:
            kept_paths = previous.old.paths if previous else context.earlier_run.paths_to_keep()
            with located(context.place("site")):
                check_lmc(self._deployment.site, search.fabric, options.paths or kept_paths)
        self._site_limit = self._limit_of_site()
        if self._site_limit:
            task = replace(search.task, most_lanes=self._site_limit[0])
            self.search = type(search)(search.fabric, task)
        self.baselines_compete = previous is None
        if options.export:
            self.output_files += EXPORTED_FILES
        if previous:
            self.baseline_in_use = REPAIRED
            self.output_files += REPAIR_FILES

    def _limit_of_site(self) -> tuple[int, str] | None:
        """Return the lanes that the site leaves to the search and why, unless it has fewer anyway.

        Lanes that only spread traffic are held to it in any export, which would drop them. A repair
        on layers is not, since its lanes are in use.
        """
        only_spreads = isinstance(self.search, OneLaneSearch)
        must_fit = self.options.deployable or (self.options.export and only_spreads)
        if not must_fit or isinstance(self.search, RefitSearch):
            return None
        limit = self._deployment.lanes_left_by_site(self.fabric, only_spreads)
        budget = self.search.task.lane_budget or MAX_LANES
        # A limit of one lane is worth telling even then, in place of the advice to take more.
        return limit if limit and (limit[0] < budget or limit[0] == 1) else None

    def step_budget(self, step: Step) -> StepBudget:
        """Return what an improving step may spend at this point of the campaign."""
        return StepBudget(self.options.work, step.deadline, step.round, step.progress)

    def over_the_limits(self, design: Design) -> float:
        """Return the lanes beyond the budget, plus the share of load above the cap."""
        budget = self.search.task.lane_budget or MAX_LANES
        return max(0, design.lanes - budget) + self.overload(design)

    def overload(self, design: Design) -> float:
        """Return the share by which the max load is above `load_cap`, or 0."""
        cap = self.search.load_cap
        if cap is None or not design.routing.can(RoutingAbility.LOADS):
            return 0
        return cap.excess(design.routing)

    def is_on_its_links(self, design: Design) -> bool:
        """Tell whether a design is a plain table that needs no drained or other link."""
        return is_plain_table(design) and design.fabric.cabling_digest == self.fabric.cabling_digest

    def can_hand_out(self, design: Design) -> bool:
        return not self.options.deployable or is_exportable(design, self._deployment)

    def keeps_the_rules(self, design: Design) -> bool:
        """Tell whether a baseline is admitted, and takes no detour where the search may not."""
        if not self.admits(design):
            return False
        return not self.search.keeps_routes_minimal or design.stretch() == 1

    def replacement_for(self, best: Design, baselines: Mapping[str, Design]) -> Replacement | None:
        """Find a design that can be exported, if the result must be and `best` cannot."""
        if not self.options.deployable:
            return None
        offered = {} if self.previous else baselines  # A baseline would change most entries.
        is_within = not self.over_the_limits(best)
        remedy = "For a lower load, give it more time"
        if self.search.keeps_routes_minimal and not self.previous:
            remedy += ", or drop --minimal" if self.options.advice else ", or set detours = true"
        return exportable_replacement(best, is_within, offered, self._deployment, f"{remedy}.")

    def given_loops(self) -> dict[str, Design]:
        """Return the routing to repair, by its name, if it can deadlock."""
        if self.previous and self.previous.old.cycle:
            return {str(self.options.previous): Design.of(self.previous.old)}
        return {}

    def save_export_settings(self, folder: Path) -> None:
        """Store the lanes, managers and site that this run keeps to."""
        save_export_settings(self._deployment, folder)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        """Write the files for OpenSM if they are asked for, and those of a repair. Return what
        is to be said of them."""
        changes = [write_changes(self.previous, design.tables, draft.path)] if self.previous else []
        if not self.options.export:
            return [*changes]
        export = export_or_explain(design, draft, self._deployment)
        return [*export, *changes, *self._outputs_on_lanes(design)]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        """Set the result beside adaptive routing, and add the advice and the trial of more paths
        if they are asked for."""
        outputs = step_time(findings, self.context.settings) + beside_adaptive(findings)
        if self.options.advice:
            floor = floor_beside(findings, self.fabric)
            if floor:
                outputs.append(floor)
            outputs += slower_in_simulation(findings) + advice_on_software(findings)
            outputs += route_summary(findings, self.options.lanes, floor)
        outputs += on_fewer_paths(findings, self.search.task.paths)
        trial = self.options.paths_trial
        if trial is not None and findings.design and not findings.interrupted:
            outputs.append(gain_of_more_paths(findings.design.tables, trial))
        return outputs

    def _outputs_on_lanes(self, design: Design) -> list[Output]:
        """Say what more lanes would gain, or else why the site's settings allow no more."""
        if self._site_limit:
            lanes, cause = self._site_limit
            is_reached = design.lanes == lanes or self.options.lanes is not None
            if is_reached:
                return [Remark(text=f"The routes keep to {counted(lanes, 'lane')}, since {cause}.")]
        return self.gain_of_more_lanes(design)

    def gain_of_more_lanes(self, design: Design) -> list[Output]:
        """Say what more lanes would do for an exported design, if there is anything to say."""
        return []


def _deployment_of(
    options: LashOptions, context: ProblemContext, fabric: Fabric, lane_budget: int | None
) -> Deployment:
    """Return the lanes, managers and site that the export will keep to.

    Their faults are found here, before the search, and not after it.
    """
    for name in options.managers:
        find_port(fabric, name, context.place("managers"))
    with located(context.place("site")):
        site = read_site(context.folder / options.site) if options.site else Site()
        if options.export and not options.replace_adaptive:
            site.check_not_adaptive()
    lanes = lane_budget if options.deployable else None
    deployment = Deployment(
        lanes, tuple(options.managers), site, replace_adaptive=options.replace_adaptive
    )
    limit = deployment.lane_limit(fabric)
    if options.export and limit and limit[0] < (options.lanes or 0):
        raise InputError(
            f"{context.place('lanes')}: {limit[1]} allows only {limit[0]}. Ask for no more."
        )
    return deployment
