"""Start a search from a polarity graph. It has diameter 2, and no annealing finds its like."""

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
from optnet.problems.cabling.rules import CablingRules

TRADES = 200_000


def polarity_sizes(rules: CablingRules) -> list[int]:
    """The sizes q of the fields whose polarity graphs have nearly these switches and this
    degree."""
    if not rules.is_uniform:
        return []
    degree = int(rules.degrees.max())
    sizes = []
    for q in range(max(2, degree * 3 // 4), degree + 2):
        if 0.7 < rules.count / (q * q + q + 1) < 1.5:
            with suppress(InputError):  # There may be no field of that size.
                field_of(q)
                sizes.append(q)
    return sizes


def polarity_start(rules: CablingRules, q: int, rng: np.random.Generator) -> Array:
    """Make a cabling from the polarity graph of the field of size `q`.

    Switches are dropped or copied until their number fits, and links until the ports do.
    """
    plane = polar_fly(q, 0)
    order = rng.permutation(plane.switch_count)
    if rules.count < plane.switch_count:
        degree = int(rules.degrees.max())
        _put_spare_last(plane.channels, order, rules.count, degree, random_streams(rng))
        wished = np.argsort(order)[plane.links[:, ::2]]
        wished = wished[(wished < rules.count).all(axis=1)]
    else:
        wished = np.vstack([plane.links[:, ::2], *_links_of_copies(plane, order[0], rules.count)])
    wished = rng.permutation(wished)
    # A link that is cut should make room at both its ends.
    is_over = np.bincount(wished.ravel(), minlength=rules.count) > rules.degrees
    wished = wished[np.argsort(is_over[wished].all(axis=1), kind="stable")]
    return rules.completed(rules.fitting(wished), rng)


def _links_of_copies(plane: Fabric, centre: int, count: int) -> list[Array]:
    """The links of the switches that bring `plane` up to `count`, each a copy of an old one.

    Those near `centre` are copied, since they share few neighbours.
    """
    nearest = np.argsort(plane.distances[centre], kind="stable")
    return [
        np.array([(copy, end) for _, end in plane.neighbours[switch]])
        for copy, switch in zip(range(plane.switch_count, count), nearest[1:], strict=False)
    ]


@kernel
def _put_spare_last(
    channels: Channels, order: Array, kept: int, degree: int, random: Array
) -> None:
    """Reorder `order` so that the switches best dropped come after the first `kept`, by annealing.

    A dropped switch parts its neighbours, and so does each link that must be cut because a switch
    that stays has more than `degree`.
    """
    stays = np.ones(len(order), np.bool_)
    links = (channels.first[1:] - channels.first[:-1]).astype(np.int64)  # to those that stay

    def cost_at(switch: int) -> float:
        """The pairs that are parted because this switch goes, or has too many links."""
        if stays[switch]:
            return max(0, links[switch] - degree) * (degree - 1.0)
        return links[switch] * (links[switch] - 2) / 2

    def flip(switch: int) -> float:
        """Drop a switch that stays, or bring back one that was dropped.

        Return the change in cost.
        """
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
        a = random_below(random, 0, kept)
        b = kept + random_below(random, 0, len(order) - kept)
        allowed = -degree * (1 - trade / TRADES) * math.log(1 - random_unit(random, 0))
        if flip(order[a]) + flip(order[b]) <= allowed:
            order[a], order[b] = order[b], order[a]
        else:
            flip(order[b])
            flip(order[a])
