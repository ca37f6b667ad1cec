"""The problem `added-cables`: a genome lists the cables to add, and the fabric is routed afresh."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, combinations_with_replacement
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csgraph

from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.designs.usual import balanced_design
from optnet.helpers.arrays import occurrence, whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import JsonFields, Output
from optnet.helpers.quantities import counted
from optnet.network.fabric import MAX_PORT, Fabric
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.findings import Findings
from optnet.routing.levels import is_cluster, switch_levels
from optnet.searches.space import Genome
from optnet.store.folders import Draft

ADDED = "added.csv"
MAX_SWITCHES = 2048
MOST_CABLES = 256


class CableOptions(TrafficOptions):
    """The [problem] table of `added-cables`."""

    cables: int = Field(default=1, ge=0, le=MOST_CABLES)
    ports: int | None = Field(default=None, ge=1, le=MAX_PORT)  # of a switch
    among: str | None = None  # the fabric as it was, whose lost cables are the only candidates


class CablesToAdd(Output):
    """The new cables of the best design."""

    kind: Literal["added-cables"] = "added-cables"
    cables: list[tuple[str, int, str, int]]  # switch, port, switch, port

    @property
    def names(self) -> list[str]:
        """Each cable in words."""
        return ["{} port {} -> {} port {}".format(*cable) for cable in self.cables]

    def lines(self, folder: Path) -> list[str]:
        return [f"Add {name}" for name in self.names] or ["No new cable helps."]


class AddedCables(CampaignProblem):
    """Searches where a few new cables help most. A genome is the sorted numbers of candidates.

    A candidate is a pair of switches. It may be taken as often as both have ports for it.
    """

    figures = ("lanes", "max-load", "stretch")
    output_files = (ADDED,)

    def __init__(self, options: CableOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        with located(context.place("fabric")):
            fabric = self.fabric
            if options.cables and fabric.switch_count > MAX_SWITCHES:
                raise InputError(f"the search has a limit of {MAX_SWITCHES:,} switches. Use fewer.")
        self.adds_cables_without_lengths = options.cables > 0
        self._is_free = ~fabric.is_cabled
        self._is_free[:, 0] = False
        self._is_free[:, (options.ports or fabric.highest_port) + 1 :] = False
        self._lost: Array | None = None  # the lost cables, if those are the only candidates
        if options.among is not None:
            with located(context.place("among")):
                self._lost = _lost_cables(fabric, load_fabric(options.among, context.folder))
            self.pairs = self._lost[:, ::2]
        elif options.cables:
            self.pairs = _pairs_with_free_ports(fabric, self._is_free)
        else:
            self.pairs = np.empty((0, 2), int)
        self._start = self._choose_cables([], np.random.default_rng(0))
        if len(self._start) < options.cables:
            remedy = "the ports of a switch" if self._lost is None else "a fuller fabric"
            raise InputError(
                f"{context.place('cables')}: there is room for "
                f"{counted(len(self._start), 'cable')}. Give {remedy}, if there should be more."
            )

    @property
    def design_count(self) -> int:
        """An upper bound on the number of designs."""
        repeats = self.options.cables - 1 if self._lost is None else 0
        return math.comb(max(0, len(self.pairs) + repeats), self.options.cables)

    def _fits(self, chosen: Array | list[int]) -> bool:
        """Whether all the chosen candidates can be laid together."""
        if self._lost is not None:
            return len(set(chosen)) == len(chosen)
        return bool((self._ports_left(chosen) >= 0).all())

    def _ports_left(self, chosen: Array | list[int]) -> Array:
        """[switch] -> its free ports after the chosen candidates are laid."""
        taken = np.bincount(self.pairs[chosen].ravel(), minlength=len(self._is_free))
        return self._is_free.sum(axis=1) - taken

    def _choose_cables(self, wished: list[int], rng: np.random.Generator) -> Genome:
        """Make a genome of as many `wished` candidates as fit, and fill it up with random ones.

        It is too short if the ports run out.
        """
        chosen: list[int] = []
        for candidate in wished:
            if len(chosen) < self.options.cables and self._fits([*chosen, candidate]):
                chosen.append(candidate)
        while len(chosen) < self.options.cables:
            if self._lost is None:
                is_open = (self._ports_left(chosen)[self.pairs] > 0).all(axis=1)
            else:
                is_open = ~np.isin(np.arange(len(self.pairs)), chosen)
            if not is_open.any():
                break
            chosen.append(int(rng.choice(np.flatnonzero(is_open))))
        return np.sort(np.array(chosen, np.int32))

    def _start_if_short(self, genome: Genome) -> Genome:
        """Return `genome`, or the start if the ports ran out before it had all its cables."""
        return genome if len(genome) == len(self._start) else self._start.copy()

    def validated_genome(self, genome: Any) -> Genome:
        chosen = whole_numbers(genome, "a genome", self._start.shape, np.int32, len(self.pairs) - 1)
        if not self._fits(chosen):
            raise InputError("a genome takes a port twice. Start from sample.")
        return np.sort(chosen)

    def cables_of(self, genome: Genome) -> Array:
        """The cables that `genome` adds, as rows of switch, port, switch, port."""
        if self._lost is not None:
            return self._lost[genome]
        switches = self.pairs[genome].ravel()
        free_first = np.argsort(~self._is_free[switches], axis=1, kind="stable")
        ports = free_first[np.arange(len(switches)), occurrence(switches)]
        return np.column_stack([switches, ports]).reshape(-1, 4)

    def decode(self, genome: Genome) -> Design:
        return balanced_design(
            self.fabric.with_links(np.vstack([self.fabric.links, self.cables_of(genome)]))
        )

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {"no new cable": lambda: balanced_design(self.fabric)}

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._start_if_short(self._choose_cables([], rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Move one cable: anywhere, or only at one end."""
        if not len(genome):
            return genome.copy()
        *kept, moved = rng.permutation(genome).tolist()
        sharing = np.flatnonzero((self.pairs == rng.choice(self.pairs[moved])).any(axis=1))
        near = int(rng.choice(sharing))
        if rng.random() < 0.5:
            kept.append(near)
        return self._start_if_short(self._choose_cables(kept, rng))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return self._start_if_short(
            self._choose_cables(rng.permutation(np.union1d(mother, father)).tolist(), rng)
        )

    def every_genome(self) -> Iterator[Genome]:
        choose = combinations_with_replacement if self._lost is None else combinations
        every = (
            np.array(one, np.int32) for one in choose(range(len(self.pairs)), self.options.cables)
        )
        return filter(self._fits, every)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        names = self.fabric.switch_names
        before = set(map(tuple, self.fabric.links.tolist()))
        added = (link for link in design.fabric.links.tolist() if tuple(link) not in before)
        rows = [(names[a], at, names[b], to) for a, at, b, to in added]
        if rows:
            write_csv(draft / ADDED, ("switch", "port", "to", "to_port"), rows)
        return [CablesToAdd(cables=rows)]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        cables = findings.output(CablesToAdd)
        return [JsonFields(values={"added": cables.names if cables else []})]


def _pairs_with_free_ports(fabric: Fabric, is_free: Array) -> Array:
    """The pairs of switches that a new cable may join.

    A tree keeps its shape: a new cable joins two levels within a pod, or within a plane.
    """
    switches = np.flatnonzero(is_free.any(axis=1))
    pairs = switches[np.column_stack(np.triu_indices(len(switches), 1))]
    if not is_cluster(fabric):
        return pairs
    levels = switch_levels(fabric)
    fits = np.zeros(len(pairs), bool)
    for lower in range(levels.max()):
        layer = np.flatnonzero((levels == lower) | (levels == lower + 1))
        part = -1 - np.arange(fabric.switch_count)
        part[layer] = csgraph.connected_components(fabric.adjacency[layer][:, layer])[1]
        fits |= np.ptp(part[pairs], axis=1) == 0
    is_level = np.ptp(levels[pairs], axis=1) == 0
    has_level_links = np.ptp(levels[fabric.links[:, ::2]], axis=1) == 0  # as in a dragonfly+
    on_their_level = np.isin(levels[pairs[:, 0]], levels[fabric.links[has_level_links, 0]])
    return pairs[np.where(is_level, on_their_level, fits)]


def _lost_cables(fabric: Fabric, whole: Fabric) -> Array:
    """The links of `whole` whose ports are both free in `fabric`. Switches are matched by GUID."""
    numbers = {guid: n for n, guid in enumerate(fabric.switch_addresses["node_guid"].tolist())}
    switch = np.array(
        [numbers.get(guid, -1) for guid in whole.switch_addresses["node_guid"].tolist()]
    )
    links = whole.links.copy()
    links[:, ::2] = switch[links[:, ::2]]
    is_lost = (links[:, ::2] >= 0) & ~fabric.is_cabled[links[:, ::2], links[:, 1::2]]
    return links[is_lost.all(axis=1)]


ADDED_CABLES = ProblemKind(
    CableOptions, ("max-load", "stretch"), AddedCables, outputs=(CablesToAdd,), title="New cables"
)
