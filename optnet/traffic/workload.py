"""Traffic as a campaign names it. It is defined on ranks, so it can be laid on any fabric."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import located
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.traffic.allocations import Jobs, read_jobs
from optnet.traffic.forms import (
    AnyTraffic,
    as_demand,
    as_matrix,
    leaving_nodes,
    on_hosts,
    simulated,
)
from optnet.traffic.loading import (
    Ranks,
    check_room,
    generated,
    generated_phases,
    goes_by_adapter,
    has_whole_nodes,
    is_sampled_unasked,
    phases_in_file,
    ranks_in_spec,
    read_file,
    traffic_spec,
)
from optnet.traffic.matrix import Matrix
from optnet.traffic.model import ALL_EAGER, MAX_RANKS, USUAL_UNITS, Traffic, Units
from optnet.traffic.patterns import PATTERNS
from optnet.traffic.phases import Phases, affordable_phases, notes_on_sample
from optnet.traffic.placement import place_ranks
from optnet.traffic.schedule import Schedule

_DRAWN = ("permutation", "hotspot", "incast", "random")


class Workload:
    """It keeps its traffic for as long as the hosts stay the same, and takes that to workers."""

    def __init__(
        self, name: str, mapping: str = "linear", folder: Path = Path(), allocations: str = ""
    ) -> None:
        """With `allocations`, a file of jobs, each job runs the collective on its own hosts."""
        self.name, self.mapping, self.folder = name, mapping, folder.resolve()
        self.allocations = allocations
        self.template = name  # as the campaign wrote it
        self._fabric: Fabric | None = None
        self._known: dict[Hashable, Any] = {}
        self._file = self.folder / name if (self.folder / name).is_file() else None
        self._rank_count = 0  # of one whose ranks are yet to be placed
        self._between_ranks: dict[int, Workload] = {}
        # For `simulate`, which knows nothing of the campaign's folder
        self.settings = {
            key: str(self.folder / text) if (self.folder / text).is_file() else text
            for key, text in (("traffic", name), ("mapping", mapping))
        }

    def __repr__(self) -> str:
        return f"Workload({self.name!r}, {self.mapping!r})"

    @property
    def is_random(self) -> bool:
        """Whether it is drawn at random, as hot hosts are too, and names no seed of its own."""
        return any(self._redrawn(1)[key] != text for key, text in self.settings.items())

    def filled(self, parameters: Mapping[str, Any]) -> "Workload":
        """With the values of the parameters that its texts name."""
        return self

    def redrawn(self, seed: int) -> "Workload":
        """That seed's draw of it."""
        if not self.is_random:
            return self
        drawn = self._redrawn(seed)
        return Workload(drawn["traffic"], drawn["mapping"], self.folder, self.allocations)

    def _redrawn(self, seed: int) -> dict[str, str]:
        def seeded(text: str) -> str:
            name, _, options = text.strip().lower().partition(":")
            if name.strip() not in _DRAWN or "seed" in options:
                return text
            return f"{name}:{options},seed={seed % 10**9}".replace(":,", ":")

        return {key: seeded(text) for key, text in self.settings.items()}

    def between_ranks(self, count: int) -> "Workload":
        """The same before placement: its sources and destinations are ranks."""
        count = MAX_RANKS if self._file else count  # a file has its own number
        if count not in self._between_ranks:
            self._between_ranks[count] = Workload(self.name, folder=self.folder)
            self._between_ranks[count]._rank_count = count
        return self._between_ranks[count]

    def placed(self, hosts: Array) -> "Workload":
        """With rank n on the nth of `hosts`, whatever its mapping says."""
        return _PlacedWorkload(self.between_ranks(len(hosts)), hosts)

    @property
    def is_pattern(self) -> bool:
        return not self._file and traffic_spec(self.name, self.folder).family in PATTERNS

    def own_ranks(self, fabric: Fabric, slots: int) -> int | None:
        """Of traffic that does not simply take all that there are."""
        if self._file:
            return self._read(fabric, ALL_EAGER)[1]
        return ranks_in_spec(traffic_spec(self.name, self.folder), fabric, slots)

    def as_given(
        self, fabric: Fabric, units: Units = ALL_EAGER, may_sample: bool = True
    ) -> AnyTraffic:
        """The units say which messages wait for their receivers."""
        return self._read(fabric, units, may_sample)[0]

    def _read(
        self, fabric: Fabric, units: Units, may_sample: bool = True
    ) -> tuple[AnyTraffic, int]:
        def read() -> tuple[AnyTraffic, int]:
            if self._file:
                return read_file(fabric, self._file, self._ranks(fabric), units)
            return self._generate(generated, fabric, units, may_sample), 0

        return self._kept(("given", units, may_sample), fabric, read)

    def _generate(self, generate: Callable[..., Any], fabric: Fabric, *others: Any) -> Any:
        ranks, spec = self._ranks(fabric), traffic_spec(self.name, self.folder)
        with located(f"traffic '{self.name}'"):
            return generate(spec, fabric, ranks, *others)

    def traffic_on(
        self, fabric: Fabric, units: Units = USUAL_UNITS, has_load: bool = False
    ) -> Traffic:
        def convert() -> Traffic:
            with located("" if isinstance(given, Schedule) and given.lacks_a_rate else self.name):
                return simulated(given, fabric, units, has_load)

        # A sample of phases will do for counting, but its time is not the collective's.
        given = self.as_given(fabric, units, may_sample=not self._is_sampled_unasked(fabric))
        return self._kept((units, has_load), fabric, convert)

    def notes_on_counting(self, figure: str, fabric: Fabric) -> list[str]:
        """Say so if a figure that counts its phases takes only a sample of them."""
        if not self._is_sampled_unasked(fabric):
            return []
        ranks = int(fabric.computes.sum())
        return notes_on_sample(figure, affordable_phases(ranks), ranks)

    def _is_sampled_unasked(self, fabric: Fabric) -> bool:
        return not self._file and is_sampled_unasked(traffic_spec(self.name, self.folder), fabric)

    def demand_on(self, fabric: Fabric) -> Array:
        """[destination, source switch], scaled so that uniform traffic counts host pairs."""
        return self._kept("demand", fabric, lambda: as_demand(self.as_given(fabric), fabric))

    def offered_on(self, fabric: Fabric) -> Array:
        """The same, of the pattern that is simulated at an offered load of 1."""
        pattern = self.traffic_on(fabric, ALL_EAGER, has_load=True)
        return self._kept("offered", fabric, lambda: as_demand(pattern, fabric))

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        units = ALL_EAGER._replace(flit_bytes=flit_bytes)
        return self._kept(
            flit_bytes, fabric, lambda: as_matrix(self.as_given(fabric, units), flit_bytes)
        )

    def _ranks(self, fabric: Fabric) -> Ranks:
        if self._rank_count:
            return Ranks(np.arange(self._rank_count), are_placed=False)
        jobs = list(self.jobs_on(fabric).values()) if self.allocations else None
        return Ranks(
            place_ranks(fabric, self.mapping, self.folder), True, jobs, self.mapping == "linear"
        )

    def jobs_on(self, fabric: Fabric) -> dict[str, Array]:
        return self._jobs(fabric).hosts

    def notes_on(self, fabric: Fabric) -> list[str]:
        return self._jobs(fabric).notes

    def _jobs(self, fabric: Fabric) -> Jobs:
        if not self.allocations:
            return Jobs({}, [])
        by_rail = bool(self._file) or not has_whole_nodes(traffic_spec(self.name, self.folder))
        path = self.folder / self.allocations
        return self._kept("jobs", fabric, lambda: read_jobs(path, fabric, by_rail))

    def phases_on(self, fabric: Fabric) -> Phases:
        def make() -> Phases:
            if self._file:
                return phases_in_file(fabric, self._file, self._ranks(fabric))
            return self._generate(generated_phases, fabric)

        return self._kept("phases", fabric, lambda: self._on_the_network(make(), fabric))

    def _on_the_network(self, phases: Phases, fabric: Fabric) -> Phases:
        keeps_all = not self._file and goes_by_adapter(traffic_spec(self.name, self.folder))
        return phases if keeps_all or self._rank_count else leaving_nodes(phases, fabric)

    def draw_phases(self, fabric: Fabric, rng: np.random.Generator, flows: int) -> Phases:
        """Where the phases are a sample, another one, of about that many flows."""
        usual = self.phases_on(fabric)
        if not usual.is_sample:
            return usual
        return self._on_the_network(self._generate(generated_phases, fabric, rng, flows), fabric)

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


class _PlacedWorkload(Workload):
    """Placement comes last, so all placements share what is read or generated."""

    def __init__(self, unplaced: Workload, hosts: Array) -> None:
        super().__init__(unplaced.name, folder=unplaced.folder)
        self._unplaced, self._hosts = unplaced, hosts

    def as_given(
        self, fabric: Fabric, units: Units = ALL_EAGER, may_sample: bool = True
    ) -> AnyTraffic:
        if self.is_pattern:
            return super().as_given(fabric)
        return self._on_hosts(self._unplaced.as_given(fabric, units, may_sample))

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        return self._on_hosts(self._unplaced.matrix_on(fabric, flit_bytes))

    def phases_on(self, fabric: Fabric) -> Phases:
        return self._on_the_network(self._on_hosts(self._unplaced.phases_on(fabric)), fabric)

    def _on_hosts(self, traffic: Any) -> Any:
        last = max(traffic.source.max(initial=0), traffic.destination.max(initial=0))
        check_room(self.folder / self.name, int(last) + 1, self._hosts)
        return on_hosts(traffic, self._hosts)

    def _ranks(self, fabric: Fabric) -> Ranks:
        return Ranks(self._hosts, are_placed=True)
