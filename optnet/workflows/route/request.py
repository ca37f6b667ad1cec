"""What `optnet route` is asked for, and the time that it has."""

from dataclasses import dataclass
from typing import Any

from optnet.network.fabric import Fabric
from optnet.opensm.formats import ibdmchk

COLLECTIVES, MAX_LOAD = "collectives", "max-load"
# Steps are sized by counted work, not by the clock, so that a seed repeats its result. This is
# the work that a slow core does in a second while the search's state fits its cache.
WORK_PER_SECOND = 4e7
CACHED_ENTRIES = 250_000
# Seconds that are kept back for the last checks and the export
CLOSING_SECONDS = 0.7
CLOSING_SECONDS_PER_ENTRY = 1.5e-6
CLOSING_SECONDS_PER_PAIR = 6e-7
MANY_HOSTS = 1000
LEAST_GAIN = 0.01  # for which tables in use are worth replacing
SHIFT = {"name": "slowdown", "label": "shift", "traffic": "shift:rails=no"}
BASE_SHIFT = SHIFT | {"label": "base shift", "stripe": False}


@dataclass(frozen=True)
class RouteRequest:
    fabric: str
    lanes: int | None = None
    seconds: float = 60
    traffic: str | None = None
    mapping: str = "linear"
    seed: int = 1
    previous: str | None = None
    goal: str | None = None
    allocations: str | None = None
    baselines: tuple[str, ...] = ()
    command: str = ""
    managers: tuple[str, ...] = ()
    site: str | None = None
    exports: bool = True
    minimal: bool = False
    compute_nodes: str | None = None
    paths: int | None = None
    replace_adaptive: bool = False

    def search_seconds(self, fabric: Fabric) -> float:
        lids = fabric.host_count * (self.paths or 1)
        entries = (fabric.host_count + 3 * lids) / 4 * fabric.switch_count
        closing = CLOSING_SECONDS + CLOSING_SECONDS_PER_ENTRY * entries
        if self.exports and MANY_HOSTS < lids <= ibdmchk.MAX_HOSTS:  # its files have a line a pair
            closing += CLOSING_SECONDS_PER_PAIR * lids**2
        return max(self.seconds - closing, self.seconds / 2)

    def campaign(self, jobs: int) -> dict[str, Any]:
        """The tables that do not depend on the goal."""
        problem: dict[str, Any] = {
            "fabric": self.fabric,
            "mapping": self.mapping,
            "previous": self.previous,
            "compute_nodes": self.compute_nodes,
            "paths": self.paths,
        }
        if self.managers or self.site:
            problem |= {"managers": list(self.managers), "site": self.site}
            problem["replace_adaptive"] = self.replace_adaptive
        return {
            "seed": self.seed,
            "problem": {"kind": "lash-layers", **problem},
            # Tabu search always moves on, so a step that came close to a gain is built upon.
            "search": {"driver": "local", "method": "tabu", "kick": 0, "batch": jobs},
            "evaluator": {"against": list(self.baselines), "least_gain": LEAST_GAIN},
        }


def work_in(seconds: float, fabric: Fabric) -> float:
    is_cached = fabric.host_count * fabric.switch_count <= CACHED_ENTRIES
    return seconds * WORK_PER_SECOND / (1 if is_cached else 2)
