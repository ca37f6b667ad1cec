"""What a problem offers to the drivers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from optnet.errors import InputError

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver, IntVar

Genome: TypeAlias = NDArray[np.integer[Any]]  # one-dimensional; equal genomes are one design


@dataclass(frozen=True)
class Step:
    """Where the campaign stands when `improve` is called."""

    round: int
    progress: float  # the share of the budget that is spent
    deadline: float  # as `time.time()` counts


@dataclass(frozen=True)
class Model:
    """A CP-SAT model of a whole space, or of the neighbourhood of one genome."""

    cp_model: "CpModel"
    decisions: Sequence["IntVar"]  # Booleans that tell two solutions apart
    read: Callable[["CpSolver"], Genome]
    # The objective that the model minimises over the whole space, so that its bound is a proof.
    proves: str | None = None


class Space(ABC):
    """A set of genomes. Methods return new arrays, and draw only from the `rng` given."""

    can_improve = False

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome: ...

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """A random neighbour. DEAP's operators may be used: `random` is seeded too."""

    @abstractmethod
    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome: ...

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
        raise InputError("this problem cannot list its designs. Choose another driver.")

    def model(self, rng: np.random.Generator) -> Model | None:
        """A model of the whole space, or None if it would be too large."""
        raise InputError("this problem has no CP-SAT model. Choose another driver.")

    def model_around(self, genome: Genome, rng: np.random.Generator) -> Model | None:
        """A model of a random neighbourhood of `genome`, if the problem has those."""
        return None
