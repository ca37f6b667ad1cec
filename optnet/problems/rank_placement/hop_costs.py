"""Weight times distance. A swap changes only the terms of its two ranks."""

from optnet.helpers.compiling.kernels import inlined, kernel, wide
from optnet.problems.rank_placement.annealing import EMPTY, Chain, run_stage


@kernel
def hop_stage(costs: None, chain: Chain, tries: int, temperature: float) -> tuple[int, int, float]:
    return run_stage(costs, _change, _conclude, chain, tries, temperature)


@inlined
def _change(costs: None, chain: Chain, rank: int, slot: int) -> float:
    here, there = wide(chain.placement.site[rank]), wide(chain.sites.of_slot[slot])
    other = wide(chain.placement.rank_at[slot])
    change = _of_moving(chain, rank, here, there, other)
    return change if other == EMPTY else change + _of_moving(chain, other, there, here, rank)


@inlined
def _of_moving(chain: Chain, rank: int, here: int, there: int, but_for: int) -> float:
    partners, distance, change = chain.partners, chain.sites.distance, 0.0
    for entry in range(partners.first[rank], partners.first[rank + 1]):
        partner = wide(partners.rank[entry])
        site = wide(chain.placement.site[partner])
        if len(distance):
            farther = wide(distance[there, site]) - wide(distance[here, site])
        else:
            farther = wide(site == here) - wide(site == there)
        change += partners.weight[entry] * (farther * (partner != but_for))
    return change


@inlined
def _conclude(costs: None, chain: Chain, rank: int, slot: int, is_taken: bool) -> None:
    pass
