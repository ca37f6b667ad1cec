"""The options that `optnet plugin` leaves in the folder for the engine."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from optnet.helpers.validation import StrictModel
from optnet.live.layout import OPTIONS
from optnet.network.fabric import Fabric
from optnet.routing.paths import lids_per_host
from optnet.routing.repair.repairer import PLUGIN_EFFORT
from optnet.store.migrations import engine_options
from optnet.traffic.compute_nodes import ComputeNodes

EFFORT_PER_SECOND = 2  # of `seconds`; it leaves a slow core time for the checks


class EngineOptions(StrictModel):
    """The content of the folder's engine.json."""

    lanes: int = 1  # the most to use, with multicast's and the manager's
    paths: int | None = None  # to each host; by default, as many as it has LIDs
    routing: str | None = None  # a name; without one, the engine searches
    seconds: float = 5  # for a search within a sweep
    long_seconds: float = 0  # for a search outside the sweeps
    settle_seconds: float = 0  # without a change of cables, before such a search starts
    allocations: str | None = None
    software: tuple[str, ...] = ()  # whose all-to-alls to tune for; by default, all
    drained: str | None = None  # the absolute path of a file that is read at every sweep
    one_way: bool = False  # the hosts' software never replies on the SL of the request
    compute_nodes: ComputeNodes = ComputeNodes()  # its files are read at every sweep

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Bring options that an earlier release stored up to date."""
        return engine_options(stored)

    @property
    def repair_effort(self) -> float:
        """The effort of a repair within a sweep. It never follows the clock, so repairs repeat."""
        return min(PLUGIN_EFFORT, EFFORT_PER_SECOND * self.seconds)

    def paths_on(self, fabric: Fabric) -> int | None:
        """The paths that were asked for, as far as the hosts have LIDs, or None if none were."""
        return min(self.paths, lids_per_host(fabric)) if self.paths else None

    def lanes_on(self, fabric: Fabric) -> int:
        """The lanes that may be used, as far as the fabric's narrowest link has them."""
        narrowest = fabric.narrowest_channel()
        return min(self.lanes, narrowest[0]) if narrowest else self.lanes


def read_options(folder: Path) -> EngineOptions:
    return EngineOptions.model_validate_json((folder / OPTIONS).read_bytes())
