"""The class that users derive their own drivers from, and what a driver proposes and is told.

`Driver` has only the members that the manual names. A campaign reads nothing else of a user's
driver, so any other attribute is the user's to choose.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from optnet.searches.settings import SearchSettings
from optnet.searches.space import Cost, Genome, Space, Step


class Proposal(NamedTuple):
    """A genome that a driver wants to have scored."""

    genome: Genome
    improve: bool = False  # whether the space's `improve` runs on it before it is scored


class Scored(NamedTuple):
    """A genome and its cost: the excess over the limits, then each goal, then a tie-break."""

    genome: Genome
    cost: Cost


@dataclass
class DriverMemory:
    """What a driver keeps between rounds, and gets back when its run is resumed.

    Random streams follow from the round's number, so none is kept.
    """

    kept: list[Scored] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # plain JSON


@dataclass
class DriverState(DriverMemory):
    """A driver's memory and what it has proven. Only built-in drivers see the proofs."""

    # The least cost of a goal, by its label. The cost of a goal that is raised is its negative.
    bounds: dict[str, float] = field(default_factory=dict)
    # The best value of a later goal among the optima of those before it, by its label
    optima: dict[str, float] = field(default_factory=dict)
    infeasible: bool = False  # No genome meets the problem's limits.
    exhausted: bool = False  # Every genome has been proposed.


class Driver(ABC):
    """A search method. Each round it proposes genomes of `space`, and then learns their costs."""

    def __init__(
        self, space: Space, settings: SearchSettings, seed: int, state: DriverMemory | None = None
    ) -> None:
        self.space = space
        self.settings = settings
        self.seed = seed  # the campaign's
        self.state = state or DriverMemory()

    @abstractmethod
    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        """Return up to `limit` proposals for this round, or none to end the search."""

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        """Take in the round's proposals that got a score. By default, keep the best genome."""
        self.state.kept = sorted([*scored, *self.state.kept], key=by_cost)[:1]


def by_cost(scored: Scored) -> Cost:
    """The key that sorts scored genomes, the best first."""
    return scored.cost
