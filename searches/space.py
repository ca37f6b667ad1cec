"""What a problem offers to the drivers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.arrays import numbers
from optnet.parameters.combinations import Combinations

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver, IntVar, LinearExpr

Genome: TypeAlias = NDArray[np.integer[Any]]  # one-dimensional; equal genomes are one design
Cost: TypeAlias = tuple[float, ...]  # compared in order; lower is better


@dataclass(frozen=True)
class Step:
    """Where the campaign stands when `improve` is called."""

    round: int
    progress: float  # the share of the budget that is spent
    deadline: float  # as `time.time()` counts


class Criterion(NamedTuple):
    """Something to minimise among the optima of all that comes before it."""

    expression: "LinearExpr"
    # The goal that it measures exactly. Without one it only goes with a simulated goal.
    label: str | None = None


@dataclass(frozen=True)
class Model:
    """A CP-SAT model of a whole space, or of the neighbourhood of one genome."""

    cp_model: "CpModel"
    decisions: Sequence["IntVar"]  # Booleans that tell two solutions apart
    read: Callable[["CpSolver"], Genome]
    # The label of the goal whose cost it minimises over the whole space, so that its bound is a
    # proof. The cost of a goal that is raised is its negative.
    proves: str | None = None
    unit: float | Fraction = 1  # of that cost, for each unit of the model's objective
    later: Sequence[Criterion] = ()  # in the order of the goals that follow the first
    offset: float | Fraction = 0  # of that cost, where the model's objective is 0
    # If rounding may have cost it a design, then having no solution proves nothing.
    holds_every_design: bool = True


def drawn_by(weights: NDArray[Any], rng: np.random.Generator) -> tuple[int, ...]:
    """The index of an entry, with a chance in proportion to it. Not all may be 0."""
    running = np.cumsum(weights, dtype=float)
    place = np.searchsorted(running, rng.random() * running[-1], side="right")
    return tuple(map(int, np.unravel_index(place, weights.shape)))


class Ability(Enum):
    """What a driver may need of a space, besides mutation and crossover."""

    SAMPLING = "independent random designs"
    LISTING = "a list of all its designs"
    MODEL = "a CP-SAT model"
    PARAMETERS = "parameters"


class Space(ABC):
    """A set of genomes. Methods return new arrays, and draw only from the `rng` given."""

    can_improve = False
    combinations: Combinations | None = None  # if its genomes are rows of those
    genome_count: float = math.inf  # at most, if it can list them

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome: ...

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """A random neighbour. DEAP's operators may be used: `random` is seeded too."""

    @abstractmethod
    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome: ...

    def aim(self, genome: Genome, waits: NDArray[Any], rng: np.random.Generator) -> Genome:
        """A neighbour that may relieve where packets waited: `waits` is [channel, lane]."""
        return self.mutate(genome, rng)

    def why_unable(self, ability: Ability) -> str | None:
        """None if it has the ability. By default it has those whose methods it overrides."""
        method = {Ability.LISTING: "every_genome", Ability.MODEL: "model"}.get(ability)
        lacks = method is not None and getattr(type(self), method) is getattr(Space, method)
        lacks |= ability is Ability.PARAMETERS and self.combinations is None
        return "this problem has none" if lacks else None

    def validated_genome(self, genome: Any) -> Genome:
        """A genome from a user's code, as this space's methods can take it, or an InputError."""
        return numbers(genome, "a genome", (None,) * max(1, np.ndim(genome))).copy()

    def starts(self) -> list[Genome]:
        """Known designs to start from, best first."""
        return []

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """A search on the problem's own cheap cost. It runs in a worker."""
        return genome

    def tie_break(self, genome: Genome) -> float:
        """Ranks genomes whose objectives are equal: lower is nearer to an improvement."""
        return 0.0

    def every_genome(self) -> Iterator[Genome]:
        raise NotImplementedError

    def model(self, rng: np.random.Generator) -> Model | None:
        """A model of the whole space, or None if it would be too large."""
        raise NotImplementedError

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """A model of a random neighbourhood of `genome`, if the problem has those."""
        return None
