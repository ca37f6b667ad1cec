"""Present a user's `Problem` to a campaign, through the members that the manual names."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.network.fabric import Fabric
from optnet.problems.campaign_problem import CampaignProblem
from optnet.problems.context import ProblemContext
from optnet.problems.problem import Problem
from optnet.searches.space import NOT_OFFERED, Ability, Genome, Model, Step


class UserProblem(CampaignProblem):
    """A wrapper, so that a user's own attribute is never mistaken for one that a campaign reads."""

    runs_users_code = True

    def __init__(self, kind: type[Problem], options: Any, context: ProblemContext) -> None:
        super().__init__(options, context)
        self.wrapped = kind(options, context)
        self._first_goal = context.goals[0] if context.goals else None
        self.can_improve = bool(self.wrapped.can_improve)

    @cached_property
    def fabric(self) -> Fabric:
        return self.wrapped.fabric

    def sample(self, rng: np.random.Generator) -> Genome:
        return self.wrapped.sample(rng)

    def mutate(self, genome: Genome, rng: np.random.Generator) -> Genome:
        return self.wrapped.mutate(genome, rng)

    def cross(self, mother: Genome, father: Genome, rng: np.random.Generator) -> Genome:
        return self.wrapped.cross(mother, father, rng)

    def decode(self, genome: Genome) -> Design:
        return self.wrapped.decode(genome)

    def starts(self) -> list[Genome]:
        return self.wrapped.starts()

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        return self.wrapped.baselines()

    def improve(self, genome: Genome, rng: np.random.Generator, step: Step) -> Genome:
        return self.wrapped.improve(genome, rng, step)

    def every_genome(self) -> Iterator[Genome]:
        return self.wrapped.every_genome()

    def why_unable(self, ability: Ability) -> str | None:
        if ability is Ability.LISTING and type(self.wrapped).every_genome is Problem.every_genome:
            return NOT_OFFERED
        if ability is Ability.MODEL and not callable(getattr(type(self.wrapped), "model", None)):
            return NOT_OFFERED
        return None

    def model(self, rng: np.random.Generator) -> Model:
        from optnet.problems.user_model import checked_model  # OR-Tools is slow to import.

        return checked_model(self.wrapped.model(rng), self._first_goal)  # type: ignore[attr-defined]
