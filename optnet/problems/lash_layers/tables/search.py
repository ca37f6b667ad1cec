"""The keys of `lash-layers`, and what its three searches do alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, field_validator

from optnet.designs.design import Design
from optnet.helpers.errors import InputError, located
from optnet.helpers.outputs import Output
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import find_port
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.export.files import EXPORTED_FILES
from optnet.opensm.site import Site, read_site
from optnet.problems.campaign_problem import CampaignProblem, Replacement, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.findings import Findings
from optnet.problems.lash_layers.beside_adaptive import beside_adaptive
from optnet.problems.lash_layers.tables.changes import REPAIR_FILES, read_previous, write_changes
from optnet.problems.lash_layers.tables.exports import export_or_explain, exportable_replacement
from optnet.routing.paths import MOST_PATHS
from optnet.routing.tables import MAX_LANES
from optnet.searches.space import Genome
from optnet.store.folders import Draft

REPAIRED = "previous, mended"  # the baseline of a repair
WORK_PER_EFFORT = 1e7
MAX_TABLE_ENTRIES = 40_000_000
MAX_HOSTS = 20_000


class LashOptions(TrafficOptions):
    lanes: int | None = Field(default=None, ge=1, le=MAX_LANES)
    paths: int | None = Field(default=None, ge=1, le=MOST_PATHS)  # by default, the hosts' LIDs
    detours: bool = False
    load_cap: float | Literal["balanced"] | None = None
    effort: float = Field(default=1.0, gt=0, le=10**6)
    export: bool = False
    deployable: bool = False  # the result must be safe to export, and within `lanes` as a whole
    managers: list[str] = Field(default=[])  # for the export: where a subnet manager may run
    site: str | None = None  # for the export: the opensm.conf to keep to
    replace_adaptive: bool = False  # even if its engine is an adaptive one
    previous: str | None = None  # a run folder, or a file of tables, of which little is to change
    weights: dict[str, Annotated[float, Field(ge=0, le=10**6)]] = Field(default={}, max_length=16)

    @field_validator("load_cap", mode="before")
    @classmethod
    def _a_load_or_balanced(cls, cap: object) -> object:
        is_load = isinstance(cap, int | float) and 1 <= cap < 2**40
        if not is_load and cap not in (None, "balanced"):
            raise ValueError("give a load of 1 or more, or 'balanced'")
        return cap

    @field_validator("paths")
    @classmethod
    def _a_power_of_two(cls, paths: int | None) -> int | None:
        if paths and paths.bit_count() > 1:
            raise ValueError("a host has 1, 2, 4, 8 or more LIDs. Give a power of two")
        return paths


class TableSearch(CampaignProblem):
    Options = LashOptions
    can_improve = improves_in_threads = True

    def __init__(self, options: LashOptions, context: ProblemContext, fabric: Fabric) -> None:
        super().__init__(options, context)
        self.fabric, self.context = fabric, replace(context, place=str, given={})
        hosts = fabric.host_count
        if hosts > MAX_HOSTS or hosts * fabric.switch_count > MAX_TABLE_ENTRIES:
            raise InputError(
                f"{context.place('fabric')}: the search takes at most {MAX_HOSTS:,} hosts, and "
                f"{MAX_TABLE_ENTRIES:,} for hosts x switches. Use a smaller fabric."
            )
        with located(context.place("previous")):
            self.previous = read_previous(options.previous, context.folder, fabric)
        self._deployment = _deployment_of(options, context, fabric)
        self.baselines_compete = not self.previous
        self.output_files = EXPORTED_FILES * options.export + REPAIR_FILES * bool(self.previous)

    def _over_the_limits(self, design: Design) -> float:
        return 0

    def replacement_for(self, best: Design, baselines: Mapping[str, Design]) -> Replacement | None:
        """In a repair no baseline will do: it would change most entries."""
        if not self.options.deployable:
            return None
        is_within, offered = not self._over_the_limits(best), {} if self.previous else baselines
        return exportable_replacement(best, is_within, offered, self._deployment)

    def given_loops(self) -> dict[str, Design]:
        old = self.previous.old if self.previous else None
        return {self.options.previous: Design.of(old)} if old and old.cycle else {}

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        changes = [write_changes(self.previous, design.tables, draft.path)] if self.previous else []
        if not self.options.export:
            return [*changes]
        export = export_or_explain(design, draft, self._deployment)
        return [export, *changes, *self._on_more_lanes(design)]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        return beside_adaptive(findings)

    def _on_more_lanes(self, design: Design) -> list[Output]:
        """What they would gain."""
        return []


def _deployment_of(options: LashOptions, context: ProblemContext, fabric: Fabric) -> Deployment:
    """What the export will keep to. Its faults are found before the search, not after it."""
    for name in options.managers:
        find_port(fabric, name, context.place("managers"))
    with located(context.place("site")):
        site = read_site(context.folder / options.site) if options.site else Site()
        if options.export and not options.replace_adaptive:
            site.check_not_adaptive()
    deployment = Deployment(
        options.lanes if options.deployable else None, tuple(options.managers), site
    )
    limit = deployment.lane_limit(fabric)
    if options.export and limit and limit[0] < (options.lanes or 0):
        raise InputError(
            f"{context.place('lanes')}: {limit[1]} allows only {limit[0]}. Ask for no more."
        )
    return deployment
