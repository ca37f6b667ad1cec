"""The problem `adaptive-tuning`: a genome picks a value for each parameter of a routing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.helpers.arrays import whole_numbers
from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.outputs import Output, Remark
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.routing.by_hop import HopRouting
from optnet.routing.engines.dragonfly.intact import intact_dragonfly
from optnet.routing.parameters import spec_of
from optnet.routing.registry import build_routing, routing_kind, routing_name, values_in
from optnet.searches.space import Genome, Model
from optnet.store.folders import Draft

TUNABLE = ("valiant", "ugal", "pb", "ofar", "ofar-l")


class TuningOptions(TrafficOptions):
    routing: str = "ofar"  # with the values to start from
    tune: list[str] | None = None


class AdaptiveTuning(CampaignProblem):
    figures = ("lanes",)

    def __init__(self, options: TuningOptions, context: ProblemContext) -> None:
        super().__init__(options, context)
        self.name = routing_name(options.routing)
        with located(context.place("fabric")):
            self.fabric = intact_dragonfly(self.fabric).fabric
        with located(context.place("routing")):
            if self.name not in TUNABLE:
                raise InputError(f"'{self.name}' is not adaptive. {suggest(self.name, TUNABLE)}")
            self.given = values_in(options.routing)
            self.example_routing = self._design().routing
        self.parameters = routing_kind(self.name).parameters
        tunable = [key for key, parameter in self.parameters.items() if parameter.tried]
        for key in options.tune or ():
            if key not in tunable:
                raise InputError(
                    f"{context.place('tune')}: cannot tune '{key}'. {suggest(key, tunable)}"
                )
        # Choice 0 is the value given.
        self.choices = {key: self._usable(key) for key in options.tune or tunable}
        self.sizes = np.array([len(values) for values in self.choices.values()])

    def validated_genome(self, genome: Any) -> Genome:
        genes = whole_numbers(genome, "a genome", self.sizes.shape, np.uint8, 255)
        if (genes >= self.sizes).any():
            raise InputError(f"a genome's choices must lie below {self.sizes.tolist()}.")
        return genes.copy()

    def decode(self, genome: Genome) -> Design:
        return self._design(**self._chosen(genome))

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """UGAL is what dragonflies in service run."""
        rival = {"ugal": lambda: route_with(self.fabric, "ugal")} if self.name != "ugal" else {}
        return {"defaults": self._design, **rival}

    def admits(self, design: Design) -> bool:
        return isinstance(design.routing, HopRouting) and design.routing.name == self.name

    def starts(self) -> list[Genome]:
        return [self._genome(0 * self.sizes)]

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._genome(rng.integers(self.sizes))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        gene, changed = rng.integers(len(genome)), genome.copy()
        changed[gene] += rng.integers(1, max(2, self.sizes[gene]))
        return self._genome(changed % self.sizes)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return self._genome(np.where(rng.random(len(mother)) < 0.5, mother, father))

    def every_genome(self) -> Iterator[Genome]:
        genomes = (np.array(genes, np.uint8) for genes in product(*map(range, self.sizes)))
        return (genome for genome in genomes if np.array_equal(genome, self._genome(genome)))

    def model(self, rng: np.random.Generator) -> Model:
        """Nothing here has a formula, so CP-SAT only proposes distinct settings."""
        from ortools.sat.python import cp_model  # slow to import

        cp = cp_model.CpModel()
        picks = [[cp.new_bool_var("") for _ in range(size)] for size in self.sizes]
        for row in picks:
            cp.add_exactly_one(row)

        def read(solver: cp_model.CpSolver) -> Genome:
            return self._genome([np.argmax(list(map(solver.value, row))) for row in picks])

        return Model(cp, [pick for row in picks for pick in row], read)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        assert isinstance(design.routing, HopRouting)
        values, usual = (
            {**design.routing.values, "lanes": self.given["lanes"]},
            values_in(self.name),
        )
        spec = spec_of(self.name, {key: one for key, one in values.items() if one != usual[key]})
        return [Remark(text=f"Use it as: --routing {spec}")]

    def _design(self, **changed: Any) -> Design:
        return Design.of(build_routing(self.fabric, self.name, {**self.given, **changed}))

    def _usable(self, key: str) -> list[Any]:
        usable = []
        for value in dict.fromkeys([self.given[key], *self.parameters[key].tried]):
            with suppress(InputError):  # it does not go with the values that are held
                self._design(**{key: value})
                usable.append(value)
        return usable

    def _chosen(self, genes: Any) -> dict[str, Any]:
        return {
            k: values[gene] for (k, values), gene in zip(self.choices.items(), genes, strict=True)
        }

    def _genome(self, genes: Any) -> Genome:
        """A parameter that has no effect keeps its value, so that no design is tried twice."""
        values = {**self.given, **self._chosen(genes)}.items()
        active = [set(self.parameters[key].only_with) <= values for key in self.choices]
        return np.where(active, genes, 0).astype(np.uint8)


ADAPTIVE_TUNING = ProblemKind(
    TuningOptions, ("throughput",), AdaptiveTuning, title="Adaptive routing"
)
