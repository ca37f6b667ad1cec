"""`lash-layers` for the slowdown of collectives and for bandwidth."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.evaluators.builtin import LANES, SLOWDOWN, STRETCH
from optnet.evaluators.goal import Goal
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.outputs import Output, Remark
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.collectives.annealer import WORK_RATIO, Annealer
from optnet.problems.lash_layers.collectives.costs import CostWeights
from optnet.problems.lash_layers.collectives.lanes import destination_lanes
from optnet.problems.lash_layers.collectives.space import SafeTables
from optnet.problems.lash_layers.collectives.starts import (
    balanced_on_one_lane,
    with_siblings_routes,
)
from optnet.problems.lash_layers.tables.changes import changes_of
from optnet.problems.lash_layers.tables.exports import (
    is_plain_table,
)
from optnet.problems.lash_layers.tables.search import (
    REPAIRED,
    WORK_PER_EFFORT,
    LashOptions,
    TableSearch,
)
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.ftree import OneLane, one_lane_routes
from optnet.routing.layering import checked_genome
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host, on_paths
from optnet.routing.repair.previous import NEW
from optnet.routing.search import random_tables as variation
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.tables import NO_ROUTE, by_destination
from optnet.searches.space import Ability, Genome, Model, Step
from optnet.traffic.phases import Phases, thinned

if TYPE_CHECKING:
    from optnet.problems.lash_layers.collectives.model import PhaseModel

LARGEST_WHOLE_MODEL = 150_000  # flows times the links of a leaf
FREE_FLOWS = 1500  # in a neighbourhood
MODEL_PHASES = 300
MOST_RIVAL_ENTRIES = 250_000  # with more, the slower baselines are left out
ONE_PATH_WORK = 20_000  # for each route from a leaf to a host
SPARE_LANES = (
    "More lanes would keep these routes, and so these figures. They help ranks that drift apart, "
    "if the host software asks the subnet manager for its SL: see --lanes."
)


class Collectives(TableSearch):
    """The genome is a forwarding table for each path, and then a lane for each destination."""

    figures = ("bandwidth", "max-load", "lanes", "stretch")
    _in_use: Array | None = None  # the tables whose entries cost nothing

    def __init__(
        self, options: LashOptions, context: ProblemContext, fabric: Fabric, paths: int
    ) -> None:
        super().__init__(options, context, fabric)
        self._shape = paths, fabric.host_count, fabric.switch_count
        self._paths, self.previous = paths, self.previous and replace(self.previous, paths=paths)
        self._lane_count = options.lanes or 1
        self._lanes_in_use = np.zeros(fabric.host_count, np.uint8)
        if self.previous:
            stayed = self.previous.old_host != NEW
            levels = self.previous.levels[stayed][:, stayed]
            if (levels == levels[0]).all() and levels.max() < (options.lanes or math.inf):
                self._lanes_in_use[stayed] = levels[0]
                self._lane_count = options.lanes or int(levels.max()) + 1
        if any(goal.minimises(LANES) for goal in context.goals):
            self._lane_count, self._lanes_in_use = 1, 0 * self._lanes_in_use
        with located(context.place("weights")):
            self._weights = CostWeights(
                options.weights, context, fabric, self._lane_count > 1, paths
            )
        self.bounds = {LANES.name: 1, STRETCH.name: 1}

    def prepare(self) -> None:
        rng, previous = np.random.default_rng(0), self.previous
        self._afresh, permitted = one_lane_routes(self.fabric)
        self._space = SafeTables(self.fabric, OneLane(self._striped(self._afresh), permitted))
        if previous:
            is_new = self._paths > lids_per_host(self.fabric) and previous.old.paths == 1
            self._in_use = self._striped(previous.ports) if is_new else previous.path_ports
            self._space = self._space.around(self._in_use)
        elif self._paths > 1 and self.options.detours and not is_cluster(self.fabric):
            work = self.options.effort * WORK_PER_EFFORT
            balanced = balanced_on_one_lane(self.fabric, work, rng)
            self._space = self._space.around(self._striped(balanced))
        self._start = self._with_lanes(self._space.start.ports, rng)
        if previous and (previous.old_channel == NEW).any():  # the goal may be met without them
            self._start = self.improve(self._start, rng, Step(0, 0, math.inf))

    def bound_on(self, goal: Goal) -> float | None:
        if goal.measures(SLOWDOWN):
            phases = (workload.phases_on(self.fabric) for workload in goal.workloads)
            paths = self._paths if goal.stripe else 1
            return goal.combine([slowdown_bound(self.fabric, one, paths) for one in phases])
        return super().bound_on(goal)

    def decode(self, genome: Genome) -> Design:
        ports, lanes = self._split(genome)
        return Design.of(TableRouting(self.fabric, ports, by_destination(self.fabric, lanes)))

    def validated_genome(self, genome: Any) -> Genome:
        length = math.prod(self._shape) + self.fabric.host_count
        genes = whole_numbers(genome, "a genome", (length,), np.uint8, NO_ROUTE)
        ports, lanes = self._split(genes)
        if lanes.max() >= self._lane_count:
            raise InputError(f"a genome's lanes must be below {self._lane_count}.")
        return np.append([checked_genome(self.fabric, table.ravel()) for table in ports], lanes)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        found: dict[str, Any] = {}
        if self.previous:
            repaired = np.append(self._space.start.ports, self._lanes_in_use)
            found[REPAIRED] = partial(self.decode, repaired)
        if is_cluster(self.fabric):
            found["ftree"] = partial(Design.from_tables, self.fabric, self._afresh)
        is_small = self._afresh.size <= MOST_RIVAL_ENTRIES
        for name in ("minhop" if is_cluster(self.fabric) else "updown", *["dfsssp"] * is_small):
            found[name] = partial(route_with, self.fabric, name)
        if self._paths > 1 and is_small and not self.previous:
            found["one path"] = self._on_one_path
        return found

    def _on_one_path(self) -> Design:
        """What one step of this search finds where a host has one LID."""
        fabric, rng, start = self.fabric, np.random.default_rng(0), self._space.start
        costs = CostWeights(self.options.weights, self.context, fabric, False, 1).costs(rng, None)
        annealer = Annealer(
            fabric, start.ports[:1], start.permitted, costs, self.options.detours, rng
        )
        work = ONE_PATH_WORK * fabric.host_count * len(fabric.edge_switches)
        annealer.run(min(work, self.options.effort * WORK_PER_EFFORT) * WORK_RATIO, math.inf)
        return Design.from_tables(fabric, self._space.tidied(annealer.ports(), start.ports[:1]))

    def admits(self, design: Design) -> bool:
        fits = is_plain_table(design) and design.tables.paths <= self._paths
        return fits and design.lanes <= self._lane_count

    def genome_of(self, design: Design) -> Genome | None:
        if design.tables.on_one_lane().cycle:
            return None
        ports, _ = repair_routes(self.fabric, on_paths(design.tables.path_ports, self._paths))
        return self._with_lanes(ports, np.random.default_rng(0))

    def starts(self) -> list[Genome]:
        return [self._start]

    def sample(self, rng: np.random.Generator) -> Genome:
        ports = np.stack([variation.random_routes(self.fabric, rng) for _ in range(self._paths)])
        lanes = rng.integers(self._lane_count, size=self.fabric.host_count, dtype=np.uint8)
        return np.append(self._space.fitted(ports), lanes)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        ports, lanes = self._split(genome.copy())
        source, destination = rng.integers(len(lanes), size=2)
        variation.draw_route(
            self.fabric, ports[rng.integers(self._paths)], source, destination, rng
        )
        lanes[destination] = rng.integers(self._lane_count)
        return np.append(self._space.fitted(ports), lanes)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        child, grafts = mother.copy(), variation.random_grafts(self.fabric, rng)
        (ports, lanes), (his_ports, his_lanes) = self._split(child), self._split(father)
        ports[:, grafts], lanes[grafts] = his_ports[:, grafts], his_lanes[grafts]
        return child

    def why_unable(self, ability: Ability) -> str | None:
        is_listed = not self.options.detours and self._lane_count == self._paths == 1
        return (
            "with detours, paths or spare lanes this problem has none"
            if ability is Ability.LISTING and not is_listed
            else None
        )

    def every_genome(self) -> Iterator[Genome]:
        tables = (self._space.fitted(ports[None]) for ports in variation.every_table(self.fabric))
        return (np.append(ports, self._lanes_in_use) for ports in tables)

    def tie_break(self, genome: Genome) -> float:
        return changes_of(self.previous, self.decode(genome).tables).entries if self.previous else 0

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        fabric, space = self.fabric, self._space
        if len(fabric.edge_switches) < 2:
            return genome
        costs = self._weights.costs(rng, self._in_use)
        start = space.fitted(self._split(genome)[0])
        annealer = Annealer(fabric, start, space.start.permitted, costs, self.options.detours, rng)
        annealer.run(self.options.effort * WORK_PER_EFFORT * WORK_RATIO, step.deadline)
        return self._with_lanes(space.tidied(annealer.ports(), space.start.ports), rng)

    def model(self, rng: np.random.Generator) -> Model | None:
        fabric, first = self.fabric, self.context.goals[0]
        phases = self._first_phases()
        flows = len(phases.source) if phases else fabric.host_count**2
        if (
            flows * self._paths * fabric.highest_port > LARGEST_WHOLE_MODEL
            or len(fabric.edge_switches) < 2
        ):
            return None
        model = self._model(self._start, np.arange(fabric.host_count))
        unit = model.minimise_slowdown(phases) if phases else 1
        is_proof = phases and model.is_exact and len(first.workloads) == 1
        # Tables that were in use may have detours too.
        is_minimal = not self.options.detours and self.decode(self._start).stretch() == 1
        proves = first.label if is_proof and is_minimal else None
        return Model(model.cp, model.decisions, partial(self._read, model), proves, unit)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if len(self.fabric.edge_switches) < 2:
            return None
        hosts, phases = rng.permutation(self.fabric.host_count), self._first_phases()
        free = max(2, FREE_FLOWS // self._paths // min(len(hosts), MODEL_PHASES))
        # The hosts of one leaf compete for its links, so they gain most by trading places.
        nearest = self.fabric.distances[self.fabric.host_switch[hosts[0]], self.fabric.host_switch]
        model = self._model(genome, hosts[np.argsort(nearest[hosts], kind="stable")][:free])
        if phases:
            model.minimise_slowdown(thinned(phases, MODEL_PHASES, rng))
            model.hint()
        return Model(model.cp, model.decisions, partial(self._read, model))

    def _on_more_lanes(self, design: Design) -> list[Output]:
        return [Remark(text=SPARE_LANES)] if self._lane_count == 1 else []

    def _split(self, genome: Genome) -> tuple[Array, Array]:
        hosts = self.fabric.host_count
        return genome[:-hosts].reshape(self._shape), genome[-hosts:]

    def _striped(self, ports: Array) -> Array:
        return with_siblings_routes(self.fabric, ports, self._paths)

    def _with_lanes(self, ports: Array, rng: np.random.Generator) -> Genome:
        """Hosts keep an SL for as long as they are connected, so lanes in use stay."""
        lanes = self._lanes_in_use
        if not lanes.any():
            lanes = destination_lanes(self.fabric, ports[0], self._lane_count, rng)
        return np.append(ports, lanes)

    def _first_phases(self) -> Phases | None:
        first = self.context.goals[0]
        if not first.minimises(SLOWDOWN):
            return None
        phases = first.workloads[0].phases_on(self.fabric)
        return phases if first.stripe else phases._replace(is_striped=False)

    def _model(self, genome: Genome, free_hosts: Array) -> "PhaseModel":
        from optnet.problems.lash_layers.collectives.model import (
            PhaseModel,  # OR-Tools is slow to import
        )

        return PhaseModel(self._space, self._split(genome)[0], free_hosts.tolist())

    def _read(self, model: "PhaseModel", solver: Any) -> Genome:
        return self._with_lanes(model.ports(solver), np.random.default_rng(0))
