"""A fabric with its routing: what every problem decodes to and every objective scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.dependencies import DependencyGraph, LaneChannel, dependency_graph
from optnet.routing.tables import MAX_LANES, Routing, hop_lane, layered, level_of, one_lane
from optnet.routing.trees import Survey, survey


@dataclass(frozen=True, eq=False)
class Design:
    fabric: Fabric
    routing: Routing
    adapts: ClassVar[bool] = False  # whether it decides at each hop

    @staticmethod
    def from_tables(fabric: Fabric, ports: ArrayLike, layers: ArrayLike | None = None) -> "Design":
        """`ports` is [destination host, switch]. `layers` is the lane of each [source host,
        destination host], by default 0."""
        hosts = fabric.host_count
        table = np.array(ports, np.uint8, order="C")
        if table.shape != (hosts, fabric.switch_count):
            raise InputError(
                f"ports has the shape {table.shape}. Give {hosts, fabric.switch_count}."
            )
        if layers is None:
            return Design(fabric, Routing(table, one_lane(fabric)))
        lanes = np.asarray(layers, int)
        if lanes.shape != (hosts, hosts) or not 0 <= lanes.min() <= lanes.max() < MAX_LANES:
            raise InputError(f"give layers the shape {hosts, hosts}, and lanes below {MAX_LANES}.")
        return Design(fabric, Routing(table, layered(fabric, np.arange(hosts), lanes)))

    @cached_property
    def dependencies(self) -> DependencyGraph:
        return dependency_graph(self.fabric, self.routing)

    @cached_property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring; empty if the routing cannot deadlock."""
        return self.dependencies.find_cycle()

    @property
    def lanes(self) -> int:
        """The number of lanes that routes use between switches."""
        return self.dependencies.lane_count

    @cached_property
    def survey(self) -> Survey:
        return survey(self.fabric, self.routing.ports)

    @property
    def channel_loads(self) -> Array:
        """Ordered host pairs on each directed switch-to-switch channel. It is the caller's copy."""
        return self.survey.loads.copy()

    def route(self, source: int, destination: int) -> list[LaneChannel]:
        """The channel and lane of each hop from one host to another."""
        if self.survey.stranded[destination] or self.survey.looping[destination]:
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

    def fault(self) -> str | None:
        """Why this design must not be used, or None if it is complete and deadlock-free."""
        if self.survey.unrouted_pairs:
            return f"{self.survey.unrouted_pairs:,} host pairs have no route"
        return "can deadlock" if self.cycle else None

    def loads_under(self, demand: Array | None) -> Array:
        """The channels' loads for a demand [destination, source switch], in place of host pairs."""
        return (
            self.channel_loads
            if demand is None
            else survey(self.fabric, self.routing.ports, demand).loads
        )

    def peak_load(self, demand: Array | None = None) -> float:
        return float(self.loads_under(demand).max(initial=0))

    def stretch(self) -> float:
        """The mean length of a route, relative to that of a shortest route."""
        fabric = self.fabric
        senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
        shortest = np.einsum("s,st,t", senders, fabric.distances, senders)
        return float(self.channel_loads.sum() / shortest) if shortest else 1.0
