"""From a campaign's goals and `weights` to the annealer's costs."""

from collections.abc import Mapping

import numpy as np

from optnet.compiling.kernels import Array
from optnet.evaluators.builtin import BANDWIDTH, SLOWDOWN
from optnet.network.fabric import Fabric
from optnet.network.traffic.phases import affordable_phases
from optnet.network.traffic.workload import Workload
from optnet.problems.collectives.annealer import Costs, Term
from optnet.problems.problem import ProblemContext

LATER_GOAL = 0.3  # its weight, as a share of that of the one before
USUAL_WEIGHTS = {"bandwidth": 1.0, "max-load": 0.3, "changes": 0.3}
BANDWIDTH_FIRST = 5.0
LOAD_WITH_LANES = 1.0  # lanes let ranks drift apart, and then the busiest link sets the pace
# Where phases are sampled, each step draws its own, so that it cannot learn them by heart.
DRAWN_PHASES = 1500
MOST_DRAWN_FLOWS = 12_000_000


class CostWeights:
    def __init__(
        self, asked: Mapping[str, float], context: ProblemContext, fabric: Fabric, has_lanes: bool
    ) -> None:
        self._fabric, self._is_pareto = fabric, context.pareto
        usual = USUAL_WEIGHTS | ({"max-load": LOAD_WITH_LANES} if has_lanes else {})
        if context.goals[0].measures(BANDWIDTH):
            usual["bandwidth"] = BANDWIDTH_FIRST
        self._others = {name: asked.get(name, weight) for name, weight in usual.items()}
        slowdowns = [goal for goal in context.measured if goal.minimises(SLOWDOWN)]
        first = 1 if context.goals[0] in slowdowns else LATER_GOAL
        self._collectives = [
            (workload, first * LATER_GOAL**place / len(goal.workloads))
            for place, goal in enumerate(slowdowns)
            for workload in goal.workloads
        ]
        for name in (name for name in asked if name not in usual):
            self._collectives.append((Workload(name, folder=context.folder), asked[name]))
            self._collectives[-1][0].phases_on(fabric)

    def costs(self, rng: np.random.Generator, in_use: Array | None) -> Costs:
        hosts = self._fabric.host_count
        flows = hosts * min(DRAWN_PHASES, affordable_phases(hosts, MOST_DRAWN_FLOWS))
        terms = [
            Term(workload.draw_phases(self._fabric, rng, flows), weight)
            for workload, weight in self._collectives
        ]
        others = np.array([self._others["bandwidth"], self._others["max-load"]])
        if self._is_pareto:  # each step aims at another part of the front
            others *= 10 ** rng.uniform(-1.5, 1.5, len(others))
        return Costs(terms, others[0], others[1], self._others["changes"], in_use)
