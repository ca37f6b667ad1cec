"""Traffic as a campaign names it. It is defined on ranks, so it can be laid on any fabric."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.network.spec_grammar import Spec
from optnet.traffic.allocations import RunningJobs, read_jobs
from optnet.traffic.communicator import Communicator
from optnet.traffic.forms import (
    AnyTraffic,
    as_demand,
    as_matrix,
    leaving_nodes,
    on_hosts,
    simulated,
)
from optnet.traffic.loading import (
    FileContents,
    RankPlacement,
    check_enough_hosts,
    file_follows_nodes,
    follows_nodes,
    generate_phases,
    generate_traffic,
    is_counted_whole,
    is_sampled_by_default,
    joins_rails,
    measures_fabric,
    order_of_ranks,
    ranks_taken_by,
    read_phase_file,
    read_traffic_file,
)
from optnet.traffic.model import ALL_EAGER, MAX_RANKS, USUAL_UNITS, Matrix, Traffic, Units
from optnet.traffic.patterns import PatternKind
from optnet.traffic.phases import Phases, affordable_phases, notes_on_sample
from optnet.traffic.placement import place_ranks
from optnet.traffic.registry import kind_named_by, reader_for, traffic_kinds, traffic_spec
from optnet.traffic.schedule import Schedule


class UnusedMapping(NamedTuple):
    """Why a mapping that the user gave plays no part in some traffic."""

    reason: str  # a clause that follows "since", with the mend if there is one
    order: str = ""  # the order of hosts that the ranks take instead, if they take one


def _with_seed(text: str, seed: int) -> str:
    """Add the seed to the spec of a random pattern or mapping, unless it names one already."""
    name, _, options = text.strip().lower().partition(":")
    kind = kind_named_by(text)
    is_drawn = name.strip() == "random" or (kind is not None and "seed" in kind.options)
    if not is_drawn or "seed" in options:
        return text
    return f"{name}:{options},seed={seed % 10**9}".replace(":,", ":")


class Workload:
    """Traffic by name or file, with its mapping, which can be laid on any fabric in any form.

    It keeps what it has built for as long as the fabric's hosts stay the same, and takes that along
    to workers.
    """

    _nodes_may_be_off = False

    def __init__(
        self, name: str, mapping: str = "linear", folder: Path = Path(), allocations: str = ""
    ) -> None:
        """Name the traffic and the mapping of its ranks. Files are looked for in `folder`.

        With `allocations`, a file of jobs, each job runs the collective on its own hosts.
        """
        self.name = name
        self.mapping = mapping
        self.folder = folder.resolve()
        self.allocations = allocations
        self.template = name  # as the campaign wrote it
        self._fabric: Fabric | None = None
        self._cache: dict[Hashable, Any] = {}
        self._file = self.folder / name if (self.folder / name).is_file() else None
        self._rank_count = 0  # This is above 0 only if the ranks are yet to be placed.
        self._between_ranks: dict[int, Workload] = {}
        # These three serve ranks that are yet to be placed.
        self._world: Communicator | None = None
        self._last_on_nodes: Workload | None = None
        self._contents: FileContents = {}
        # Files get their whole paths here, since `simulate` knows nothing of the campaign's folder.
        self.settings = {
            key: str(self.folder / text) if (self.folder / text).is_file() else text
            for key, text in (("traffic", name), ("mapping", mapping))
        }

    def __repr__(self) -> str:
        return f"Workload({self.name!r}, {self.mapping!r})"

    @property
    def is_random(self) -> bool:
        """Whether the traffic or the mapping is drawn at random, and names no seed of its own."""
        return any(self._seeded_settings(1)[key] != text for key, text in self.settings.items())

    def filled(self, parameters: Mapping[str, Any]) -> "Workload":
        """Return the workload with the values put in for any parameters that its texts name.

        A plain workload names none, and so returns itself.
        """
        return self

    def redrawn(self, seed: int) -> "Workload":
        """Return the workload as drawn with that seed, or itself if it is not random."""
        if not self.is_random:
            return self
        drawn = self._seeded_settings(seed)
        return Workload(drawn["traffic"], drawn["mapping"], self.folder, self.allocations)

    def _seeded_settings(self, seed: int) -> dict[str, str]:
        """Return `settings` with the seed added to whichever of traffic and mapping is random."""
        return {key: _with_seed(text, seed) for key, text in self.settings.items()}

    @property
    def _spec(self) -> Spec:
        """The parsed name of a workload that is not a file."""
        return traffic_spec(self.name, self.folder)

    def between_ranks(self, count: int) -> "Workload":
        """Return the same traffic on `count` ranks that are not yet placed on hosts.

        Its sources and destinations are then ranks.
        """
        count = MAX_RANKS if self._file else count  # A file has its own number of ranks.
        if count not in self._between_ranks:
            self._between_ranks[count] = Workload(self.name, folder=self.folder)
            self._between_ranks[count]._rank_count = count
        return self._between_ranks[count]

    def follows_nodes(self, fabric: Fabric) -> bool:
        """Whether the messages between ranks depend on which of them share a node, as NCCL's do."""
        if self._file:
            return file_follows_nodes(self._file, fabric)
        spec = self._spec
        with located(f"traffic '{self.name}'"):
            return follows_nodes(spec, fabric)

    def as_if_on(self, fabric: Fabric, hosts: Array) -> "Workload":
        """Return traffic `between_ranks` as those ranks would send it if they ran on `hosts`.

        Its sources and destinations are still ranks. The last answer is kept, and serves again if
        whole nodes have only changed places.
        """
        if not self.follows_nodes(fabric):
            return self
        world = Communicator.on(fabric, hosts)
        on_nodes = self._last_on_nodes
        if on_nodes is None or on_nodes._world != world:
            on_nodes = Workload(self.name, folder=self.folder)
            on_nodes._rank_count = len(hosts)
            on_nodes._world = world
            on_nodes._contents = self._contents
            self._last_on_nodes = on_nodes
        return on_nodes

    def placed(self, hosts: Array) -> "Workload":
        """Return the same traffic with rank n on the nth of `hosts`, whatever its mapping says."""
        return _PlacedWorkload(self.between_ranks(len(hosts)), hosts)

    @property
    def is_pattern(self) -> bool:
        """Whether it names a synthetic pattern, and not a collective or a file."""
        return not self._file and isinstance(traffic_kinds()[self._spec.family], PatternKind)

    def unused_mapping(self, fabric: Fabric) -> UnusedMapping | None:
        """Say why the traffic does not follow a mapping, or return None if it does."""
        if self.allocations:
            return UnusedMapping("each job runs on its own hosts")
        if self._file:
            if self._is_a_table_that_ignores_the_mapping(fabric):
                return UnusedMapping(f"{self._file.name} gives the same traffic without it")
            return None
        spec = self._spec
        with located(f"traffic '{self.name}'"):
            order = order_of_ranks(spec)
        if order == "mapping":
            return None
        return UnusedMapping(
            f"{spec.family} takes its ranks in the order of {order}. To apply the mapping, write "
            f"{spec.family}:ranks=mapping",
            order,
        )

    def _is_a_table_that_ignores_the_mapping(self, fabric: Fabric) -> bool:
        """Whether the traffic is a CSV file whose flows a mapping leaves where they are, as it does
        if the file names hosts and not ranks."""
        if self._file is None or reader_for(self._file) or self.mapping == "linear":
            return False
        mapped: Any = self.as_given(fabric)
        try:
            unmapped: Any = Workload(self.name, folder=self.folder).as_given(fabric)
        except InputError:  # It has more ranks than there are hosts, so it needs the mapping.
            return False
        has_same_sources = np.array_equal(mapped.source, unmapped.source)
        return has_same_sources and np.array_equal(mapped.destination, unmapped.destination)

    def own_ranks(self, fabric: Fabric, slots: int) -> int | None:
        """Return the number of ranks that the traffic has, or None if it fills any number.

        A file has its own number, and a training job takes as many of the `slots` as fit its shape.
        """
        if self._file:
            return self._read(fabric, ALL_EAGER)[1]
        return ranks_taken_by(self._spec, fabric, slots)

    def as_given(
        self, fabric: Fabric, units: Units = ALL_EAGER, may_sample: bool = True
    ) -> AnyTraffic:
        """Return the traffic on the fabric's hosts, in the form in which it was given.

        That is a pattern, a matrix, a trace or a schedule. The units say which messages wait for
        their receivers. If it `may_sample`, a very long all-to-all gets only some of its phases.
        """
        return self._read(fabric, units, may_sample)[0]

    def _read(
        self, fabric: Fabric, units: Units, may_sample: bool = True
    ) -> tuple[AnyTraffic, int]:
        """Read or generate the traffic once. Return it with a file's number of ranks, or 0."""

        def read() -> tuple[AnyTraffic, int]:
            """Read the file, or generate the named traffic. Return it with its rank count."""
            if self._file:
                contents = self._contents if self._rank_count else {}
                ranks = self._placement(fabric)
                return read_traffic_file(fabric, self._file, ranks, units, contents)
            return self._generate(generate_traffic, fabric, units, may_sample), 0

        return self._cached(("given", units, may_sample), fabric, read)

    def _generate(self, generate: Callable[..., Any], fabric: Fabric, *others: Any) -> Any:
        """Return `generate(spec, fabric, placement, *others)`, with the traffic named in errors."""
        ranks = self._placement(fabric)
        spec = self._spec
        with located(f"traffic '{self.name}'"):
            return generate(spec, fabric, ranks, *others)

    def traffic_on(
        self, fabric: Fabric, units: Units = USUAL_UNITS, has_load: bool = False
    ) -> Traffic:
        """Return the pattern or the trace that the simulator runs on this fabric.

        An application's profile becomes a pattern if the simulation `has_load`, and otherwise a
        trace.
        """

        def convert() -> Traffic:
            """Convert the given traffic for the simulator, with its name in any error."""
            with located("" if isinstance(given, Schedule) and given.lacks_a_rate else self.name):
                return simulated(given, fabric, units, has_load)

        # A sample of phases will do for counting, but its time is not the collective's.
        given = self.as_given(fabric, units, may_sample=not self._is_sampled_by_default(fabric))
        return self._cached((units, has_load), fabric, convert)

    def notes_on_counting(self, figure: str, fabric: Fabric) -> list[str]:
        """Return a note for the user if `figure` counts only a sample of the traffic's phases."""
        if not self._is_sampled_by_default(fabric) or is_counted_whole(self._spec, fabric):
            return []
        ranks = int(fabric.computes.sum())
        return notes_on_sample(figure, affordable_phases(ranks), ranks)

    def _is_sampled_by_default(self, fabric: Fabric) -> bool:
        """Whether the traffic is an all-to-all with too many phases to count on this fabric."""
        return not self._file and is_sampled_by_default(self._spec, fabric)

    def demand_on(self, fabric: Fabric) -> Array:
        """Return the traffic as an array by [destination host, source switch].

        It is scaled so that under uniform traffic each pair of hosts counts 1.
        """
        return self._cached("demand", fabric, lambda: as_demand(self.as_given(fabric), fabric))

    def offered_on(self, fabric: Fabric) -> Array:
        """Return what `demand_on` does, but for the pattern that is simulated at a load of 1."""
        pattern = self.traffic_on(fabric, ALL_EAGER, has_load=True)
        return self._cached("offered", fabric, lambda: as_demand(pattern, fabric))

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        """Return how much each host sends to each, with every pair listed once."""
        units = ALL_EAGER._replace(flit_bytes=flit_bytes)
        return self._cached(
            flit_bytes, fabric, lambda: as_matrix(self.as_given(fabric, units), flit_bytes)
        )

    def _placement(self, fabric: Fabric) -> RankPlacement:
        """Return where the ranks run on this fabric, by the mapping and any list of jobs."""
        if self._rank_count:
            return RankPlacement(np.arange(self._rank_count), are_placed=False, world=self._world)
        jobs = list(self.jobs_on(fabric).values()) if self.allocations else None
        hosts = place_ranks(fabric, self.mapping, self.folder)
        return RankPlacement(hosts, are_placed=True, jobs=jobs, is_linear=self.mapping == "linear")

    def jobs_on(self, fabric: Fabric) -> dict[str, Array]:
        """Return the hosts of each job in `allocations`, by the job's name."""
        return self._jobs(fabric).hosts

    def notes_on(self, fabric: Fabric) -> list[str]:
        """Return the remarks for the user that reading `allocations` gave rise to."""
        return self._jobs(fabric).notes

    def _jobs(self, fabric: Fabric) -> RunningJobs:
        """Read the file `allocations` once. Without one there are no jobs."""

        def read() -> RunningJobs:
            """Read the jobs, each split by rail unless the collective joins the rails."""
            by_rail = True
            if not self._file:
                spec = self._spec
                with located(f"traffic '{self.name}'"):
                    by_rail = not joins_rails(spec, fabric)
            return read_jobs(
                self.folder / self.allocations, fabric, by_rail, self._nodes_may_be_off
            )

        return self._cached("jobs", fabric, read) if self.allocations else RunningJobs({}, [])

    def phases_on(self, fabric: Fabric) -> Phases:
        """Return the collective as phases of flows between hosts, or a sample if it is long."""

        def make() -> Phases:
            """Read the phases from the file, or generate those of the named collective."""
            if self._file:
                return read_phase_file(fabric, self._file, self._placement(fabric))
            return self._generate(generate_phases, fabric)

        return self._cached(
            "phases", fabric, lambda: self._without_flows_inside_nodes(make(), fabric)
        )

    def _without_flows_inside_nodes(self, phases: Phases, fabric: Fabric) -> Phases:
        """Drop the flows that stay inside a node, since they do not use the network.

        All are kept if the collective measures the fabric, or if the ranks are not yet placed.
        """
        keeps_all = not self._file and measures_fabric(self._spec)
        return phases if keeps_all or self._rank_count else leaving_nodes(phases, fabric)

    def draw_phases(self, fabric: Fabric, rng: np.random.Generator, flows: int) -> Phases:
        """Return a new random sample of the phases, with about that many flows.

        If `phases_on` gives all the phases, and no sample, return those.
        """
        usual = self.phases_on(fabric)
        if not usual.is_sample:
            return usual
        return self._without_flows_inside_nodes(
            self._generate(generate_phases, fabric, rng, flows), fabric
        )

    def _cached(self, key: Hashable, fabric: Fabric, make: Callable[[], Any]) -> Any:
        """Return the value kept under `key`, and `make` it first if need be.

        All kept values are dropped when a fabric comes that would get other traffic.
        """
        last = self._fabric
        if last is not fabric and (
            last is None or self._cache_identity(last) != self._cache_identity(fabric)
        ):
            self._fabric = fabric
            self._cache = {}
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def _cache_identity(self, fabric: Fabric) -> Hashable:
        """Return all that the traffic depends on in a fabric. Equal values mean equal traffic."""
        shape = fabric.layout.grid if isinstance(fabric.layout, TwinTorus) else fabric.layout
        kind = kind_named_by(self.name)
        follows_cables = isinstance(kind, PatternKind) and kind.follows_cables
        cables = fabric.cabling_digest if follows_cables else None
        arrays = fabric.first_host, fabric.computes, fabric.host_addresses["port_guid"]
        return shape, cables, fabric.host_names, *(array.tobytes() for array in arrays)


class LiveJobs(Workload):
    """A workload of the jobs on a running subnet, where a listed node may be rebooting."""

    _nodes_may_be_off = True


class _PlacedWorkload(Workload):
    """A workload whose ranks lie on given hosts.

    The ranks are placed last, so that all placements share what has been read, and what has been
    generated unless that follows the nodes.
    """

    def __init__(self, unplaced: Workload, hosts: Array) -> None:
        super().__init__(unplaced.name, folder=unplaced.folder)
        self._unplaced = unplaced
        self._hosts = hosts

    def as_given(
        self, fabric: Fabric, units: Units = ALL_EAGER, may_sample: bool = True
    ) -> AnyTraffic:
        if self.is_pattern:
            return super().as_given(fabric)
        return self._on_hosts(self._between_its_ranks(fabric).as_given(fabric, units, may_sample))

    def matrix_on(self, fabric: Fabric, flit_bytes: int) -> Matrix:
        return self._on_hosts(self._between_its_ranks(fabric).matrix_on(fabric, flit_bytes))

    def phases_on(self, fabric: Fabric) -> Phases:
        return self._without_flows_inside_nodes(
            self._on_hosts(self._between_its_ranks(fabric).phases_on(fabric)), fabric
        )

    def _between_its_ranks(self, fabric: Fabric) -> Workload:
        return self._unplaced.as_if_on(fabric, self._hosts)

    def _on_hosts(self, traffic: Any) -> Any:
        """Return traffic between ranks as traffic between their hosts."""
        last = max(traffic.source.max(initial=0), traffic.destination.max(initial=0))
        check_enough_hosts(self.folder / self.name, int(last) + 1, self._hosts)
        return on_hosts(traffic, self._hosts)

    def _placement(self, fabric: Fabric) -> RankPlacement:
        return RankPlacement(self._hosts, are_placed=True)
