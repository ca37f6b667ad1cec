"""Robust tabu search (Taillard, 1991) on weight times distance. It suits a small job.

Each step makes the best swap of all, from a table of what each rank would cost at each site.
Empty slots hold ranks that talk to none.
"""

import time
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from optnet.helpers.compiling.kernels import (
    Array,
    inlined,
    kernel,
    random_streams,
    random_unit,
    wide,
)
from optnet.problems.rank_placement.sites import Partners, Sites

MOST_SLOTS = 100
WORK_BETWEEN_CLOCKS = 10**7
# A rank that has not been at a site for this many steps, times the slots squared, is sent there.
PATIENCE = 5


class _TabuState(NamedTuple):
    """The placement that a tabu search is at, its best so far, and its tables."""

    slot: Array  # [rank]
    site: Array
    best_slot: Array
    costs: Array  # now and at the best, less that at the start
    weight: Array  # [rank, rank]
    distance: Array
    cost_at: Array  # [rank, site]
    barred_until: Array  # [rank, site]
    random: Array


def tabu_search(
    slots: Array,
    partners: Partners,
    sites: Sites,
    work: float,
    deadline: float,
    rng: np.random.Generator,
) -> Array:
    """Search from the placement `slots` for so much `work`, and return the best slots found."""
    count, ranks = len(sites.of_slot), len(slots)
    slot = np.append(slots, np.setdiff1d(np.arange(count), slots))
    distance = sites.distance.astype(float)
    weight = np.zeros((count, count))
    weight[:ranks, :ranks] = csr_array(tuple(partners[::-1]), shape=(ranks, ranks)).toarray()
    site = sites.of_slot[slot]
    cost_at = np.einsum("ab,bs->as", weight, distance[site])
    # These start out different, or all would run out of patience in the same step.
    barred = -rng.permutation(cost_at.size).reshape(cost_at.shape)
    tables = weight, distance, cost_at, barred, random_streams(rng)
    search = _TabuState(slot, site, slot.copy(), np.zeros(2), *tables)
    steps = 1 + int(work / count**2)
    stride = WORK_BETWEEN_CLOCKS // count**2
    for first in range(0, steps, stride):
        _take_steps(search, ranks, first + 1, min(steps, first + stride) + 1)
        if time.time() > deadline:
            break
    return search.best_slot[:ranks]


@kernel
def _take_steps(search: _TabuState, ranks: int, first: int, end: int) -> None:
    """Make the best allowed swap for each step from `first` up to `end`, and keep the best."""
    for step in range(first, end):
        a, b, change = _best_swap(search, ranks, step)
        if a == b:
            continue
        _swap(search, a, b, step)
        search.costs[0] += change
        if search.costs[0] < search.costs[1]:
            search.costs[1] = search.costs[0]
            for rank in range(len(search.slot)):
                search.best_slot[rank] = search.slot[rank]


@inlined
def _best_swap(search: _TabuState, ranks: int, step: int) -> tuple[int, int, float]:
    """Return the two ranks to swap next, and the change in cost. They are equal if none may.

    A swap that takes both back to where they lately were is barred, unless it sets a record.
    """
    site, cost_at, barred = search.site, search.cost_at, search.barred_until
    long_ago = step - PATIENCE * len(site) ** 2
    record = search.costs[1] - search.costs[0]
    best = 0, 0, np.inf
    for a in range(ranks):
        here = np.uint32(site[a])
        for other in range(a + 1, len(site)):
            b, there = np.uint32(other), np.uint32(site[other])  # Unsigned numbers index faster.
            # The table takes each of the two to stay, but they remain as far apart as they were.
            change = 2 * search.weight[a, b] * search.distance[here, there]
            change += cost_at[a, there] - cost_at[a, here] + cost_at[b, here] - cost_at[b, there]
            if barred[a, there] < long_ago and here != there:
                return a, other, change
            if change < best[2] and here != there:
                is_barred = barred[a, there] >= step and barred[b, here] >= step
                best = (a, other, change) if change < record or not is_barred else best
    return best


@inlined
def _swap(search: _TabuState, a: int, b: int, step: int) -> None:
    """Swap the ranks `a` and `b`, update the table of costs, and bar their return for a while."""
    site, slot, distance = search.site, search.slot, search.distance
    here, there = wide(site[a]), wide(site[b])
    for rank in range(len(site)):
        weight = search.weight[a, rank] - search.weight[b, rank]
        for place in range(len(distance) if weight else 0):
            search.cost_at[rank, place] += weight * (distance[there, place] - distance[here, place])
    for rank in (a, b):  # Each is barred from the site that it leaves, mostly for a short while.
        tenure = int(random_unit(search.random, 0) ** 3 * 8 * len(site))
        search.barred_until[rank, site[rank]] = step + tenure
    site[a], site[b] = there, here
    slot[a], slot[b] = slot[b], slot[a]
