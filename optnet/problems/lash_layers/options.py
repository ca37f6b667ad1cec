"""The keys of `lash-layers`, and the limits of its searches."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.problems.problem import TrafficOptions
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
