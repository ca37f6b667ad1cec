"""The problem `dragonfly-lanes`, as the drivers and the evaluator see it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import Output, Remark
from optnet.network.groups import as_dragonfly
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.export.files import EXPORTED_FILES
from optnet.opensm.lmc import check_lmc
from optnet.problems.campaign_problem import CampaignProblem, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.dragonfly_lanes.assignment import (
    FEATURES,
    TARGET_HOST,
    VALUES,
    Assignment,
    pack,
    unpack,
)
from optnet.problems.dragonfly_lanes.blocking import blocking_table, spreading_table
from optnet.problems.dragonfly_lanes.classes import RouteClasses
from optnet.problems.dragonfly_lanes.moves import AssignmentMoves
from optnet.problems.exporting import export_or_explain
from optnet.routing.base import RoutingAbility
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.levels import DIRECTIONS, PARTS
from optnet.routing.engines.dragonfly.routes import dragonfly_routes
from optnet.routing.engines.dragonfly.schemes import SCHEMES, scheme_routing
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS
from optnet.routing.trees import pair_demand
from optnet.searches.space import Genome, Model
from optnet.store.folders import Draft

DETOURS = "detours.csv"
MAX_HOSTS = 6000
DEFAULT_LANES = 2


class DragonflyOptions(TrafficOptions):
    """The [problem] table of `dragonfly-lanes`."""

    lanes: int | None = Field(default=None, ge=1, le=min(VALUES, MAX_DATA_LANES))
    service_levels: int = Field(default=SERVICE_LEVELS, ge=1, le=SERVICE_LEVELS)
    lane_changes: bool = True
    equal_levels: bool = False


class DragonflyLanes(CampaignProblem):
    """Searches the lanes that a dragonfly's minimal routes take.

    A genome is a packed `Assignment`.
    """

    figures = ("lanes", "max-load")
    output_files = (DETOURS, *EXPORTED_FILES)

    def __init__(self, options: DragonflyOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        with located(context.place("fabric")):
            kept = context.earlier_run.export_keys(None, (), replace_adaptive=False)
            self._deployment = Deployment.of(None, **kept)
            if not self._deployment.replace_adaptive:
                self._deployment.site.check_not_adaptive()
        if options.lanes is None and context.most_lanes:
            options = options.model_copy(update={"lanes": min(context.most_lanes, VALUES)})
        self.options = options
        self._proves = context.goals[0].label if context.seeks(LANES) else None
        self._simulated_workloads = next(
            (one.workloads for one in context.goals if one.simulated), ()
        )
        self._traffic_moves = context.has_moving_traffic
        self._switch = context.settings.switch
        with located(context.place("fabric")):
            fabric = self.fabric
            if fabric.host_count > MAX_HOSTS:
                raise InputError(
                    f"the search takes at most {MAX_HOSTS:,} hosts. Use a smaller fabric."
                )
            self.fabric = as_dragonfly(fabric)
            check_lmc(self._deployment.site, fabric, context.earlier_run.paths_to_keep())

    def prepare(self) -> None:
        fabric, options = self.fabric, self.options
        self.routes = dragonfly_routes(fabric)
        self.classes = RouteClasses(fabric, self.routes, options.lane_changes, options.equal_levels)
        self.moves = AssignmentMoves(
            self.classes, options.lanes or DEFAULT_LANES, options.service_levels
        )
        self.bounds[LANES.name] = 2 if TableRouting(fabric, self.routes.ports).cycle else 1
        self.is_infeasible = self.bounds[LANES.name] > self.moves.lane_count

    def validated_genome(self, genome: Any) -> Genome:
        length = len(PARTS) * (1 + len(DIRECTIONS) * VALUES)
        genes = whole_numbers(genome, "a genome", (length,), np.uint8, VALUES - 1).copy()
        whole_numbers(unpack(genes).features, "its features", (None,), int, len(FEATURES) - 1)
        return genes

    def decode(self, genome: Genome) -> Design:
        return Design.of(self.classes.routing(unpack(genome)))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        def build(name: str, lanes: int) -> Callable[[], Design]:
            """Return the function that builds the scheme `name` on so many lanes."""
            return lambda: Design.of(scheme_routing(self.fabric, name, lanes, self.routes))

        return {label: build(*scheme) for label, scheme in self._schemes().items()}

    def excess(self, design: Design) -> float:
        if not design.routing.can(RoutingAbility.TABLES):
            return max(0, design.lanes - (self.options.lanes or MAX_DATA_LANES))
        rule = design.tables.lane_rule
        lanes_over = max(0, rule.lane_count - (self.options.lanes or MAX_DATA_LANES))
        return lanes_over + max(0, len(rule.turn_lanes) - self.options.service_levels)

    def admits(self, design: Design) -> bool:
        if not design.routing.can(RoutingAbility.TABLES) or self.excess(design):
            return False
        rule, options = design.tables.lane_rule, self.options
        if rule.lane_count > self.moves.lane_count:
            return False
        is_equal = not options.equal_levels or rule.is_symmetric
        return is_equal and (options.lane_changes or rule.is_end_to_end)

    def starts(self) -> list[Genome]:
        """The published schemes that lie in this space.

        `min` does not, since no service level stands for "any lane".
        """
        genomes = []
        rng = np.random.default_rng(0)
        for name, lanes in self._schemes().values():
            changes_lanes = name == "dla"
            if name == "min" or lanes > self.moves.lane_count:
                continue
            if changes_lanes and not self.options.lane_changes:
                continue
            scheme = SCHEMES[name]
            by_direction = scheme.spread(lanes, VALUES)[list(scheme.level_by_direction)]
            start = Assignment(np.full(len(PARTS), TARGET_HOST), by_direction.transpose(2, 0, 1))
            genomes.append(pack(self.moves.made_valid(start, rng)))
        return genomes

    def sample(self, rng: np.random.Generator) -> Genome:
        return pack(self.moves.sample(rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return pack(self.moves.mutate(unpack(genome), rng))

    def aim(self, genome: Genome, waits: Array, rng: np.random.Generator) -> Genome:
        """Draw a neighbour that relieves where packets waited.

        If a few links take most of the waiting on every seed, it isolates a class of routes on one
        of them. Otherwise it deals a whole part of the routes anew.
        """
        assignment = unpack(genome)
        by_link = np.sort(waits.sum(axis=1, dtype=float) ** 2)
        concentration = by_link[-len(by_link) // 10 :].sum() / by_link.sum()
        if self._traffic_moves and not self.options.lane_changes:
            return self.mutate(genome, rng)
        if self._traffic_moves or (self.options.lane_changes and rng.random() > concentration):
            part = int(rng.integers(len(PARTS)))
            return pack(self.moves.unblock(assignment, part, self._blocking, rng))
        return pack(self.moves.isolate(assignment, waits, self._simulated_demand, rng))

    @cached_property
    def _simulated_demand(self) -> Array:
        """[source switch, destination] -> the mean traffic of the simulated goals.

        It is uniform if that traffic is drawn anew for each seed.
        """
        fixed = () if self._traffic_moves else self._simulated_workloads
        demands = [workload.demand_on(self.fabric) for workload in fixed]
        return np.mean(demands or [pair_demand(self.fabric)], axis=0).T

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return pack(self.moves.cross(unpack(mother), unpack(father), rng))

    def model(self, rng: np.random.Generator) -> Model | None:
        return self._model(rng)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Keep some parts of `genome`, and minimise the others' blocking under random weights."""
        if not (self._simulated_workloads and self.options.lane_changes):
            return None
        kept = rng.permutation(len(PARTS))[: rng.integers(1, len(PARTS))]
        model = self._model(rng, unpack(genome), kept.tolist())
        model.cp_model.minimize(model.later[0].expression)
        return model

    def _model(
        self, rng: np.random.Generator, kept: Assignment | None = None, parts: Sequence[int] = ()
    ) -> Model:
        """Build the CP-SAT model, in which the `parts` are held as they are in `kept`."""
        from optnet.problems.dragonfly_lanes.model import assignment_model  # slow to import

        def encode(assignment: Assignment) -> Genome:
            """Turn a solution into a valid genome. The model has already proven one lane safe."""
            if assignment.lanes.any():
                assignment = self.moves.made_valid(assignment, rng)
            return pack(assignment)

        blocking = None
        if (
            self._simulated_workloads
        ):  # Only the simulator can say how much each part's blocking matters.
            weights = rng.lognormal(0, 1, (len(PARTS), 1, 1))
            noise = rng.lognormal(0, 0.1, self._blocking.shape[:2])[..., None]
            blocking = self._blocking * weights * noise
        return assignment_model(self.moves, self._proves, encode, blocking, kept, parts)

    @cached_property
    def _blocking(self) -> Array:
        """The table of blocking by part, feature and lanes that suits the simulated switch."""
        table = spreading_table if self._switch == "voq" else blocking_table
        return table(self.classes, self._simulated_demand, self.moves.lane_count)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        lines = [] if genome is None else unpack(genome).describe(self.options.lane_changes)
        outputs: list[Output] = [Remark(text=line) for line in lines]
        if np.array_equal(design.tables.ports, self.routes.ports):
            outputs += self._list_detours(draft)
        return outputs + export_or_explain(design, draft, self._deployment)

    def _schemes(self) -> dict[str, tuple[str, int]]:
        """The baselines by label, each as a scheme's name and its lanes.

        Each scheme is there as published and, where the budget is larger, spread over all of it.
        """
        budget = max(DEFAULT_LANES, self.moves.lane_count)
        schemes = {}
        for name, scheme in SCHEMES.items():
            if scheme.lane_count <= budget:
                schemes[name] = name, scheme.lane_count
            if scheme.lane_count < budget:
                schemes[f"{name}:lanes={budget}"] = name, budget
        return schemes

    def _list_detours(self, draft: Draft) -> list[Output]:
        """Write the pairs of switches whose routes detour, and return a remark if there are any."""
        fabric = self.fabric
        hosts, switches = np.nonzero(self.routes.detours)
        pairs = np.unique(np.column_stack([switches, fabric.host_switch[hosts]]), axis=0)
        if not len(pairs):
            return []
        rows = [(fabric.switch_names[a], fabric.switch_names[b]) for a, b in pairs]
        write_csv(draft / DETOURS, ("from", "to"), rows)
        text = (
            f"{len(rows):,} routes between switches detour round missing links, "
            f"such as {' to '.join(rows[0])}. See {DETOURS}."
        )
        return [Remark(text=text)]
