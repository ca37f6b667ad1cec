"""What a campaign asks for: an objective, under which traffic and failures, and which way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.objective import (
    Conditions,
    Direction,
    Objective,
    TrafficUse,
    Unmeasurable,
    plain_number,
)
from optnet.network.connectivity import links_to_fail
from optnet.routing.base import Routing, RoutingAbility
from optnet.routing.repair.repairer import Repairer
from optnet.traffic.workload import Workload

_FAILURE_STREAM = 3


@dataclass(frozen=True)
class Goal:
    """An objective, with the traffic and failures that it is measured under, and its direction."""

    label: str = field(compare=False)  # its key in results; nothing else depends on it
    objective: Objective
    direction: Direction = "min"
    workloads: tuple[Workload, ...] = ()
    failures: int = 0  # random cases, each of `failed_links` links
    failed_links: int = 1
    worst: bool = False  # whether the worst workload and failure counts, or else their mean
    stripe: bool = True  # If this is false, it is measured on the base LIDs alone.
    repair_effort: float = 0  # that is spent on repairing the tables after each failure

    @property
    def simulated(self) -> bool:
        """Whether its value depends on the seed."""
        return self.objective.simulated or self.failures > 0

    @property
    def is_costly(self) -> bool:
        """Whether it needs a simulation, a repair or an external program."""
        return self.simulated or self.objective.is_program

    @property
    def is_redrawn(self) -> bool:
        """Whether a seed changes the task itself, and not only the packets."""
        is_random = any(workload.is_random for workload in self.workloads)
        return is_random or self.failures > 0 or not self.objective.shortens

    @property
    def unit(self) -> str:
        """The unit of its values, which may depend on whether its traffic is uniform."""
        is_weighted = any(workload.name != "uniform" for workload in self.workloads)
        if is_weighted and self.objective.weighted_unit:
            return self.objective.weighted_unit
        return self.objective.unit

    @property
    def cases(self) -> Sequence[Workload | None]:
        """Its workloads, or a single None if it has no traffic."""
        return self.workloads or [None]

    def why_not_of(self, routing: Routing) -> str | None:
        """Why this goal cannot be measured on `routing`, or None if it can."""
        if self.failures and self.objective.needs is RoutingAbility.CROSSINGS:
            return "a routing that is repaired after a failure has no port configuration"
        if self.objective.needs and (reason := routing.why_unable(self.objective.needs)):
            return reason
        return routing.why_unable(RoutingAbility.TABLES) if self.failures else None

    def measures(self, objective: Objective) -> bool:
        """Whether this goal is `objective` on the intact design.

        That is what a problem's own search and bounds see.
        """
        return self.objective == objective and not self.failures

    def minimises(self, objective: Objective) -> bool:
        """Whether this goal is to lower `objective` on the intact design."""
        return self.measures(objective) and self.direction == "min"

    def has_the_value_of(self, other: "Goal") -> bool:
        """Whether `other` always gets the same value as this goal.

        The direction changes a value only by telling which case is the worst.
        """
        return other == (self if self.worst else replace(self, direction=other.direction))

    def cost(self, value: float) -> float:
        """Turn a value into a cost, in which lower is better. It also turns a cost back."""
        return value if self.direction == "min" else -value

    def combine(self, values: Sequence[float]) -> float:
        """Reduce the values of several workloads and failures to their worst, or to their mean."""
        return max(values, key=self.cost) if self.worst or len(values) == 1 else fmean(values)

    def value_of(self, design: Design, conditions: Conditions) -> float:
        """Measure this goal on `design`, over all its workloads and failures.

        The failures follow from the seed, so all candidates meet the same ones.
        """
        if reason := self.why_not_of(design.routing):
            raise Unmeasurable(reason)
        if not self.stripe:
            design = design.routed_by(design.routing.on_base_lids())
        designs = self._after_failures(design, conditions.seed) if self.failures else [design]
        workloads = [workload.filled(conditions.parameters) for workload in self.workloads]
        if conditions.redraws and self.objective.simulated:
            workloads = [workload.redrawn(conditions.seed) for workload in workloads]
        if not self.objective.shortens and conditions.fidelity < 1:
            conditions = replace(conditions, fidelity=1)
        values = []
        for one in designs:
            placed_workloads: list[Workload | None] = list(map(one.placing, workloads))
            for placed in placed_workloads or [None]:
                values.append(
                    plain_number(self._measure(one, replace(conditions, workload=placed)))
                )
        return plain_number(self.combine(values))

    def _measure(self, design: Design, conditions: Conditions) -> float:
        """Measure one case. A collective that several goals name is measured once in a scoring."""
        if self.failures or self.objective.traffic not in (TrafficUse.PHASES, TrafficUse.TRACE):
            return self.objective.measure(design, conditions)
        key = self.objective.name, design.routing, conditions.workload, conditions.seed
        if key not in conditions.results:
            conditions.results[key] = self.objective.measure(design, conditions)
        return conditions.results[key]

    def _after_failures(self, design: Design, seed: int) -> Iterator[Design]:
        """Yield the design as it is repaired after each of the failures that the seed draws."""
        fabric, repairer = design.fabric, Repairer(design.tables)
        for case in range(self.failures):
            rng = np.random.default_rng([seed, _FAILURE_STREAM, case])
            remains = fabric.without_links(links_to_fail(fabric, self.failed_links, rng))
            repaired = repairer.repair(remains, self.repair_effort).routing
            if fault := repaired.fault():
                raise Unmeasurable(f"after a failure, the repaired design: {fault}")
            yield design.routed_by(repaired)


class Constraint(NamedTuple):
    """The range in which a goal's value must lie. A limit that is not given is infinite."""

    goal: Goal
    at_least: float
    at_most: float

    def excess(self, value: float) -> float:
        """How far `value` is outside the range, or 0.

        It is a share of the limit, so that constraints in different units can be summed.
        """
        limit = min(max(value, self.at_least), self.at_most)
        return abs(value - limit) / (abs(limit) or 1)

    def narrowed(self, margin: float) -> "Constraint":
        """Return this constraint with both limits moved inward by `margin`, or outward if
        negative."""
        if margin == -math.inf:
            return Constraint(self.goal, -math.inf, math.inf)
        return Constraint(self.goal, self.at_least + margin, self.at_most - margin)

    def slack(self, value: float) -> float:
        """The distance from `value` to the nearer limit, as a share of that limit."""
        limits = [limit for limit in (self.at_least, self.at_most) if math.isfinite(limit)]
        return min(abs(value - limit) / (abs(limit) or 1) for limit in limits)


def costs_of(goals: Sequence[Goal], values: Mapping[str, float]) -> list[float]:
    """Turn values by label into a cost for each of `goals`.

    A goal without a value costs infinity: the design broke a constraint, and was not simulated.
    """
    return [g.cost(values[g.label]) if g.label in values else math.inf for g in goals]
