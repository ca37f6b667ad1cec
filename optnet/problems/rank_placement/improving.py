"""The compiled step: which cost it lowers, from how hot, and for how long."""

import time
from dataclasses import dataclass

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.problems.rank_placement.annealing import Cooling, anneal
from optnet.problems.rank_placement.hop_costs import hop_stage
from optnet.problems.rank_placement.load_costs import Flows, link_loads, load_stage
from optnet.problems.rank_placement.sites import Partners, Sites
from optnet.problems.rank_placement.tabu import MOST_SLOTS, tabu_search
from optnet.routing.by_table import TableRouting

# Work is counted in the terms of a cost that are looked at. A try takes so many besides.
WORK_PER_TRY = 16
WORK_PER_LINK = 12  # a load is changed on the old route and the new, and mostly changed back
HOT, WARM = 0.3, 0.02  # see `annealing.COLDEST`
SHARE_FOR_HOSTS = 0.05


@dataclass(frozen=True)
class Improver:
    network: TableRouting | None
    slot_hosts: Array
    partners: Partners
    switches: Sites
    hosts: Sites | None  # where a switch's ranks are yet to be grouped into its hosts
    flows: Flows | None  # where links' loads count, and not only the hops
    work: float

    def improved(
        self, slots: Array, is_fresh: bool, deadline: float, rng: np.random.Generator
    ) -> Array:
        """A placement that `is_fresh` has nothing worth keeping."""
        heat = HOT if is_fresh else WARM * (HOT / WARM) ** rng.random()
        shares = {"hops": 1.0, "loads": 0.0, "hosts": SHARE_FOR_HOSTS * bool(self.hosts)}
        if self.flows is not None:
            shares |= {"hops": 0.3 * is_fresh, "loads": 1 - 0.3 * is_fresh}
        left = sum(shares.values())
        for cost, share in shares.items():
            if share:
                until = time.time() + (deadline - time.time()) * share / left
                cooling = Cooling(self.work * share / self._work_per_try(cost), heat, until)
                slots, left = self._annealed(cost, slots, cooling, rng), left - share
        return slots

    def _annealed(
        self, cost: str, slots: Array, cooling: Cooling, rng: np.random.Generator
    ) -> Array:
        if cost == "loads" and self.network and self.flows is not None:
            loads = link_loads(self.network, self.flows, self.slot_hosts, slots)
            return anneal(load_stage, loads, slots, self.partners, self.switches, cooling, rng)
        if cost == "hosts" and self.hosts is not None:
            return anneal(
                hop_stage, None, slots, self.partners, self.hosts, cooling._replace(heat=HOT), rng
            )
        if len(self.slot_hosts) <= MOST_SLOTS:
            work = cooling.tries * self._work_per_try(cost)
            return tabu_search(slots, self.partners, self.switches, work, cooling.deadline, rng)
        return anneal(hop_stage, None, slots, self.partners, self.switches, cooling, rng)

    def _work_per_try(self, cost: str) -> float:
        ranks = len(self.partners.first) - 1
        if cost == "loads" and self.flows is not None:
            links = max(1, self.switches.distance[0].mean() / 4)
            return WORK_PER_TRY + 2 * len(self.flows.of_ranks) / ranks * links * WORK_PER_LINK
        return WORK_PER_TRY + 2 * len(self.partners.rank) / ranks

    def is_like_random(self, slots: Array) -> bool:
        """Whether partners are about as far apart as any two ranks."""
        partners, sites, distance = (
            self.partners,
            self.switches.of_slot[slots],
            self.switches.distance,
        )
        apart = distance[sites.repeat(np.diff(partners.first)), sites[partners.rank]]
        return (
            np.average(apart, weights=partners.weight)
            > 0.95 * distance[sites[:32]][:, sites].mean()
        )
