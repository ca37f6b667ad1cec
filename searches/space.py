"""What a problem offers to the drivers: a space of genomes, and perhaps a CP-SAT model of it."""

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
NOT_OFFERED = "this problem has none"


@dataclass(frozen=True)
class Step:
    """Where the campaign stands in one round of its search."""

    round: int
    progress: float  # the share of the budget that is spent
    deadline: float  # as `time.time()` counts


class Criterion(NamedTuple):
    """An expression of a CP-SAT model, to minimise among the optima of all that comes before."""

    expression: "LinearExpr"
    # The label of the goal that it measures exactly. Without one, it predicts a simulated goal.
    label: str | None = None


@dataclass(frozen=True)
class Model:
    """A CP-SAT model of a whole space, or of the neighbourhood of one genome.

    The first four fields are public, as `optnet.Model`.
    """

    cp_model: "CpModel"
    decisions: Sequence["IntVar"]  # Booleans that tell two solutions apart
    read: Callable[["CpSolver"], Genome]  # It turns the solver's solution into a genome.
    # The label of the goal whose cost it minimises over the whole space, so that its bound is a
    # proof. The cost of a goal that is raised is its negative.
    proves: str | None = None
    unit: float | Fraction = 1  # of that cost, for each unit of the model's objective
    later: Sequence[Criterion] = ()  # in the order of the goals that follow the first
    offset: float | Fraction = 0  # of that cost, where the model's objective is 0
    # If rounding may have cost it a design, then having no solution proves nothing.
    holds_every_design: bool = True


def drawn_by(weights: NDArray[Any], rng: np.random.Generator) -> tuple[int, ...]:
    """Draw the index of an entry of `weights`, with a chance in proportion to its weight.

    Not all weights may be 0.
    """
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
    combinations: Combinations | None = None  # of the parameters, if a genome is one of those

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome:
        """Draw a random genome."""

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Draw a neighbour of `genome`. DEAP's operators may be used: `random` is seeded too."""

    @abstractmethod
    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Draw a child that takes after both parents."""

    def aim(self, genome: Genome, waits: NDArray[Any], rng: np.random.Generator) -> Genome:
        """Draw a neighbour of `genome` that may relieve the places where packets waited.

        `waits` is [channel, lane]. By default the neighbour is a random one.
        """
        return self.mutate(genome, rng)

    def why_unable(self, ability: Ability) -> str | None:
        """Why this space lacks an ability although it has the method for it, or None.

        Drivers ask `why_lacking`, which also sees whether the method is there at all.
        """
        return None

    def validated_genome(self, genome: Any) -> Genome:
        """Return a copy of a genome from a user's code, in the form that this space's methods take.

        An `InputError` is raised if it is no genome of this space.
        """
        return numbers(genome, "a genome", (None,) * max(1, np.ndim(genome))).copy()

    def starts(self) -> list[Genome]:
        """Known good genomes for the search to start from, best first."""
        return []

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Search from `genome` on a cheap cost of the problem's own. This runs in a worker."""
        return genome

    def tie_break(self, genome: Genome) -> float:
        """A last cost, which ranks genomes with equal objectives. Lower is nearer to a gain."""
        return 0.0

    def every_genome(self) -> Iterator[Genome]:
        """List the whole space, for the driver `exhaustive`."""
        raise NotImplementedError

    def model(self, rng: np.random.Generator) -> Model | None:
        """Build a CP-SAT model of the whole space, or return None if it would be too large."""
        raise NotImplementedError

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """Build a CP-SAT model of a random neighbourhood of `genome`, or return None if there is
        none."""
        return None


def why_lacking(space: Space, ability: Ability) -> str | None:
    """Why `space` lacks `ability`, as the end of a sentence. It is None if the space has it."""
    if ability is Ability.PARAMETERS and space.combinations is None:
        return NOT_OFFERED
    if reason := space.why_unable(ability):
        return reason
    if ability is Ability.LISTING and type(space).every_genome is Space.every_genome:
        return NOT_OFFERED
    if ability is Ability.MODEL and type(space).model is Space.model:
        return NOT_OFFERED
    return None
