"""Split each node's ports in two equal halves, with little weight between the halves.

`weights` is symmetric, [node, way, way]. Its last two ways, the hosts, stay on cards 0 and 1.
"""

from typing import TYPE_CHECKING

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, random_below

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr


def clustered(weights: Array) -> Array:
    """Join the ports agglomeratively, the most strongly tied first, and cut the tree's leaves."""
    from scipy.cluster import hierarchy  # slow to import, and no worker needs it
    from scipy.spatial.distance import squareform

    count = weights.shape[1] - 2
    cards = np.ones((len(weights), count), np.uint8)
    for row, ties in zip(cards, weights.astype(float), strict=True):
        distances = squareform(ties.max() - ties[:count, :count], checks=False)
        tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
        row[hierarchy.leaves_list(tree)[: count // 2]] = 0
        if (ties[:count, -2] - ties[:count, -1]) @ (2.0 * row - 1) > 0:  # nearer the other host
            row ^= 1
    return cards


@kernel
def chained_swaps(cards: Array, weights: Array, kicks: int, random: Array) -> Array:
    """Chains of swaps (Kernighan and Lin, 1970), started again from `kicks` random swaps."""
    count = cards.shape[1]
    best = cards.copy()
    sides = np.empty(count + 2, np.int64)
    pull, swaps, locked = np.empty(count), np.empty(count, np.int64), np.empty(count, np.bool_)
    sides[count], sides[count + 1] = 0, 1
    for node in range(len(cards)):
        for attempt in range(kicks + 1):
            for port in range(count):
                sides[port] = best[node, port]
            gain = 0.0
            for _ in range(count if attempt else 0):
                a, b = random_below(random, 0, count), random_below(random, 0, count)
                if sides[a] != sides[b]:
                    gain += _flip(sides, weights[node], a) + _flip(sides, weights[node], b)
            for _ in range(count):  # rounding must not be able to keep it going
                step = _chain(sides, weights[node], pull, swaps, locked)
                gain += step
                if step <= 0:
                    break
            if gain > 0:
                for port in range(count):
                    best[node, port] = sides[port]
    return best


@inlined
def _chain(sides: Array, weights: Array, pull: Array, swaps: Array, locked: Array) -> float:
    """Swap every port once, always the best pair, even at a loss; keep the best start of that."""
    count = len(pull)
    total = 0.0
    best_total = 0.0
    best_length = 0
    for port in range(count):
        locked[port] = False
    for length in range(0, count, 2):
        for port in range(count):
            pull[port] = _pull(sides, weights, port)
        gain = -np.inf
        for a in range(count):
            for b in range(count):
                free = sides[a] < sides[b] and not (locked[a] or locked[b])
                if free and pull[a] + pull[b] - 2 * weights[a, b] > gain:
                    gain = pull[a] + pull[b] - 2 * weights[a, b]
                    swaps[length] = a
                    swaps[length + 1] = b
        for port in (swaps[length], swaps[length + 1]):
            sides[port], locked[port] = 1 - sides[port], True
        total += gain
        if total > best_total:
            best_total, best_length = total, length + 2
    for index in range(best_length, count):
        sides[swaps[index]] ^= 1
    return best_total


@inlined
def _pull(sides: Array, weights: Array, port: int) -> float:
    """What moving a port to the other card would save."""
    pull = 0.0
    for other in range(len(sides)):
        pull += weights[port, other] if sides[other] != sides[port] else -weights[port, other]
    return pull


@inlined
def _flip(sides: Array, weights: Array, port: int) -> float:
    saved = _pull(sides, weights, port)
    sides[port] ^= 1
    return saved


def bisection_model(
    weights: Array, mirrored: bool
) -> tuple["CpModel", list[list["IntVar"]], "LinearExpr"]:
    """The cards, and the cut under whole weights. If `mirrored`, port 0 stays on card 0."""
    from ortools.sat.python import cp_model

    cp, count = cp_model.CpModel(), weights.shape[1] - 2
    cards = [[cp.new_bool_var("") for _ in range(count)] for _ in weights]
    cut = []
    for row, ties in zip(cards, weights, strict=True):
        cp.add(sum(row) == count // 2)
        if mirrored:
            cp.add(row[0] == 0)
        sides = [*row, cp.new_constant(0), cp.new_constant(1)]
        for a, b in np.argwhere(np.triu(ties)).tolist():
            apart = cp.new_bool_var("")
            cp.add(sides[a] == sides[b]).only_enforce_if(~apart)
            cp.add(sides[a] != sides[b]).only_enforce_if(apart)
            cut.append(int(ties[a, b]) * apart)
    return cp, cards, cp_model.LinearExpr.sum(cut)
