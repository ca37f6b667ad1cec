"""What `optnet route` is asked for, and the time that it has."""

from dataclasses import dataclass
from typing import Any

from optnet.network.fabric import Fabric
from optnet.opensm.formats import ibdmchk
from optnet.routing.search.task import WORK_PER_EFFORT
from optnet.traffic.software import AllToAllPattern, patterns_sent_by

# Steps are sized by counted work, not by the clock, so that a seed repeats its result. This is
# the work that a slow core does in a second while the search's state fits its cache.
WORK_PER_SECOND = 4e7
CACHED_ENTRIES = 250_000
# These seconds are kept back for the last checks and the export.
CLOSING_SECONDS = 0.7
CLOSING_SECONDS_PER_ENTRY = 1.5e-6
CLOSING_SECONDS_PER_PAIR = 6e-7
MANY_HOSTS = 1000
LEAST_GAIN = 0.01  # for which tables in use are worth replacing


@dataclass(frozen=True)
class RouteRequest:
    """The arguments and flags of `optnet route`."""

    fabric: str
    lanes: int | None = None
    seconds: float = 60
    traffic: str | None = None
    mapping: str = "linear"
    seed: int = 1
    previous: str | None = None  # --from
    goal: str | None = None
    allocations: str | None = None
    baselines: tuple[str, ...] = ()
    command: str = ""  # as it was typed
    managers: tuple[str, ...] = ()
    site: str | None = None
    minimal: bool = False
    compute_nodes: str | None = None
    paths: int | None = None
    replace_adaptive: bool = False
    drained: str | None = None
    software: tuple[str, ...] = ()
    paths_of_baselines: int = 1  # the most that any has; no flag sets it

    @property
    def patterns(self) -> tuple[AllToAllPattern, ...]:
        """The patterns of all-to-all that the tables are to serve."""
        return patterns_sent_by(self.software)

    def search_seconds(self, fabric: Fabric) -> float:
        """Return the time that is left for the search, once the closing work has its share."""
        lids = fabric.host_count * (self.paths or 1)
        entries = (fabric.host_count + 3 * lids) / 4 * fabric.switch_count
        closing = CLOSING_SECONDS + CLOSING_SECONDS_PER_ENTRY * entries
        if MANY_HOSTS < lids <= ibdmchk.MAX_HOSTS:  # Its files have a line for each pair.
            closing += CLOSING_SECONDS_PER_PAIR * lids**2
        return max(self.seconds - closing, self.seconds / 2)

    def common_tables(self, jobs: int) -> dict[str, Any]:
        """Return those parts of the campaign that do not depend on the goal."""
        problem: dict[str, Any] = {
            "kind": "lash-layers",
            "fabric": self.fabric,
            "mapping": self.mapping,
            "previous": self.previous,
            "compute_nodes": self.compute_nodes,
            "paths": self.paths,
        }
        if self.drained is not None:
            problem["drained"] = self.drained
        if self.managers or self.site:
            problem["managers"] = list(self.managers)
            problem["site"] = self.site
            problem["replace_adaptive"] = self.replace_adaptive
        return {
            "seed": self.seed,
            "problem": problem,
            # Tabu search always moves on, so a step that came close to a gain is built upon.
            "search": {"driver": "local", "method": "tabu", "kick": 0, "batch": jobs},
            "evaluator": {"against": list(self.baselines), "least_gain": LEAST_GAIN},
        }


def effort_in(seconds: float, fabric: Fabric) -> float:
    """Return the effort that a slow core spends on searching `fabric` in so many seconds."""
    work = seconds * WORK_PER_SECOND
    if fabric.host_count * fabric.switch_count > CACHED_ENTRIES:
        work /= 2
    return work / WORK_PER_EFFORT
