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


class Service(NamedTuple):
    """Pairs that may use a level besides their own."""

    sources: Array  # [end] -> whether it is one
    targets: Array
    level: int
    place: str = ""  # where that is set

    def dependencies(self, fabric: Fabric, ports: Array, rule: LaneRule) -> DependencyGraph:
        targets, level = ports[self.targets[ends_of_rows(fabric, len(ports))]], [[self.level]]
        alike = np.zeros(len(self.sources), int), np.zeros(len(ports), int)
        rule = rule._replace(source_class=alike[0], target_class=alike[1], levels=np.array(level))
        return dependency_graph(fabric, targets, rule, np.flatnonzero(self.sources))


@dataclass(frozen=True, eq=False)
class SubnetRouting:
    """Its tables cover the switches as well as all paths to the hosts: see `paths`."""

    fabric: Fabric
    ports: Array
    lane_rule: LaneRule
    tree: Array  # [channel] -> whether multicast takes it
    multicast_levels: tuple[int, ...] = (0,)
    manager_level: int | None = 0  # None: each port asks on the level that it has for the manager
    managers: tuple[int, ...] = ()  # ends; if there are none, one manager may be anywhere
    unsafe: tuple[str, ...] = ()  # the kinds of traffic that could not be made safe
    services: tuple[Service, ...] = ()

    def __post_init__(self) -> None:
        ports = whole_numbers(self.ports, "ports", (None, None), np.uint8, NO_ROUTE)
        vars(self).update(ports=ports, lane_rule=checked_rule(self.lane_rule))

    @property
    def lane_count(self) -> int:
        return self.lane_rule.lane_count

    @property
    def own_levels(self) -> list[int]:
        """Those of pairs, multicast and the manager."""
        pairs = np.unique(self.lane_rule.levels).tolist()
        return sorted({*pairs, *self.multicast_levels, self.manager_level or 0})

    @property
    def lanes_used(self) -> int:
        """As many as the ports need, whether or not a lower one is idle."""
        return int(self.lane_rule.turn_lanes[self.own_levels].max()) + 1

    def between_hosts(self) -> TableRouting:
        hosts, rule = slice(self.fabric.host_count), self.lane_rule
        rule = rule._replace(
            source_class=rule.source_class[hosts], target_class=rule.target_class[hosts]
        )
        return TableRouting(self.fabric, self.ports[self.host_rows], rule)

    @cached_property
    def host_rows(self) -> Array:
        return host_rows(self.fabric, len(self.ports))

    @cached_property
    def unicast(self) -> DependencyGraph:
        return dependency_graph(self.fabric, self.ports, self.lane_rule)

    @cached_property
    def multicast(self) -> DependencyGraph:
        rule = self.lane_rule
        levels = self.multicast_levels
        return reduce(
            or_, (multicast_dependencies(self.fabric, self.tree, rule, n) for n in levels)
        )

    @cached_property
    def is_safe_on_any_lanes(self) -> bool:
        """If nothing waits in a ring with all lanes taken as one, no choice of SLs can harm."""
        rule = by_destination(self.fabric, np.zeros(len(self.fabric.end_switch)))
        unicast = dependency_graph(self.fabric, self.ports, rule)
        return not (unicast | multicast_dependencies(self.fabric, self.tree, rule, 0)).find_cycle()

    def with_level(self, lanes: Array | int) -> "SubnetRouting":
        """With one more level, which has these lanes for its turns."""
        rule = self.lane_rule
        turns = np.broadcast_to(lanes, (1, *rule.turn_lanes.shape[1:]))
        rule = rule._replace(
            turn_lanes=np.concatenate([rule.turn_lanes, turns]),
            entry_lanes=np.append(rule.entry_lanes, turns[0, 0, 0]),
        )
        return replace(self, lane_rule=rule)

    def can_deadlock(self) -> bool:
        """The one check of a whole subnet. It leaves out what is known to be `unsafe`."""
        if self.is_safe_on_any_lanes:
            return False
        graph = self.between_hosts().dependencies if SWITCHES in self.unsafe else self.unicast
        for service in self.services:
            graph |= service.dependencies(self.fabric, self.ports, self.lane_rule)
        if MULTICAST not in self.unsafe:
            graph |= self.multicast
        if MANAGER in self.unsafe:
            return bool(graph.find_cycle())
        if self.managers:
            return bool(reduce(or_, map(self.queries_to, self.managers), graph).find_cycle())
        return bool(graph.find_cycle()) or not self._is_safe_for_any_manager(graph)

    def queries_to(self, manager: int) -> DependencyGraph:
        rule, level = self.lane_rule, self.manager_level
        levels = rule.levels[rule.source_class, rule.target_class[manager]]
        if level is not None:
            levels = np.full_like(levels, level)
        return manager_dependencies(self.fabric, self.ports, rule, manager, levels)

    def _is_safe_for_any_manager(self, others: DependencyGraph) -> bool:
        ports, rule = self.ports, self.lane_rule
        lanes = np.unique(rule.turn_lanes[self.manager_level])
        # Shortest routes draw nearer to the manager, or go farther, and never both.
        is_alone = len(lanes) == 1 and not others.used_lanes >> int(lanes[0]) & 1
        if is_alone and _is_minimal(self.fabric, ports):
            return True
        if len(ports) * self.fabric.channels.turn_count > MOST_TURNS_CHECKED:
            return False
        ends = range(len(self.fabric.end_switch))
        return not any((others | self.queries_to(end)).find_cycle() for end in ends)


def manager_dependencies(
    fabric: Fabric, ports: Array, rule: LaneRule, manager: int, levels: Array
) -> DependencyGraph:
    """Each end asks the manager on its one of `levels`, and is answered on the same."""
    ends, alike = np.arange(len(levels)), np.zeros(len(levels), int)
    asking = rule._replace(source_class=ends, target_class=alike[:1], levels=levels[:, None])
    answering = rule._replace(source_class=alike, target_class=ends, levels=levels[None])
    return dependency_graph(fabric, ports[[manager]], asking) | dependency_graph(
        fabric, ports, answering, ends[[manager]]
    )


def _is_minimal(fabric: Fabric, ports: Array) -> bool:
    channels, switches = fabric.channels, np.arange(fabric.switch_count)
    for home, exits in zip(switches_of_rows(fabric, len(ports)), ports, strict=True):
        taken, hops = channels.at[switches, exits], fabric.distances[home]
        if (hops[channels.target[taken]] >= hops)[taken >= 0].any():
            return False
    return True
