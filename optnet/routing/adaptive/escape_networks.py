"""The part of a dragonfly that OFAR falls back on: a ring through all switches, or a tree."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, check_size
from optnet.routing.engines.dragonfly.intact import listed_ports
from optnet.routing.engines.minhop import minhop
from optnet.routing.tables import NO_ROUTE, empty_table, uniform_ports

TOUR_ATTEMPTS = 200


class EscapeNetwork(NamedTuple):
    """The links that OFAR escapes by, and the table of routes over them."""

    fabric: Fabric  # with the links of a physical ring added
    ports: Array  # [destination, switch]
    exits: Array  # [switch] -> its outputs on that network, then zeros


@lru_cache(maxsize=4)
def escape_network(fabric: Fabric, kind: str, ways: int) -> EscapeNetwork:
    """Build OFAR's escape network on a dragonfly.

    `kind` is "embedded" for a ring over existing links, "physical" for a ring of added links,
    "tree" or "none". A ring is used in one or two `ways`.
    """
    if kind == "none":
        return read_only(EscapeNetwork(fabric, *np.empty((2, 0, 0), np.uint8)))
    used = _tree(fabric) if kind == "tree" else _tour(fabric)
    channels = fabric.channels
    links = np.column_stack([channels.source, channels.port])
    links = np.hstack([links[used], links[channels.reverse[used]]]).astype(np.int32)
    if kind == "physical":
        check_size(0, 0, fabric.highest_port + 2)
        links[:, 1], links[:, 3] = fabric.highest_port + 1, fabric.highest_port + 2
        fabric = replace(fabric, links=np.concatenate([fabric.links, links]))
    escape = replace(fabric, links=links)
    exits = uniform_ports(fabric).astype(bool)
    exits[links[:, 0], links[:, 1]] = True
    if kind != "tree" and ways == 1:
        onward = np.empty(fabric.switch_count, np.uint8)
        ports = empty_table(fabric)
        onward[links[:, 0]] = links[:, 1]
        ports = np.where(ports == NO_ROUTE, onward, ports)
    else:
        exits[links[:, 2], links[:, 3]] = True
        ports = minhop(escape).ports
    return read_only(EscapeNetwork(fabric, ports, listed_ports(exits)))


def _channel_between(fabric: Fabric, source: int, target: int) -> int:
    """Return a channel from one switch to another, or raise an InputError if they are not
    linked."""
    channels = fabric.channels
    leaving = np.arange(channels.first[source], channels.first[source + 1])
    found = leaving[channels.target[leaving] == target]
    if not len(found):
        names = fabric.switch_names[source], fabric.switch_names[target]
        raise InputError(
            f"the escape network needs a link from '{names[0]}' to '{names[1]}'. "
            "Use valiant, ugal or pb on this fabric."
        )
    return int(found[0])


def _tree(fabric: Fabric) -> Array:
    """Return the channels of a spanning tree down from switch 0: to its group, to each other group,
    and through those."""
    channels, group = fabric.channels, fabric.switch_groups
    out = np.flatnonzero(fabric.is_global & (group[channels.source] == group[0]))
    out = out[np.unique(group[channels.target[out]], return_index=True)[1]]
    heads = {group[head]: head for head in (0, *channels.target[out])}
    inside = [
        _channel_between(fabric, heads.get(group[switch], 0), switch)
        for switch in range(fabric.switch_count)
        if switch not in heads.values()
    ]
    return np.array([*out, *inside], int)


def _tour(fabric: Fabric) -> Array:
    """Return the channels of a ring through all switches, which visits a group at a time.

    The first attempt takes the groups in order, which suits the palm tree. Other wirings enter and
    leave a group by one switch in that order, so they need another.
    """
    channels, group = fabric.channels, fabric.switch_groups
    remote = np.flatnonzero(fabric.is_global)
    for attempt in range(TOUR_ATTEMPTS):
        if attempt:
            candidates = np.random.default_rng(attempt).permutation(remote)
        else:
            candidates = remote[np.argsort(group[channels.target[remote]], kind="stable")]
        if hops := _group_tour(fabric, candidates):
            break
    else:
        raise InputError("no ring was found through all switches. Use escape=tree.")
    tour = []
    for into, out in pairwise([hops[-1], *hops]):
        first, last = channels.target[into], channels.source[out]
        between = np.setdiff1d(np.flatnonzero(group == group[first]), [first, last])
        path = list(dict.fromkeys([first, *between, last]))
        tour += [*(_channel_between(fabric, *step) for step in pairwise(path)), out]
    return np.array(tour)


def _group_tour(fabric: Fabric, candidates: Array) -> list[int]:
    """Return global channels that lead through all groups and back to group 0, each the first
    candidate that fits. The list is empty if that gets stuck."""
    channels, group = fabric.channels, fabric.switch_groups
    sources, targets = channels.source[candidates], channels.target[candidates]
    alone = np.bincount(group).max() == 1
    unseen = np.arange(group.max() + 1) > 0
    hops = list[int]()
    entry = -1
    while len(hops) < len(unseen):
        fits = (group[sources] == (group[entry] if hops else 0)) & ((sources != entry) | alone)
        if unseen.any():
            fits &= unseen[group[targets]]
        else:
            fits &= (group[targets] == 0) & ((targets != channels.source[hops[0]]) | alone)
            fits &= candidates != channels.reverse[hops[0]]
        if not fits.any():
            return []
        hops.append(int(candidates[fits.argmax()]))
        entry = channels.target[hops[-1]]
        unseen[group[entry]] = False
    return hops
