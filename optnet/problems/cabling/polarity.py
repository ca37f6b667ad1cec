"""Starts from a polarity graph. It has diameter 2, and no annealing finds its like."""

import math
from contextlib import suppress

import numpy as np

from optnet.helpers.compiling.kernels import (
    Array,
    kernel,
    random_below,
    random_streams,
    random_unit,
)
from optnet.helpers.errors import InputError
from optnet.network.fabric import Channels, Fabric
from optnet.network.generators.low_diameter import field_of, polar_fly
from optnet.problems.cabling.rules import Rules

TRADES = 200_000


def polarity_sizes(rules: Rules) -> list[int]:
    """The q whose graph has nearly these switches and this degree."""
    degree, sizes = int(rules.degrees.max()), []
    for q in range(max(2, degree * 3 // 4), degree + 2) if rules.is_even else ():
        if 0.7 < rules.count / (q * q + q + 1) < 1.5:
            with suppress(InputError):  # no field has that size
                field_of(q)
                sizes.append(q)
    return sizes


def polarity_start(rules: Rules, q: int, rng: np.random.Generator) -> Array:
    plane = polar_fly(q, 0)
    order = rng.permutation(plane.switch_count)
    if rules.count < plane.switch_count:
        degree = int(rules.degrees.max())
        _put_spare_last(plane.channels, order, rules.count, degree, random_streams(rng))
        wished = np.argsort(order)[plane.links[:, ::2]]
        wished = wished[(wished < rules.count).all(axis=1)]
    else:
        wished = np.vstack([plane.links[:, ::2], *_copies(plane, order[0], rules.count)])
    wished = rng.permutation(wished)
    # A link that is cut should make room at both its ends.
    is_over = np.bincount(wished.ravel(), minlength=rules.count) > rules.degrees
    wished = wished[np.argsort(is_over[wished].all(axis=1), kind="stable")]
    return rules.completed(rules.fitting(wished), rng)


def _copies(plane: Fabric, centre: int, count: int) -> list[Array]:
    """Of the switches near one, since those share few neighbours."""
    nearest = np.argsort(plane.distances[centre], kind="stable")
    return [
        np.array([(copy, end) for _, end in plane.neighbours[switch]])
        for copy, switch in zip(range(plane.switch_count, count), nearest[1:], strict=False)
    ]


@kernel
def _put_spare_last(
    channels: Channels, order: Array, kept: int, degree: int, random: Array
) -> None:
    """Anneal which switches go. One that goes parts its neighbours, and so does each link that
    must be cut because a switch that stays has too many."""
    stays = np.ones(len(order), np.bool_)
    links = (channels.first[1:] - channels.first[:-1]).astype(np.int64)  # to those that stay

    def cost_at(switch: int) -> float:
        if stays[switch]:
            return max(0, links[switch] - degree) * (degree - 1.0)
        return links[switch] * (links[switch] - 2) / 2

    def flip(switch: int) -> float:
        change = -cost_at(switch)
        stays[switch] = not stays[switch]
        for other in channels.target[channels.first[switch] : channels.first[switch + 1]]:
            change -= cost_at(other)
            links[other] += 1 if stays[switch] else -1
            change += cost_at(other)
        return change + cost_at(switch)

    for switch in order[kept:]:
        flip(switch)
    for trade in range(TRADES):
        a, b = random_below(random, 0, kept), kept + random_below(random, 0, len(order) - kept)
        allowed = -degree * (1 - trade / TRADES) * math.log(1 - random_unit(random, 0))
        if flip(order[a]) + flip(order[b]) <= allowed:
            order[a], order[b] = order[b], order[a]
        else:
            flip(order[b])
            flip(order[a])
