"""A routing by forwarding table and lane rule, as in InfiniBand."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import whole_number, whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.base import Routing, RoutingAbility, check_lanes_given
from optnet.routing.deadlock.dependencies import DependencyGraph, dependency_graph
from optnet.routing.paths import MOST_PATHS
from optnet.routing.spreading import spread_over
from optnet.routing.table_forwarding import SimulatedTables, advance
from optnet.routing.tables import (
    MAX_LANES,
    NO_ROUTE,
    LaneRule,
    checked_rule,
    hop_lane,
    level_of,
    one_lane,
)
from optnet.routing.trees import RouteSummary, route_lengths, summarise_routes
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings


class TableRouting(Routing):
    """A routing as InfiniBand has it: a forwarding table for each path, and a rule for the lane of
    each hop."""

    path_ports: Array  # a table like `ports` for each LID of the hosts, the base LID's first
    lane_rule: LaneRule
    # Where only a twin torus's internal links have all the lanes: how many the others have.
    outer_lanes: int | None
    kind = "tables"

    def __init__(
        self,
        fabric: Fabric,
        ports: ArrayLike,
        lane_rule: LaneRule | None = None,
        outer_lanes: int | None = None,
    ) -> None:
        """Check the tables and lanes against the fabric. `ports` is [destination host, switch], or
        such a table for each path. By default all routes share one lane."""
        shape = fabric.host_count, fabric.switch_count
        has_paths = isinstance(ports, np.ndarray) and ports.ndim == 3
        given_shape = (None, *shape) if has_paths else shape
        tables = whole_numbers(ports, "ports", given_shape, np.uint8, NO_ROUTE)
        tables = tables.reshape(-1, *shape)
        if not 0 < len(tables) <= MOST_PATHS or len(tables).bit_count() > 1:
            raise InputError(f"ports has {len(tables)} paths. Give 1, 2, 4, or up to {MOST_PATHS}.")
        rule = checked_rule(lane_rule) if lane_rule else one_lane(fabric)
        if (
            {len(rule.source_class), len(rule.target_class)} != {fabric.host_count}
            or len(rule.port_kind) != fabric.switch_count
            or rule.port_kind.shape[1] <= fabric.highest_port
            or rule.hop_lanes.shape not in ((0, 0), shape)
        ):
            raise InputError("these lanes were chosen for another fabric. Route this one anew.")
        vars(self).update(fabric=fabric, path_ports=tables, lane_rule=rule, outer_lanes=outer_lanes)

    @property
    def ports(self) -> Array:
        """The table of the first path: for each [destination host, switch], the port to leave by,
        or NO_ROUTE."""
        return self.path_ports[0]

    @property
    def paths(self) -> int:
        """How many paths lead to each host, one for each of its LIDs."""
        return len(self.path_ports)

    @property
    def keeps_pairs_on_one_lane(self) -> bool:
        """Whether each pair's packets stay on the lane of its SL from end to end."""
        return self.lane_rule.is_end_to_end and not self.lane_rule.hop_lanes.any()

    def on_base_lids(self) -> "TableRouting":
        """Return the routing with only its first path to each host."""
        return self if self.paths == 1 else self._first_path

    @cached_property
    def _first_path(self) -> "TableRouting":
        return TableRouting(self.fabric, self.ports, self.lane_rule, self.outer_lanes)

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return the tables as the simulator runs them, with all paths if the settings stripe. An
        incomplete routing is refused."""
        self.require_complete()
        if (lanes := self.lane_rule.lane_count) > MAX_LANES:
            raise InputError(f"the simulator has {MAX_LANES} lanes. Use no more.")
        paths = self.paths if settings.stripe else 1
        tables = SimulatedTables(
            self.path_ports[:paths].reshape(-1, self.ports.shape[1]), self.lane_rule
        )
        return Forwarding(
            advance,
            tables,
            lanes,
            settings,
            own_lanes=lanes,
            is_adaptive=False,
            outer_lanes=self.outer_lanes,
            paths=paths,
        )

    def stored(self) -> dict[str, Any]:
        """Return the fabric, the tables and the arrays of the lane rule, by name, for saving."""
        ports = self.path_ports if self.paths > 1 else self.ports
        own = {"fabric": self.fabric, "ports": ports, "outer_lanes": self.outer_lanes}
        return own | self.lane_rule._asdict()

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "TableRouting":
        """Make the routing again from what `stored` returned."""
        rule = LaneRule._make(stored[key] for key in LaneRule._fields)
        return TableRouting(stored["fabric"], stored["ports"], rule, stored["outer_lanes"])

    def on_fabric(self, fabric: Fabric) -> "TableRouting | None":
        """Return the same tables with that fabric's names and addresses, or None if its cabling
        differs."""
        if fabric.cabling_digest != self.fabric.cabling_digest:
            return None
        named = replace(fabric, layout=fabric.layout or self.fabric.layout)
        return self.restored(self.stored() | {"fabric": named})

    @property
    def lanes(self) -> int:
        """How many lanes the ports need: all up to the highest that a route takes, or enters on."""
        rule = self.lane_rule
        entered = rule.entry_lanes[rule.levels].max() if rule.entry_lanes.max() > 0 else 0
        return max(self.dependencies.lane_count, int(entered) + 1)

    def on_lanes(self, lanes: int) -> "TableRouting":
        """Return the same routes, with their destinations spread over that many lanes in all."""
        check_lanes_given(lanes, self.lane_rule.lane_count)
        rule = spread_over(self.fabric, self.ports, self.lane_rule, self.outer_lanes, lanes)
        return TableRouting(self.fabric, self.path_ports, rule)

    def on_one_lane(self) -> "TableRouting":
        """Return the same routes with all on one lane. If that is deadlock-free, they are safe on
        any lanes."""
        return TableRouting(self.fabric, self.path_ports)

    def fallback(self, failed_switch: int) -> "TableRouting | None":
        """Return the routing that a failed switch's neighbours can turn to by themselves, or None
        if there is none."""
        return None

    @cached_property
    def reply_dependencies(self) -> DependencyGraph:
        """The dependencies of the routes if each takes the SL of its way back, as a reply may."""
        return dependency_graph(self.fabric, self.path_ports, self.lane_rule.reversed())

    @cached_property
    def replies_can_deadlock(self) -> bool:
        """Whether there is a credit loop once each route may also take the SL of its way back.

        If all pairs have SL 0, replies change nothing, and the answer is no.
        """
        if not self.lane_rule.levels.any():
            return False
        return bool((self.dependencies | self.reply_dependencies).find_cycle())

    @cached_property
    def dependencies(self) -> DependencyGraph:
        return dependency_graph(self.fabric, self.path_ports, self.lane_rule)

    @cached_property
    def summary(self) -> RouteSummary:
        """The channels' loads under all pairs of hosts, and the counts of routes that do not
        arrive."""
        return summarise_routes(self.fabric, self.path_ports)

    def incompleteness(self) -> str | None:
        """Return a sentence about the host pairs that have no route, or None if all routes
        arrive."""
        if self.summary.unrouted_pairs:
            return f"{self.summary.unrouted_pairs:,} host pairs have no route"
        fabric = self.fabric
        delivering = self.path_ports[:, np.arange(fabric.host_count), fabric.host_switch]
        # A lone host is in no pair.
        return "a host has no route to itself" if (delivering != fabric.host_port).any() else None

    @cached_property
    def route_lengths(self) -> Array:
        """For each [destination, switch], the links from there as a mean over the paths, or -1 if
        one of them never arrives."""
        lengths = route_lengths(self.fabric, self.path_ports)
        if self.paths == 1:
            return lengths[0]
        return np.where(lengths.min(axis=0) < 0, -1, lengths.mean(axis=0, dtype=np.float32))

    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """Return each channel's load under a demand, by default all pairs. Several paths share the
        demand evenly."""
        if demand is None:
            return self.summary.loads.copy()
        return summarise_routes(self.fabric, self.path_ports, demand).loads.copy()

    def route(self, source: int, destination: int, path: int = 0) -> list[LaneChannel]:
        """Return the channel and lane of each hop from one host to another, on one of its paths."""
        last = self.fabric.host_count - 1
        source = whole_number(source, "a host", -self.fabric.host_count, last)
        destination = whole_number(destination, "a host", -self.fabric.host_count, last)
        if self.summary.stranded[destination] or self.summary.looping[destination]:
            raise InputError(f"not every route to host {destination} arrives. Complete the table.")
        channels = self.fabric.channels
        rule = self.lane_rule
        ports = self.path_ports[whole_number(path, "a path", 0, self.paths - 1), destination]
        level = level_of(rule, source, destination)
        switch = self.fabric.host_switch[source]
        kind_in = 0
        hops = []
        while (channel := channels.at[switch, ports[switch]]) >= 0:
            lane = rule.turn_lanes[level, kind_in, rule.port_kind[switch, ports[switch]]]
            hops.append(LaneChannel(int(channel), int(lane + hop_lane(rule, destination, switch))))
            switch = channels.target[channel]
            kind_in = rule.port_kind[switch, channels.port[channels.reverse[channel]]]
        return hops


def tables_of(routing: Routing) -> TableRouting:
    """Return the routing as a TableRouting, or raise an InputError that says why it has no
    tables."""
    routing.require(RoutingAbility.TABLES)
    assert isinstance(routing, TableRouting)
    return routing
