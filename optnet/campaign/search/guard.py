"""What stands between a driver and a problem when either is a user's code.

Both run in the campaign's own process, since they may keep state between calls.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.scoring import Score
from optnet.evaluators.tasks import EvaluationSetup
from optnet.helpers.errors import InputError
from optnet.problems.campaign_problem import CampaignProblem
from optnet.problems.user_problem import UserProblem
from optnet.searches.space import Genome, Step

TRIES = 8  # in a row, before the driver's whole round is given up
GUARDED_METHODS = ("sample", "mutate", "cross", "improve", "decode")


class GuardedSpace:
    """A problem whose genomes are checked on their way in and out. A call that fails is noted in
    `noted_failures`, and made again."""

    def __init__(self, problem: CampaignProblem, setup: EvaluationSetup) -> None:
        self._problem = problem
        self._setup = setup
        self.noted_failures: list[Score] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._problem, name)

    def sample(self, rng: np.random.Generator) -> Genome:
        return self._vary("sample", self._problem.sample, rng)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return self._vary("mutate", self._problem.mutate, rng, genome)

    def aim(self, genome: Genome, waits: Any, rng: np.random.Generator) -> Genome:
        """Mutate `genome` where a simulation found that its packets wait, as `waits` tells."""

        def aimed(parent: Genome, rng: np.random.Generator) -> Genome:
            return self._problem.aim(parent, waits, rng)

        return self._vary("mutate", aimed, rng, genome)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return self._vary("cross", self._problem.cross, rng, mother, father)

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        return self._problem.improve(self._problem.validated_genome(genome), rng, step)

    def decode(self, genome: Genome) -> Design:
        return self._problem.decode(self._problem.validated_genome(genome))

    def _vary(
        self, name: str, method: Callable[..., Genome], rng: np.random.Generator, *parents: Genome
    ) -> Genome:
        """Call the problem's `method` on copies of `parents` until it returns a valid genome.

        Each failure is noted under `name`. After `TRIES` of them this raises an InputError.
        """
        valid = self._problem.validated_genome

        def make_child(copies: list[Genome]) -> Genome:
            return valid(method(*copies, rng))

        for _ in range(TRIES):
            copies = [valid(parent) for parent in parents]
            child = self._setup.ask_problem(name, partial(make_child, copies))
            if not isinstance(child, Score):
                return child
            self.noted_failures.append(child)
        raise InputError(f"{name} failed {TRIES} times in a row")


class SpaceForUsers:
    """What a user's driver has as `self.space`: the problem, with its main methods guarded.

    Every other attribute is the problem's own, and of a user's problem the one that the user wrote.
    """

    def __init__(self, guarded: GuardedSpace, problem: CampaignProblem) -> None:
        self.__guarded = guarded
        self.__problem = problem.wrapped if isinstance(problem, UserProblem) else problem

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__guarded if name in GUARDED_METHODS else self.__problem, name)
