"""Traffic as a campaign names it. It is defined on ranks, so it can be laid on any fabric."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np

from optnet.compiled import Array
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.network.traffic.allocations import read_jobs
from optnet.network.traffic.loading import load_phases, load_traffic
from optnet.network.traffic.model import Traffic, demand_of
from optnet.network.traffic.phases import Phases


class Workload:
    """It keeps its traffic for as long as the hosts stay the same, and takes that to workers."""

    def __init__(
        self, name: str, mapping: str = "linear", folder: Path = Path(), allocations: str = ""
    ) -> None:
        """With `allocations`, a file of jobs, each job runs the collective on its own hosts."""
        self.name, self.mapping, self.folder = name, mapping, folder.resolve()
        self.allocations = allocations
        self._fabric: Fabric | None = None
        self._known: dict[str, Any] = {}
        # For `simulate`, which knows nothing of the campaign's folder
        self.settings = {
            key: str(self.folder / text) if (self.folder / text).is_file() else text
            for key, text in (("traffic", name), ("mapping", mapping))
        }

    def __repr__(self) -> str:
        return f"Workload({self.name!r}, {self.mapping!r})"

    @property
    def is_random(self) -> bool:
        """Whether it is a random permutation or mapping that names no seed of its own."""
        return any(self._redrawn(1)[key] != text for key, text in self.settings.items())

    def redrawn(self, seed: int) -> "Workload":
        """That seed's draw of it."""
        if not self.is_random:
            return self
        drawn = self._redrawn(seed)
        return Workload(drawn["traffic"], drawn["mapping"], self.folder, self.allocations)

    def _redrawn(self, seed: int) -> dict[str, str]:
        words = {"traffic": "permutation", "mapping": "random"}
        return {
            key: f"{words[key]}:seed={seed % 10**9}" if text.strip().lower() == words[key] else text
            for key, text in self.settings.items()
        }

    def traffic_on(self, fabric: Fabric) -> Traffic:
        arguments = fabric, self.name, self.mapping, self.folder
        return self._kept("traffic", fabric, lambda: load_traffic(*arguments))

    def demand_on(self, fabric: Fabric) -> Array:
        """[destination, source switch], scaled so that uniform traffic counts host pairs."""
        return self._kept("demand", fabric, lambda: demand_of(self.traffic_on(fabric), fabric))

    def jobs_on(self, fabric: Fabric) -> list[Array] | None:
        if not self.allocations:
            return None
        return self._kept("jobs", fabric, lambda: read_jobs(self.folder / self.allocations, fabric))

    def phases_on(self, fabric: Fabric) -> Phases:
        return self._kept("phases", fabric, lambda: self._phases(fabric, None, 0))

    def draw_phases(self, fabric: Fabric, rng: np.random.Generator, flows: int) -> Phases:
        """Where the phases are a sample, another one, of about that many flows."""
        usual = self.phases_on(fabric)
        return self._phases(fabric, rng, flows) if usual.is_sample else usual

    def _phases(self, fabric: Fabric, rng: np.random.Generator | None, flows: int) -> Phases:
        jobs = self.jobs_on(fabric)
        return load_phases(fabric, self.name, self.mapping, self.folder, jobs, rng, flows)

    def _kept(self, key: str, fabric: Fabric, make: Callable[[], Any]) -> Any:
        last = self._fabric
        if last is not fabric and (last is None or self._hosts_of(last) != self._hosts_of(fabric)):
            self._fabric, self._known = fabric, {}
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _hosts_of(self, fabric: Fabric) -> Hashable:
        """All that traffic depends on. `adv+N` finds unmarked groups from the cables."""
        shape = fabric.layout.grid if isinstance(fabric.layout, TwinTorus) else fabric.layout
        cables = self.name.lower().startswith("adv") and fabric.cabling_digest
        arrays = fabric.first_host, fabric.computes, fabric.host_addresses["port_guid"]
        return shape, cables, fabric.host_names, *(array.tobytes() for array in arrays)
