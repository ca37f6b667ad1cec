"""Turn the targets and weights of a task into the annealer's costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.user_code.registry import plain_name
from optnet.network.fabric import Fabric
from optnet.routing.search.annealing.annealer import AnnealingCosts, PhaseCost
from optnet.routing.search.base import demand_of
from optnet.routing.search.task import BANDWIDTH, MAX_LOAD, SLOWDOWN, RouteTarget, SearchTask
from optnet.traffic.phases import Phases, affordable_phases, phases_of
from optnet.traffic.workload import Workload

LATER_TARGET = 0.3  # its weight, as a share of that of the one before
USUAL_WEIGHTS = {"bandwidth": 1.0, "max-load": 0.3, "changes": 0.3, "base": 0.3}
BANDWIDTH_FIRST = 5.0  # its weight if it is the first target
BANDWIDTH_ON_PATHS = 3.0  # A striped flow meets more others, so there is more to lose.
BASE_LOAD = 0.5  # the weight of the base LIDs' max load, as a share of that of their slowdown
LOAD_WITH_LANES = 1.0  # Lanes let ranks drift apart, and then the busiest link sets the pace.
# Where phases are sampled, each step draws its own, so that it cannot learn them by heart.
DRAWN_PHASES = 1500
MOST_DRAWN_FLOWS = 12_000_000
MOST_LOAD_FLOWS = 200_000  # that stand for a demand


class WeightedTraffic(NamedTuple):
    """A workload whose slowdown, or whose max load, is one term of the annealer's cost."""

    workload: Workload | None
    weight: float
    stripe: bool = True
    is_load: bool = False  # Then all its traffic is one phase.


class CostWeights:
    """The weight of each term of the annealer's cost, for one task."""

    def __init__(self, fabric: Fabric, task: SearchTask, has_spare_lanes: bool) -> None:
        """Take the usual weights for such a task, but for those that it names. Any other name
        among its weights is that of a collective to add."""
        self._fabric = fabric
        self._task = task
        usual = dict(USUAL_WEIGHTS)
        if has_spare_lanes:
            usual["max-load"] = LOAD_WITH_LANES
        if task.paths > 1:
            usual["bandwidth"] = BANDWIDTH_ON_PATHS
        if task.seeks(BANDWIDTH):
            usual["bandwidth"] = BANDWIDTH_FIRST
        targets = list(task.targets)
        if task.paths == 1 and targets[:1] == [RouteTarget(MAX_LOAD)]:
            # The annealer counts this load anyway, which is faster than listing its flows.
            usual["max-load"] = 1.0
            targets[0] = RouteTarget(None)
        self._named = usual
        named_traffic = []
        for name, weight in task.weights.items():
            if plain_name(name) in usual:
                self._named[plain_name(name)] = weight
            else:
                workload = Workload(name, folder=task.folder)
                workload.phases_on(fabric)  # An unknown name is refused before the search.
                named_traffic.append(WeightedTraffic(workload, weight))
        self._traffic = self._traffic_of(targets) + named_traffic

    def draw_costs(
        self, rng: np.random.Generator, in_use: Array | None, more: Sequence[WeightedTraffic] = ()
    ) -> AnnealingCosts:
        """Return the costs for one step, with `more` terms. Sampled phases are drawn anew."""
        traffic = [one for one in (*self._traffic, *more) if one.weight]
        terms = [PhaseCost(self._draw_phases(one, rng), one.weight) for one in traffic]
        weights = np.array([self._named["bandwidth"], self._named["max-load"]])
        if self._task.pareto:  # Each step aims at another part of the front.
            weights *= 10 ** rng.uniform(-1.5, 1.5, len(weights))
        bandwidth, load = weights
        return AnnealingCosts(terms, bandwidth, load, self._named["changes"], in_use)

    def _traffic_of(self, targets: Sequence[RouteTarget]) -> list[WeightedTraffic]:
        """Weigh the workloads of the targets, each target less than the one before.

        On several paths, terms for the base LIDs are added.
        """
        paths = self._task.paths
        figures = (SLOWDOWN, MAX_LOAD) if self._task.seeks(MAX_LOAD) else (SLOWDOWN,)
        followed = [target for target in targets if target.figure in figures]
        ranked = [one for one in followed if one.stripe or paths == 1 or one is followed[0]]
        first = 1 if followed[:1] == targets[:1] else LATER_TARGET
        traffic = []
        for place, target in enumerate(ranked):
            traffic += weighted_traffic(target, first * LATER_TARGET**place, target.stripe)
        if paths > 1:
            base = self._named["base"]
            for target in [one for one in followed if one not in ranked] or followed[:1]:
                traffic += weighted_traffic(target, base, stripe=False)
            # Without this term, the other paths would even out a crowded base path.
            traffic.append(WeightedTraffic(None, base * BASE_LOAD, stripe=False, is_load=True))
        return traffic

    def _draw_phases(self, traffic: WeightedTraffic, rng: np.random.Generator) -> Phases:
        """Return the phases of one term: all of them, a new sample, or one phase for a load."""
        fabric, workload = self._fabric, traffic.workload
        if traffic.is_load or workload is None:
            phases = _as_one_phase(fabric, demand_of(fabric, workload), rng)
        else:
            most = affordable_phases(fabric.host_count, MOST_DRAWN_FLOWS // self._task.paths)
            phases = workload.draw_phases(fabric, rng, fabric.host_count * min(DRAWN_PHASES, most))
        return phases if traffic.stripe else phases._replace(is_striped=False)


def weighted_traffic(target: RouteTarget, weight: float, stripe: bool) -> list[WeightedTraffic]:
    """Return a term for each workload of `target`. They share `weight` equally."""
    share = weight / len(target.workloads)
    is_load = target.figure == MAX_LOAD
    return [WeightedTraffic(workload, share, stripe, is_load) for workload in target.workloads]


def _as_one_phase(fabric: Fabric, demand: Array, rng: np.random.Generator) -> Phases:
    """Turn a demand into one phase of equal flows, as few as it allows.

    What is left over of each entry is rounded at random.
    """
    targets, switches = np.nonzero(demand)
    weights = demand[targets, switches].astype(float)
    unit = max(weights.min(initial=np.inf), weights.sum() / MOST_LOAD_FLOWS)
    counts = (weights / unit + rng.random(len(weights))).astype(int)
    return phases_of([[(fabric.first_host[switches].repeat(counts), targets.repeat(counts))]], [1])
