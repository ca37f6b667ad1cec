"""Optuna's samplers as drivers for plain parameters, so that they meet ours on one evaluator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna

from optnet import Proposal
from optnet.parameters.parameter import Parameter
from optnet.parameters.ranges import Scalar
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Scored
from optnet.searches.space import Step

PENALTY = 1e9


class OptunaDriver(CampaignDriver):
    """It keeps its study in memory, so it cannot be resumed. A front has two objectives."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._objectives = 2 if self.settings.pareto else 1
        directions = ["minimize"] * self._objectives
        self.study = optuna.create_study(sampler=self.sampler(), directions=directions)

    def sampler(self) -> optuna.samplers.BaseSampler:
        raise NotImplementedError

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        assert self.space.combinations is not None
        named = self.space.combinations.parameters.items()
        self._trials = [self.study.ask() for _ in range(min(limit, self.settings.batch or 1))]
        rows = np.array([[_suggested(trial, *one) for one in named] for trial in self._trials])
        self._violations = self.space.combinations.violations(rows)
        return list(map(Proposal, self.space.combinations.plain(rows)))

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        for trial, far, one in zip(self._trials, self._violations, self.outcomes, strict=True):
            if far or not one:
                self.study.tell(trial, [PENALTY * (1 + far)] * self._objectives)
            else:
                self.study.tell(trial, one.cost[1 : 1 + self._objectives])


class Tpe(OptunaDriver):
    def sampler(self) -> optuna.samplers.BaseSampler:
        return optuna.samplers.TPESampler(seed=self.seed)


class GaussianProcess(OptunaDriver):
    def sampler(self) -> optuna.samplers.BaseSampler:
        return optuna.samplers.GPSampler(seed=self.seed)


class Nsga2(OptunaDriver):
    def sampler(self) -> optuna.samplers.BaseSampler:
        """Its usual population of 50 would be drawn at random for the whole of a short search."""
        return optuna.samplers.NSGAIISampler(population_size=10, seed=self.seed)


def _suggested(trial: Any, name: str, parameter: Parameter) -> int:
    assert isinstance(parameter, Scalar)
    if not parameter.is_ordered:
        return trial.suggest_categorical(name, range(parameter.size))
    if parameter.is_log:
        first, last = parameter.value(0), parameter.value(parameter.size - 1)
        return parameter.index_of(trial.suggest_int(name, first, last, log=True))
    return trial.suggest_int(name, 0, parameter.size - 1)
