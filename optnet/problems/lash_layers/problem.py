"""The problem `lash-layers`, as the drivers and the evaluator see it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from optnet.errors import InputError, located
from optnet.infiniband.export import export_or_explain
from optnet.network.traffic.loading import load_traffic
from optnet.network.traffic.model import demand_of
from optnet.problems.lash_layers import bounds, starts, variation
from optnet.problems.lash_layers.genome import Layering, fit_layers, pack, unpack
from optnet.problems.lash_layers.improving import Improver
from optnet.problems.lash_layers.orders.search import NO_CAP
from optnet.problems.problem import Brief, Problem, ProblemOptions
from optnet.routing.design import Design
from optnet.routing.engines import route_by_table
from optnet.routing.tables import MAX_LANES
from optnet.routing.trees import pair_demand
from optnet.searches.space import Genome, Model, Step

if TYPE_CHECKING:
    from optnet.problems.lash_layers.questions import Questions

BASELINES = ("lash", "updown", "minhop")
OWN_OBJECTIVES = ("lanes", "max-load")  # that the compiled search and CP-SAT follow
WORK_PER_EFFORT = 1e7
MAX_TABLE_ENTRIES = 40_000_000
MAX_HOSTS = 20_000
# With detours, the search climbs a ladder: the rounds that it spends on 1, 2, 3, ... lanes.
# A larger budget thus repeats all the steps of a smaller one, and cannot end worse.
RUNGS = (8, 4, 3, 2, 2, *[1] * (MAX_LANES - 5))
COOLING_FROM = 0.75  # the share of the budget after which the lanes are left as they are


class LashOptions(ProblemOptions):
    lanes: int | None = Field(default=None, ge=1, le=MAX_LANES)
    detours: bool = False
    load_cap: float | Literal["balanced"] | None = None
    traffic: str | None = None
    mapping: str = "linear"
    effort: float = Field(default=1.0, gt=0, le=10**6)
    export: bool = False
    previous: str | None = None  # a run folder whose routing is to be repaired

    @field_validator("load_cap", mode="before")
    @classmethod
    def _a_load_or_balanced(cls, cap: object) -> object:
        is_load = isinstance(cap, int | float) and 1 <= cap < 2**40
        if not is_load and cap not in (None, "balanced"):
            raise ValueError("give a load of 1 or more, or 'balanced'")
        return cap

    @model_validator(mode="after")
    def _detours_need_a_budget(self) -> "LashOptions":
        if self.detours and self.lanes is None:
            raise ValueError("detours need a lane budget. Add lanes = 1, or more")
        return self


def ladder_rounds(lanes: int) -> int:
    """The rounds that it takes to climb to a budget, the round of the starts included."""
    return 1 + sum(RUNGS[:lanes])


class LashLayers(Problem):
    Options = LashOptions
    default_objectives = ("lanes",)
    figures = ("lanes", "max-load", "stretch")
    can_improve = improves_in_threads = True

    @classmethod
    def create(cls, options: Any, brief: Brief) -> Problem:
        if options.previous is None:
            return cls(options, brief)
        from optnet.problems.lash_layers.repair import Repair

        return Repair(options, brief)

    def __init__(self, options: LashOptions, brief: Brief) -> None:
        super().__init__(options, brief)
        if options.lanes is None and brief.most_lanes:
            options = options.model_copy(update={"lanes": min(brief.most_lanes, MAX_LANES)})
        self.options, self.goals, self.pareto = options, brief.goals, brief.pareto
        with located(brief.place("fabric")):
            fabric = self.fabric
            if (
                fabric.host_count > MAX_HOSTS
                or fabric.host_count * fabric.switch_count > MAX_TABLE_ENTRIES
            ):
                raise InputError(
                    f"the search takes at most {MAX_HOSTS:,} hosts, and {MAX_TABLE_ENTRIES:,} for "
                    "hosts x switches. Use a smaller fabric."
                )
        with located(brief.place("detours")):
            if options.detours and brief.driver in ("cpsat", "exhaustive"):
                raise InputError(f"{brief.driver} keeps routes minimal. Use local or genetic.")
        self.scale = 1.0  # the search counts in whole numbers: this many to a host pair
        if options.traffic is not None:
            with located(brief.place("traffic")):
                traffic = load_traffic(fabric, options.traffic, options.mapping, brief.folder)
            self.demand = demand_of(traffic, fabric)
            # Single-precision floats hold whole numbers up to 2**24 exactly.
            self.scale = min(1000.0, 2**23 / self.demand.sum(axis=1).max())

    def prepare(self) -> None:
        fabric, options = self.fabric, self.options
        demand = self._whole_demand()
        rng = np.random.default_rng(0)
        self._cap: int | None = None
        if options.load_cap == "balanced" or not options.detours:
            ports, self._cap = starts.minimal_start(fabric, demand)
        if options.detours:
            self._starts = [Layering(starts.one_lane_start(fabric, demand, rng))]
        else:
            self._starts = [fit_layers(fabric, ports)]
        if options.load_cap != "balanced":
            self._cap = None if options.load_cap is None else int(options.load_cap * self.scale)
        self._find_bounds()

    def _find_bounds(self) -> None:
        fabric, minimal = self.fabric, not self.options.detours
        demand = pair_demand(fabric) if self.demand is None else self.demand
        lanes, load = bounds.minimal_bounds(fabric, demand) if minimal else (1, 0.0)
        load = max(load, bounds.flow_bound(fabric, demand, minimal))
        if self.demand is None:
            load = bounds.rounded_up(load, self._whole_demand())
        self.bounds = {"lanes": lanes, "max-load": load, "stretch": 1}
        too_hot = isinstance(self.options.load_cap, float) and load > self.options.load_cap
        self.is_infeasible = too_hot or lanes > (self.options.lanes or lanes)

    def decode(self, genome: Genome) -> Design:
        return unpack(self.fabric, genome).design(self.fabric)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {name: partial(route_by_table, self.fabric, name) for name in BASELINES}

    def excess(self, design: Design) -> float:
        lanes = max(0, design.lanes - (self.options.lanes or MAX_LANES))
        if self._cap is None:
            return lanes
        peak = design.peak_load(None if self.demand is None else self._whole_demand())
        return lanes + max(0.0, peak - self._cap) / max(1, self._cap)

    def starts(self) -> list[Genome]:
        """On its own objectives the search soon passes the baselines; on others it may never."""
        rivals = [] if self.goals[0] in OWN_OBJECTIVES else list(self._baselines_in_space())
        return [pack(self.fabric, layering) for layering in (*self._starts, *rivals)]

    def _baselines_in_space(self) -> Iterator[Layering]:
        for name in BASELINES:
            with suppress(InputError):  # LASH may run out of lanes
                design = route_by_table(self.fabric, name)
                if not design.cycle and (self.options.detours or design.stretch() == 1):
                    yield Layering(design.routing.ports, design.routing.lane_rule.pair_levels())

    def sample(self, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, variation.random_layering(self.fabric, rng))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return pack(self.fabric, variation.mutated(self.fabric, unpack(self.fabric, genome), rng))

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        parents = unpack(self.fabric, mother), unpack(self.fabric, father)
        return pack(self.fabric, variation.crossed(self.fabric, *parents, rng))

    def every_genome(self) -> Iterator[Genome]:
        layerings = variation.every_layering(self.fabric, self.options.lanes or MAX_LANES)
        return (pack(self.fabric, layering) for layering in layerings)

    def tie_break(self, genome: Genome) -> float:
        """The pairs in the last layer: with none left, a lane is saved."""
        layers = unpack(self.fabric, genome).layers
        return 0 if layers is None else int((layers == layers.max()).sum()) // 2

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        fabric, options = self.fabric, self.options
        if not len(fabric.links):
            return genome
        start = unpack(fabric, genome)
        work = options.effort * WORK_PER_EFFORT
        improver = Improver(fabric, self._whole_demand(), options.detours, work, step.deadline, rng)
        floor = self.bounds["max-load"] * self.scale
        if self.pareto and rng.random() < 0.5:  # a front has two ends to work towards
            layers = min(start.layer_count + int(rng.integers(2)), options.lanes or MAX_LANES)
            return pack(fabric, improver.lower_load(start, layers, floor))
        fewest = self._layers_to_seek(start, step.progress)
        if fewest < start.layer_count or self.excess(start.design(fabric)):
            improved = improver.fewer_layers(start, self._cap or NO_CAP, fewest)
            if (
                not np.array_equal(improved.ports, start.ports)
                or improved.layer_count < start.layer_count
            ):
                return pack(fabric, improved)
        return pack(
            fabric, improver.lower_load(start, self._layers_to_use(start, step.round), floor)
        )

    def _layers_to_seek(self, start: Layering, progress: float) -> int:
        if self.goals[0] == "lanes" and (len(self.goals) == 1 or progress < COOLING_FROM):
            return int(self.bounds["lanes"])
        return min(start.layer_count, self.options.lanes or MAX_LANES)

    def _layers_to_use(self, start: Layering, round_number: int) -> int:
        budget = self.options.lanes
        if budget is None or self.goals[0] == "lanes":
            return start.layer_count
        climbed = sum(round_number > last for last in accumulate(RUNGS))
        return min(budget, 1 + climbed) if self.options.detours else budget

    def model(self, rng: np.random.Generator) -> Model | None:
        goal = self.goals[0] if self.goals[0] in OWN_OBJECTIVES else None
        start, budget = self._starts[0], self.options.lanes
        within_cap = self._cap is None or self.options.load_cap == "balanced"
        if goal == "lanes" and within_cap:  # the start shows that this many layers suffice
            budget = min(start.layer_count, budget or MAX_LANES)
        # Without a budget, a proof must allow a layer for every pair.
        pairs = self.fabric.host_count * (self.fabric.host_count - 1) // 2
        layers = budget or (
            start.layer_count if within_cap and not goal else min(MAX_LANES, pairs + 1)
        )
        return self._questions().whole(start, layers, goal, exact=self.demand is None)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        if not len(self.fabric.links):
            return None
        base = unpack(self.fabric, genome)
        questions = self._questions()
        too_hot = self.excess(base.design(self.fabric)) % 1 > 0
        if self._layers_to_seek(base, rng.random()) < base.layer_count and not too_hot:
            return questions.fewer_layers(base, rng)
        return questions.lower_load(base, max(base.layer_count, self._layers_to_use(base, 0)), rng)

    def write_outputs(self, genome: Genome, folder: Path) -> list[str]:
        return export_or_explain(self.decode(genome), folder) if self.options.export else []

    def _questions(self) -> "Questions":
        from optnet.problems.lash_layers.questions import Questions  # OR-Tools is slow to import

        return Questions(self.fabric, self._whole_demand(), self._cap)

    def _whole_demand(self) -> np.ndarray:
        demand = (
            pair_demand(self.fabric) if self.demand is None else np.ceil(self.demand * self.scale)
        )
        return demand.astype(np.int32)
