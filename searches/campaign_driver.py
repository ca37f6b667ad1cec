"""A driver as a campaign sees it, with the tools that the built-in drivers share."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import le
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.errors import InputError, describe
from optnet.searches.driver import Driver, DriverMemory, DriverState, Proposal, Scored, by_cost
from optnet.searches.moves import MoveChances, MoveKind, relative_loss
from optnet.searches.screening import Features, Screen
from optnet.searches.settings import SearchSettings
from optnet.searches.space import Ability, Genome, Space, Step

Breed = Callable[[int], list[Genome]]  # It returns as many new genomes as it is asked for.


class Feedback(Protocol):
    """What the evaluator can tell of designs, besides their costs."""

    def waits(self, genome: Genome) -> NDArray[Any] | None:
        """[channel, lane] -> how long packets waited for it, when the design was simulated."""

    def features_of(self, genomes: Sequence[Genome]) -> list[Features | None]:
        """Cheap figures that predict each design's simulation. None for one that has none."""


class CampaignDriver(Driver):
    """The base of the built-in drivers. A campaign calls `ask` and `tell` once in each round.

    A user's driver never derives from this. `UserDriver` wraps it instead.
    """

    needs: ClassVar[tuple[Ability, ...]] = ()  # of the space
    uses_improve = False
    proposals_are_costly = False  # Then a search that finds nothing new gives up sooner.

    # The campaign sets these three.
    feedback: Feedback | None = None  # if its first objective is simulated
    baseline_genomes: Sequence[Genome] = ()  # of the baselines that it adds, to start from
    learns_moves = False  # if `improve` cannot know its first objective

    state: DriverState

    def __init__(
        self, space: Space, settings: SearchSettings, seed: int, state: DriverState | None = None
    ) -> None:
        super().__init__(space, settings, seed, state or DriverState())
        self.improves = self.uses_improve and space.can_improve and settings.improve
        if self.improves:
            self.proposals_are_costly = True
        self.outcomes: Sequence[Scored | None] = ()  # as `tell` was last given them
        self._moves: Sequence[MoveKind] = ()  # that made the proposals of the round under way

    def ask(self, step: Step, limit: int) -> list[Proposal]:
        """Return up to `limit` proposals, drawn from the round's own random stream.

        There are none when the driver has nothing left to try.
        """
        with _seeded(self.seed, step.round) as rng:
            return self.propose(step, limit, rng)[:limit]

    def tell(self, step: Step, outcomes: Sequence[Scored | None]) -> None:
        """Learn from the outcome of each proposal: None if it failed or can deadlock."""
        self.outcomes = outcomes
        if self._moves:
            gains = [self._gain(one) for one in outcomes[-len(self._moves) :]]
            MoveChances(self.state.notes).learn(self._moves, gains)
            self._moves = ()
        with _seeded(self.seed, step.round, 1) as rng:
            self.learn(step, [one for one in outcomes if one is not None], rng)

    def known_starts(self, step: Step) -> list[Proposal]:
        """Propose the problem's starts and the campaign's baselines, in the first round alone.

        There are none if the campaign asks for a random start.
        """
        if step.round > 0 or self.settings.start != "baselines":
            return []
        return [Proposal(genome) for genome in (*self.space.starts(), *self.baseline_genomes)]

    def random_starts(self, count: int, rng: np.random.Generator) -> list[Proposal]:
        """Propose `count` random genomes, to be improved if this driver improves."""
        return [Proposal(self.space.sample(rng), self.improves) for _ in range(count)]

    def neighbour_of(self, genome: Genome, parent: Genome, rng: np.random.Generator) -> Genome:
        """Draw a neighbour of `genome`, at random or aimed at where packets waited in `parent`."""
        if self.feedback and rng.random() < self.settings.aim:
            waits = self.feedback.waits(parent)
            if waits is not None and waits.any():
                return self.space.aim(genome, waits, rng)
        return self.space.mutate(genome, rng)

    @property
    def chooses_moves(self) -> bool:
        """Whether it learns how often to use `improve`, which may work against the objective."""
        return self.learns_moves and self.improves and not self.feedback

    def propose_children(
        self, breed: Breed, count: int, rng: np.random.Generator
    ) -> list[Proposal]:
        """Turn the genomes that `breed` makes into `count` proposals.

        If the driver `chooses_moves`, each child is either improved or mutated further, by the
        kinds of move that have paid lately. Otherwise the children are screened.
        """
        if not self.chooses_moves:
            return self.propose_screened(breed, count)
        self._moves = MoveChances(self.state.notes).draw(count, rng)
        proposals = []
        for child, move in zip(breed(count), self._moves, strict=True):
            for _ in range(move.extra_mutations):
                child = self.space.mutate(child, rng)
            proposals.append(Proposal(child, move.improves))
        return proposals

    def propose_screened(self, breed: Breed, count: int) -> list[Proposal]:
        """Propose `count` children. If they are to be simulated, pick them from many more.

        An improving step changes a child too much for that, so where the driver improves, half
        are picked and the other half improved.
        """
        picked = self._most_promising_children(breed, count // 2 if self.improves else count)
        others = breed(count - len(picked)) if len(picked) < count else []
        return [*map(Proposal, picked), *(Proposal(child, self.improves) for child in others)]

    def train_screen(self, scored: Sequence[Scored]) -> None:
        """Give the screen, if one is in use, the features and the costs of these designs."""
        if self.feedback and (screen := self._screen):
            described = self.feedback.features_of([one.genome for one in scored])
            for one, features in zip(scored, described, strict=True):
                if features is not None:
                    screen.learn(features, one.cost)

    def _most_promising_children(self, breed: Breed, count: int) -> list[Genome]:
        """Breed several times `count` children, and return those that the screen expects most of.

        There are none until the screen has seen enough scores.
        """
        screen = self._screen
        if not (self.feedback and screen and screen.is_ready):
            return []
        bred = breed(count * self.settings.screen)
        distinct = list({one.tobytes(): one for one in bred}.values())
        pairs = zip(distinct, self.feedback.features_of(distinct), strict=True)
        described = [pair for pair in pairs if pair[1] is not None]
        if not described:
            return []
        children, features = zip(*described, strict=True)
        return [children[number] for number in screen.choose(features, count)]

    @property
    def _screen(self) -> Screen | None:
        """The model that picks the children to simulate, or None if this search screens none."""
        if not self.feedback or self.settings.screen == 1 or self.settings.pareto:
            return None
        return Screen(self.state.notes.setdefault("examples", []))

    def _gain(self, new: Scored | None) -> float:
        """The relative gain of `new` over the best design so far. For a front: 1 if it joins it."""
        kept = self.state.kept
        if new is None:
            return 0
        if self.settings.pareto and not new.cost[0]:
            is_dominated = any(all(map(le, old.cost[:-1], new.cost[:-1])) for old in kept)
            return 0 if is_dominated else 1
        return relative_loss(min(map(by_cost, kept))[:-1], new.cost[:-1])


class UserDriver(CampaignDriver):
    """A wrapper, so that a user's own attribute is never mistaken for one that a campaign reads."""

    def __init__(
        self,
        kind: type[Driver],
        space: Space,
        settings: SearchSettings,
        seed: int,
        state: DriverState | None = None,
    ) -> None:
        super().__init__(space, settings, seed, state)
        try:
            self._wrapped = kind(space, settings, seed, DriverMemory(*self._memory_of(self)))
        except Exception as error:
            raise InputError(
                f"the driver fails ({describe(error)}). Correct that first."
            ) from error
        self.state.kept, self.state.notes = self._memory_of(self._wrapped)

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        with self._sharing_memory():
            return self._wrapped.propose(step, limit, rng)

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        with self._sharing_memory():
            self._wrapped.learn(step, scored, rng)

    @contextmanager
    def _sharing_memory(self) -> Iterator[None]:
        """Hand `kept` and `notes` to the user's driver for one call, and take them back after."""
        self._wrapped.state.kept, self._wrapped.state.notes = self._memory_of(self)
        try:
            yield
        finally:
            self.state.kept, self.state.notes = self._memory_of(self._wrapped)

    @staticmethod
    def _memory_of(driver: Driver) -> tuple[list[Scored], dict[str, Any]]:
        """The `kept` and the `notes` of a driver's state."""
        return driver.state.kept, driver.state.notes


@contextmanager
def _seeded(*position: int) -> Iterator[np.random.Generator]:
    """Give the random stream that belongs to `position`.

    DEAP draws from the global `random`, so that is seeded too, and put back afterwards.
    """
    rng = np.random.default_rng(position)
    outside = random.getstate()
    random.seed(int(rng.integers(2**63)))
    try:
        yield rng
    finally:
        random.setstate(outside)
