"""Turn the targets and weights of a task into the annealer's costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.user_code.registry import plain_name
from optnet.network.fabric import Fabric
from optnet.routing.search.annealing.annealer import WORK_RATIO, AnnealingCosts, usual_host_rate
from optnet.routing.search.annealing.flows import MOST_PHASES_LISTED, index_flows
from optnet.routing.search.annealing.prices import FIRST_LOAD_POWER, LoadTerm, PhaseTerm
from optnet.routing.search.base import demand_of
from optnet.routing.search.slowdown_bounds import least_times
from optnet.routing.search.task import BANDWIDTH, MAX_LOAD, SLOWDOWN, RouteTarget, SearchTask
from optnet.traffic.phases import Phases, affordable_phases, thinned
from optnet.traffic.workload import Workload

LATER_TARGET = 0.3  # its weight, as a share of that of the one before
USUAL_WEIGHTS = {"bandwidth": 1.0, "max-load": 0.3, "changes": 0.3, "base": 0.3}
BANDWIDTH_FIRST = 5.0  # its weight if it is the first target
BANDWIDTH_ON_PATHS = 1.5  # A striped flow meets more others, so there is more to lose.
BASE_LOAD = 0.5  # the weight of the base LIDs' max load, as a share of that of their slowdown
LOAD_WITH_LANES = 1.0  # Lanes let ranks drift apart, and then the busiest link sets the pace.
SHARP_LOAD_POWER = 48  # It tells links apart whose loads differ by a few in a hundred.

# Where phases are sampled, each step draws its own, so that it cannot learn them by heart.
DRAWN_PHASES = 1500
MOST_DRAWN_FLOWS = 12_000_000
# A route on a large tree has few flows in a sample, so the first term gets as many phases as these
# limits allow. They hold a whole all-to-all of 11,000 hosts in little over a gigabyte.
MOST_FIRST_FLOWS = 130_000_000
MOST_COUNTS = 560_000_000  # phases x channels, of all terms
WORK_PER_FIRST_FLOW = 40  # of the annealer; with less, listing the flows would take most of it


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
        self._named = usual
        named_traffic = []
        for name, weight in task.weights.items():
            if plain_name(name) in usual:
                self._named[plain_name(name)] = weight
            else:
                workload = Workload(name, folder=task.folder)
                workload.phases_on(fabric)  # An unknown name is refused before the search.
                named_traffic.append(WeightedTraffic(workload, weight))
        self._traffic = self._traffic_of(task.targets) + named_traffic

    def draw_costs(
        self,
        work: float,
        rng: np.random.Generator,
        in_use: Array | None,
        more: Sequence[WeightedTraffic] = (),
    ) -> AnnealingCosts:
        """Return the costs for a step of so much work, with `more` terms. Sampled phases are drawn
        anew."""
        fabric = self._fabric
        weights = np.array([self._named["bandwidth"], self._named["max-load"]])
        if self._task.pareto:  # Each step aims at another part of the front.
            weights *= 10 ** rng.uniform(-1.5, 1.5, len(weights))
        bandwidth, load_weight = weights
        loads = [self._load_of_all_hosts(load_weight)] if load_weight else []
        terms: list[PhaseTerm] = []
        listed: list[Phases] = []
        room = min(MOST_PHASES_LISTED, MOST_COUNTS // max(1, len(fabric.channels.source)))
        for traffic in (one for one in (*self._traffic, *more) if one.weight):
            if traffic.is_load or traffic.workload is None:
                demand = demand_of(fabric, traffic.workload)[:, fabric.edge_switches]
                loads.append(LoadTerm(traffic.weight, demand, SHARP_LOAD_POWER, traffic.stripe))
                continue
            phases = self._draw_phases(traffic.workload, 0 if terms else work, room, rng)
            phases = phases._replace(is_striped=phases.is_striped and traffic.stripe)
            if phases.length == 1 and len(phases.source) > fabric.host_count:
                demand = _demand_of(fabric, phases)
                loads.append(LoadTerm(traffic.weight, demand, SHARP_LOAD_POWER, phases.is_striped))
            elif len(phases.source):
                terms.append(PhaseTerm(traffic.weight, self._least_flows(phases)))
                listed.append(phases)
                room -= phases.length
        flows = index_flows(fabric, listed)
        return AnnealingCosts(terms, flows, loads, bandwidth, self._named["changes"], in_use)

    def _traffic_of(self, targets: Sequence[RouteTarget]) -> list[WeightedTraffic]:
        """Weigh the workloads of the targets, each target less than the one before.

        On several paths, terms for the base LIDs are added.
        """
        paths = self._task.paths
        figures = (SLOWDOWN, MAX_LOAD) if self._task.seeks(MAX_LOAD) else (SLOWDOWN,)
        followed = [target for target in targets if target.figure in figures]
        ranked = [one for one in followed if one.stripe or paths == 1 or one is followed[0]]
        first = 1 if followed[:1] == list(targets[:1]) else LATER_TARGET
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

    def _load_of_all_hosts(self, weight: float) -> LoadTerm:
        """Return the term that evens out the loads of all hosts, whether they compute or not."""
        fabric = self._fabric
        senders = np.diff(fabric.first_host)[fabric.edge_switches]
        demand = np.broadcast_to(senders, (fabric.host_count, len(senders)))
        return LoadTerm(weight, demand, FIRST_LOAD_POWER)

    def _draw_phases(
        self, workload: Workload, work: float, room: int, rng: np.random.Generator
    ) -> Phases:
        """Return all phases of a workload, or a new sample, and no more than there is `room` for.

        The sample is larger than usual as far as `work` pays for that.
        """
        fabric, paths = self._fabric, self._task.paths
        hosts = fabric.host_count
        most = min(DRAWN_PHASES, affordable_phases(hosts, MOST_DRAWN_FLOWS // paths))
        if not workload.allocations:  # Jobs are out of step, so their phases have no end.
            paid_for = min(MOST_FIRST_FLOWS, work * WORK_RATIO / WORK_PER_FIRST_FLOW)
            most = max(most, min(int(paid_for / paths / hosts), room - DRAWN_PHASES))
        phases = workload.draw_phases(fabric, rng, int(fabric.computes.sum()) * most)
        return thinned(phases, room, rng) if phases.length > room else phases

    def _least_flows(self, phases: Phases) -> Array:
        """Return `PhaseTerm.least_flows` for these phases. Each part of a striped flow counts."""
        fabric, paths = self._fabric, self._task.paths
        times = least_times(fabric, phases, paths)[0].max(axis=1)
        return (times * usual_host_rate(fabric) * (paths if phases.is_striped else 1)).clip(1e-3)


def weighted_traffic(target: RouteTarget, weight: float, stripe: bool) -> list[WeightedTraffic]:
    """Return a term for each workload of `target`. They share `weight` equally."""
    share = weight / len(target.workloads)
    is_load = target.figure == MAX_LOAD
    return [WeightedTraffic(workload, share, stripe, is_load) for workload in target.workloads]


def _demand_of(fabric: Fabric, phases: Phases) -> Array:
    """Sum the flows of the phases, as `LoadTerm.demand` has them."""
    senders = len(fabric.edge_switches)
    sender_of_host = np.searchsorted(fabric.edge_switches, fabric.host_switch)
    routes = phases.destination * np.int64(senders) + sender_of_host[phases.source]
    sums = np.bincount(routes, phases.senders, fabric.host_count * senders)
    return sums.astype(np.float32).reshape(-1, senders)
