"""What keeps an adaptive routing from deadlock, and the check of it: rising lanes, or an escape
network."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optnet.arrays import read_only
from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.limits import check_size
from optnet.routing.dependencies import LaneChannel, dependency_graph
from optnet.routing.dragonfly.intact import IntactDragonfly, listed_ports
from optnet.routing.dragonfly.routes import GLOBAL
from optnet.routing.minhop import minhop
from optnet.routing.routed import RoutedFabric
from optnet.routing.tables import NO_ROUTE, Routing, empty_table, lane_rule, one_lane, uniform_ports

RISING_LANES = 3
TOUR_ATTEMPTS = 200
_NO_PORTS = read_only(np.empty((0, 0), np.uint8))


class DeadlockAvoidance(NamedTuple):
    fabric: Fabric  # with the links of a physical ring added
    lanes: int  # all that a port needs
    cycle: tuple[LaneChannel, ...]  # a ring of waits that it does not break, if there is one
    ports: Array = _NO_PORTS  # the escape network's table
    exits: Array = _NO_PORTS  # [switch] -> its outputs on that network, then zeros


def rising_lanes(dragonfly: IntactDragonfly) -> DeadlockAvoidance:
    """Up to two minimal legs, on the lane that counts the global links crossed.

    The second leg starts a lane above the link that ends the first, so their joint closes no cycle.
    """
    fabric, routes, _ = dragonfly
    graphs, hosts = [], np.zeros(fabric.host_count)
    for crossed in (0, 1):
        turns = np.full((1, 3, 3), crossed)
        turns[0, GLOBAL] += 1
        rule = lane_rule(hosts, np.zeros((1, 1)), routes.port_kind, turns, [RISING_LANES - 1])
        graphs.append(dependency_graph(fabric, Routing(routes.ports, rule)))
    return DeadlockAvoidance(fabric, RISING_LANES, tuple((graphs[0] | graphs[1]).find_cycle()))


def escape_network(
    dragonfly: IntactDragonfly, kind: str, ways: int, lanes: int
) -> DeadlockAvoidance:
    """`kind` is embedded or physical for a ring, tree or none. `lanes` are the ordinary ones."""
    if kind == "none":
        minimal = Routing(dragonfly.routes.ports, one_lane(dragonfly.fabric))
        cycle = RoutedFabric(dragonfly.fabric, minimal).cycle or _two_way(dragonfly)
        return DeadlockAvoidance(dragonfly.fabric, lanes, tuple(cycle))
    return _escape(dragonfly.fabric, kind, ways)._replace(lanes=lanes + (kind != "physical"))


def _two_way(dragonfly: IntactDragonfly) -> list[LaneChannel]:
    """Misroutes can close a cycle where minimal routes do not, if only there and back."""
    return [LaneChannel(0, 0), LaneChannel(int(dragonfly.fabric.channels.reverse[0]), 0)]


@lru_cache(maxsize=4)
def _escape(fabric: Fabric, kind: str, ways: int) -> DeadlockAvoidance:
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
    design = RoutedFabric(fabric, Routing(ports, one_lane(fabric)))
    if design.summary.unrouted_pairs:
        raise RuntimeError(f"the escape network of {fabric}: {design.fault()}")
    cycle = [] if kind != "tree" and _only_rings(design) else design.cycle
    return read_only(DeadlockAvoidance(fabric, 0, tuple(cycle), ports, listed_ports(exits)))


def _only_rings(design: RoutedFabric) -> bool:
    """Whether no chain of waits forks or joins. The bubble rule then keeps each ring moving."""
    return all(len(np.unique(ends)) == len(ends) for ends in design.dependencies.edges())


def _channel_between(fabric: Fabric, source: int, target: int) -> int:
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
    """The channels down from switch 0: to its group, to each other group, and through those."""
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
    """The channels of a cycle through all switches, a group at a time.

    The first attempt takes the groups in order, which suits the palm tree. Other wirings enter
    and leave a group by one switch in that order, so they need another.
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
    """Global channels, each the first candidate that fits, through all groups and back; or none."""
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
