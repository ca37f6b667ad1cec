"""Split each node's ports in two equal halves, with little weight between the halves.

`weights` is symmetric, [node, way, way]. Its last two ways, the hosts, stay on cards 0 and 1.
"""

from typing import TYPE_CHECKING

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, random_below

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr


def clustered(weights: Array) -> Array:
    """Return a first guess at each port's card, from a hierarchical clustering of the ports.

    The most strongly tied ports are joined first, and the tree's leaves are cut in half.
    """
    from scipy.cluster import hierarchy  # slow to import, and no worker needs it
    from scipy.spatial.distance import squareform

    count = weights.shape[1] - 2
    cards = np.ones((len(weights), count), np.uint8)
    for row, ties in zip(cards, weights.astype(float), strict=True):
        distances = squareform(ties.max() - ties[:count, :count], checks=False)
        tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
        row[hierarchy.leaves_list(tree)[: count // 2]] = 0
        if (ties[:count, -2] - ties[:count, -1]) @ (2.0 * row - 1) > 0:
            row ^= 1  # Each half is nearer the other card's host.
    return cards


@kernel
def chained_swaps(cards: Array, weights: Array, kicks: int, random: Array) -> Array:
    """Return better cards for each node, found by chains of swaps (Kernighan and Lin, 1970).

    Each node's search starts again `kicks` times, from random swaps of its best.
    """
    count = cards.shape[1]
    best = cards.copy()
    sides = np.empty(count + 2, np.int64)
    savings = np.empty(count)
    swaps = np.empty(count, np.int64)
    locked = np.empty(count, np.bool_)
    sides[count], sides[count + 1] = 0, 1
    for node in range(len(cards)):
        for attempt in range(kicks + 1):
            for port in range(count):
                sides[port] = best[node, port]
            gain = 0.0
            for _ in range(count if attempt else 0):
                a, b = random_below(random, 0, count), random_below(random, 0, count)
                if sides[a] != sides[b]:
                    gain += _move_port(sides, weights[node], a) + _move_port(
                        sides, weights[node], b
                    )
            for _ in range(count):  # Rounding must not be able to keep it going.
                step = _swap_chain(sides, weights[node], savings, swaps, locked)
                gain += step
                if step <= 0:
                    break
            if gain > 0:
                for port in range(count):
                    best[node, port] = sides[port]
    return best


@inlined
def _swap_chain(sides: Array, weights: Array, savings: Array, swaps: Array, locked: Array) -> float:
    """Make one Kernighan-Lin pass on `sides`, and return its gain.

    It swaps every port once, always the best pair, even at a loss. Then it undoes the swaps that
    came after the best point.
    """
    count = len(savings)
    total = 0.0
    best_total = 0.0
    best_length = 0
    for port in range(count):
        locked[port] = False
    for length in range(0, count, 2):
        for port in range(count):
            savings[port] = _saving_if_moved(sides, weights, port)
        gain = -np.inf
        for a in range(count):
            for b in range(count):
                free = sides[a] < sides[b] and not (locked[a] or locked[b])
                if free and savings[a] + savings[b] - 2 * weights[a, b] > gain:
                    gain = savings[a] + savings[b] - 2 * weights[a, b]
                    swaps[length] = a
                    swaps[length + 1] = b
        for port in (swaps[length], swaps[length + 1]):
            sides[port] = 1 - sides[port]
            locked[port] = True
        total += gain
        if total > best_total:
            best_total, best_length = total, length + 2
    for index in range(best_length, count):
        sides[swaps[index]] ^= 1
    return best_total


@inlined
def _saving_if_moved(sides: Array, weights: Array, port: int) -> float:
    """The weight between the cards that moving `port` to the other card would save."""
    saving = 0.0
    for other in range(len(sides)):
        saving += weights[port, other] if sides[other] != sides[port] else -weights[port, other]
    return saving


@inlined
def _move_port(sides: Array, weights: Array, port: int) -> float:
    """Move `port` to the other card, and return the weight that this saves."""
    saved = _saving_if_moved(sides, weights, port)
    sides[port] ^= 1
    return saved


def bisection_model(
    weights: Array, mirrored: bool
) -> tuple["CpModel", list[list["IntVar"]], "LinearExpr"]:
    """Build a CP-SAT model of the split. Return it, each port's card, and the weight that is cut.

    The weights must be whole. If `mirrored`, port 0 stays on card 0.
    """
    from ortools.sat.python import cp_model

    cp = cp_model.CpModel()
    count = weights.shape[1] - 2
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
