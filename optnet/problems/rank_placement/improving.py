"""The compiled step: which cost it lowers, from how hot, and for how long."""

import time
from dataclasses import dataclass

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.problems.rank_placement.annealing import Cooling, anneal
from optnet.problems.rank_placement.hop_costs import hop_stage
from optnet.problems.rank_placement.load_costs import RankFlows, link_loads, load_stage
from optnet.problems.rank_placement.sites import Partners, Sites
from optnet.problems.rank_placement.tabu import MOST_SLOTS, tabu_search
from optnet.routing.by_table import TableRouting

# Work is counted in the terms of a cost that are looked at. A try takes so many besides.
WORK_PER_TRY = 16
WORK_PER_LINK = 12  # A load is changed on the old route and the new, and mostly changed back.
HOT, WARM = 0.3, 0.02  # see `annealing.COLDEST`
SHARE_FOR_HOSTS = 0.05


@dataclass(frozen=True)
class PlacementImprover:
    """Improves a placement for a fixed amount of `work`, on hops, on link loads, or on both."""

    network: TableRouting | None
    slot_hosts: Array
    partners: Partners
    switches: Sites
    hosts: Sites | None  # where a switch's ranks are yet to be grouped into its hosts
    flows: RankFlows | None  # where links' loads count, and not only the hops
    work: float

    def improved(
        self, slots: Array, is_fresh: bool, deadline: float, rng: np.random.Generator
    ) -> Array:
        """Return better slots, after lowering each cost that applies for its share of the work.

        A placement that `is_fresh` has nothing worth keeping, so the search starts hot.
        """
        heat = HOT if is_fresh else WARM * (HOT / WARM) ** rng.random()
        shares = {"hops": 1.0, "loads": 0.0, "hosts": SHARE_FOR_HOSTS if self.hosts else 0.0}
        if self.flows is not None:
            shares["hops"] = 0.3 if is_fresh else 0.0
            shares["loads"] = 1 - shares["hops"]
        left = sum(shares.values())
        for cost, share in shares.items():
            if share:
                until = time.time() + (deadline - time.time()) * share / left
                cooling = Cooling(self.work * share / self._work_per_try(cost), heat, until)
                slots = self._lower(cost, slots, cooling, rng)
                left -= share
        return slots

    def _lower(self, cost: str, slots: Array, cooling: Cooling, rng: np.random.Generator) -> Array:
        """Lower one `cost`: "hops", "loads", or the traffic between "hosts". Return the new slots.

        Hops on few slots are lowered by tabu search, and all else by annealing.
        """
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
        """An estimate of the work that trying one swap takes under that `cost`."""
        ranks = len(self.partners.first) - 1
        if cost == "loads" and self.flows is not None:
            links = max(1, self.switches.distance[0].mean() / 4)
            return WORK_PER_TRY + 2 * len(self.flows.of_ranks) / ranks * links * WORK_PER_LINK
        return WORK_PER_TRY + 2 * len(self.partners.rank) / ranks

    def is_like_random(self, slots: Array) -> bool:
        """Whether ranks that talk are about as far apart as any two ranks."""
        partners, distance = self.partners, self.switches.distance
        sites = self.switches.of_slot[slots]
        apart = distance[sites.repeat(np.diff(partners.first)), sites[partners.rank]]
        of_any_two = distance[sites[:32]][:, sites].mean()
        return np.average(apart, weights=partners.weight) > 0.95 * of_any_two
