"""Look for a credit loop in a subnet, adding one kind of traffic after another.

An end is a port that has a LID: the hosts come first, and then the switches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.by_table import TableRouting
from optnet.routing.deadlock.dependencies import DependencyGraph, dependency_graph
from optnet.routing.subnet.multicast import multicast_dependencies
from optnet.routing.subnet.routing import (
    ExtraLevel,
    SubnetRouting,
    can_try_every_manager,
    manager_dependencies,
    manager_has_a_safe_lane,
)
from optnet.routing.tables import LaneRule, by_destination

HOSTS = "hosts"
REPLIES = "replies on the SL of their request"
SWITCHES = "switch LIDs"
BETWEEN_SWITCHES = "traffic from switch to switch"
MULTICAST = "multicast"
MANAGER = "the manager's traffic"


@dataclass(frozen=True, eq=False)
class SubnetTraffic:
    """The routes and lanes of all the traffic that is known to share a subnet.

    It is the same whether it comes from a routing in memory or from anyone's files.
    """

    fabric: Fabric
    tables: Sequence[Array]  # one [end, switch] for each path; it may stop after the hosts
    rules: Sequence[LaneRule]  # the SLs and lanes on each path
    extra_levels: Sequence[ExtraLevel] = ()
    multicast: Sequence[tuple[Array, int]] = ()  # each tree, with its SL
    manager_level: int | None = None  # None if the queries to the manager are not known
    managers: tuple[int, ...] = ()  # their ends; if there are none, one may be anywhere

    @staticmethod
    def of_subnet(subnet: SubnetRouting) -> "SubnetTraffic":
        """The traffic of hosts, switches, multicast and the manager, as optnet has routed it."""
        fabric = subnet.fabric
        to_switches = subnet.ports[fabric.host_count : len(fabric.end_switch)]
        tables = [np.concatenate([subnet.ports[rows], to_switches]) for rows in subnet.host_rows]
        return SubnetTraffic(
            fabric,
            tables,
            [subnet.lane_rule] * len(tables),
            subnet.services,
            [(subnet.tree, level) for level in subnet.multicast_levels],
            subnet.manager_level,
            subnet.managers,
        )

    @staticmethod
    def between_hosts(routing: TableRouting) -> "SubnetTraffic":
        """The traffic between hosts alone."""
        rules = [routing.lane_rule] * routing.paths
        return SubnetTraffic(routing.fabric, list(routing.path_ports), rules)

    @property
    def pairs_have_levels(self) -> bool:
        """Whether any pair of ends has another SL than 0."""
        return any(rule.levels.any() for rule in self.rules)

    def on_one_lane(self) -> "SubnetTraffic":
        """The same routes, all on one lane. If that is safe, so is every choice of SLs and lanes.

        Extra levels and the manager's queries follow the pairs' routes, so they add nothing here.
        """
        rule = by_destination(self.fabric, np.zeros(len(self.tables[0])))
        multicast = [(tree, 0) for tree, _ in self.multicast]
        return SubnetTraffic(self.fabric, self.tables, [rule] * len(self.tables), (), multicast)

    def dependencies_by_kind(self, with_replies: bool) -> Iterator[tuple[str, DependencyGraph]]:
        """Yield each kind of traffic but the manager's, with the dependencies that it makes."""
        is_host = np.arange(len(self.tables[0])) < self.fabric.host_count
        forwards = list(zip(self.tables, self.rules, strict=True))
        replies = []
        if with_replies and self.pairs_have_levels:
            replies = [(ports, rule.reversed()) for ports, rule in forwards]
        yield HOSTS, self._dependencies_between(is_host, is_host, forwards)
        if replies:
            yield REPLIES, self._dependencies_between(is_host, is_host, replies)
        if not is_host.all():
            both = forwards + replies
            to_switches = self._dependencies_between(is_host, ~is_host, both)
            yield SWITCHES, to_switches | self._dependencies_between(~is_host, is_host, both)
            yield BETWEEN_SWITCHES, self._dependencies_between(~is_host, ~is_host, both)
        if self.multicast:
            graphs = (
                multicast_dependencies(self.fabric, tree, self.rules[0], level)
                for tree, level in self.multicast
            )
            yield MULTICAST, reduce(or_, graphs)

    def _dependencies_between(
        self, sources: Array, targets: Array, paths: Sequence[tuple[Array, LaneRule]]
    ) -> DependencyGraph:
        """The dependencies of the routes from one mask of ends to another, on all the `paths`."""
        graphs = []
        senders = np.flatnonzero(sources)
        for ports, rule in paths:
            to_targets = rule._replace(target_class=rule.target_class[targets])
            graphs.append(dependency_graph(self.fabric, ports[targets], to_targets, senders))
            for extra in self.extra_levels:
                part = extra._replace(
                    sources=extra.sources & sources, targets=extra.targets & targets
                )
                graphs.append(part.dependencies(self.fabric, ports, rule))
        return reduce(or_, graphs)


@dataclass(frozen=True, eq=False)
class LoopSearch:
    """What the search for a credit loop found."""

    cycle: list[LaneChannel]  # empty if there is no loop
    checked: list[str]  # the kinds of traffic that were added, up to the one that closed the loop
    graph: DependencyGraph  # the dependencies of those kinds
    host_lanes: int  # the lanes that the routes between hosts need
    manager: int | None = None  # the end at which a manager closes the loop, if none was named

    @property
    def closed_by(self) -> str | None:
        """The kind of traffic that closes the loop, or None if there is no loop."""
        return self.checked[-1] if self.cycle else None


def find_loop(traffic: SubnetTraffic, with_replies: bool) -> LoopSearch:
    """Add the kinds of traffic but the manager's, one by one, until one closes a credit loop.

    `with_replies` lets a reply travel on the SL of its request, as well as on its own.
    """
    kinds = traffic.dependencies_by_kind(with_replies)
    first_kind, graph = next(kinds)
    host_lanes = graph.lane_count
    checked = [first_kind]
    cycle = graph.find_cycle()
    while not cycle and (following := next(kinds, None)):
        kind, added = following
        checked.append(kind)
        graph |= added
        cycle = graph.find_cycle()
    return LoopSearch(cycle, checked, graph, host_lanes)


def add_manager(traffic: SubnetTraffic, others: LoopSearch) -> LoopSearch:
    """Go on from a search that found no loop, with the queries to the subnet manager added."""
    fabric, ports, rule = traffic.fabric, traffic.tables[0], traffic.rules[0]
    level = traffic.manager_level
    assert level is not None
    searched = replace(others, checked=[*others.checked, MANAGER])

    def queries_to(end: int) -> DependencyGraph:
        return manager_dependencies(fabric, ports, rule, end, np.full(len(ports), level))

    if traffic.managers:
        graph = reduce(or_, map(queries_to, traffic.managers), others.graph)
        return replace(searched, cycle=graph.find_cycle())
    if manager_has_a_safe_lane(fabric, ports, rule, level, others.graph):
        return searched
    if not can_try_every_manager(fabric, ports):
        raise InputError("--sm-sl: there are too many places for a manager. Give --manager.")
    for end in range(len(ports)):
        if cycle := (others.graph | queries_to(end)).find_cycle():
            return replace(searched, cycle=cycle, manager=end)
    return searched
