"""The keys of `lash-layers`, and the limits of its searches."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from optnet.errors import InputError, located
from optnet.infiniband.addresses import find_port
from optnet.infiniband.export import Deployment
from optnet.infiniband.site import Site, read_site
from optnet.network.fabric import Fabric
from optnet.problems.problem import ProblemContext, TrafficOptions
from optnet.routing.tables import MAX_LANES

WORK_PER_EFFORT = 1e7
MAX_TABLE_ENTRIES = 40_000_000
MAX_HOSTS = 20_000


class LashOptions(TrafficOptions):
    lanes: int | None = Field(default=None, ge=1, le=MAX_LANES)
    detours: bool = False
    load_cap: float | Literal["balanced"] | None = None
    effort: float = Field(default=1.0, gt=0, le=10**6)
    export: bool = False
    deployable: bool = False  # the result must be safe to export, and within `lanes` as a whole
    managers: list[str] = Field(default=[])  # for the export: where a subnet manager may run
    site: str | None = None  # for the export: the opensm.conf to keep to
    previous: str | None = None  # a run folder, or a file of tables, of which little is to change
    weights: dict[str, Annotated[float, Field(ge=0, le=10**6)]] = Field(default={}, max_length=16)

    @field_validator("load_cap", mode="before")
    @classmethod
    def _a_load_or_balanced(cls, cap: object) -> object:
        is_load = isinstance(cap, int | float) and 1 <= cap < 2**40
        if not is_load and cap not in (None, "balanced"):
            raise ValueError("give a load of 1 or more, or 'balanced'")
        return cap


def check_size(fabric: Fabric) -> None:
    if fabric.host_count > MAX_HOSTS or fabric.host_count * fabric.switch_count > MAX_TABLE_ENTRIES:
        raise InputError(
            f"the search takes at most {MAX_HOSTS:,} hosts, and {MAX_TABLE_ENTRIES:,} for "
            "hosts x switches. Use a smaller fabric."
        )


def deployment_of(options: LashOptions, context: ProblemContext, fabric: Fabric) -> Deployment:
    """What the export will keep to. Its faults are found before the search, not after it."""
    for name in options.managers:
        find_port(fabric, name, context.place("managers"))
    with located(context.place("site")):
        site = read_site(context.folder / options.site) if options.site else Site()
    deployment = Deployment(
        options.lanes if options.deployable else None, tuple(options.managers), site
    )
    limit = deployment.lane_limit(fabric)
    if options.export and limit and limit[0] < (options.lanes or 0):
        raise InputError(
            f"{context.place('lanes')}: {limit[1]} allows only {limit[0]}. Ask for no more."
        )
    return deployment
