"""Carry a subnet's routing over to a changed fabric, and complete it on one lane."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.deadlock.acyclic import Layers
from optnet.routing.deadlock.dependencies import dependency_graph
from optnet.routing.deadlock.turns import (
    add_turns,
    keep_to_turns,
    keep_to_turns_or_start_anew,
    tree_turns,
)
from optnet.routing.levels import is_cluster, switch_levels
from optnet.routing.paths import ends_of_rows, host_rows, switches_of_rows
from optnet.routing.repair.change import NEW, FabricChange
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.subnet.multicast import fitting_tree, multicast_turns, ports_along, tree_roots
from optnet.routing.subnet.routing import MANAGER, SubnetRouting
from optnet.routing.subnet.switch_routes import layer_of_turns, with_turns_near
from optnet.routing.tables import NO_ROUTE, LaneRule, by_destination
from optnet.routing.trees import arrivals, senders_by_entry


class CarriedOverRouting(FabricChange):
    """A subnet's routing as it stands on a fabric that has changed since."""

    def __init__(self, old: SubnetRouting, fabric: Fabric) -> None:
        super().__init__(old.fabric, fabric)
        self.old = old
        switches = np.where(self.old_switch == NEW, NEW, old.fabric.host_count + self.old_switch)
        self._old_end = np.concatenate([self.old_host, switches])
        old_own_switch = switches[fabric.end_switch]
        self._model_end = np.where(self._old_end == NEW, old_own_switch, self._old_end)

    @property
    def new_share(self) -> float:
        """The share of the hosts and switches that is new, or of the links if that is more."""
        links = len(self.added_channels) / max(1, len(self.old_channel))
        return max(float((self._old_end == NEW).mean()), links)

    def lane_rule(self) -> LaneRule:
        """The old lanes in the new numbering. A new host gets the service levels of its switch."""
        return self.renumbered_rule(self.old.lane_rule, self._model_end)

    def tree(self) -> Array:
        """What is left of the old multicast tree, in the new numbering."""
        return np.append(self.old.tree, False)[self.old_channel]

    def subnet(self) -> SubnetRouting:
        """The old routing in the new numbering, with gaps where it says nothing."""
        old, fabric = self.old, self.after
        further_paths = old.host_rows[1:, self.old_host]
        rows = np.append(self._old_end, further_paths)
        ports = self.without_stale_entries(old.ports[rows].take(self.old_switch, axis=1))
        is_new = self._old_end == NEW
        ports[is_new[ends_of_rows(fabric, len(ports))]] = NO_ROUTE
        rule, tree = self.lane_rule(), self.tree()
        return replace(old, fabric=fabric, ports=ports, lane_rule=rule, tree=tree, managers=())


def carried_to(subnet: SubnetRouting, fabric: Fabric) -> SubnetRouting:
    """A subnet's routing on another fabric, or the routing itself if that is its own."""
    return subnet if subnet.fabric is fabric else CarriedOverRouting(subnet, fabric).subnet()


def host_tables(subnet: SubnetRouting) -> TableRouting:
    """The routing between hosts, without the levels that only multicast and the manager have."""
    routing = subnet.between_hosts()
    rule = routing.lane_rule
    used = slice(int(rule.levels.max()) + 1)
    rule = rule._replace(turn_lanes=rule.turn_lanes[used], entry_lanes=rule.entry_lanes[used])
    return TableRouting(subnet.fabric, routing.path_ports, rule)


def lanes_left_to_hosts(subnet: SubnetRouting, lanes: int) -> int:
    """Of so many `lanes`, those that the subnet's switches and multicast do not need alone."""
    return max(1, lanes - subnet.lane_count + host_tables(subnet).lane_rule.lane_count)


def subnets_around(routing: TableRouting, lanes: int) -> Iterator[SubnetRouting]:
    """Yield the ways to add routes for the switches and multicast to a routing, within `lanes`.

    The first leaves the routes between hosts as they are. In the second they give way where they
    must, which takes routes that are safe on one lane.
    """
    subnet = with_multicast(routing, lanes)
    if subnet.unsafe == (MANAGER,):
        yield subnet
    if not routing.on_one_lane().cycle:
        yield completed_on_one_lane(subnet)


def is_whole(subnet: SubnetRouting) -> bool:
    """Whether all routes arrive, and multicast reaches every switch."""
    return spans(subnet) and bool(arrivals(subnet.fabric, subnet.ports).all())


def spans(subnet: SubnetRouting) -> bool:
    """Whether multicast reaches every switch."""
    return bool(subnet.tree.sum() == 2 * (subnet.fabric.switch_count - 1))


def working_entries(subnet: SubnetRouting) -> Array:
    """A mask of the entries by which a route between two hosts goes on to a switch, and arrives."""
    is_working = np.zeros(subnet.ports.shape, bool)
    is_working[subnet.host_rows] = senders_by_entry(subnet.fabric, subnet.ports[subnet.host_rows])
    return is_working


def moves_working_routes(old: SubnetRouting, new: SubnetRouting) -> bool:
    """Whether `new` changes any route between two hosts that arrives under `old`."""
    return bool((working_entries(old) & (old.ports != new.ports)).any())


def filled_from(subnet: SubnetRouting, other: SubnetRouting) -> SubnetRouting:
    """Take the entries of `other` wherever its route arrives and that of `subnet` does not."""
    fabric, own, others = subnet.fabric, subnet.ports, other.ports
    ports = np.where(~arrivals(fabric, own) & arrivals(fabric, others), others, own)
    return replace(subnet, ports=ports)


def completed_on_one_lane(subnet: SubnetRouting) -> SubnetRouting:
    """Make a subnet whole and safe on any lanes, keeping as much of its routes and tree as fits."""
    return _with_gaps_along_tree(subnet, *_within_best_turns(subnet))


def completions_around(subnet: SubnetRouting, links: Array) -> Iterator[SubnetRouting]:
    """Yield whole subnets that are safe on any lanes, and whose multicast tree has these `links`.

    The links are some of a tree. The routes give way to them where they must.
    """
    fabric = subnet.fabric
    to_hosts = subnet.ports[subnet.host_rows]
    intact = np.where(arrivals(fabric, to_hosts), to_hosts, np.uint8(NO_ROUTE))
    by_hosts, usual = TableRouting(fabric, intact).dependencies.turns, usual_turns(fabric)
    uses = _entries_by_channel(fabric, intact)
    degrees = np.bincount(fabric.channels.source[links], minlength=fabric.switch_count)
    # Other routes turn from down to up near the root, best where the tree does so already.
    for root in sorted(tree_roots(fabric), key=lambda leaf: -degrees[leaf]):
        layer = layer_of_turns(fabric, root, multicast_turns(fabric.channels, links), by_hosts)
        tree = fitting_tree(fabric, layer, root, links)
        if tree is not None and not (links & ~tree).any():
            permitted = _with_more_turns(fabric, layer, root, *usual)
            ports = keep_to_turns_or_start_anew(fabric, subnet.ports, permitted, uses)
            assert ports is not None
            yield _with_gaps_along_tree(subnet, ports, permitted, tree)


def _with_gaps_along_tree(
    subnet: SubnetRouting, ports: Array, permitted: Array, tree: Array
) -> SubnetRouting:
    """The subnet with this table and tree. A destination with gaps is reached along the tree."""
    fabric = subnet.fabric
    stuck = (ports == NO_ROUTE).any(axis=1)
    if stuck.any():
        ports[stuck] = ports_along(fabric, tree)[switches_of_rows(fabric, len(ports))[stuck]]
        ports = keep_to_turns(fabric, ports, permitted)
    return replace(subnet, ports=ports, tree=tree, unsafe=())


def _within_best_turns(subnet: SubnetRouting) -> tuple[Array, Array, Array]:
    """Fit a subnet's table to the first set of turns that leaves the fewest hosts with gaps.

    Return the table, the mask of those turns, and their multicast tree.
    """
    fabric, wished = subnet.fabric, subnet.ports
    intact = np.where(arrivals(fabric, wished), wished, np.uint8(NO_ROUTE))
    hosts = subnet.host_rows.ravel()
    uses = _entries_by_channel(fabric, intact[hosts])
    # Some set nearly always leaves no gap, so at first each is given up at its first one.
    given_up = []
    for permitted, tree in _turn_sets(fabric, intact, subnet.tree):
        ports = keep_to_turns_or_start_anew(fabric, wished, permitted, uses, hosts)
        if ports is not None:
            return ports, permitted, tree
        given_up.append((permitted, tree))
    fewest, best = len(hosts) + 1, None
    for permitted, tree in given_up:
        ports = keep_to_turns_or_start_anew(fabric, wished, permitted, uses)
        assert ports is not None
        with_gaps = int((ports[hosts] == NO_ROUTE).any(axis=1).sum())
        if with_gaps < fewest:
            fewest, best = with_gaps, (ports, permitted, tree)
    assert best is not None
    return best


def turns_for_mending(routing: TableRouting, tree: Array) -> Array:
    """A mask of turns that close no cycle, with those of a routing that is safe on one lane.

    The turns of the multicast `tree` are among them if they fit, so that mended routes leave it
    its room.
    """
    fabric, taken = routing.fabric, routing.dependencies.turns
    roots = tree_roots(fabric)
    for root in roots:
        layer = layer_of_turns(fabric, root, taken)
        if fitting_tree(fabric, layer, root, tree) is not None:
            break
    else:
        root = roots[0]
        layer = layer_of_turns(fabric, root, taken)
    return _with_more_turns(fabric, layer, root, *usual_turns(fabric))


def _turn_sets(fabric: Fabric, intact: Array, old_tree: Array) -> Iterator[tuple[Array, Array]]:
    """Yield masks of turns that close no cycle, each with a multicast tree that keeps to them.

    Those that disturb the `intact` routes and the old tree least come first.
    """
    by_hosts = TableRouting(fabric, intact[host_rows(fabric, len(intact))]).dependencies.turns
    on_one_lane = by_destination(fabric, np.zeros(len(fabric.end_switch)))
    by_all = dependency_graph(fabric, intact, on_one_lane).turns
    usual, roots = usual_turns(fabric), tree_roots(fabric)
    for preferred, later in ((old_tree, [*usual, by_all]), (None, usual)):
        for root in roots:
            layer = layer_of_turns(fabric, root, by_hosts)
            if (tree := fitting_tree(fabric, layer, root, preferred)) is not None:
                yield _with_more_turns(fabric, layer, root, *later), tree
    for root in roots:
        layer = layer_of_turns(fabric, root)
        tree = fitting_tree(fabric, layer, root)
        assert tree is not None
        yield _with_more_turns(fabric, layer, root, by_hosts, *usual), tree


def usual_turns(fabric: Fabric) -> list[Array]:
    """The mask of a cluster's turns up and then down, in a list that is empty for other fabrics."""
    return [tree_turns(fabric, switch_levels(fabric))] if is_cluster(fabric) else []


def _with_more_turns(fabric: Fabric, layer: Layers, root: int, *wishes: Array) -> Array:
    """Add the turns of the masks `wishes` to the layer, then any others that fit; return all."""
    add_turns(fabric, layer, *map(np.flatnonzero, wishes))
    return with_turns_near(fabric, layer, root)


def _entries_by_channel(fabric: Fabric, ports: Array) -> Array:
    """[channel] -> the entries of the table that forward into it"""
    taken = fabric.channels.at[np.arange(fabric.switch_count), ports]
    return np.bincount(taken[taken >= 0], minlength=len(fabric.channels.source)).astype(float)
