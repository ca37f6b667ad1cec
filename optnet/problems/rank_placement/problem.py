"""The problem `rank-placement`, as the drivers and the evaluator see it.

A genome is the slot of each rank. Each host, in order, has `ranks_per_host` slots.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from optnet.designs.design import Design
from optnet.designs.routings import design_for, parsed
from optnet.designs.usual import usual_design
from optnet.evaluators.builtin import HOP_BYTES, SLOWDOWN
from optnet.evaluators.goal import Goal
from optnet.helpers.arrays import occurrence, whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.outputs import JsonFields, Output
from optnet.helpers.user_code.registry import Plugins
from optnet.network.fabric import Fabric
from optnet.network.nodes import links_with_adapters, nodes_of
from optnet.problems.campaign_problem import (
    CampaignProblem,
    PlacesRanks,
    ProblemKind,
    TrafficOptions,
)
from optnet.problems.context import ProblemContext
from optnet.problems.findings import Findings
from optnet.problems.rank_placement.bisection import bisected
from optnet.problems.rank_placement.improving import PlacementImprover
from optnet.problems.rank_placement.job_files import check_cores, given_hosts, write_placement
from optnet.problems.rank_placement.load_costs import RankFlows, flows_of
from optnet.problems.rank_placement.on_nodes import NodePlacer
from optnet.problems.rank_placement.outputs import MAPPING, RANKFILE, SLURM_HOSTFILE, PlacementFiles
from optnet.problems.rank_placement.sites import hop_bound, host_sites, partners_of, switch_sites
from optnet.routing.base import RoutingAbility
from optnet.searches.space import Genome, Model, Step
from optnet.store.folders import Draft
from optnet.traffic.model import MAX_RANKS, Matrix
from optnet.traffic.phases import thinned
from optnet.traffic.workload import Workload

MAX_SLOTS = 2**20
MAX_PAIRS = 5_000_000
MOST_LOADS = 2_000_000  # phases x channels
WORK_PER_EFFORT = 1e8
# Past this work, times the ranks squared, a second step gains more than a longer one.
ENOUGH_WORK = 1e5
LARGEST_MODEL = 20_000  # pairs of ranks x pairs of slots
FREED_RANKS = 6
WHOLE_NODE_MOVES = 0.7
RANDOM_BASELINES = 8
QUICK_TABLE = 2_000_000  # entries, past which the baselines' loads would take seconds


class PlacementOptions(TrafficOptions):
    """The [problem] table of `rank-placement`."""

    places_ranks: ClassVar[bool] = True
    traffic: str
    routing: str | None = None
    hosts: str | None = None
    ranks_per_host: int = Field(default=1, ge=1, le=1024)
    ranks: int | None = Field(default=None, ge=2, le=MAX_RANKS)
    cores: int | None = Field(default=None, ge=1, le=2**16)  # of a node, for the rankfile
    effort: float = Field(default=1, gt=0, le=10**6)


class PlacementProblem(CampaignProblem, PlacesRanks):
    """Searches which host each rank of a job runs on.

    The fabric and its routing stay as they are.
    """

    output_files = (MAPPING, RANKFILE, SLURM_HOSTFILE)
    can_improve = improves_in_threads = True

    def __init__(self, options: PlacementOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        self._first_goal = context.goals[0]
        self._units = context.settings.units
        assert context.workload is not None
        self._workload = next(iter(self._first_goal.workloads), context.workload)
        if self._workload.mapping != "linear":
            raise InputError(f"{context.place('mapping')}: the search chooses that. Remove it.")
        with located(context.place("fabric")):
            fabric = self.fabric
        with located(context.place("hosts")):
            self._given_hosts = given_hosts(fabric, options.hosts, context.folder)
            if len(self._given_hosts) * options.ranks_per_host > MAX_SLOTS:
                raise InputError(f"more than the limit of {MAX_SLOTS:,} slots. Give fewer hosts.")
        if options.cores:
            with located(context.place("cores")):
                check_cores(fabric, self._given_hosts, options.ranks_per_host, options.cores)
        self.slot_hosts = np.sort(self._given_hosts).repeat(options.ranks_per_host)
        with located(context.place("traffic")):
            self.ranks = self._count_ranks()
            self._matrix = self._matrix_of(self._workload)
        with located(context.place("routing")):
            given = context.settings.model_dump(exclude_defaults=True)
            self.network = _checked_network(fabric, options.routing, context).yielding_to(given)
        self.tolerates_loop = bool(self.network.cycle)
        self.example_routing = routing = self.network.routing
        self._tables = self.network.tables if routing.can(RoutingAbility.TABLES) else None
        self._node_placer: NodePlacer | None = None
        if nodes_of(fabric).usual_size > 1:
            self._node_placer = NodePlacer(
                fabric, self.slot_hosts, self._route_lengths, self._matrix, self.ranks
            )
        shows_load = fabric.host_count * fabric.switch_count <= QUICK_TABLE
        self.figures = ("hop-bytes", "max-load") if shows_load else ("hop-bytes",)

    def _count_ranks(self) -> int:
        """The number of ranks: the traffic's own, or those asked for, or one for each slot.

        It is refused if they do not fit on the hosts.
        """
        slots, asked = len(self.slot_hosts), self.options.ranks
        ranks = self._workload.between_ranks(1).own_ranks(self.fabric, asked or slots) or asked
        ranks = ranks or min(slots, MAX_RANKS)
        if asked and asked < ranks:
            raise InputError(f"it has {ranks:,} ranks, not {asked:,}. Leave the ranks out.")
        ranks = asked or ranks
        if ranks > slots:
            needed = -(-ranks // len(self._given_hosts))
            raise InputError(
                f"{ranks:,} ranks do not fit on {len(self._given_hosts):,} hosts. Give more hosts, "
                f"or {needed} ranks per host."
            )
        return ranks

    def _matrix_of(self, workload: Workload) -> Matrix:
        """The traffic between the ranks, as a matrix. Traffic that cannot be placed is refused.

        Where it depends on the nodes, as NCCL's does, it is that of ranks that fill them in turn.
        That only guides the search: each placement is measured under the traffic that it causes.
        """
        if workload.is_pattern and self.options.ranks_per_host > 1:
            raise InputError("a pattern needs a host for each rank. Use a matrix or a trace.")
        nodes, hosts = nodes_of(self.fabric), self.slot_hosts
        by_nodes = hosts[np.lexsort((nodes.place_in_node[hosts], nodes.of_host[hosts]))]
        between_ranks = workload.between_ranks(self.ranks).as_if_on(
            self.fabric, by_nodes[: self.ranks]
        )
        matrix = between_ranks.matrix_on(self.fabric, self._units.flit_bytes)
        if len(matrix.source) > MAX_PAIRS:
            raise InputError(
                f"more than the limit of {MAX_PAIRS:,} pairs of ranks talk. Leave out the lightest."
            )
        if (matrix.source == matrix.destination).all():
            raise InputError("no rank sends to another. Give other traffic.")
        return matrix

    def placing(self, workload: Workload) -> Workload:
        return workload.placed(self.slot_hosts[self._linear_placement()])

    def prepare(self) -> None:
        """Run the shortest of improving steps, so that its code is compiled before workers
        start."""
        rng = np.random.default_rng(0)
        replace(self._improver, work=1).improved(self._linear_placement(), True, math.inf, rng)

    @cached_property
    def _improver(self) -> PlacementImprover:
        """The compiled search, set up for this job."""
        per_host = self.options.ranks_per_host
        hosts = self.slot_hosts[::per_host]
        flows = self._flows_to_balance()
        host_switches = self.fabric.host_switch[hosts]
        return PlacementImprover(
            self._tables,
            self.slot_hosts,
            partners_of(self._matrix, self.ranks),
            switch_sites(self._route_lengths, host_switches, hosts, per_host),
            host_sites(host_switches, per_host) if per_host > 1 and flows is None else None,
            flows,
            min(self.options.effort * WORK_PER_EFFORT, ENOUGH_WORK * self.ranks**2),
        )

    @cached_property
    def _route_lengths(self) -> Array:
        """[destination host, switch] -> the links on that route. Without tables, on the shortest.

        The mean over several paths is rounded down, so that bounds drawn from it still hold.
        """
        if self._tables is None:
            return self.fabric.distances[self.fabric.host_switch]
        return self._tables.route_lengths.astype(np.int16, copy=False)

    def _flows_to_balance(self) -> RankFlows | None:
        """The flows whose link loads the compiled search lowers, or None if only hops count.

        For the slowdown they are those of some of the collective's phases.
        """
        if self._first_goal.measures(HOP_BYTES) or not self._tables:
            return None
        if not self._first_goal.measures(SLOWDOWN):
            return flows_of(self._matrix, 0, self.ranks)
        most = max(1, MOST_LOADS // max(1, len(self.fabric.channels.source)))
        phases = self._workload.between_ranks(self.ranks).phases_on(self.fabric)
        phases = thinned(phases, most, np.random.default_rng(0))
        flows = Matrix(phases.source, phases.destination, np.ones(len(phases.source)))
        return flows_of(flows, np.arange(phases.length).repeat(np.diff(phases.first)), self.ranks)

    def bound_on(self, goal: Goal) -> float | None:
        if self._node_placer or not self._is_own_hop_bytes(goal):
            return None
        switches = np.unique(self.fabric.host_switch[self.slot_hosts])
        shortest = self._route_lengths[np.ix_(self._given_hosts, switches)]
        host_switches = np.searchsorted(switches, self.fabric.host_switch[self._given_hosts])
        least = np.full((len(switches),) * 2, shortest.max())
        for home, row in zip(host_switches, shortest, strict=True):
            np.minimum(least[home], row, out=least[home])
        return hop_bound(
            self._improver.partners, self._improver.switches, np.minimum(least, least.T)
        )

    def _is_own_hop_bytes(self, goal: Goal) -> bool:
        """Whether `goal` is to lower exactly the hop-bytes that this problem's own search
        counts."""
        is_of_ours = goal.minimises(HOP_BYTES) and goal.workloads == (self._workload,)
        # Without rails, only the order of the messages can depend on the placement.
        has_rails = not nodes_of(self.fabric).are_single
        is_fixed = not (has_rails and self._workload.follows_nodes(self.fabric))
        return is_of_ours and is_fixed and self._tables is not None

    def validated_genome(self, genome: Any) -> Genome:
        slots = whole_numbers(genome, "a genome", (self.ranks,), np.int32, len(self.slot_hosts) - 1)
        if len(np.unique(slots)) < self.ranks:
            raise InputError("a genome gives two ranks one slot. Give each its own.")
        return slots.copy()

    def decode(self, genome: Genome) -> Design:
        return Design(None, self.network.routing, self.slot_hosts[genome], self.network.hardware)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        rng = np.random.default_rng(1)
        return {
            "linear": lambda: self.decode(self._linear_placement()),
            "bisection": self._bisection_design,
            "random": lambda: [self.decode(self.sample(rng)) for _ in range(RANDOM_BASELINES)],
        }

    def _bisection_design(self) -> Design:
        """The baseline that recursive bisection finds."""
        hosts = bisected(
            self._matrix, self.slot_hosts[self._linear_placement()], self.fabric.host_switch
        )
        return self.decode(self._canonical(self._slots_on(hosts)))

    def admits(self, design: Design) -> bool:
        if design.placement is None or len(design.placement) != self.ranks:
            return False
        slots, taken = (
            np.bincount(hosts, minlength=self.fabric.host_count)
            for hosts in (self.slot_hosts, design.placement)
        )
        is_routed_alike = design.routing is self.network.routing
        if self._tables and design.routing.can(RoutingAbility.TABLES):
            is_routed_alike = np.array_equal(design.tables.ports, self._tables.ports)
        return is_routed_alike and bool((taken <= slots).all())

    def given_loops(self) -> dict[str, Design]:
        return {self.options.routing: self.network} if self.tolerates_loop else {}

    def _linear_placement(self) -> Genome:
        """The genome that fills each host in turn, in the order in which the hosts were given."""
        return self._slots_on(self._given_hosts.repeat(self.options.ranks_per_host)[: self.ranks])

    def _slots_on(self, hosts: Array) -> Genome:
        """Turn each rank's host into a genome.

        A host's ranks take its slots in order, so that equal designs are one genome.
        """
        return (np.searchsorted(self.slot_hosts, hosts) + occurrence(hosts)).astype(np.int32)

    def _canonical(self, slots: Array) -> Genome:
        """The one genome that stands for `slots`.

        Nodes of several adapters are packed full first.
        """
        slots = self._node_placer.packed(slots) if self._node_placer else slots
        return self._slots_on(self.slot_hosts[slots])

    def starts(self) -> list[Genome]:
        return [self._linear_placement()]

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._canonical(rng.permutation(len(self.slot_hosts))[: self.ranks])

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        if self._node_placer and rng.random() < WHOLE_NODE_MOVES:
            return self._canonical(self._node_placer.with_nodes_swapped(genome, rng))
        return self._canonical(_move_few_ranks(genome, len(self.slot_hosts), rng))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        sites = self._improver.switches
        nearness = sites.distance[sites.of_slot[rng.choice(mother)]][sites.of_slot]
        return self._canonical(_cross_by_region(mother, father, nearness, rng))

    def every_genome(self) -> Iterator[Genome]:
        every = map(np.array, permutations(range(len(self.slot_hosts)), self.ranks))
        for slots in every:
            ordered = self._canonical(slots)
            if (ordered == slots).all():
                yield ordered

    def tie_break(self, genome: Genome) -> float:
        """The traffic that leaves its host."""
        hosts, matrix = self.slot_hosts[genome], self._matrix
        return matrix.weight @ (hosts[matrix.source] != hosts[matrix.destination])

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        if self._node_placer:
            return self._canonical(
                self._node_placer.improved(genome, self._improver.work, step.deadline, rng)
            )
        is_fresh = step.round < 2 or self._improver.is_like_random(genome)
        return self._canonical(self._improver.improved(genome, is_fresh, step.deadline, rng))

    def model(self, rng: np.random.Generator) -> Model | None:
        slots = np.arange(len(self.slot_hosts))
        if len(self._improver.partners.rank) // 2 * len(slots) ** 2 > LARGEST_MODEL:
            return None
        proves = self._first_goal.label if self._is_own_hop_bytes(self._first_goal) else None
        return self._model(self._linear_placement(), np.arange(self.ranks), slots, proves)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Build a model in which two ranks that talk, and a few slots near them, are free."""
        partners, sites = self._improver.partners, self._improver.switches
        entry = rng.integers(len(partners.rank))
        rank = np.searchsorted(partners.first, entry, "right") - 1
        partner = partners.rank[entry]
        far = sites.distance[sites.of_slot[genome[[rank, partner]]]].min(axis=0)[sites.of_slot]
        near = np.argsort(far + 4 * rng.random(len(far)))[:FREED_RANKS]
        offered = np.union1d(near, genome[[rank, partner]])
        return self._model(genome, np.flatnonzero(np.isin(genome, offered)), offered, None)

    def _model(self, slots: Genome, free: Array, offered: Array, proves: str | None) -> Model:
        """Build the model of hop-bytes in which the `free` ranks choose among the `offered`
        slots."""
        from optnet.problems.rank_placement.model import placement_model  # slow to import

        def hops(sources: Array, targets: Array) -> Array:
            """The links that a route crosses, from each of the slots `sources` to the slots
            `targets`."""
            ends = self.slot_hosts[sources], self.slot_hosts[targets]
            between = self._route_lengths[ends[1], self.fabric.host_switch[ends[0]]]
            return links_with_adapters(self.fabric, *ends, between)

        model = placement_model(self._matrix, hops, slots, free, offered, proves)
        return replace(model, read=lambda solver: self._canonical(model.read(solver)))

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        assert design.placement is not None
        return [write_placement(self.fabric, design.placement, draft.path, self.options.cores)]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        return [JsonFields(values={"hop_bytes": findings.figures.get(HOP_BYTES.name)})]


def _move_few_ranks(slots: Array, slot_count: int, rng: np.random.Generator) -> Array:
    """Move a few ranks to random slots, each in exchange for any rank that is there."""
    new = slots.copy()
    for _ in range(rng.geometric(0.5)):
        rank, slot = rng.integers(len(new)), rng.integers(slot_count)
        new[new == slot], new[rank] = new[rank], slot
    return new


def _cross_by_region(
    mother: Array, father: Array, nearness: Array, rng: np.random.Generator
) -> Array:
    """Keep the mother's ranks in one region, and the father's elsewhere if their slots are free.

    `nearness` is [slot], and its lowest values are the region.
    """
    order = np.argsort(nearness[mother] + rng.random(len(mother)))
    from_mother = order[: len(mother) // 2]
    child = father.copy()
    is_free = np.ones(len(nearness), bool)
    is_free[mother[from_mother]] = False
    displaced = np.setdiff1d(np.flatnonzero(~is_free[father]), from_mother)
    child[from_mother] = mother[from_mother]
    vacated = father[from_mother][is_free[father[from_mother]]]
    child[displaced] = rng.permutation(vacated)[: len(displaced)]
    return child


def _checked_network(fabric: Fabric, routing: str | None, context: ProblemContext) -> Design:
    """Route `fabric` with `routing`, or with its usual one, and refuse a routing that is
    unusable."""
    plugins = Plugins(context.folder, context.given)
    network = design_for(fabric, routing, plugins) if routing else usual_design(fabric)
    # Tables in use are placed on as they are: their SLs, if they have any, are not known.
    is_file = (
        routing is not None and (context.folder / parsed(routing, context.folder).text).is_file()
    )
    if fault := network.routing.incompleteness() if is_file else network.fault():
        raise InputError(f"it cannot be used: {network.routing.described(fault)}. Give another.")
    return network


RANK_PLACEMENT = ProblemKind(
    PlacementOptions,
    ("hop-bytes",),
    PlacementProblem,
    "genetic",
    outputs=(PlacementFiles,),
    title="A placement of ranks",
)
