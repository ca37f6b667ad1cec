"""A CP-SAT model of hop-bytes, with some ranks free and the others where they are."""

from collections.abc import Callable

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.searches.space import Model
from optnet.traffic.model import Matrix

LARGEST_WEIGHT = 10**7


def placement_model(
    matrix: Matrix,
    hops: Callable[[Array, Array], Array],
    slots: Array,
    free: Array,
    offered: Array,
    proves: str | None,
) -> Model:
    """Build the model in which the ranks `free` take the slots `offered`, which are sorted.

    `hops` gives the links from slots to slots, and broadcasts.

    Slots that cost the same, as those of one switch do, are one site. Each pair of ranks has a
    variable for each pair of sites (Adams and Johnson, 1994), which makes a far tighter relaxation
    than products do.
    """
    weights, unit = _whole_weights(matrix.weight)
    between = hops(offered[:, None], offered).astype(np.int64)
    place = np.full(len(slots), -1)  # [rank] -> its number among the free ones
    place[free] = range(len(free))
    alone = np.zeros((len(free), len(offered)), np.int64)  # the cost of flows to fixed ranks
    together: dict[tuple[int, int], Array] = {}  # the cost of the flows between two free ranks
    source, target = matrix.source, matrix.destination
    for flow in np.flatnonzero(((place[source] >= 0) | (place[target] >= 0)) & (source != target)):
        a, b, weight = place[source[flow]], place[target[flow]], weights[flow]
        if b < 0:
            alone[a] += weight * hops(offered, slots[target[flow]])
        elif a < 0:
            alone[b] += weight * hops(slots[source[flow]], offered)
        else:
            pair = min(a, b), max(a, b)
            together[pair] = together.get(pair, 0) + weight * (between if a < b else between.T)
    traits = np.hstack([between, between.T, alone.T])
    _, examples, site_of = np.unique(traits, axis=0, return_index=True, return_inverse=True)
    cp = cp_model.CpModel()
    room = np.bincount(site_of)

    def booleans(*shape: int) -> Array:
        """Make an array of new Boolean variables."""
        return np.array([cp.new_bool_var("") for _ in range(np.prod(shape))], object).reshape(shape)

    takes = booleans(len(free), len(room))
    now = site_of[np.searchsorted(offered, slots[free])]
    for row in takes:
        cp.add_exactly_one(row)
    for column, most in zip(takes.T, room, strict=True):
        cp.add(cp_model.LinearExpr.sum([*column]) <= most)
    for (row, site), variable in np.ndenumerate(takes):
        cp.add_hint(variable, bool(now[row] == site))
    terms = [(takes, alone[:, examples])]
    for (a, b), costs in together.items():
        both = booleans(len(room), len(room))
        for site, most in enumerate(room):
            cp.add(both[site, site] <= most - 1)
            cp.add(cp_model.LinearExpr.sum([*both[site]]) == takes[a, site])
            cp.add(cp_model.LinearExpr.sum([*both[:, site]]) == takes[b, site])
        terms.append((both, costs[np.ix_(examples, examples)]))
    variables, costs = (np.concatenate(part, axis=None) for part in zip(*terms, strict=True))
    cp.minimize(cp_model.LinearExpr.weighted_sum([*variables], costs.tolist()))

    def read(solver: cp_model.CpSolver) -> Array:
        """Turn the solver's sites into slots. A rank that stays at its site keeps its slot."""
        found = slots.copy()
        sites = np.argmax([[*map(solver.value, row)] for row in takes], axis=1)
        is_empty = ~np.isin(offered, slots[free[sites == now]])
        for site in np.unique(sites[sites != now]):
            coming = free[(sites == site) & (now != site)]
            found[coming] = offered[is_empty & (site_of == site)][: len(coming)]
        return found

    return Model(cp, [*takes.ravel()], read, proves if unit else None, unit or 1)


def _whole_weights(weights: Array) -> tuple[Array, int]:
    """Scale `weights` to whole numbers.

    Return those, and what 1 is worth, or 0 if they are rounded.
    """
    if weights.max() < 2**53 and (weights == np.rint(weights)).all():
        unit = int(np.gcd.reduce(weights.astype(np.int64)))
        if weights.max() <= unit * LARGEST_WEIGHT**1.5:
            return weights.astype(np.int64) // unit, unit
    return np.rint(weights * (LARGEST_WEIGHT / weights.max())).astype(np.int64), 0
