"""Find the groups of a dragonfly or a dragonfly+ from its cabling alone."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Dragonfly

# How much of a dragonfly must be there: of the links inside groups, and of the pairs of groups.
LEAST_LOCAL_SHARE = 0.85
LEAST_GLOBAL_SHARE = 0.8
TRIES = 4


@lru_cache(maxsize=8)
def channels_between_groups(fabric: Fabric) -> Array:
    """Return a mask of the channels that join two groups of a dragonfly or a dragonfly+.

    A fabric whose cabling shows no groups has no such channels.
    """
    source, target = fabric.channels.source, fabric.channels.target
    has_hosts = np.isin(np.arange(fabric.switch_count), fabric.host_switch[fabric.computes])
    if not (has_hosts[source] & has_hosts[target]).any():
        groups = _groups_of_trees(fabric, np.flatnonzero(has_hosts))
        return read_only(groups[source] != groups[target])
    try:
        return as_dragonfly(fabric).is_global
    except InputError:
        return read_only(np.zeros(len(source), bool))


def _groups_of_trees(fabric: Fabric, leaves: Array) -> Array:
    """Return the group of each switch of a dragonfly+.

    The groups are the trees that remain without the links between switches of one level.
    """
    source, target = fabric.channels.source, fabric.channels.target
    levels = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=leaves, min_only=True)
    climbs = levels[source] != levels[target]
    ends = source[climbs], target[climbs]
    trees = csr_array((np.ones(len(ends[0])), ends), shape=fabric.adjacency.shape)
    return csgraph.connected_components(trees, directed=False)[1]


def as_dragonfly(fabric: Fabric) -> Fabric:
    """Return the fabric with its dragonfly groups marked, or raise an InputError if it has none.

    With the groups, global links can be told from local ones.
    """
    if isinstance(fabric.layout, Dragonfly):
        return fabric
    count = fabric.switch_count
    linked = fabric.adjacency.astype(bool).toarray()
    largest = min(count // 2, int(linked.sum(axis=1).max()) + 1)
    sizes = [size for size in range(largest, 0, -1) if count % size == 0]
    nearest = (0.0, "it has a single switch")
    for size in sizes:
        for attempt in range(TRIES):
            groups = _split_into_groups(linked, size, np.random.default_rng(attempt))
            fit, flaw = _rate_split(fabric, groups, size)
            if not flaw:
                return replace(fabric, layout=Dragonfly(tuple(groups.tolist())))
            nearest = max(nearest, (fit, flaw))
            if fit < 0.5:
                break
    raise InputError(
        f"{fabric.name} is no dragonfly: {nearest[1]}. Use lash, updown or `optnet route` for it."
    )


def _split_into_groups(linked: Array, size: int, rng: np.random.Generator) -> Array:
    """Split the switches into densely linked groups of `size`, and return each one's group.

    The complete groups are taken first, since what is left then falls into the damaged ones more
    easily.
    """
    groups = np.full(len(linked), -1)
    found = 0
    for missing_allowed in (0, 1, 2, size * size):
        for seed in rng.permutation(len(linked)):
            if groups[seed] < 0:
                members = _grow_group(linked, groups < 0, seed, size)
                if (~linked[np.ix_(members, members)]).sum() - size <= 2 * missing_allowed:
                    groups[members] = found
                    found += 1
    # Number the groups by their first switch, so that the order of finding them does not show.
    return np.unique(groups, return_index=True)[1].argsort().argsort()[groups]


def _grow_group(linked: Array, free: Array, seed: int, size: int) -> list[int]:
    """Return a group of `size` free switches, grown greedily from the switch `seed`.

    Each step adds the switch with the most links to the members. Of equals, it takes the one that
    shares the most neighbours with the seed.
    """
    members = [seed]
    ties = np.where(free, 0.0, -np.inf)
    ties += linked[linked[seed] & free].sum(axis=0) / len(linked)
    while len(members) < size:
        ties[members[-1]] = -np.inf
        ties += linked[members[-1]]
        members.append(int(ties.argmax()))
    return members


def _rate_split(fabric: Fabric, groups: Array, size: int) -> tuple[float, str]:
    """Return how well these groups fit a dragonfly, and the reason why they do not, or "".

    A fit of 1 or more means that enough links are there, both inside groups and between them.
    """
    count = len(groups) // size
    ends = np.unique(np.sort(fabric.links[:, ::2]), axis=0)
    inside = groups[ends[:, 0]] == groups[ends[:, 1]]
    local = inside.sum() / (len(groups) * (size - 1) / 2) if size > 1 else 1.0
    joined = len(np.unique(np.sort(groups[ends[~inside]]), axis=0)) / (count * (count - 1) / 2)
    split = f"the best split is into {count} groups of {size}, and"
    fit = min(local / LEAST_LOCAL_SHARE, joined / LEAST_GLOBAL_SHARE)
    if local < LEAST_LOCAL_SHARE:
        return fit, f"{split} only {local:.0%} of the links that join a group's switches are there"
    if joined < LEAST_GLOBAL_SHARE:
        return fit, f"{split} only {joined:.0%} of the pairs of groups have a link"
    return fit, ""
