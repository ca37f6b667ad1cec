"""The class that users derive their own problems from.

It has only the members that the manual names. A campaign reads nothing else of a user's problem,
so any other attribute is the user's to choose.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.validation import StrictModel
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.searches.space import Genome, Step


class ProblemOptions(StrictModel):
    """The keys of a campaign's [problem] table. A problem adds its own in a subclass."""

    kind: str
    fabric: str
    compute_nodes: str | None = None


class Problem(ABC):
    """A design space: how to draw and vary genomes, and which design each of them stands for.

    A genome is a one-dimensional array of integers. Methods return new arrays, and draw random
    numbers only from the `rng` that they are given.
    """

    Options: ClassVar[type[ProblemOptions]] = ProblemOptions
    can_improve = False  # Drivers call `improve` only if this is true.

    def __init__(self, options: Any, context: ProblemContext) -> None:
        self.options = options
        self.__read_fabric = context.read_fabric

    @cached_property
    def fabric(self) -> Fabric:
        """The fabric that the campaign names. It is loaded when it is first asked for."""
        return self.__read_fabric(self.options.fabric)

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Genome:
        """Draw a random genome."""

    @abstractmethod
    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        """Draw a neighbour of `genome`. DEAP's operators may be used: `random` is seeded too."""

    @abstractmethod
    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        """Draw a child that takes after both parents."""

    @abstractmethod
    def decode(self, genome: Genome) -> Design:
        """Build the design that `genome` stands for."""

    def starts(self) -> list[Genome]:
        """Known good genomes for the search to start from, best first."""
        return []

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """Functions that build the designs to compare the result with, by name.

        A baseline of several designs is reported by their mean.
        """
        return {}

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        """Search from `genome` on a cheap cost of the problem's own. This runs in a worker."""
        return genome

    def every_genome(self) -> Iterator[Genome]:
        """List the whole space, for the driver `exhaustive`."""
        raise NotImplementedError
