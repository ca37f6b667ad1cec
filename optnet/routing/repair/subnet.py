"""Carry a subnet's routing over to a changed fabric, and complete it on one lane."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.deadlock.acyclic import Layers
from optnet.routing.deadlock.dependencies import dependency_graph
from optnet.routing.deadlock.turns import add_turns, keep_to_turns, tree_turns
from optnet.routing.levels import is_cluster, switch_levels
from optnet.routing.paths import ends_of_rows, host_rows, switches_of_rows
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.subnet.multicast import fitting_tree, ports_along, tree_roots
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import layer_of_turns, with_turns_near
from optnet.routing.tables import NO_ROUTE, by_destination, uniform_ports
from optnet.routing.trees import arrivals


class CarriedOverRouting:
    """Hosts are matched by their switch port, so a replacement inherits routes and levels."""

    def __init__(self, old: SubnetRouting, fabric: Fabric) -> None:
        self.old, self.fabric = old, fabric
        match = PreviousRouting(old.between_hosts(), fabric)
        self.old_switch, self.old_channel = match.old_switch, match.old_channel
        before = old.fabric
        host_at = np.full((before.switch_count + 1, 256), NEW)
        host_at[before.host_switch, before.host_port] = np.arange(before.host_count)
        hosts = host_at[self.old_switch[fabric.host_switch], fabric.host_port]
        switches = np.where(self.old_switch == NEW, NEW, before.host_count + self.old_switch)
        self.old_end = np.concatenate([hosts, switches])
        self.added_channels = np.flatnonzero(self.old_channel == NEW)

    @property
    def new_share(self) -> float:
        """Of the hosts and switches, or of the links if that is more."""
        links = len(self.added_channels) / max(1, len(self.old_channel))
        return max(float((self.old_end == NEW).mean()), links)

    def subnet(self, copy_for_new_hosts: bool = False) -> SubnetRouting:
        """It has gaps where the old one says nothing. A new host has the levels of its switch."""
        fabric, rule = self.fabric, self.old.lane_rule
        like = np.where(
            self.old_end == NEW, self.old_end[fabric.host_count + fabric.end_switch], self.old_end
        )
        # [path, old end] -> its row; a switch has the same on all
        rows = np.tile(np.arange(len(self.old.fabric.end_switch)), (len(self.old.host_rows), 1))
        rows[:, : self.old.fabric.host_count] = self.old.host_rows
        further = rows[1:, like[: fabric.host_count]]
        ports = self.old.ports[np.ix_(np.append(like, further), self.old_switch)]
        channel = fabric.channels.at[np.arange(fabric.switch_count), ports]
        ports[np.append(self.old_channel == NEW, False)[channel]] = NO_ROUTE
        ports[:, self.old_switch == NEW] = NO_ROUTE
        is_new = (like if copy_for_new_hosts else self.old_end) == NEW
        ports[is_new[ends_of_rows(fabric, len(ports))]] = NO_ROUTE
        kinds = uniform_ports(fabric)
        known = np.flatnonzero(self.old_channel != NEW)
        old, new, was = self.old.fabric.channels, fabric.channels, self.old_channel[known]
        kinds[new.source[known], new.port[known]] = rule.port_kind[old.source[was], old.port[was]]
        rule = rule._replace(
            source_class=rule.source_class[like],
            target_class=rule.target_class[like],
            port_kind=kinds,
        )
        tree = np.append(self.old.tree, False)[self.old_channel]
        return replace(self.old, fabric=fabric, ports=ports, lane_rule=rule, tree=tree, managers=())


def is_whole(subnet: SubnetRouting) -> bool:
    """Whether all routes arrive, and multicast reaches every switch."""
    spans = subnet.tree.sum() == 2 * (subnet.fabric.switch_count - 1)
    return bool(spans and arrivals(subnet.fabric, subnet.ports).all())


def filled_from(subnet: SubnetRouting, other: SubnetRouting) -> SubnetRouting:
    """Where a route of `subnet` does not arrive and that of `other` does, it takes the other's."""
    fabric, own, others = subnet.fabric, subnet.ports, other.ports
    ports = np.where(~arrivals(fabric, own) & arrivals(fabric, others), others, own)
    return replace(subnet, ports=ports)


def completed_on_one_lane(subnet: SubnetRouting) -> SubnetRouting:
    """Whole, and safe on any lanes, with as much of the given routes and tree as will fit."""
    fabric, wished = subnet.fabric, subnet.ports
    intact = np.where(arrivals(fabric, wished), wished, np.uint8(NO_ROUTE))
    hosts = subnet.host_rows.ravel()
    uses = _entries_by_channel(fabric, intact[hosts])
    best = None
    for permitted, tree in _turn_sets(fabric, intact, subnet.tree):
        ports = keep_to_turns(fabric, wished, permitted, uses)
        stuck = (ports == NO_ROUTE).any(axis=1)
        if stuck.any():  # the routes that were kept stand in the way of the others
            ports[stuck] = NO_ROUTE
            ports = keep_to_turns(fabric, ports, permitted, uses)
            stuck = (ports == NO_ROUTE).any(axis=1)
        if best is None or stuck[hosts].sum() < best[0][hosts].sum():
            best = stuck, ports, permitted, tree
        if not stuck[hosts].any():
            break
    assert best is not None
    stuck, ports, permitted, tree = best
    if stuck.any():
        ports[stuck] = ports_along(fabric, tree)[switches_of_rows(fabric, len(ports))[stuck]]
        ports = keep_to_turns(fabric, ports, permitted)
    return replace(subnet, ports=ports, tree=tree, unsafe=())


def _turn_sets(fabric: Fabric, intact: Array, old_tree: Array) -> Iterator[tuple[Array, Array]]:
    """Turns that close no cycle, each with a tree within them. The least upsetting come first."""
    by_hosts = TableRouting(fabric, intact[host_rows(fabric, len(intact))]).dependencies.turns
    on_one_lane = by_destination(fabric, np.zeros(len(fabric.end_switch)))
    by_all = dependency_graph(fabric, intact, on_one_lane).turns
    usual = [tree_turns(fabric, switch_levels(fabric))] if is_cluster(fabric) else []

    def finished(layer: Layers, root: int, *wishes: Array) -> Array:
        add_turns(fabric, layer, *map(np.flatnonzero, wishes))
        return with_turns_near(fabric, layer, root)

    roots = tree_roots(fabric)
    for preferred, later in ((old_tree, [*usual, by_all]), (None, usual)):
        for root in roots:
            layer = layer_of_turns(fabric, root, by_hosts)
            if (tree := fitting_tree(fabric, layer, root, preferred)) is not None:
                yield finished(layer, root, *later), tree
    for root in roots:
        layer = layer_of_turns(fabric, root)
        tree = fitting_tree(fabric, layer, root)
        assert tree is not None
        yield finished(layer, root, by_hosts, *usual), tree


def _entries_by_channel(fabric: Fabric, ports: Array) -> Array:
    taken = fabric.channels.at[np.arange(fabric.switch_count), ports]
    return np.bincount(taken[taken >= 0], minlength=len(fabric.channels.source)).astype(float)
