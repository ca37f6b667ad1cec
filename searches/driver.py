"""The ask/tell contract that every driver keeps."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import le
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from optnet.searches.moves import Move, MoveChances, worsening
from optnet.searches.screening import Figures, Screen
from optnet.searches.settings import SearchSettings
from optnet.searches.space import Ability, Cost, Genome, Space, Step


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
    # Proven, by the label of a goal: its least cost, which is its negative if it is raised
    bounds: dict[str, float] = field(default_factory=dict)
    # Proven, by label: the best value of a later goal, among the optima of those before it
    optima: dict[str, float] = field(default_factory=dict)
    infeasible: bool = False  # proven: no genome meets the problem's limits
    exhausted: bool = False  # every genome has been proposed


class Feedback(Protocol):
    """What the evaluator can tell of designs, besides their costs."""

    def waits(self, genome: Genome) -> NDArray[Any] | None:
        """[channel, lane] -> how long packets waited for it, when the design was simulated."""

    def describe(self, genomes: Sequence[Genome]) -> list[Figures | None]:
        """Cheap figures that go with a simulation's result. None for a design that has none."""


class Driver(ABC):
    needs: ClassVar[tuple[Ability, ...]] = ()  # of the space
    uses_improve = False
    proposals_are_costly = False  # then a search that finds nothing new gives up sooner
    feedback: Feedback | None = None  # a campaign gives it if its first objective is simulated
    seeds: Sequence[Genome] = ()  # of the baselines that a campaign adds
    learns_moves = False  # a campaign sets it if `improve` cannot know its first objective
    outcomes: Sequence[Scored | None] = ()
    _moves: Sequence[Move] = ()  # of the round under way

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

    def tell(self, step: Step, outcomes: Sequence[Scored | None]) -> None:
        """One for each proposal of the last `ask`: None if it failed or can deadlock."""
        self.outcomes = outcomes
        if self._moves:
            gains = [self._gain(one) for one in outcomes[-len(self._moves) :]]
            MoveChances(self.state.notes).learn(self._moves, gains)
            self._moves = ()
        with _seeded(self.seed, step.round, 1) as rng:
            self.learn(step, [one for one in outcomes if one is not None], rng)

    @abstractmethod
    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]: ...

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        """By default, keep the best genome."""
        self.state.kept = sorted([*scored, *self.state.kept], key=by_cost)[:1]

    def known_starts(self, step: Step) -> list[Proposal]:
        wanted = step.round == 0 and self.settings.start == "baselines"
        return (
            [Proposal(genome) for genome in (*self.space.starts(), *self.seeds)] if wanted else []
        )

    def random_starts(self, count: int, rng: np.random.Generator) -> list[Proposal]:
        return [Proposal(self.space.sample(rng), self.improves) for _ in range(count)]

    def moved(self, genome: Genome, parent: Genome, rng: np.random.Generator) -> Genome:
        """A neighbour: at random, or aimed at where packets waited in the scored `parent`."""
        is_aimed = self.feedback and rng.random() < self.settings.aim
        waits = self.feedback.waits(parent) if self.feedback and is_aimed else None
        if waits is None or not waits.any():
            return self.space.mutate(genome, rng)
        return self.space.aim(genome, waits, rng)

    @property
    def chooses_moves(self) -> bool:
        return self.learns_moves and self.improves and not self.feedback

    def children(
        self, breed: Callable[[int], list[Genome]], count: int, rng: np.random.Generator
    ) -> list[Proposal]:
        """Where `improve` may pull the wrong way, it is only one of several kinds of move."""
        if not self.chooses_moves:
            return self.screened(breed, count)
        self._moves, proposals = MoveChances(self.state.notes).draw(count, rng), []
        for child, move in zip(breed(count), self._moves, strict=True):
            for _ in range(move.extra):
                child = self.space.mutate(child, rng)
            proposals.append(Proposal(child, move.improves))
        return proposals

    def _gain(self, new: Scored | None) -> float:
        """Over the best design so far, or by a place on the front."""
        kept = self.state.kept
        if new is None:
            return 0
        if self.settings.pareto and not new.cost[0]:
            return float(not any(all(map(le, old.cost[:-1], new.cost[:-1])) for old in kept))
        return worsening(min(map(by_cost, kept))[:-1], new.cost[:-1])

    def screened(self, breed: Callable[[int], list[Genome]], count: int) -> list[Proposal]:
        """`count` children. Where simulations are the cost, they are the pick of many more.

        An improving step changes a child too much for that, so half are picked and half improved.
        """
        screen, picked = self._screen, list[Genome]()
        if self.feedback and screen and screen.is_ready:
            wanted = count // 2 if self.improves else count
            bred = list(
                {one.tobytes(): one for one in breed(wanted * self.settings.screen)}.values()
            )
            pairs = zip(bred, self.feedback.describe(bred), strict=True)
            if described := [pair for pair in pairs if pair[1] is not None]:
                children, figures = zip(*described, strict=True)
                picked = [children[number] for number in screen.choose(figures, wanted)]
        others = breed(count - len(picked)) if len(picked) < count else []
        return [*map(Proposal, picked), *(Proposal(child, self.improves) for child in others)]

    def train_screen(self, scored: Sequence[Scored]) -> None:
        if self.feedback and (screen := self._screen):
            described = self.feedback.describe([one.genome for one in scored])
            for one, figures in zip(scored, described, strict=True):
                if figures is not None:
                    screen.learn(figures, one.cost)

    @property
    def _screen(self) -> Screen | None:
        settings = self.settings
        if not self.feedback or settings.screen == 1 or settings.pareto:
            return None
        return Screen(self.state.notes.setdefault("examples", []))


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
