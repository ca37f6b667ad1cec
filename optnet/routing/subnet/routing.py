"""All that shares a subnet's lanes: hosts, switches, multicast and the subnet manager's queries."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.deadlock.dependencies import DependencyGraph, dependency_graph
from optnet.routing.paths import ends_of_rows, host_rows, switches_of_rows
from optnet.routing.subnet.multicast import multicast_dependencies
from optnet.routing.tables import NO_ROUTE, LaneRule, by_destination, checked_rule

SWITCHES, MULTICAST, MANAGER = "switches", "multicast", "manager"
MOST_TURNS_CHECKED = 2e7  # over all the places that a manager could have


class ExtraLevel(NamedTuple):
    """An SL that some pairs may use besides their own, as a site's rule for one service gives."""

    sources: Array  # a mask of ends
    targets: Array  # a mask of ends
    level: int
    place: str = ""  # the file and line that set the level

    def dependencies(self, fabric: Fabric, ports: Array, rule: LaneRule) -> DependencyGraph:
        """The dependencies that the routes of these pairs make when they travel on this SL."""
        to_targets = ports[self.targets[ends_of_rows(fabric, len(ports))]]
        rule = rule._replace(
            source_class=np.zeros(len(self.sources), int),
            target_class=np.zeros(len(ports), int),
            levels=np.array([[self.level]]),
        )
        return dependency_graph(fabric, to_targets, rule, np.flatnonzero(self.sources))


@dataclass(frozen=True, eq=False)
class SubnetRouting:
    """The routes and SLs of a whole subnet: to hosts and switches, of multicast and of queries.

    An end is a port that has a LID: the hosts come first, and then the switches. A level is an SL.
    """

    fabric: Fabric
    ports: Array  # [row, switch], with the rows that `routing.paths` describes
    lane_rule: LaneRule
    tree: Array  # [channel] -> whether multicast takes it
    multicast_levels: tuple[int, ...] = (0,)
    manager_level: int | None = 0  # None: each port asks on the level that it has for the manager
    managers: tuple[int, ...] = ()  # ends; if there are none, one manager may be anywhere
    unsafe: tuple[str, ...] = ()  # the kinds of traffic that could not be made safe
    services: tuple[ExtraLevel, ...] = ()

    def __post_init__(self) -> None:
        ports = whole_numbers(self.ports, "ports", (None, None), np.uint8, NO_ROUTE)
        vars(self).update(ports=ports, lane_rule=checked_rule(self.lane_rule))

    @property
    def lane_count(self) -> int:
        return self.lane_rule.lane_count

    @property
    def own_levels(self) -> list[int]:
        """The SLs that pairs, multicast and the manager use, without a site's extra ones."""
        pairs = np.unique(self.lane_rule.levels).tolist()
        return sorted({*pairs, *self.multicast_levels, self.manager_level or 0})

    @property
    def lanes_used(self) -> int:
        """The lanes that the ports need: all up to the highest that its own SLs take."""
        return int(self.lane_rule.turn_lanes[self.own_levels].max()) + 1

    def between_hosts(self) -> TableRouting:
        """The part of this routing that leads from hosts to hosts."""
        hosts, rule = slice(self.fabric.host_count), self.lane_rule
        rule = rule._replace(
            source_class=rule.source_class[hosts], target_class=rule.target_class[hosts]
        )
        return TableRouting(self.fabric, self.ports[self.host_rows], rule)

    @cached_property
    def host_rows(self) -> Array:
        """The row of `ports` for each [path, host]."""
        return host_rows(self.fabric, len(self.ports))

    @cached_property
    def unicast(self) -> DependencyGraph:
        """The dependencies of the routes between all ends."""
        return dependency_graph(self.fabric, self.ports, self.lane_rule)

    @cached_property
    def multicast(self) -> DependencyGraph:
        """The dependencies of the multicast tree, on each of its SLs."""
        graphs = (
            multicast_dependencies(self.fabric, self.tree, self.lane_rule, level)
            for level in self.multicast_levels
        )
        return reduce(or_, graphs)

    @cached_property
    def is_safe_on_any_lanes(self) -> bool:
        """Whether there is no credit loop with all lanes taken as one, so that no SL can harm."""
        rule = by_destination(self.fabric, np.zeros(len(self.fabric.end_switch)))
        unicast = dependency_graph(self.fabric, self.ports, rule)
        return not (unicast | multicast_dependencies(self.fabric, self.tree, rule, 0)).find_cycle()

    def with_level(self, lanes: Array | int) -> "SubnetRouting":
        """Return a copy with one more SL, which takes `lanes` on its turns."""
        rule = self.lane_rule
        turns = np.broadcast_to(lanes, (1, *rule.turn_lanes.shape[1:]))
        rule = rule._replace(
            turn_lanes=np.concatenate([rule.turn_lanes, turns]),
            entry_lanes=np.append(rule.entry_lanes, turns[0, 0, 0]),
        )
        return replace(self, lane_rule=rule)

    def can_deadlock(self) -> bool:
        """Whether the traffic has a credit loop, leaving out the kinds that are marked `unsafe`.

        This is the test by which switches, multicast and the manager are given their lanes.
        """
        if self.is_safe_on_any_lanes:
            return False
        graph = self.between_hosts().dependencies if SWITCHES in self.unsafe else self.unicast
        if self._replies is not None:
            graph |= self._replies
        for service in self.services:
            graph |= service.dependencies(self.fabric, self.ports, self.lane_rule)
        if MULTICAST not in self.unsafe:
            graph |= self.multicast
        if MANAGER in self.unsafe:
            return bool(graph.find_cycle())
        if self.managers:
            return bool(reduce(or_, map(self.queries_to, self.managers), graph).find_cycle())
        return bool(graph.find_cycle()) or not self._is_safe_for_any_manager(graph)

    @cached_property
    def _replies(self) -> DependencyGraph | None:
        """The dependencies of replies that travel on the SL of their request.

        It is None if they add nothing, and also if they can deadlock among the hosts alone. Such a
        routing is deployed only where no host replies so.
        """
        rule = self.lane_rule
        # The first test is quick, and spares most subnets a matrix of all their pairs.
        is_by_class = np.array_equal(rule.source_class, rule.target_class)
        if (is_by_class and np.array_equal(rule.levels, rule.levels.T)) or rule.is_symmetric:
            return None
        hosts = self.between_hosts()
        if hosts.replies_can_deadlock:
            return None
        if SWITCHES in self.unsafe:
            return hosts.reply_dependencies
        return dependency_graph(self.fabric, self.ports, rule.reversed())

    def queries_to(self, manager: int) -> DependencyGraph:
        """The dependencies of all queries to a manager at this end, and of its answers."""
        rule, level = self.lane_rule, self.manager_level
        levels = rule.levels[rule.source_class, rule.target_class[manager]]
        if level is not None:
            levels = np.full_like(levels, level)
        return manager_dependencies(self.fabric, self.ports, rule, manager, levels)

    def _is_safe_for_any_manager(self, others: DependencyGraph) -> bool:
        """Whether the queries close no loop with `others`, at whichever end the manager runs.

        The answer is no for a subnet that is too large to try every end.
        """
        ports, rule = self.ports, self.lane_rule
        level = self.manager_level
        if level is not None and manager_has_a_safe_lane(self.fabric, ports, rule, level, others):
            return True
        if not can_try_every_manager(self.fabric, ports):
            return False
        ends = range(len(self.fabric.end_switch))
        return not any((others | self.queries_to(end)).find_cycle() for end in ends)


def manager_has_a_safe_lane(
    fabric: Fabric, ports: Array, rule: LaneRule, level: int, others: DependencyGraph
) -> bool:
    """Whether the manager's SL has a lane to itself, on which no place of it can close a loop.

    That holds for shortest routes: they draw nearer to the manager, or go farther, and never both.
    """
    lanes = np.unique(rule.turn_lanes[level])
    if len(lanes) > 1 or others.used_lanes >> int(lanes[0]) & 1:
        return False
    return _is_minimal(fabric, ports)


def can_try_every_manager(fabric: Fabric, ports: Array) -> bool:
    """Whether the subnet is small enough to be checked once for each place of the manager."""
    return len(ports) * fabric.channels.turn_count <= MOST_TURNS_CHECKED


def manager_dependencies(
    fabric: Fabric, ports: Array, rule: LaneRule, manager: int, levels: Array
) -> DependencyGraph:
    """The dependencies of the queries to a manager at the end `manager`, and of its answers.

    `levels` has the SL on which each end asks, and is answered.
    """
    ends = np.arange(len(levels))
    alike = np.zeros(len(levels), int)
    asking = rule._replace(source_class=ends, target_class=alike[:1], levels=levels[:, None])
    answering = rule._replace(source_class=alike, target_class=ends, levels=levels[None])
    queries = dependency_graph(fabric, ports[[manager]], asking)
    answers = dependency_graph(fabric, ports, answering, ends[[manager]])
    return queries | answers


def _is_minimal(fabric: Fabric, ports: Array) -> bool:
    """Whether every entry of a subnet's table leads one hop nearer to its destination."""
    channels, switches = fabric.channels, np.arange(fabric.switch_count)
    for home, exits in zip(switches_of_rows(fabric, len(ports)), ports, strict=True):
        taken, hops = channels.at[switches, exits], fabric.distances[home]
        if (hops[channels.target[taken]] >= hops)[taken >= 0].any():
            return False
    return True
