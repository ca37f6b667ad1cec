"""The problem `cabling`, which searches the links between a fabric's switches.

A genome is the movable links, and then their routes if those were searched. Otherwise the design
gets a quick routing.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

from optnet.designs.design import Design
from optnet.designs.searched import (
    CLOSING_SHARE,
    balanced_demand,
    quickly_searched,
    searched_for_longer,
)
from optnet.designs.usual import usual_design
from optnet.evaluators.builtin import DIAMETER, MEAN_DISTANCE, mean_distance_of
from optnet.evaluators.goal import Goal
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, InvalidDesign, located
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import Output
from optnet.network.fabric import MAX_PORT, Fabric
from optnet.network.layouts import Grid, TwinTorus
from optnet.problems.cabling.bounds import moore_bound
from optnet.problems.cabling.floor import fixed_links, read_positions, with_cable_lengths
from optnet.problems.cabling.outputs import CABLES, Recabling, list_cables
from optnet.problems.cabling.polarity import polarity_sizes, polarity_start
from optnet.problems.cabling.rules import CablingRules
from optnet.problems.cabling.search import COLD, HOT, WARM, GraphSearch, group_orders
from optnet.problems.campaign_problem import (
    CampaignProblem,
    ProblemKind,
    RefinesWinner,
    TrafficOptions,
)
from optnet.problems.context import ProblemContext
from optnet.routing.layering import Layering, checked_genome, pack, unpack
from optnet.routing.search.layers import layering_of
from optnet.routing.search.starts import quick_start
from optnet.routing.tables import MAX_DATA_LANES
from optnet.searches.space import Ability, Genome, Model, Step
from optnet.store.folders import Draft

MOST_SWITCHES = 4096
MOST_TABLE_ENTRIES = 2**24
MOST_LISTED = 10  # switches
MOST_MODELLED = 24  # switches
RANDOM_BASELINES = 3
CONNECTING_TRIES = 50
# This is the work for each unit of effort. A small fabric needs less, by its ports.
ANNEALING_WORK = 1e9
ANNEALING_PER_PORT = 2e6


class CablingOptions(TrafficOptions):
    """The [problem] table of `cabling`."""

    lanes: int = Field(default=1, ge=1, le=MAX_DATA_LANES)
    ports: int | None = Field(default=None, ge=1, le=MAX_PORT)  # of a switch, with its hosts'
    fixed: str | list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(default=[])
    positions: str | None = None
    longest_cable: float | None = Field(default=None, gt=0)
    symmetry: bool = True
    effort: float = Field(default=1.0, gt=0, le=10**6)


class Cabling(CampaignProblem, RefinesWinner):
    """Searches which switches are linked. The switches, their hosts and their ports stay."""

    figures = (MEAN_DISTANCE.name, DIAMETER.name, "max-load", "lanes")
    output_files = (CABLES,)
    can_improve = improves_in_threads = True
    refining_share = CLOSING_SHARE

    def __init__(self, options: CablingOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        self._context = replace(context, place=str, given={})
        with located(context.place("fabric")):
            self.fabric = fabric = _searchable(self.fabric)
        with located(context.place("ports")):
            is_open = _open_ports(fabric, options.ports)
        with located(context.place("fixed")):
            asked = options.fixed
            fixed = fixed_links(
                fabric, is_open, context.folder / asked if isinstance(asked, str) else asked
            )
        with located(context.place("positions" if options.positions else "longest_cable")):
            self._lengths = self._cable_lengths()
        in_reach = np.ones((fabric.switch_count,) * 2, bool)
        if self._lengths is not None and options.longest_cable:
            in_reach = self._lengths <= options.longest_cable * (1 + 1e-9)
        # A grid's coordinates are no metres, so only positions give the links their delays.
        metres = self._lengths if options.positions else None
        self.fabric = fabric = with_cable_lengths(fabric, metres)
        self.rules = CablingRules(fabric, is_open, fixed, in_reach, metres)
        self._bound = moore_bound(self.rules)
        if not self._bound.is_connectable:
            raise InputError(
                f"{context.place('longest_cable')}: no cabling can join all switches. Allow longer "
                "cables, or more ports."
            )
        self.bounds = {
            MEAN_DISTANCE.name: self._bound.mean_distance,
            DIAMETER.name: self._bound.diameter,
        }
        self._lanes = min(options.lanes, context.most_lanes or options.lanes)
        # Routes are only searched where they count, and no list holds all of them.
        self._seeks_distances = self.listing_is_whole = all(map(_is_distance, context.measured))

    def _cable_lengths(self) -> Array | None:
        """[switch, switch] -> the length of a cable between them, or None without positions.

        Cables follow the rows of a room, so lengths add up along its axes.
        """
        options, layout = self.options, self.fabric.layout
        if options.positions:
            positions = read_positions(self.fabric, self._context.folder / options.positions)
        elif options.longest_cable and isinstance(layout, Grid):
            positions = layout.coordinates()
        elif options.longest_cable:
            raise InputError("this needs positions. Give a CSV file with switch,x,y.")
        else:
            return None
        return cdist(positions, positions, "cityblock")

    @cached_property
    def _demand(self) -> Array:
        """[destination host, switch] -> the traffic that routes are balanced for, in whole
        numbers."""
        return balanced_demand(self.fabric, self._context.steady_workload)

    @cached_property
    def _weights(self) -> Array:
        """[switch, switch] -> how much their distance counts. It is empty if all count alike."""
        between = np.zeros((self.rules.count,) * 2, np.float32)
        np.add.at(between, self.fabric.host_switch, self._demand)
        apart = between[~np.eye(len(between), dtype=bool)]
        if _is_distance(self._context.goals[0]) or not len(apart) or not np.ptp(apart):
            return between[:0, :0].copy()
        return (between / apart.mean() + 1e-3).astype(np.float32)

    def _genome(self, pairs: Array, routes: Array | None = None) -> Genome:
        """Pack a cabling, and its routes if they were searched, into the bytes of a genome."""
        links = np.append(len(pairs), pairs).astype(np.uint32).view(np.uint8)
        return links if routes is None else np.concatenate([links, routes])

    def _links_and_routes(self, genome: Genome) -> tuple[Array, Array]:
        """Unpack a genome into its cabling and its routes, which may be empty."""
        end = 4 + 8 * int(genome[:4].view(np.uint32)[0])
        return genome[4:end].view(np.int32).reshape(-1, 2), genome[end:]

    def validated_genome(self, genome: Any) -> Genome:
        genes = whole_numbers(genome, "a genome", (None,), np.uint8, 255).copy()
        with suppress(ValueError, IndexError):
            pairs, routes = self._links_and_routes(genes)
            if (pairs >= 0).all() and self.rules.allows(pairs):
                if len(routes):
                    checked_genome(self.rules.fabric_of(pairs), routes)
                return genes
        raise InputError("this genome is no cabling. Start from sample, mutate or cross.")

    def decode(self, genome: Genome) -> Design:
        pairs, routes = self._links_and_routes(genome)
        if not self.rules.is_connected(pairs):
            raise InvalidDesign("the cabling is disconnected")
        fabric = self.rules.fabric_of(pairs)
        layering = unpack(fabric, routes) if len(routes) else quick_start(fabric, self._demand)
        return Design.of(layering.on(fabric))

    def _search_routes(
        self, fabric: Fabric, factor: float, deadline: float, seed: Any = 0
    ) -> Layering:
        """Search a routing for `fabric`, with `factor` times the usual work."""
        effort = factor * self.options.effort
        found = quickly_searched(fabric, self._demand, self._lanes, effort, deadline, seed)
        return layering_of(found)

    def refined(self, design: Design, deadline: float, share: float = 1) -> Design:
        """Search the routes of the winning cabling for longer, and keep them if the load falls."""
        effort = self.options.effort
        return searched_for_longer(design, self._demand, self._lanes, effort, deadline, share)

    def tie_break(self, genome: Genome) -> float:
        """The mean distance, unless that is a goal.

        Short distances leave more room to `refined`.
        """
        if self._seeks_distances:
            return 0
        return mean_distance_of(self.rules.fabric_of(self._links_and_routes(genome)[0]))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {"given": self._given_cabling, "random": self._random_cablings}

    def _given_cabling(self) -> Design:
        """The baseline of the fabric as it is cabled now.

        It has its usual routing, if that fits the lanes and a short search finds no lower load.
        """
        design = usual_design(self.fabric) if self.fabric.layout else None
        if design is None or design.lanes > self._lanes:
            design = Design.of(quick_start(self.fabric, self._demand).on(self.fabric))
        return self.refined(design, math.inf, 0.2)

    def _random_cablings(self) -> list[Design]:
        """The baseline of a few random cablings, each with searched routes."""
        rng = np.random.default_rng(0)
        fabrics = [self.decode(self.sample(rng)).fabric for _ in range(RANDOM_BASELINES)]
        return [Design.of(self._search_routes(one, 1, math.inf).on(one)) for one in fabrics]

    def excess(self, design: Design) -> float:
        """The lanes beyond the budget, and 1 more if the design's cabling breaks the rules."""
        pairs = None
        if design.fabric.switch_count == self.rules.count:
            pairs = self.rules.pairs_in(design.fabric)
        excess = max(0, design.lanes - self._lanes)
        if pairs is None or not self.rules.allows(pairs):
            excess += 1
        return excess

    def genome_of(self, design: Design) -> Genome | None:
        pairs = self.rules.pairs_in(design.fabric)
        return None if pairs is None else self._genome(pairs)

    def starts(self) -> list[Genome]:
        """The cabling as it is given, as far as the rules allow that."""
        movable = np.sort(self.fabric.links[:, ::2], axis=1).tolist()
        for pair in np.sort(self.rules.fixed[:, ::2], axis=1).tolist():
            if pair in movable:
                movable.remove(pair)
        given = np.array(movable, np.int32).reshape(-1, 2)
        return [
            self._connected_genome(partial(self._cabling_like, given), np.random.default_rng(0))
        ]

    def _cabling_like(self, wished: Array, rng: np.random.Generator) -> Array:
        """A cabling with as many of the `wished` links as fit, and random ones on the other
        ports."""
        return self.rules.completed(self.rules.fitting(wished), rng)

    def _connected_genome(
        self, draw: Callable[[np.random.Generator], Array], rng: np.random.Generator
    ) -> Genome:
        """The genome of a cabling from `draw`: a connected one, if tries or annealing can find
        one."""
        pairs = draw(rng)
        for attempt in range(CONNECTING_TRIES):
            if self.rules.is_connected(pairs):
                break
            search = self._graph_search(rng, math.inf)
            if attempt % 10 < 9:
                pairs = draw(rng)
            else:
                pairs = search.from_pairs(pairs, self._annealing_work / 50).pairs
        return self._genome(pairs)

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._connected_genome(partial(self._cabling_like, np.zeros((0, 2), int)), rng)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return self._connected_genome(
            partial(self.rules.swapped, self._links_and_routes(genome)[0]), rng
        )

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Take the father's links at a few switches, and the mother's elsewhere."""
        ours, theirs = self._links_and_routes(mother)[0], self._links_and_routes(father)[0]

        def child(rng: np.random.Generator) -> Array:
            """Draw one mixture of the parents' links."""
            is_grafted = rng.random(self.rules.count) < rng.uniform(0, 0.2)
            return self._cabling_like(
                np.vstack([theirs[is_grafted[theirs].any(axis=1)], ours]), rng
            )

        return self._connected_genome(child, rng)

    @property
    def _annealing_work(self) -> float:
        """The work that one improving step may spend on the links."""
        return self.options.effort * min(ANNEALING_WORK, ANNEALING_PER_PORT * self.rules.free.sum())

    def _graph_search(self, rng: np.random.Generator, deadline: float) -> GraphSearch:
        """Set up an annealing, which penalises distances beyond the diameter that is wanted."""
        limits = (one.at_most for one in self._context.constraints if one.goal.measures(DIAMETER))
        far = min(limits, default=math.inf)
        if self._context.seeks(DIAMETER):  # The least that can be had is not known.
            far = self._bound.diameter + rng.geometric(0.4) - 1
        return GraphSearch(self.rules, self._weights, int(min(far, 2**30)), deadline, rng)

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        pairs = self._links_and_routes(genome)[0]
        # What is best on the first objective may be no shorter, so some are only routed.
        if _is_distance(self._context.goals[0]) or step.round < 3 or rng.random() < 0.7:
            pairs = self._annealed(pairs, self._graph_search(rng, step.deadline), rng)
        if self._seeks_distances or not self.rules.is_connected(pairs):
            return self._genome(pairs)
        fabric = self.rules.fabric_of(pairs)
        return self._genome(pairs, pack(fabric, self._search_routes(fabric, 1, step.deadline, rng)))

    def _annealed(self, pairs: Array, search: GraphSearch, rng: np.random.Generator) -> Array:
        """Anneal a cabling from one of three starts: a polarity graph, a symmetry, or `pairs`."""
        may_be_symmetric = self.options.symmetry and not self._weights.size
        orders = group_orders(self.rules) if may_be_symmetric else []
        sizes = polarity_sizes(self.rules) if may_be_symmetric else []
        way = rng.random()
        work = self._annealing_work
        if sizes and way < 0.3:
            pairs = polarity_start(self.rules, int(rng.choice(sizes)), rng)
            return search.from_pairs(pairs, work / 4, COLD).pairs
        if orders and way < 0.85:
            return search.from_pairs(search.symmetric(orders, work).pairs, work / 8, COLD).pairs
        return search.from_pairs(pairs, work, rng.choice([HOT, WARM, COLD])).pairs

    def why_unable(self, ability: Ability) -> str | None:
        if ability is Ability.LISTING and self.rules.count > MOST_LISTED:
            return f"only the cablings of up to {MOST_LISTED} switches are listed"
        return None

    def every_genome(self) -> Iterator[Genome]:
        return map(self._genome, self.rules.every_cabling())

    def model(self, rng: np.random.Generator) -> Model | None:
        from optnet.problems.cabling.model import whole_model  # OR-Tools is slow to import

        if not 1 < self.rules.count <= MOST_MODELLED:
            return None
        first = self._context.goals[0]
        encode = partial(self._completed_genome, rng)
        proves = first.label if _is_distance(first) else None
        hops = min(self.rules.count - 1, self._bound.diameter + (2 if self.rules.count < 12 else 1))
        return whole_model(self.rules, self._bound, hops, encode, first.minimises(DIAMETER), proves)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        from optnet.problems.cabling.model import model_around

        pairs = self._links_and_routes(genome)[0]
        if not len(pairs):
            return None
        return model_around(self.rules, pairs, partial(self._completed_genome, rng), rng)

    def _completed_genome(self, rng: np.random.Generator, pairs: Array) -> Genome:
        """The genome of a solver's cabling, with random links added on any ports that it left
        free."""
        return self._genome(self.rules.completed(pairs, rng, may_cut=False))

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        names = self.fabric.switch_names
        links = design.fabric.links.tolist()
        given = {tuple(one) for a in self.fabric.links.tolist() for one in (a, a[2:] + a[:2])}
        lengths = [] if self._lengths is None else [self._lengths[a, b] for a, _, b, _ in links]
        rows = [
            [names[a], at, names[b], to, "kept" if (a, at, b, to) in given else "new"]
            for a, at, b, to in links
        ]
        header = ["switch", "port", "to", "to_port", "change"]
        if lengths:
            header.append("length")
            for row, length in zip(rows, lengths, strict=True):
                row.append(float(f"{length:.9g}"))
        write_csv(draft / CABLES, header, rows)
        return [
            Recabling(
                cables=len(links),
                new=sum(row[4] == "new" for row in rows),
                longest=max(lengths, default=None),
                mean_distance=mean_distance_of(design.fabric),
                moore_bound=self._bound.mean_distance,
            )
        ]


def _is_distance(goal: Goal) -> bool:
    """Whether `goal` is to lower the mean distance or the diameter."""
    return goal.minimises(MEAN_DISTANCE) or goal.minimises(DIAMETER)


def _searchable(fabric: Fabric) -> Fabric:
    """Refuse a fabric that is too large, and drop the layout of a twin torus.

    A grid or a dragonfly keeps its layout, which traffic goes by.
    """
    entries = fabric.switch_count * fabric.host_count
    if fabric.switch_count > MOST_SWITCHES or entries > MOST_TABLE_ENTRIES:
        raise InputError(
            f"the search takes at most {MOST_SWITCHES:,} switches, and {MOST_TABLE_ENTRIES:,} for "
            "hosts x switches. Use a smaller fabric."
        )
    return replace(fabric, layout=None) if isinstance(fabric.layout, TwinTorus) else fabric


def _open_ports(fabric: Fabric, ports: int | None) -> Array:
    """[switch, port] -> whether a link may take it.

    Without a number of `ports`, only those that have a link now are open.
    """
    if ports is None:
        return fabric.channels.at >= 0
    if ports < fabric.highest_port:
        raise InputError(f"the fabric has cables on port {fabric.highest_port}. Give no fewer.")
    is_open = np.zeros(fabric.channels.at.shape, bool)
    is_open[:, 1 : ports + 1] = True
    is_open[fabric.host_switch, fabric.host_port] = False
    return is_open


CABLING = ProblemKind(
    CablingOptions,
    (MEAN_DISTANCE.name,),
    Cabling,
    outputs=(Recabling,),
    title="A cabling",
    exhibits=list_cables,
)
