"""A fabric with its tables, and what follows from them: routes, loads and dependencies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from optnet.arrays import Immutable, whole_number
from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.dependencies import DependencyGraph, LaneChannel, dependency_graph
from optnet.routing.tables import Routing, hop_lane, level_of, one_lane
from optnet.routing.trees import RouteSummary, route_lengths, summarise_routes

DEADLOCK = "can deadlock"


@dataclass(frozen=True, eq=False)
class RoutedFabric(Immutable):
    fabric: Fabric
    routing: Routing

    def __post_init__(self) -> None:
        super().__post_init__()
        self.routing.check_fits(self.fabric)

    @cached_property
    def dependencies(self) -> DependencyGraph:
        return dependency_graph(self.fabric, self.routing)

    @cached_property
    def _cycle(self) -> tuple[LaneChannel, ...]:
        return tuple(self.dependencies.find_cycle())

    @property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring; empty if the routing cannot deadlock."""
        return list(self._cycle)

    @property
    def described_cycle(self) -> list[str]:
        return [member.describe(self.fabric) for member in self.cycle]

    @property
    def lanes(self) -> int:
        """The lanes that ports need: all up to the highest that a route takes."""
        rule = self.routing.lane_rule
        entered = rule.entry_lanes[rule.levels].max() if rule.entry_lanes.max() > 0 else 0
        return max(self.dependencies.lane_count, int(entered) + 1)

    @cached_property
    def summary(self) -> RouteSummary:
        return summarise_routes(self.fabric, self.routing.ports)

    @property
    def channel_loads(self) -> Array:
        """Ordered host pairs on each directed switch-to-switch channel. It is the caller's copy."""
        return self.summary.loads.copy()

    @cached_property
    def route_lengths(self) -> Array:
        """[destination, switch] -> the links of the route from there, or -1 if it never arrives"""
        return route_lengths(self.fabric, self.routing.ports)

    def route(self, source: int, destination: int) -> list[LaneChannel]:
        """The channel and lane of each hop from one host to another."""
        last = self.fabric.host_count - 1
        source, destination = (
            whole_number(n, "a host", ~last, last) for n in (source, destination)
        )
        if self.summary.stranded[destination] or self.summary.looping[destination]:
            raise InputError(f"not every route to host {destination} arrives. Complete the table.")
        channels, rule = self.fabric.channels, self.routing.lane_rule
        ports, level = self.routing.ports[destination], level_of(rule, source, destination)
        switch, kind_in, hops = self.fabric.host_switch[source], 0, []
        while (channel := channels.at[switch, ports[switch]]) >= 0:
            lane = rule.turn_lanes[level, kind_in, rule.port_kind[switch, ports[switch]]]
            hops.append(LaneChannel(int(channel), int(lane + hop_lane(rule, destination, switch))))
            switch = channels.target[channel]
            kind_in = rule.port_kind[switch, channels.port[channels.reverse[channel]]]
        return hops

    def on_one_lane(self) -> "RoutedFabric":
        """The same routes. If they are safe so, they are safe on any lanes."""
        return RoutedFabric(self.fabric, Routing(self.routing.ports, one_lane(self.fabric)))

    def fault(self) -> str | None:
        """Why this design must not be used, or None if it is complete and deadlock-free."""
        return self.incompleteness() or (DEADLOCK if self.cycle else None)

    def require_complete(self) -> None:
        """Before compiled code follows routes to their ends."""
        if fault := self.incompleteness():
            raise InputError(f"{fault}. Only a complete routing can be measured.")

    def incompleteness(self) -> str | None:
        if self.summary.unrouted_pairs:
            return f"{self.summary.unrouted_pairs:,} host pairs have no route"
        fabric = self.fabric
        delivering = self.routing.ports[np.arange(fabric.host_count), fabric.host_switch]
        # A lone host is in no pair.
        return "a host has no route to itself" if (delivering != fabric.host_port).any() else None

    def loads_under(self, demand: ArrayLike | None) -> Array:
        """The channels' loads for a demand [destination, source switch], in place of host pairs."""
        return (
            self.channel_loads
            if demand is None
            else summarise_routes(self.fabric, self.routing.ports, demand).loads
        )

    def peak_load(self, demand: ArrayLike | None = None) -> float:
        """A link of half the usual rate counts double."""
        return float((self.loads_under(demand) / self.fabric.channel_rates).max(initial=0))

    def stretch(self) -> float:
        """The mean length of a route, relative to that of a shortest route."""
        fabric = self.fabric
        senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
        shortest = np.einsum("s,st,t", senders, fabric.distances, senders)
        return float(self.channel_loads.sum() / shortest) if shortest else 1.0
