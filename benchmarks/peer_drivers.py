"""Rivals for our drivers, through the interface that any user's driver has.

Optuna and Nevergrad vary a list of categories. Each problem's list has safety built in, starts from
the problem's best start where that fits, and goes through `improve` where there is one.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from optnet import Proposal
from optnet.problems.dragonfly_lanes import assignment
from optnet.routing import layering
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Scored
from optnet.searches.space import Genome, Step

BATCH = 8
TREES = 4  # to choose from for each destination


class Encoding(NamedTuple):
    sizes: list[int]
    genome: Callable[[Sequence[int], np.random.Generator], Genome]


def dragonfly_encoding(space: Any) -> Encoding:
    """A feature and a set of lanes for each part; or, end to end, a lane for each class."""
    lanes, values = space.moves.lane_count, assignment.VALUES
    half, feature = lanes // 2, len(assignment.FEATURES)

    def genome(choices: Sequence[int], rng: np.random.Generator) -> Genome:
        if space.options.lane_changes:
            *masks, cut = choices[4:]
            entry, across = (np.flatnonzero((m + 1) >> np.arange(lanes) & 1) for m in masks)
            sets = entry, np.arange(cut + 1), across, np.arange(cut + 1, lanes)
            features, table = choices[:4], [[np.resize(one, values)] * 3 for one in sets]
        else:
            rows = np.reshape(choices[1:], (3, values)) + np.array([[0], [half], [0]])
            features, table = choices[:1] * 4, [rows] * 4
        chosen = assignment.Assignment(np.array(features), np.array(table))
        return assignment.pack(space.moves.made_valid(chosen, rng))

    if space.options.lane_changes:
        return Encoding([*[feature] * 4, *[2**lanes - 1] * 2, lanes - 1], genome)
    return Encoding(
        [feature, *[half] * values, *[lanes - half] * values, *[lanes] * values], genome
    )


def ndt_encoding(space: Any) -> Encoding:
    """Each node's ports on its first card. Choice 0 is that of the start."""
    ports = range(2 * space.ports_per_card)
    splits = [
        [*one, *(p for p in ports if p not in one)]
        for one in combinations(ports, space.ports_per_card)
    ]
    offsets = [
        splits.index(row) for row in space.starts()[0].reshape(space.configurations, -1).tolist()
    ]

    def genome(choices: Sequence[int], _: np.random.Generator) -> Genome:
        return np.array(splits, np.uint8)[np.add(choices, offsets) % len(splits)].ravel()

    return Encoding([len(splits)] * space.configurations, genome)


def lash_encoding(space: Any) -> Encoding:
    """For each destination, its tree of routes in one of a few improved designs."""
    fabric, rng, step = space.fabric, np.random.default_rng(0), Step(1, 0, math.inf)
    starts = [space.starts()[0], *(space.sample(rng) for _ in range(TREES - 1))]
    trees = np.array(
        [layering.unpack(fabric, space.improve(one, rng, step)).ports for one in starts]
    )

    def genome(choices: Sequence[int], rng: np.random.Generator) -> Genome:
        ports, order = trees[choices, np.arange(len(choices))], rng.permutation(len(choices))
        return layering.pack(fabric, layering.fit_layers(fabric, ports, ends=order))

    return Encoding([TREES] * fabric.host_count, genome)


class Peer(CampaignDriver):
    """It keeps its optimiser in memory, so it cannot be resumed."""

    uses_improve = True

    @cached_property
    def encoding(self) -> Encoding:
        by_kind = {"dragonfly-lanes": dragonfly_encoding, "ndt-ports": ndt_encoding}
        return by_kind.get(self.space.options.kind, lash_encoding)(self.space)  # type: ignore[attr-defined]

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        if starts := self.known_starts(step):
            self._asked = []
            return starts
        self._asked = [self.suggest() for _ in range(min(limit, BATCH))]
        return [Proposal(self.encoding.genome(one, rng), self.improves) for _, one in self._asked]

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        for (trial, _), one in zip(self._asked, scored, strict=bool(self._asked)):
            excess, cost, *_ = one.cost
            self.observe(trial, cost + excess * (1 + abs(cost)))

    def suggest(self) -> tuple[Any, list[int]]:
        raise NotImplementedError

    def observe(self, trial: Any, loss: float) -> None:
        raise NotImplementedError


class Tpe(Peer):
    @cached_property
    def study(self) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=self.seed))
        study.enqueue_trial({str(place): 0 for place in range(len(self.encoding.sizes))})
        return study

    def suggest(self) -> tuple[Any, list[int]]:
        trial, sizes = self.study.ask(), enumerate(self.encoding.sizes)
        return trial, [trial.suggest_categorical(str(place), range(size)) for place, size in sizes]

    def observe(self, trial: Any, loss: float) -> None:
        self.study.tell(trial, loss)


class Nevergrad(Peer):
    @cached_property
    def optimiser(self) -> Any:
        import nevergrad

        choice = nevergrad.p.TransitionChoice
        space = nevergrad.p.Tuple(*(choice(range(n), ordered=False) for n in self.encoding.sizes))
        space.value = (0,) * len(self.encoding.sizes)
        space.random_state = np.random.RandomState(self.seed)
        return nevergrad.optimizers.PortfolioDiscreteOnePlusOne(space, num_workers=BATCH)

    def suggest(self) -> tuple[Any, list[int]]:
        candidate = self.optimiser.ask()
        return candidate, list(candidate.value)

    def observe(self, trial: Any, loss: float) -> None:
        self.optimiser.tell(trial, loss)


class ImproveOnly(CampaignDriver):
    uses_improve = True

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        best = [Proposal(one.genome, True) for one in self.state.kept if self.improves]
        return self.known_starts(step) or best * BATCH
