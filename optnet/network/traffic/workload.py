"""Traffic as a campaign names it. It is defined on ranks, so it can be laid on any fabric."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np

from optnet.compiled import Array
from optnet.errors import located
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.network.traffic.allocations import read_jobs
from optnet.network.traffic.forms import Given, as_demand, as_matrix, on_hosts, simulated
from optnet.network.traffic.loading import load_phases, read_traffic, read_unplaced, unplaced_phases
from optnet.network.traffic.matrix import Matrix
from optnet.network.traffic.model import USUAL_UNITS, Trace, Traffic, Units
from optnet.network.traffic.phases import Phases
from optnet.network.traffic.placement import place_ranks
from optnet.network.traffic.schedule import Schedule


class Workload:
    """It keeps its traffic for as long as the hosts stay the same, and takes that to workers."""

    def __init__(
        self, name: str, mapping: str = "linear", folder: Path = Path(), allocations: str = ""
    ) -> None:
        """With `allocations`, a file of jobs, each job runs the collective on its own hosts."""
        self.name, self.mapping, self.folder = name, mapping, folder.resolve()
        self.allocations = allocations
        self._fabric: Fabric | None = None
        self._known: dict[Hashable, Any] = {}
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

    def given_on(self, fabric: Fabric) -> Given:
        def read() -> Given:
            return read_traffic(fabric, self.name, self._hosts_on(fabric), self.folder)

        return self._kept("given", fabric, read)

    def traffic_on(
        self, fabric: Fabric, units: Units = USUAL_UNITS, has_load: bool = False
    ) -> Traffic:
        def convert() -> Traffic:
            with located(self.name):
                return simulated(given, fabric, units, has_load)

        given = self.given_on(fabric)
        return self._kept((units, has_load), fabric, convert)

    def demand_on(self, fabric: Fabric) -> Array:
        """[destination, source switch], scaled so that uniform traffic counts host pairs."""
        return self._kept("demand", fabric, lambda: as_demand(self.given_on(fabric), fabric))

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        return self._kept(flit_bytes, fabric, lambda: as_matrix(self.given_on(fabric), flit_bytes))

    def unplaced(self, fabric: Fabric, ranks: int) -> tuple[Matrix | Trace | Schedule | None, int]:
        """See `read_unplaced`."""
        is_file = (self.folder / self.name).is_file()
        arguments = fabric, self.name, ranks, self.folder
        return self._kept(("unplaced", is_file or ranks), fabric, lambda: read_unplaced(*arguments))

    def unplaced_matrix(self, fabric: Fabric, ranks: int, flit_bytes: int) -> Matrix:
        def make() -> Matrix:
            given: Given | None = self.unplaced(fabric, ranks)[0]
            if given is None:
                hosts = np.arange(ranks) % fabric.host_count
                given = read_traffic(fabric, self.name, hosts, self.folder)
            return as_matrix(given, flit_bytes)

        return self._kept(("matrix", ranks, flit_bytes), fabric, make)

    def unplaced_phases(self, fabric: Fabric, ranks: int) -> Phases:
        arguments = fabric, self.name, ranks, self.folder
        return self._kept(("phases", ranks), fabric, lambda: unplaced_phases(*arguments))

    def _hosts_on(self, fabric: Fabric) -> Array:
        return place_ranks(fabric, self.mapping, self.folder)

    def jobs_on(self, fabric: Fabric) -> dict[str, Array]:
        if not self.allocations:
            return {}
        return self._kept("jobs", fabric, lambda: read_jobs(self.folder / self.allocations, fabric))

    def phases_on(self, fabric: Fabric) -> Phases:
        return self._kept("phases", fabric, lambda: self._phases(fabric, None, 0))

    def draw_phases(self, fabric: Fabric, rng: np.random.Generator, flows: int) -> Phases:
        """Where the phases are a sample, another one, of about that many flows."""
        usual = self.phases_on(fabric)
        return self._phases(fabric, rng, flows) if usual.is_sample else usual

    def _phases(self, fabric: Fabric, rng: np.random.Generator | None, flows: int) -> Phases:
        jobs = list(self.jobs_on(fabric).values()) if self.allocations else None
        return load_phases(fabric, self.name, self._hosts_on(fabric), self.folder, jobs, rng, flows)

    def _kept(self, key: Hashable, fabric: Fabric, make: Callable[[], Any]) -> Any:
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


class PlacedWorkload(Workload):
    """With its ranks where a design puts them. Only the workload that it stems from reads files."""

    def __init__(self, workload: Workload, hosts: Array) -> None:
        super().__init__(workload.name, folder=workload.folder)
        self._workload, self._hosts = workload, hosts

    def given_on(self, fabric: Fabric) -> Given:
        given, ranks = self._workload.unplaced(fabric, len(self._hosts))
        if given is None or ranks > len(self._hosts):
            return super().given_on(fabric)
        return on_hosts(given, self._hosts)

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        matrix = self._workload.unplaced_matrix(fabric, len(self._hosts), flit_bytes)
        return Matrix(self._hosts[matrix.source], self._hosts[matrix.destination], matrix.weight)

    def phases_on(self, fabric: Fabric) -> Phases:
        phases = self._workload.unplaced_phases(fabric, len(self._hosts))
        hosts = self._hosts.astype(phases.source.dtype)
        return phases._replace(source=hosts[phases.source], destination=hosts[phases.destination])

    def _hosts_on(self, fabric: Fabric) -> Array:
        return self._hosts
