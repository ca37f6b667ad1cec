"""The problems whose genome is one table and a layer for each pair of hosts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.evaluators.builtin import LANES, MAX_LOAD, STRETCH
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.problems.exporting import is_exportable
from optnet.problems.lash_layers.problem import TableProblem
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.layering import Layering, checked_genome, fit_layers, pack, unpack
from optnet.routing.levels import is_cluster
from optnet.routing.search import random_tables
from optnet.routing.search.layers import LayeringSearch
from optnet.routing.search.orders.restoring import restore_layers
from optnet.routing.search.orders.search import OrderSearch
from optnet.routing.search.orders.seeding import orders_of
from optnet.routing.subnet.switch_routes import fit_switches, ports_to_ends
from optnet.searches.space import Genome, Step, drawn_by

STARTING_BASELINES = ("lash", "updown", "minhop")
SMALL_STEPS = 0.8  # the share of mutations that change a single hop, under a user's objective


class LayeredProblem(TableProblem):
    """The genomes, variation, baselines and bounds that `LanesAndLoad` and `Repair` share."""

    figures = ("lanes", "max-load", "stretch")
    search: LayeringSearch
    start: Layering

    def given_start(self) -> TableRouting | None:
        """Return the routing that the search starts from, or None if it makes its own."""
        return None

    def prepare(self) -> None:
        """Make the search's start, and find out whether a lower bound puts the limits out of
        reach."""
        search = self.search
        self.start = search.prepare(self.options.work, np.random.default_rng(0), self.given_start())
        lanes = search.fewest_lanes
        self.bounds = {LANES.name: lanes, STRETCH.name: 1}
        has_too_few_lanes = lanes > (search.task.lane_budget or lanes)
        self.is_infeasible = has_too_few_lanes or search.cannot_keep_the_cap()

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Take one step of the search of routes from `genome`."""
        layering = unpack(self.fabric, genome)
        return pack(self.fabric, self.search.step(layering, self.step_budget(step), rng))

    def validated_genome(self, genome: Any) -> Genome:
        return checked_genome(self.fabric, genome)

    def bound_on(self, goal: Goal) -> float | None:
        if goal.measures(MAX_LOAD):
            return goal.combine([self.search.load_bound(workload) for workload in goal.cases])
        return super().bound_on(goal)

    def decode(self, genome: Genome) -> Design:
        return Design.of(unpack(self.fabric, genome).on(self.fabric))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        names = [*STARTING_BASELINES, "dfsssp"]
        if is_cluster(self.fabric):
            names.append("ftree")
        return {name: partial(route_with, self.fabric, name) for name in names}

    def excess(self, design: Design) -> float:
        """Return how far a design is beyond the limits, plus 1 if a wanted export would fail."""
        over = self.over_the_limits(design)
        if not (self.options.deployable and self.is_on_its_links(design)):
            return over
        if over or not self._leaves_room_for_the_subnet(design):
            return over + 1
        return over

    def _leaves_room_for_the_subnet(self, design: Design) -> bool:
        """Tell whether multicast and the routes to switches fit beside the hosts' routes.

        They nearly always fit on one lane. If they do not, routes must be moved after the search,
        which can multiply the max load. So the search must prefer a design beside which they fit.
        """
        if design.lanes > 1:
            return is_exportable(design, self._deployment)
        if self.options.lanes != 1 or is_cluster(self.fabric):
            return True
        tables = design.tables
        ports = ports_to_ends(self.fabric, tables.path_ports)
        fitted = fit_switches(self.fabric, ports, tables.dependencies.turns)
        return fitted is not None and fitted.tree is not None

    def admits(self, design: Design) -> bool:
        """Tell whether a baseline is a plain table within the limits, and minimal if routes must
        be."""
        if not self.is_on_its_links(design) or self.over_the_limits(design):
            return False
        return self._may_have_its_stretch(design)

    def genome_of(self, design: Design) -> Genome | None:
        """Return the genome of a design that keeps each pair on one lane both ways, or None for
        any other."""
        rule = design.tables.lane_rule
        if not (design.tables.keeps_pairs_on_one_lane and rule.is_symmetric):
            return None
        ports, _ = repair_routes(self.fabric, design.tables.ports)
        return pack(self.fabric, Layering(ports, rule.pair_levels()))

    def starts(self) -> list[Genome]:
        """Return the search's start, and the baselines too if it cannot follow the first goal.

        On its own objectives the search soon passes the baselines. On others it may never.
        """
        rivals = [] if self.followed_objective else list(self._baselines_in_space())
        return [pack(self.fabric, layering) for layering in (self.start, *rivals)]

    @property
    def followed_objective(self) -> Objective | None:
        """The objective of the first goal, if the compiled search and CP-SAT can follow it."""
        return next(filter(self.context.seeks, (LANES, MAX_LOAD)), None)

    def sample(self, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, random_tables.random_layering(self.fabric, rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Give one pair new routes and a new layer. Under a user's objective, mostly change a
        single hop instead."""
        # A user's objective is followed by these moves alone, and not by the compiled search.
        goals = self.context.goals
        is_users = bool(goals) and goals[0].objective.is_plugin
        if is_users and self.search.keeps_routes_minimal and rng.random() < SMALL_STEPS:
            vary = random_tables.with_one_hop_changed
        else:
            vary = random_tables.mutated
        return pack(self.fabric, vary(self.fabric, unpack(self.fabric, genome), rng))

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        """Give a busy destination, behind a link at which packets waited, a lane to itself."""
        if self.context.has_moving_traffic:  # A lane for one hot host is wasted on the next seed.
            return self.mutate(genome, rng)
        layering = unpack(self.fabric, genome)
        lanes = self.search.task.lanes_on_offer or layering.layer_count
        demand = self.search.demand.flows
        moved = _with_hot_host_apart(self.fabric, layering, demand, lanes, waits, rng)
        return pack(self.fabric, moved)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        parents = unpack(self.fabric, mother), unpack(self.fabric, father)
        return pack(self.fabric, random_tables.crossed(self.fabric, *parents, rng))

    def _may_have_its_stretch(self, design: Design) -> bool:
        """Tell whether the design's routes are minimal, or may detour."""
        return not self.search.keeps_routes_minimal or design.stretch() == 1

    def _baselines_in_space(self) -> Iterator[Layering]:
        """List the layerings of those baselines that are safe, and minimal if routes must be."""
        for name in STARTING_BASELINES:
            with suppress(InputError):  # LASH may run out of lanes.
                design = route_with(self.fabric, name)
                if not design.cycle and self._may_have_its_stretch(design):
                    yield Layering(design.tables.ports, design.tables.lane_rule.pair_levels())


def _with_hot_host_apart(
    fabric: Fabric,
    layering: Layering,
    demand: Array,
    lanes: int,
    waits: Array,
    rng: np.random.Generator,
) -> Layering:
    """Draw a link at which packets waited, and give its heaviest destination a lane to itself.

    The routes stay, and a pair moves only to a layer whose order its routes climb.
    """
    (channel,) = drawn_by(waits.sum(axis=1, dtype=float) ** 2, rng)
    channels, ports = fabric.channels, layering.ports
    users = np.flatnonzero(ports[:, channels.source[channel]] == channels.port[channel])
    if lanes < 2 or not len(users):
        return layering
    heaviest = users[np.argmax(demand[users].sum(axis=1) * (1 + rng.random(len(users)) / 100))]
    layers = layering.layer_matrix()
    lane = int(rng.integers(lanes))
    others = np.triu(lane + rng.integers(1, lanes, layers.shape)) % lanes
    wished = np.where(layers == lane, others + np.triu(others, 1).T, layers).astype(np.uint8)
    wished[heaviest] = wished[:, heaviest] = lane
    orders = orders_of(layering.on(fabric), rng)
    orders = np.resize(orders, (max(lanes, len(orders)), orders.shape[1]))
    restore_layers(OrderSearch(fabric, demand, ports, orders, True, rng).cover, layers, wished)
    moved = Layering(ports, layers)
    # The orders are mirrored, so a few of the pairs that stay may not climb theirs.
    return fit_layers(fabric, ports, layers) if moved.on(fabric).cycle else moved
