"""The keys of `lash-layers`."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from optnet.designs.draining import drained_for_routing
from optnet.helpers.errors import located
from optnet.network.fabric import Fabric
from optnet.problems.campaign_problem import TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.routing.paths import MOST_PATHS
from optnet.routing.search.task import WORK_PER_EFFORT
from optnet.routing.tables import MAX_LANES


class LashOptions(TrafficOptions):
    """The [problem] table of `lash-layers`, which docs/routing.md describes."""

    lanes: int | None = Field(default=None, ge=1, le=MAX_LANES)
    paths: int | None = Field(default=None, ge=1, le=MOST_PATHS)  # by default, the hosts' LIDs
    detours: bool = False
    load_cap: float | Literal["balanced"] | None = None
    effort: float = Field(default=1.0, gt=0, le=10**6)
    export: bool = False
    deployable: bool = False  # The result must be safe to export, and within `lanes` as a whole.
    managers: list[str] = Field(default=[])  # for the export: where a subnet manager may run
    site: str | None = None  # for the export: the opensm.conf to keep to
    replace_adaptive: bool = False  # even if the site's engine is an adaptive one
    previous: str | None = None  # a run folder, or a file of tables, of which little is to change
    drained: str | None = None  # a file of the switches and cables that must carry no routes
    weights: dict[str, Annotated[float, Field(ge=0, le=10**6)]] = Field(default={}, max_length=16)
    advice: bool = False  # The result ends as that of `optnet route` does.
    paths_trial: float | None = Field(default=None, ge=0, le=10**6)  # the effort of trying four

    @property
    def work(self) -> float:
        """The work of one improving step."""
        return self.effort * WORK_PER_EFFORT

    def with_kept_settings(self, context: ProblemContext) -> "LashOptions":
        """Return these keys, with an earlier run's site and managers where they name none."""
        with located(context.place("site")):
            kept = context.earlier_run.export_keys(self.site, self.managers, self.replace_adaptive)
        return self.model_copy(update=kept)

    def read_fabric(self, context: ProblemContext) -> Fabric:
        """Load the fabric. Unless the campaign names its compute nodes, the site's files do."""
        return context.read_fabric(self.fabric, site=self.site)

    def without_drained_parts(self, fabric: Fabric, context: ProblemContext) -> Fabric:
        """Return the fabric without what `drained` lists, or the site leaves out of its roots."""
        file = context.folder / self.drained if self.drained else None
        site = context.folder / self.site if self.site else None
        return drained_for_routing(fabric, file, context.earlier_run, site)

    @field_validator("load_cap", mode="before")
    @classmethod
    def _check_load_cap(cls, cap: object) -> object:
        """Refuse a cap that is neither a load of 1 or more nor "balanced"."""
        is_load = isinstance(cap, int | float) and 1 <= cap < 2**40
        if not is_load and cap not in (None, "balanced"):
            raise ValueError("give a load of 1 or more, or 'balanced'")
        return cap

    @field_validator("paths")
    @classmethod
    def _check_paths(cls, paths: int | None) -> int | None:
        """Refuse a number of paths that is no power of two."""
        if paths and paths.bit_count() > 1:
            raise ValueError("a host has 1, 2, 4, 8 or more LIDs. Give a power of two")
        return paths
