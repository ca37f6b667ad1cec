"""Simulated annealing on swaps of ranks, for any cost that can say what a swap changes."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import (
    Array,
    inlined,
    random_below,
    random_streams,
    random_unit,
    wide,
)
from optnet.problems.rank_placement.sites import Partners, Sites

EMPTY = -1
STAGES = 200
COLDEST = 1e-3  # Heat is the share of worsening swaps that are taken.
TRIES_IN_A_ROW = 8  # for one rank, whose distances are then in the cache
ANYWHERE = 0.05  # the share of tries that do not head for a partner


class Placement(NamedTuple):
    """Where each rank is, and which rank each slot holds."""

    slot: Array  # [rank]
    site: Array  # [rank]
    rank_at: Array  # [slot], or EMPTY


class AnnealingChain(NamedTuple):
    """The state of one annealing run: the placement that it changes, and what it reads."""

    placement: Placement
    partners: Partners
    sites: Sites
    random: Array


# (costs, chain, rank, slot) -> what moving the rank there changes, in exchange for any rank there
Change = Callable[[Any, AnnealingChain, int, int], float]
# (costs, chain, rank, slot, whether that swap is about to be made)
Conclusion = Callable[[Any, AnnealingChain, int, int, bool], None]
# (costs, chain, tries, temperature) -> see `run_stage`
StageRunner = Callable[[Any, AnnealingChain, int, float], tuple[int, int, float]]


class Cooling(NamedTuple):
    """The schedule of one annealing run."""

    tries: float
    heat: float  # at the start
    deadline: float


def anneal(
    stage: StageRunner,
    costs: Any,
    slots: Array,
    partners: Partners,
    sites: Sites,
    cooling: Cooling,
    rng: np.random.Generator,
) -> Array:
    """Anneal the placement `slots` on the cost that `stage` lowers, and return the new slots.

    The temperature follows the share of swaps taken, so no scale of cost need be known. If the
    deadline is near it cools faster, since a search that is cut off hot is worth nothing.
    """
    rank_at = np.full(len(sites.of_slot), EMPTY, np.int32)
    rank_at[slots] = np.arange(len(slots))
    placement = Placement(slots.astype(np.int32), sites.of_slot[slots], rank_at)
    chain = AnnealingChain(placement, partners, sites, random_streams(rng))
    tries = cooling.tries / STAGES
    worsening, _, harm = stage(costs, chain, min(len(slots), math.ceil(tries)) + 20, 0.0)
    temperature = harm / max(1, worsening) / -math.log(cooling.heat) / 2
    started = time.time()
    for number in range(STAGES):
        late = (time.time() - started) / max(1e-9, cooling.deadline - started)
        if late >= 1:
            break
        progress = max(number / STAGES, late)
        wanted = cooling.heat * (COLDEST / cooling.heat) ** progress
        worsening, taken, _ = stage(costs, chain, math.ceil(tries), temperature)
        temperature *= np.clip((wanted * worsening + 1) / (taken + 1), 0.3, 3) ** 0.15
    stage(costs, chain, math.ceil(tries), 0.0)
    return placement.slot


@inlined
def run_stage(
    costs: Any,
    change: Change,
    conclude: Conclusion,
    chain: AnnealingChain,
    tries: int,
    temperature: float,
) -> tuple[int, int, float]:
    """Try so many swaps at one temperature.

    Return how many would worsen the cost, how many of those were taken, and their total harm.
    """
    placement = chain.placement
    ranks = len(placement.slot)
    rank = random_below(chain.random, 0, ranks)
    worsening = taken = 0
    harm = 0.0
    for number in range(tries):
        if number % TRIES_IN_A_ROW == 0:
            rank = rank + 1 if rank + 1 < ranks else 0
        slot = _slot_to_try(chain, rank)
        if chain.sites.of_slot[slot] == placement.site[rank]:
            continue
        worse = change(costs, chain, rank, slot)
        is_taken = worse <= 0 or (
            worse < 20 * temperature
            and random_unit(chain.random, 0) < math.exp(-worse / temperature)
        )
        if worse > 0:
            worsening += 1
            harm += worse
            if is_taken:
                taken += 1
        conclude(costs, chain, rank, slot, is_taken)
        if is_taken:
            swap(chain, rank, slot)
    return worsening, taken, harm


@inlined
def swap(chain: AnnealingChain, rank: int, slot: int) -> None:
    """Move `rank` to `slot`, and any rank that is there to the slot that it leaves."""
    placement, of_slot = chain.placement, chain.sites.of_slot
    left, other = placement.slot[rank], placement.rank_at[slot]
    placement.slot[rank], placement.site[rank] = slot, of_slot[slot]
    placement.rank_at[slot], placement.rank_at[left] = rank, other
    if other != EMPTY:
        placement.slot[other], placement.site[other] = left, of_slot[left]


@inlined
def _slot_to_try(chain: AnnealingChain, rank: int) -> int:
    """Draw a slot for `rank`, mostly at or near the site of a rank that it talks to.

    In a large job hardly any other swap helps.
    """
    sites, partners, random = chain.sites, chain.partners, chain.random
    site = wide(chain.placement.site[rank])
    draw = random_unit(random, 0)
    if not sites.stays_near:
        count = partners.first[rank + 1] - partners.first[rank]
        if draw < ANYWHERE or not count:
            return random_below(random, 0, len(sites.of_slot))
        partner = partners.rank[partners.first[rank] + random_below(random, 0, count)]
        site = wide(chain.placement.site[partner])
    slots = sites.first_slot[site + 1] - sites.first_slot[site]
    if sites.stays_near or draw * slots < 2:
        site = wide(sites.near[site, random_below(random, 0, sites.near_count[site])])
        slots = sites.first_slot[site + 1] - sites.first_slot[site]
    return sites.first_slot[site] + (random_below(random, 0, slots) if slots > 1 else 0)
