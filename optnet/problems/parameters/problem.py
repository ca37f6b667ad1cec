"""The problem `parameters`: a genome picks their values, which fill the campaign's texts."""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from optnet.designs.design import HARDWARE, Design
from optnet.designs.routings import design_for
from optnet.designs.searched import (
    CLOSING_SHARE,
    balanced_demand,
    quickly_searched,
    searched_for_longer,
)
from optnet.designs.usual import usual_design
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.errors import InputError, InvalidDesign, describe, located
from optnet.helpers.files.inputs import note_input
from optnet.helpers.outputs import Output, Remark
from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.helpers.validation import validated
from optnet.network.fabric import Fabric
from optnet.parameters.texts import described, filled, filled_text, names_in
from optnet.problems.campaign_problem import (
    CampaignProblem,
    ProblemKind,
    RefinesWinner,
    TrafficOptions,
)
from optnet.problems.context import ProblemContext
from optnet.problems.findings import Findings
from optnet.problems.parameters.building import DesignFunction
from optnet.problems.parameters.effects import (
    IdleParameters,
    ParameterEffects,
    effects_of_parameters,
)
from optnet.routing.base import Routing
from optnet.routing.tables import MAX_DATA_LANES
from optnet.searches.space import Ability, Genome, Model
from optnet.store.folders import Draft

MOST_LISTED = 10**8
MOST_TEXTS_WATCHED = 1000
ROUTINGS_KEPT, LARGEST_KEPT = 64, 10**6  # table entries
START = "start"  # the baseline of the combination in use
NO_FABRIC = "switch:2"  # It stands in where a program's own model, or a function, needs none.
DESIGN_FUNCTIONS = Registry("design", {})


class ParameterOptions(TrafficOptions):
    """The keys of [problem] for `parameters`."""

    fabric: str = NO_FABRIC
    design: str | None = None  # a function that builds the fabric or the whole design
    routing: str | None = None
    lanes: int = Field(default=1, ge=1, le=MAX_DATA_LANES)  # of routes that are searched
    effort: float = Field(default=1.0, gt=0, le=10**6)  # of that search
    parameters: dict[str, Any]
    start: dict[str, Any] | None = None  # the combination in use, which is the baseline


class Preset(NamedTuple):
    """What a ready-made kind of problem gives `Parameters`, in place of a campaign's texts."""

    fabric: Fabric
    routing_for: Callable[[Mapping[str, Any]], str]  # the routing's spec, from the values
    example_routing: Routing
    start_name: str  # of the baseline that the start is
    rivals: tuple[str, ...]  # routings that are baselines too
    figures: tuple[str, ...]


class Parameters(CampaignProblem, RefinesWinner):
    """A genome holds the genes of all parameters. Their values name a design, or build one."""

    refining_share = 0.0
    _function: DesignFunction | None = None

    def __init__(
        self, options: ParameterOptions, context: ProblemContext, preset: Preset | None = None
    ) -> None:
        super().__init__(options, context)
        assert context.combinations is not None and context.usual_row is not None
        self.combinations = self._space = context.combinations
        self._usual = context.usual_row
        self._read_fabric = context.read_fabric
        self._folder = context.folder
        self._given = context.given
        self._settings = context.settings
        self._varied = context.varied_settings
        self._goals = list(context.goals)
        self._first_goal = None if context.pareto else context.goals[0]
        self._workload = context.steady_workload
        self._lanes = min(options.lanes, context.most_lanes or options.lanes)
        self._routed: dict[tuple[str, str], Design] = {}
        self._preset = preset
        if preset:
            self.fabric = preset.fabric
            self.example_routing = preset.example_routing
            self.figures = preset.figures
        else:
            self.baseline_in_use = START
            if options.design:
                self._check_function(context)
            else:
                self.has_network = "fabric" in options.model_fields_set
                self._check_texts(context)
        # The user's code may read every parameter, so none can be known to have no effect.
        has_users_code = any(goal.objective.is_plugin for goal in context.measured)
        has_conditions = any(self._space.named_by.values())
        self.repeats_designs = bool(options.design) or (has_users_code and has_conditions)

    def _check_function(self, context: ProblemContext) -> None:
        """Find the user's function, and build the usual combination's design with it."""
        options, values = self.options, self._space.values(self._usual)
        self.runs_users_code = True
        with located(context.place("design")):
            found = context.plugins.find(DESIGN_FUNCTIONS, options.design)
            self._function = DesignFunction(found, self._space.parameters)
        if self._function.takes_fabric != (options.fabric != NO_FABRIC):
            raise InputError(
                f"{context.place('design')}: give both the key fabric and a function with an "
                "argument of that name, or neither."
            )
        with located(context.place("design")):
            try:
                built = self._built(values)
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"the function fails ({describe(error)}). Correct that."
                ) from error
        self.fabric = built.fabric if isinstance(built, Design) else built
        if isinstance(built, Design):
            if options.routing:
                raise InputError(
                    f"{context.place('routing')}: the function gives a design, which has its "
                    "routing. Remove this."
                )
            with located(context.place("design")):
                _joined_hardware(built.hardware, self._hardware(values))
        if options.routing:
            with located(context.place("routing")):
                self._route(self.fabric, filled_text(options.routing, values))
        elif not isinstance(built, Design):
            self.refining_share = CLOSING_SHARE
            # Each fabric has many routings, of which a short search finds only one.
            self.listing_is_whole = all(goal.objective.ignores_routes for goal in context.measured)
        self._watch_files(set(self._fillings(options.routing or "")), context)

    def _built(self, values: Mapping[str, Any]) -> Fabric | Design:
        """Call the user's function on these values."""
        assert self._function is not None
        fabric = None
        if self._function.takes_fabric:
            fabric = self._read_fabric(filled_text(self.options.fabric, values))
        return self._function(values, fabric)

    def _built_design(self, values: Mapping[str, Any]) -> Design:
        """Return the design that the function gives, or its fabric with routes."""
        built = self._built(values)
        if isinstance(built, Design):
            return built
        if self.options.routing:
            return self._route(built, filled_text(self.options.routing, values))
        demand = self._demand_on(built, values)
        return Design.of(quickly_searched(built, demand, self._lanes, self.options.effort))

    def _demand_on(self, fabric: Fabric, values: Mapping[str, Any]) -> Any:
        return balanced_demand(fabric, self._workload and self._workload.filled(values))

    def refined(self, design: Design, deadline: float, share: float = 1) -> Design:
        """Search the routes of the winner for longer, if they were searched."""
        if not self.refining_share:
            return design
        demand = self._demand_on(design.fabric, design.parameters)
        return searched_for_longer(
            design, demand, self._lanes, self.options.effort, deadline, share
        )

    def _check_texts(self, context: ProblemContext) -> None:
        """Load and route the usual combination's fabric, and note the files that texts name."""
        if self.options.lanes != 1:
            raise InputError(
                f"{context.place('lanes')}: this is for the routes that are searched for a design "
                "function's fabric. Write it into the routing, as in dor:lanes=4."
            )
        values = self._space.values(self._usual)
        routing = self.options.routing or ""
        with located(context.place("fabric")):
            self.fabric = context.read_fabric(filled_text(self.options.fabric, values))
        with located(context.place("routing")):
            usual = self._route(self.fabric, filled_text(routing, values))
        if not names_in(routing) and not names_in(self.options.fabric):
            self.example_routing = usual.routing
        routings = set(self._fillings(routing))
        self.runs_users_code = any(".py:" in text or text in self._given for text in routings)
        self._watch_files(routings, context)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the kept designs out of what is sent to workers."""
        return vars(self) | {"_routed": {}}

    def _fillings(self, text: str) -> Iterator[str]:
        """Yield the texts that `text` becomes as its parameters vary, up to a limit on their
        number.
        """
        space, named = self._space, names_in(text)
        named = named.union(*(space.named_by[name] for name in named))
        named = {name for name in named if space.parameters[name].width == 1}  # No list is a file.
        indices = (
            range(min(one.count, MOST_TEXTS_WATCHED)) if name in named else [0]
            for name, one in space.parameters.items()
        )
        for numbers in islice(product(*indices), MOST_TEXTS_WATCHED):
            row = self._usual.copy()
            for name, number in zip(space.parameters, numbers, strict=True):
                if name in named:
                    row[space.places[name]] = number
            yield filled_text(text, space.values(row))

    def _watch_files(self, routings: set[str], context: ProblemContext) -> None:
        """Note as inputs the files that the campaign's texts can name.

        Only workers read them, but a resumed run must see a change.
        """
        traffic = [one.template for goal in context.measured for one in goal.workloads]
        others = [*map(self._fillings, [self.options.fabric, context.settings.mapping, *traffic])]
        for text in routings.union(*others):
            for path in {self._folder / part for part in (text, *text.split(":"))}:
                with suppress(OSError):  # too long for a file's name
                    if path.is_file():
                        note_input(path)

    def decode(self, genome: Genome) -> Design:
        values = self._space.values(genome)
        try:
            hardware = self._hardware(values)
            routed = self._built_design(values) if self._function else self._routed_design(values)
            if self._function:
                hardware = _joined_hardware(routed.hardware, hardware)
            return Design(None, routed.routing, routed.placement, hardware, values)
        except InputError as error:
            raise InvalidDesign(f"with {described(values)}: {error}") from None

    def _hardware(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the simulator's hardware settings at these values, or refuse invalid ones.

        They include what the campaign holds fixed, so that the design is simulated alike anywhere.
        """
        given = self._settings.model_dump(exclude_defaults=True) | filled(self._varied, values)
        validated(type(self._settings), given, lambda *keys: ".".join(["simulation", *keys]))
        return {key: value for key, value in given.items() if key in HARDWARE}

    def _routed_design(self, values: Mapping[str, Any]) -> Design:
        """Return the fabric and routing that the values name. Recent small ones are kept."""
        if self._preset:
            return self._route(self.fabric, self._preset.routing_for(values))
        fabric = filled_text(self.options.fabric, values)
        routing = filled_text(self.options.routing or "", values)
        if (design := self._routed.get((fabric, routing))) is None:
            design = self._route(self._read_fabric(fabric), routing)
            if design.fabric.host_count * design.fabric.switch_count > LARGEST_KEPT:
                self._routed.clear()
            elif len(self._routed) >= ROUTINGS_KEPT:
                del self._routed[next(iter(self._routed))]
            self._routed[fabric, routing] = design
        return design

    def _route(self, fabric: Fabric, routing: str) -> Design:
        """Route a fabric as the text `routing` says, or in its usual way if that is empty."""
        plugins = Plugins(self._folder, self._given)
        return design_for(fabric, routing, plugins) if routing else usual_design(fabric)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        start = partial(self.decode, self._usual)
        if not self._preset:
            return {START: start} if self.options.start else {}
        rivals = {name: partial(self._route, self.fabric, name) for name in self._preset.rivals}
        return {self._preset.start_name: start, **rivals}

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        if not self._preset:
            return []
        return [Remark(text=f"Use it as: --routing {self._preset.routing_for(design.parameters)}")]

    def closing_outputs(self, findings: Findings) -> list[Output]:
        goals = self._goals if self._first_goal is None else [self._first_goal]
        return effects_of_parameters(self._space, findings, goals)

    def admits(self, design: Design) -> bool:
        return design.parameters.keys() == self._space.parameters.keys()

    def keeps_the_rules(self, design: Design) -> bool:
        """A routing that is no combination of the parameters breaks no rule by that."""
        return not self.excess(design)

    def excess(self, design: Design) -> float:
        """Return a tiny excess if the design breaks a formula's limit when worked out exactly.

        The constraints measure how far, but a value that is barely outside may round to the limit.
        """
        if self.admits(design):
            with suppress(InputError):  # The constraint's own evaluation reports that.
                if not all(limit.exact_value(design.parameters) for limit in self._space.limits):
                    return sys.float_info.min
        return 0.0

    def tie_break(self, genome: Genome) -> float:
        """Return what rounding took from the first objective's cost, if that is a formula."""
        goal = self._first_goal
        if goal is None or goal.objective.formula is None:
            return 0.0
        exact = goal.objective.formula.exact_value(self._space.values(genome))
        return 0.0 if isinstance(exact, float) else goal.cost(float(exact - Fraction(float(exact))))

    def starts(self) -> list[Genome]:
        if self._space.violations(self._usual[None])[0]:
            return []
        return [self.validated_genome(self._space.plain(self._usual[None])[0])]

    def validated_genome(self, genome: Any) -> Genome:
        sizes = self._space.sizes
        indices = whole_numbers(genome, "a genome", sizes.shape, np.int64, int(sizes.max()))
        if (indices >= sizes).any():
            raise InputError(f"a genome's choices must lie below {sizes.tolist()}.")
        if not self._space.holds(indices):
            raise InputError("this genome breaks a structure. Start from sample, mutate or cross.")
        return indices.astype(self._space.index_type)

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._space.samples(1, rng)[0]

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return self._space.neighbour_within(genome, rng)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return self._space.child_within(mother, father, rng)

    def why_unable(self, ability: Ability) -> str | None:
        if ability is Ability.LISTING and not self._space.has_at_most(MOST_LISTED):
            return f"these parameters have more than {MOST_LISTED:,} combinations"
        return None

    def every_genome(self) -> Iterator[Genome]:
        return self._space.every_row()

    def model(self, rng: np.random.Generator) -> Model:
        """Model all combinations. The model minimises the first goal, if that is a formula that
        can be modelled."""
        from optnet.parameters.model import CombinationModel  # OR-Tools is slow to import.

        goal, cost = self._first_goal, None
        if goal and (formula := goal.objective.formula):
            is_lowered = goal.direction == "min"
            cost = formula.tree if is_lowered else ast.UnaryOp(ast.USub(), formula.tree)
        model = CombinationModel(self._space, cost)

        def read(solver: Any) -> Genome:
            return self._space.plain(model.read(solver)[None])[0].astype(self._space.index_type)

        if not (goal and model.cost):
            return Model(model.cp, model.with_bits(), read)
        offset = model.cost.constant - model.cost.error
        return Model(model.cp, model.with_bits(), read, goal.label, model.cost.unit, offset=offset)


def _joined_hardware(built: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Join the settings of a function's design with those of [simulation], or refuse a clash."""
    for key in sorted(built.keys() & given.keys()):
        if built[key] != given[key]:
            raise InputError(f"the design sets {key}, and so does [simulation]. Remove one.")
    return {**built, **given}


PARAMETERS = ProblemKind(
    ParameterOptions,
    ("throughput",),
    Parameters,
    "bayesian",
    "bayesian",
    has_parameters=True,
    outputs=(ParameterEffects, IdleParameters),
    title="Parameters",
)
