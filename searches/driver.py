"""The ask/tell contract that every driver keeps."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from optnet.searches.settings import SearchSettings
from optnet.searches.space import Ability, Genome, Space, Step

Cost = tuple[float, ...]  # compared in order; lower is better


class Proposal(NamedTuple):
    genome: Genome
    improve: bool = False  # whether the space's `improve` runs on it before it is scored


class Scored(NamedTuple):
    genome: Genome
    cost: Cost


@dataclass
class DriverState:
    """All that a driver remembers. Random streams follow from the round, so none is kept."""

    kept: list[Scored] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # plain JSON
    bounds: dict[str, float] = field(default_factory=dict)  # proven, by the label of a goal
    infeasible: bool = False  # proven: no genome meets the problem's limits
    exhausted: bool = False  # every genome has been proposed


class Driver(ABC):
    needs: ClassVar[tuple[Ability, ...]] = ()  # of the space
    uses_improve = False
    proposals_are_costly = False  # then a search that finds nothing new gives up sooner

    def __init__(
        self, space: Space, settings: SearchSettings, seed: int, state: DriverState | None = None
    ) -> None:
        self.space, self.settings, self.seed = space, settings, seed
        self.state = state or DriverState()
        self.improves = self.uses_improve and space.can_improve and settings.improve
        self.proposals_are_costly |= self.improves

    def ask(self, step: Step, limit: int) -> list[Proposal]:
        """Up to `limit` proposals; none when the driver has nothing left to try."""
        with _seeded(self.seed, step.round) as rng:
            return self.propose(step, limit, rng)[:limit]

    def tell(self, step: Step, scored: Sequence[Scored]) -> None:
        """The outcome of the last `ask`, without the proposals that failed or can deadlock."""
        with _seeded(self.seed, step.round, 1) as rng:
            self.learn(step, scored, rng)

    @abstractmethod
    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]: ...

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        """By default, keep the best genome."""
        self.state.kept = sorted([*scored, *self.state.kept], key=by_cost)[:1]

    def known_starts(self, step: Step) -> list[Proposal]:
        wanted = step.round == 0 and self.settings.start == "baselines"
        return [Proposal(genome) for genome in self.space.starts()] if wanted else []

    def random_starts(self, count: int, rng: np.random.Generator) -> list[Proposal]:
        return [Proposal(self.space.sample(rng), self.improves) for _ in range(count)]


def by_cost(scored: Scored) -> Cost:
    return scored.cost


@contextmanager
def _seeded(*position: int) -> Iterator[np.random.Generator]:
    """DEAP draws from the global `random`, so seed that too, and hand it back as it was."""
    rng = np.random.default_rng(position)
    outside = random.getstate()
    random.seed(int(rng.integers(2**63)))
    try:
        yield rng
    finally:
        random.setstate(outside)
