"""The problem `parameters`: a genome picks their values, which fill the campaign's texts."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import islice, product
from typing import Any

import numpy as np

from optnet.designs.design import HARDWARE, Design
from optnet.designs.routings import design_for
from optnet.designs.usual import usual_design
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.errors import InputError, InvalidDesign, located
from optnet.helpers.files.inputs import note_input
from optnet.helpers.user_code.registry import Plugins
from optnet.helpers.validation import validated
from optnet.network.fabric import Fabric
from optnet.parameters.combinations import DRAWS
from optnet.parameters.texts import described, filled, filled_text, names_in
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.searches.space import Ability, Genome, Model

MOST_LISTED = 10**8
MOST_TEXTS_WATCHED = 1000
ROUTINGS_KEPT, LARGEST_KEPT = 64, 10**6  # table entries


class ParameterOptions(TrafficOptions):
    fabric: str = "switch:2"  # a program's own model may need none
    routing: str | None = None
    parameters: dict[str, Any]
    start: dict[str, Any] | None = None  # the combination in use, which is the baseline


class Parameters(CampaignProblem):
    def __init__(self, options: ParameterOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        self._read_fabric = context.read_fabric
        assert context.combinations is not None and context.usual_row is not None
        self.combinations = self._space = context.combinations
        self._usual, self._folder, self._given = context.usual_row, context.folder, context.given
        self._settings, self._varied = context.settings, context.varied_settings
        self._first_goal = None if context.pareto else context.goals[0]
        self._routed: dict[tuple[str, str], Design] = {}
        values = self._space.values(self._usual)
        with located(context.place("fabric")):
            self.fabric = context.read_fabric(filled_text(options.fabric, values))
        with located(context.place("routing")):
            self._route(self.fabric, filled_text(options.routing or "", values))
        routings = set(self._fillings(options.routing or ""))
        self.runs_users_code = any(".py:" in text or text in self._given for text in routings)
        self._watch_files(routings, context)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_routed": {}}

    def _fillings(self, text: str) -> Iterator[str]:
        """The first of all that a text can become."""
        space, named = self._space, names_in(text)
        named = named.union(*(space.named_by[name] for name in named))
        indices = (
            range(min(one.size, MOST_TEXTS_WATCHED)) if name in named else [usual]
            for (name, one), usual in zip(space.parameters.items(), self._usual, strict=True)
        )
        for row in islice(product(*indices), MOST_TEXTS_WATCHED):
            yield filled_text(text, space.values(np.array(row)))

    def _watch_files(self, routings: set[str], context: ProblemContext) -> None:
        """Workers read them, but a resumed run must see a change."""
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
            texts = self.options.fabric, self.options.routing or ""
            routed = self._design(*(filled_text(text, values) for text in texts))
            return Design(None, routed.routing, routed.placement, hardware, values)
        except InputError as error:
            raise InvalidDesign(f"with {described(values)}: {error}") from None

    def _hardware(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """With what the campaign holds fixed, so that the design is simulated alike anywhere."""
        given = self._settings.model_dump(exclude_defaults=True) | filled(self._varied, values)
        validated(type(self._settings), given, lambda *keys: ".".join(["simulation", *keys]))
        return {key: value for key, value in given.items() if key in HARDWARE}

    def _design(self, fabric: str, routing: str) -> Design:
        if (design := self._routed.get((fabric, routing))) is None:
            design = self._route(self._read_fabric(fabric), routing)
            if design.fabric.host_count * design.fabric.switch_count > LARGEST_KEPT:
                self._routed.clear()
            elif len(self._routed) >= ROUTINGS_KEPT:
                del self._routed[next(iter(self._routed))]
            self._routed[fabric, routing] = design
        return design

    def _route(self, fabric: Fabric, routing: str) -> Design:
        plugins = Plugins(self._folder, self._given)
        return design_for(fabric, routing, plugins) if routing else usual_design(fabric)

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return {"start": lambda: self.decode(self._usual)} if self.options.start else {}

    def admits(self, design: Design) -> bool:
        return design.parameters.keys() == self._space.parameters.keys()

    def excess(self, design: Design) -> float:
        """The constraints measure it, but a value that is barely outside may round to the limit."""
        if self.admits(design):
            with suppress(InputError):  # The constraint's own evaluation reports that.
                if not all(limit.exact_value(design.parameters) for limit in self._space.limits):
                    return sys.float_info.min
        return 0.0

    def tie_break(self, genome: Genome) -> float:
        """What rounding took from the first objective, if that is a formula."""
        goal = self._first_goal
        if goal is None or goal.objective.formula is None:
            return 0.0
        exact = goal.objective.formula.exact_value(self._space.values(genome))
        return 0.0 if isinstance(exact, float) else goal.cost(float(exact - Fraction(float(exact))))

    def starts(self) -> list[Genome]:
        is_within = not self._space.violations(self._usual[None])[0]
        return [*self._space.plain(self._usual[None]).copy()] * int(is_within)

    def validated_genome(self, genome: Any) -> Genome:
        sizes = self._space.sizes
        indices = whole_numbers(genome, "a genome", sizes.shape, np.int64, int(sizes.max()))
        if (indices >= sizes).any():
            raise InputError(f"a genome's choices must lie below {sizes.tolist()}.")
        return indices.copy()

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._space.samples(1, rng)[0]

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        near = self._space.neighbours(np.tile(genome, (DRAWS, 1)), rng)
        return self._space.first_within(near, rng)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        children = np.where(rng.random((DRAWS, len(mother))) < 0.5, mother, father)
        return self._space.first_within(children, rng)

    def why_unable(self, ability: Ability) -> str | None:
        if ability is Ability.LISTING and self._space.count > MOST_LISTED:
            return f"these parameters have more than {MOST_LISTED:,} combinations"
        return None

    def every_genome(self) -> Iterator[Genome]:
        return self._space.every_row()

    def model(self, rng: np.random.Generator) -> Model:
        from optnet.problems.parameters.model import CombinationModel  # OR-Tools is slow to import

        return CombinationModel(self._space).whole(self._first_goal)

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model:
        from optnet.problems.parameters.model import CombinationModel

        (target,) = self._space.neighbours(genome[None], rng)
        return CombinationModel(self._space).nearest(target, genome)


PARAMETERS = ProblemKind(
    ParameterOptions,
    ("throughput",),
    Parameters,
    "bayesian",
    "bayesian",
    has_parameters=True,
    title="Parameters",
)
