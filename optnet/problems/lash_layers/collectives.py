"""`lash-layers` for the slowdown of collectives, for bandwidth, and for several paths."""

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
from optnet.helpers.errors import InputError
from optnet.helpers.outputs import Output, Remark
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.changes import changes_of
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.problem import REPAIRED, TableProblem
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.congestion import slowdown
from optnet.routing.layering import checked_genome
from optnet.routing.levels import is_cluster
from optnet.routing.paths import on_paths
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.repair.repairer import Repairer
from optnet.routing.repair.tuning import LEAST_GAIN
from optnet.routing.search import random_tables
from optnet.routing.search.base import StepBudget
from optnet.routing.search.one_lane import OneLaneSearch, PathTables
from optnet.routing.search.starts import with_siblings_routes
from optnet.routing.tables import NO_ROUTE
from optnet.searches.space import Ability, Genome, Model, Step
from optnet.traffic.phases import Phases, thinned

if TYPE_CHECKING:
    from optnet.problems.lash_layers.phase_model import PhaseModel

LARGEST_WHOLE_MODEL = 150_000  # flows times the links of a leaf
FREE_FLOWS = 1500  # in a neighbourhood
MODEL_PHASES = 300
MOST_RIVAL_ENTRIES = 250_000  # With more, the slower baselines are left out.
SPARE_LANES = (
    "More lanes would keep these routes, and so these figures. They help ranks that drift apart, "
    "if the host software asks the subnet manager for its SL: see --lanes."
)


class Collectives(TableProblem):
    """The problem around `OneLaneSearch`.

    Its genome is a forwarding table for each path, and then a lane for each destination.
    """

    figures = ("bandwidth", "max-load", "lanes", "stretch")
    search: OneLaneSearch

    def __init__(
        self,
        options: LashOptions,
        context: ProblemContext,
        search: OneLaneSearch,
        previous: PreviousRouting | None = None,
    ) -> None:
        self._paths = search.task.paths
        if previous:
            previous = replace(previous, paths=self._paths)
        super().__init__(options, context, search, previous)
        self._shape = self._paths, self.fabric.host_count, self.fabric.switch_count
        self.bounds = {LANES.name: 1, STRETCH.name: 1}

    def prepare(self) -> None:
        """Make the search's start, from the mended previous routing if there is one."""
        search, work = self.search, self.options.work
        rng = np.random.default_rng(0)
        mended = self._mended_routing()
        has_its_paths = mended is not None and mended.paths == self._paths
        start = search.prepare(work, rng, mended if has_its_paths else None)
        # Switches that are given more LIDs route them all as they route the old ones.
        self._mended_ports = on_paths(mended.path_ports, self._paths) if mended else start.ports
        # The goal may be met without the added links, and then no step would put them to use.
        if self.previous and (self.previous.old_channel == NEW).any():
            start = search.step(start, StepBudget(work), rng)
            start = self._fresh_start_if_it_pays(start, rng)
        self._start = np.append(*start)
        self.is_infeasible = search.cannot_keep_the_cap()

    def _fresh_start_if_it_pays(self, start: PathTables, rng: np.random.Generator) -> PathTables:
        """Return the tables of `ftree` in place of `start`, if they are clearly faster.

        Small steps from tables that went round a missing switch do not lead back to the regular
        pattern of a whole tree.
        """
        collectives = self._phases_of_first_goal()
        if not collectives or not is_cluster(self.fabric):
            return start

        def slowdown_of(routing: TableRouting) -> float:
            return self.context.goals[0].combine([slowdown(routing, one) for one in collectives])

        ports = with_siblings_routes(self.fabric, self.search.fresh_ports, self._paths)
        fresh = TableRouting(self.fabric, ports)
        to_beat = slowdown_of(self.search.routing_of(start)) * (1 - LEAST_GAIN)
        is_allowed = self.options.detours or fresh.stretch() == 1
        if is_allowed and slowdown_of(fresh) < to_beat:
            return self.search.with_lanes(ports, rng)
        return start

    def _mended_routing(self) -> TableRouting | None:
        """Repair the previous routing without a search. Return None if there is none, or if it
        has more paths than this problem or is not safe on one lane."""
        if self.previous is None or self.previous.old.paths > self._paths:
            return None
        repairer = Repairer(self.previous.old)
        return repairer.repair(self.fabric).routing if repairer.needs_one_lane_only else None

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Take one step of the search of routes from `genome`."""
        return np.append(*self.search.step(self._split(genome), self.step_budget(step), rng))

    def bound_on(self, goal: Goal) -> float | None:
        if goal.measures(SLOWDOWN):
            bounds = [self.search.slowdown_bound(one, goal.stripe) for one in goal.workloads]
            return goal.combine(bounds)
        return super().bound_on(goal)

    def decode(self, genome: Genome) -> Design:
        return Design.of(self.search.routing_of(self._split(genome)))

    def validated_genome(self, genome: Any) -> Genome:
        length = math.prod(self._shape) + self.fabric.host_count
        genes = whole_numbers(genome, "a genome", (length,), np.uint8, NO_ROUTE)
        ports, lanes = self._split(genes)
        if lanes.max() >= self.search.lane_count:
            raise InputError(f"a genome's lanes must be below {self.search.lane_count}.")
        return np.append([checked_genome(self.fabric, table.ravel()) for table in ports], lanes)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        fabric, search = self.fabric, self.search
        found: dict[str, Any] = {}
        if self.previous:
            mended = np.append(self._mended_ports, search.lanes_in_use)
            found[REPAIRED] = partial(self.decode, mended)
        if is_cluster(fabric):
            found["ftree"] = partial(Design.from_tables, fabric, search.fresh_ports)
            found["minhop"] = partial(route_with, fabric, "minhop")
        else:
            found["updown"] = partial(route_with, fabric, "updown")
        if search.fresh_ports.size <= MOST_RIVAL_ENTRIES:
            found["dfsssp"] = partial(route_with, fabric, "dfsssp")
            if self._paths > 1 and not self.previous:
                found["one path"] = self._on_one_path
        return found

    def excess(self, design: Design) -> float:
        """Return the share by which the max load is above `load_cap`. No other limit can be
        broken."""
        return self.overload(design)

    def admits(self, design: Design) -> bool:
        """Tell whether a baseline is a plain table with no more paths, lanes or load than are
        allowed."""
        if not self.is_on_its_links(design) or design.tables.paths > self._paths:
            return False
        return design.lanes <= self.search.lane_count and not self.overload(design)

    def genome_of(self, design: Design) -> Genome | None:
        """Return the genome with the design's routes on every path, or None if they are not safe
        on one lane."""
        if design.tables.on_one_lane().cycle:
            return None
        ports, _ = repair_routes(self.fabric, on_paths(design.tables.path_ports, self._paths))
        return self._genome_with_lanes(ports)

    def starts(self) -> list[Genome]:
        return [self._start]

    def sample(self, rng: np.random.Generator) -> Genome:
        fabric, search = self.fabric, self.search
        ports = np.stack([random_tables.random_routes(fabric, rng) for _ in range(self._paths)])
        lanes = rng.integers(search.lane_count, size=fabric.host_count, dtype=np.uint8)
        return np.append(search.space.fitted(ports), lanes)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Give one pair a random shortest route on one path, and its destination a random lane."""
        ports, lanes = self._split(genome.copy())
        source, destination = rng.integers(len(lanes), size=2)
        table = ports[rng.integers(self._paths)]
        random_tables.draw_route(self.fabric, table, source, destination, rng)
        lanes[destination] = rng.integers(self.search.lane_count)
        return np.append(self.search.space.fitted(ports), lanes)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Return the mother, with the father's routes and lanes for some random destinations."""
        grafts = random_tables.random_grafts(self.fabric, rng)
        child = mother.copy()
        tables, fathers = self._split(child), self._split(father)
        tables.ports[:, grafts] = fathers.ports[:, grafts]
        tables.lanes[grafts] = fathers.lanes[grafts]
        return child

    def why_unable(self, ability: Ability) -> str | None:
        is_listed = not self.options.detours and self.search.lane_count == self._paths == 1
        if ability is Ability.LISTING and not is_listed:
            return "with detours, paths or spare lanes this problem has none"
        return super().why_unable(ability)

    def every_genome(self) -> Iterator[Genome]:
        for ports in random_tables.every_table(self.fabric):
            yield np.append(self.search.space.fitted(ports[None]), self.search.lanes_in_use)

    def tie_break(self, genome: Genome) -> float:
        """Count the entries that differ from the previous tables, if there are any."""
        return changes_of(self.previous, self.decode(genome).tables).entries if self.previous else 0

    def model(self, rng: np.random.Generator) -> Model | None:
        """Build the CP-SAT model of the first goal's slowdown over all minimal routes, or return
        None if it would be too large."""
        fabric, first = self.fabric, self.context.goals[0]
        phases = next(iter(self._phases_of_first_goal()), None)
        flows = len(phases.source) if phases else fabric.host_count**2
        is_too_large = flows * self._paths * fabric.highest_port > LARGEST_WHOLE_MODEL
        if is_too_large or len(fabric.edge_switches) < 2:
            return None
        model = self._phase_model(self._start, np.arange(fabric.host_count))
        unit = model.minimise_slowdown(phases) if phases else 1
        is_exact = phases is not None and model.is_exact and len(first.workloads) == 1
        proves = first.label if is_exact and self.search.keeps_routes_minimal else None
        return Model(model.cp, model.decisions, partial(self._read_solution, model), proves, unit)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Build a CP-SAT model that chooses the routes to a few neighbouring hosts anew."""
        fabric = self.fabric
        if len(fabric.edge_switches) < 2:
            return None
        hosts = rng.permutation(fabric.host_count)
        free = max(2, FREE_FLOWS // self._paths // min(len(hosts), MODEL_PHASES))
        # The hosts of one leaf compete for its links, so they gain most by trading places.
        hops = fabric.distances[fabric.host_switch[hosts[0]], fabric.host_switch]
        model = self._phase_model(genome, hosts[np.argsort(hops[hosts], kind="stable")][:free])
        if collectives := self._phases_of_first_goal():
            phases = collectives[rng.integers(len(collectives))]
            model.minimise_slowdown(thinned(phases, MODEL_PHASES, rng))
            model.hint()
        return Model(model.cp, model.decisions, partial(self._read_solution, model))

    def gain_of_more_lanes(self, design: Design) -> list[Output]:
        """Say what spare lanes are for, unless the user has offered some."""
        is_offered_more = (self.options.lanes or 1) > 1
        if self.search.lane_count > 1 or is_offered_more:
            return []
        return [Remark(text=SPARE_LANES)]

    def _on_one_path(self) -> Design:
        """Build the baseline that shows what this search finds if each host has one LID."""
        return Design.of(self.search.best_on_one_path(self.options.work, np.random.default_rng(0)))

    def _split(self, genome: Genome) -> PathTables:
        """Return the tables and the lanes in `genome`, as views of it."""
        hosts = self.fabric.host_count
        return PathTables(genome[:-hosts].reshape(self._shape), genome[-hosts:])

    def _genome_with_lanes(self, ports: Array) -> Genome:
        """Return the genome of these tables, with the lanes that the search chooses for them."""
        return np.append(*self.search.with_lanes(ports, np.random.default_rng(0)))

    def _phases_of_first_goal(self) -> list[Phases]:
        """Return the phases of each workload of the first goal, or none if it is no slowdown."""
        first = self.context.goals[0]
        if not first.minimises(SLOWDOWN):
            return []
        collectives = [workload.phases_on(self.fabric) for workload in first.workloads]
        return [one if first.stripe else one._replace(is_striped=False) for one in collectives]

    def _phase_model(self, genome: Genome, free_hosts: Array) -> "PhaseModel":
        """Build a model that chooses the routes to `free_hosts`, and keeps the genome's others."""
        from optnet.problems.lash_layers.phase_model import PhaseModel  # OR-Tools is slow to load.

        return PhaseModel(self.search.space, self._split(genome).ports, free_hosts.tolist())

    def _read_solution(self, model: "PhaseModel", solver: Any) -> Genome:
        """Return the genome of the solver's present solution of `model`."""
        return self._genome_with_lanes(model.ports(solver))
