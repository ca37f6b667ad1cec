"""From a campaign's goals and `weights` to the annealer's costs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from optnet.evaluators.builtin import BANDWIDTH, MAX_LOAD, SLOWDOWN
from optnet.evaluators.goal import Goal
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.collectives.annealer import Costs, Term
from optnet.routing.trees import pair_demand
from optnet.traffic.phases import Phases, affordable_phases, phases_of
from optnet.traffic.workload import Workload

LATER_GOAL = 0.3  # its weight, as a share of that of the one before
USUAL_WEIGHTS = {"bandwidth": 1.0, "max-load": 0.3, "changes": 0.3, "base": 0.3}
BANDWIDTH_FIRST = 5.0
BANDWIDTH_ON_PATHS = 3.0  # a striped flow meets more others, so there is more to lose
BASE_LOAD = 0.5  # the weight of the base LIDs' max load, as a share of that of their slowdown
LOAD_WITH_LANES = 1.0  # lanes let ranks drift apart, and then the busiest link sets the pace
# Where phases are sampled, each step draws its own, so that it cannot learn them by heart.
DRAWN_PHASES = 1500
MOST_DRAWN_FLOWS = 12_000_000
MOST_LOAD_FLOWS = 200_000  # that stand for a demand


class _Sought(NamedTuple):
    workload: Workload | None
    weight: float
    stripe: bool = True
    is_load: bool = False  # then all its traffic is one phase


class CostWeights:
    def __init__(
        self,
        asked: Mapping[str, float],
        context: ProblemContext,
        fabric: Fabric,
        has_lanes: bool,
        paths: int,
    ) -> None:
        self._fabric, self._is_pareto, self._paths = fabric, context.pareto, paths
        usual = USUAL_WEIGHTS | ({"max-load": LOAD_WITH_LANES} if has_lanes else {})
        usual |= {"bandwidth": BANDWIDTH_ON_PATHS} if paths > 1 else {}
        if context.goals[0].measures(BANDWIDTH):
            usual["bandwidth"] = BANDWIDTH_FIRST
        self._others = {name: asked.get(name, weight) for name, weight in usual.items()}
        lowered = [SLOWDOWN, MAX_LOAD] if context.seeks(MAX_LOAD) else [SLOWDOWN]
        goals = [goal for goal in context.measured if any(map(goal.minimises, lowered))]
        first = 1 if context.goals[0] in goals else LATER_GOAL
        striped = [goal for goal in goals if goal.stripe or paths == 1 or goal is goals[0]]
        self._sought = [
            one
            for place, goal in enumerate(striped)
            for one in _of_goal(goal, first * LATER_GOAL**place, goal.stripe)
        ]
        if paths > 1:
            for goal in [one for one in goals if one not in striped] or goals[:1]:
                self._sought += _of_goal(goal, self._others["base"], stripe=False)
            # Or the other paths would even out a crowded base path.
            weight = self._others["base"] * BASE_LOAD
            self._sought.append(_Sought(None, weight, stripe=False, is_load=True))
        for name in (name for name in asked if name not in usual):
            (workload := Workload(name, folder=context.folder)).phases_on(fabric)
            self._sought.append(_Sought(workload, asked[name]))

    def costs(self, rng: np.random.Generator, in_use: Array | None) -> Costs:
        terms = [Term(self._phases(one, rng), one.weight) for one in self._sought]
        others = np.array([self._others["bandwidth"], self._others["max-load"]])
        if self._is_pareto:  # each step aims at another part of the front
            others *= 10 ** rng.uniform(-1.5, 1.5, len(others))
        return Costs(terms, others[0], others[1], self._others["changes"], in_use)

    def _phases(self, sought: _Sought, rng: np.random.Generator) -> Phases:
        fabric, workload = self._fabric, sought.workload
        if sought.is_load or workload is None:
            demand = workload.demand_on(fabric) if workload else pair_demand(fabric)
            phases = _as_one_phase(fabric, demand, rng)
        else:
            most = affordable_phases(fabric.host_count, MOST_DRAWN_FLOWS // self._paths)
            phases = workload.draw_phases(fabric, rng, fabric.host_count * min(DRAWN_PHASES, most))
        return phases if sought.stripe else phases._replace(is_striped=False)


def _of_goal(goal: Goal, weight: float, stripe: bool) -> list[_Sought]:
    share = weight / len(goal.cases)
    return [_Sought(workload, share, stripe, goal.measures(MAX_LOAD)) for workload in goal.cases]


def _as_one_phase(fabric: Fabric, demand: Array, rng: np.random.Generator) -> Phases:
    """Flows of one size, as few as the demand allows. What is left over is rounded at random."""
    targets, switches = np.nonzero(demand)
    weights = demand[targets, switches].astype(float)
    unit = max(weights.min(initial=np.inf), weights.sum() / MOST_LOAD_FLOWS)
    counts = (weights / unit + rng.random(len(weights))).astype(int)
    return phases_of([[(fabric.first_host[switches].repeat(counts), targets.repeat(counts))]], [1])
