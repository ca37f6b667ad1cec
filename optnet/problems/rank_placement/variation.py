"""Random changes to a placement, which is the slot of every rank."""

import numpy as np

from optnet.helpers.compiling.kernels import Array


def mutated(slots: Array, slot_count: int, rng: np.random.Generator) -> Array:
    """A few ranks move, each in exchange for any rank that is there."""
    new = slots.copy()
    for _ in range(rng.geometric(0.5)):
        rank, slot = rng.integers(len(new)), rng.integers(slot_count)
        new[new == slot], new[rank] = new[rank], slot
    return new


def crossed(mother: Array, father: Array, nearness: Array, rng: np.random.Generator) -> Array:
    """The mother's ranks in a region, and the father's elsewhere, where their slots are free.

    `nearness` is [slot]: the lowest are the region.
    """
    order = np.argsort(nearness[mother] + rng.random(len(mother)))
    hers = order[: len(mother) // 2]
    child, is_free = father.copy(), np.ones(len(nearness), bool)
    is_free[mother[hers]] = False
    displaced = np.setdiff1d(np.flatnonzero(~is_free[father]), hers)
    child[hers] = mother[hers]
    vacated = father[hers][is_free[father[hers]]]
    child[displaced] = rng.permutation(vacated)[: len(displaced)]
    return child
