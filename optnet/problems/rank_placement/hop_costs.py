"""The cost of a placement as traffic times distance. A swap changes only its two ranks' terms."""

from optnet.helpers.compiling.kernels import inlined, kernel, wide
from optnet.problems.rank_placement.annealing import EMPTY, AnnealingChain, run_stage


@kernel
def hop_stage(
    costs: None, chain: AnnealingChain, tries: int, temperature: float
) -> tuple[int, int, float]:
    """Run one stage of annealing on traffic times distance. See `run_stage`."""
    return run_stage(costs, _change_of_swap, _conclude, chain, tries, temperature)


@inlined
def _change_of_swap(costs: None, chain: AnnealingChain, rank: int, slot: int) -> float:
    """The change in cost if `rank` moved to `slot`, in exchange for any rank that is there."""
    here, there = wide(chain.placement.site[rank]), wide(chain.sites.of_slot[slot])
    other = wide(chain.placement.rank_at[slot])
    change = _change_of_moving(chain, rank, here, there, other)
    return change if other == EMPTY else change + _change_of_moving(chain, other, there, here, rank)


@inlined
def _change_of_moving(
    chain: AnnealingChain, rank: int, here: int, there: int, but_for: int
) -> float:
    """The change in the cost of `rank`'s traffic if it moved between the two sites.

    Its traffic with the rank `but_for` is left out, since those two trade places.
    """
    partners = chain.partners
    distance = chain.sites.distance
    change = 0.0
    for entry in range(partners.first[rank], partners.first[rank + 1]):
        partner = wide(partners.rank[entry])
        site = wide(chain.placement.site[partner])
        if len(distance):
            farther = wide(distance[there, site]) - wide(distance[here, site])
        else:
            farther = wide(site == here) - wide(site == there)
        change += partners.weight[entry] * (0 if partner == but_for else farther)
    return change


@inlined
def _conclude(costs: None, chain: AnnealingChain, rank: int, slot: int, is_taken: bool) -> None:
    """Do nothing, since this cost keeps no state that a refused swap would have to undo."""
    pass
