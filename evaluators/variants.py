"""An objective taken as the mean or the worst over several traffic patterns and link failures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.evaluators.objective import Conditions, Objective, Unmeasurable
from optnet.evaluators.scoring import plain_number
from optnet.network.failures import links_to_fail
from optnet.network.traffic.model import Traffic
from optnet.routing.design import Design
from optnet.routing.rerouting import without_links

_FAILURE_STREAM = 3


class Workload(NamedTuple):
    name: str
    traffic: Traffic
    demand: Array | None  # for max-load


@dataclass(frozen=True)
class Variants:
    """A measure. The failures follow from the seed, so all candidates meet the same ones."""

    objective: Objective
    workloads: Sequence[Workload]
    failures: int
    failed_links: int
    worst: bool

    def __call__(self, design: Design, conditions: Conditions) -> float:
        designs = (self._damaged(design, conditions.seed, case) for case in range(self.failures))
        cases = [_under(conditions, workload) for workload in self.workloads] or [conditions]
        values = [
            plain_number(self.objective.measure(one, case))
            for one in (designs if self.failures else [design])
            for case in cases
        ]
        combine: Callable[[list[float]], float] = max if self.objective.direction == "min" else min
        return combine(values) if self.worst else fmean(values)

    def _damaged(self, design: Design, seed: int, case: int) -> Design:
        rng = np.random.default_rng([seed, _FAILURE_STREAM, case])
        damaged = without_links(design, links_to_fail(design.fabric, self.failed_links, rng))
        if fault := damaged.fault():
            raise Unmeasurable(f"after a failure, the rerouted design: {fault}")
        return damaged


def _under(conditions: Conditions, workload: Workload) -> Conditions:
    settings = conditions.settings.model_copy(update={"traffic": workload.name})
    return replace(conditions, settings=settings, traffic=workload.traffic, demand=workload.demand)
