"""A routing that is a compiled hop function. The simulator, the loads and the check all ask it."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.base import Routing, RoutingAbility, check_lanes_given
from optnet.routing.by_table import tables_of
from optnet.routing.deadlock.dependencies import DependencyGraph
from optnet.routing.parameters import spec_of
from optnet.routing.tables import first_of_block
from optnet.routing.trees import checked_demand, pair_demand
from optnet.routing.walking import Walker, Walks, inputs_of, walk_routes
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import NONE


class HopRouting(Routing):
    """A routing that is given by a compiled function, which offers a packet's next hops.

    A subclass names the two kernels that it has compiled around its function: `walk` follows all
    routes, and `advance` simulates.
    """

    name: str
    values: Mapping[str, Any]  # of its parameters
    rule: Any  # the named tuple that its function reads
    own_lanes: int
    port_lanes: int
    is_adaptive = False  # whether it chooses by the queues
    kind = "named"
    walk: ClassVar[Walker]
    advance: ClassVar[Callable[..., None]]

    def __init__(self, fabric: Fabric, name: str, rule: Any, lanes: int, **others: Any) -> None:
        """Store the rule and its lanes. `others` become attributes too."""
        own = {"fabric": fabric, "name": name, "rule": rule, "values": {}}
        self.__setstate__(own | {"own_lanes": lanes, "port_lanes": lanes} | others)

    def why_unable(self, ability: RoutingAbility) -> str | None:
        """Return why an ability is lacking, or None. A hop function has no tables, and an adaptive
        one has no countable loads either."""
        if self.is_adaptive and ability is not RoutingAbility.CROSSINGS:
            return f"{self.name} chooses its hops by the queues, so it has no {ability.value}"
        if ability is RoutingAbility.TABLES:
            return f"{self.name} has no {ability.value}"
        return super().why_unable(ability)

    @property
    def ports(self) -> Array:
        """Raise an InputError that says why this routing has no forwarding tables."""
        return tables_of(self).ports

    @property
    def given_fabric(self) -> Fabric:
        """The fabric that the routing was asked for on, without any links that it adds itself."""
        return self.fabric

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return the routing as the simulator runs it, with its own compiled loop. An incomplete
        routing is refused."""
        self.require_complete()
        return Forwarding(type(self).advance, self.rule, self.lanes, settings, self.own_lanes)

    def stored(self) -> dict[str, Any]:
        """Return the fabric and the spec from which the routing is built again."""
        spec = spec_of(self.name, {**self.values, "lanes": self.lanes})
        return {"fabric": self.given_fabric, "spec": spec}

    def on_fabric(self, fabric: Fabric) -> Self | None:
        """Return a copy with that fabric's link speeds and delays, or None if its cabling
        differs."""
        if fabric.cabling_digest != self.given_fabric.cabling_digest:
            return None
        # The speeds and delays belong to the fabric. Links that the routing adds have none.
        physics = {"port_speeds": fabric.port_speeds, "port_delays": fabric.port_delays}
        moved = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Fabric):
                vars(moved)[name] = replace(value, **physics)  # type: ignore[arg-type]
        return moved

    @property
    def lanes(self) -> int:
        return self.port_lanes

    def on_lanes(self, lanes: int) -> "HopRouting":
        """Return a copy whose ports have that many lanes, shared out in blocks among the routing's
        own."""
        check_lanes_given(lanes, self.own_lanes)
        spread = copy(self)
        vars(spread).update(port_lanes=lanes)
        return spread

    @property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring. Where lanes are spread into blocks, the
        first lane of a block stands for it."""
        blocks = self.own_lanes, self.lanes
        return [one._replace(lane=first_of_block(one.lane, *blocks)) for one in self._cycle]

    def from_hosts(self, switches: Array) -> Array:
        """Return the numbers of the buffers in which packets from the hosts of these switches start
        a walk."""
        return (len(self.fabric.channels.source) + switches.astype(int)) * self.own_lanes

    def walked(self, **asked: Any) -> Walks:
        """Follow this routing's hops, by default from all hosts to all hosts. `asked` takes the
        keywords of `walking.walk_routes`."""
        fabric = self.fabric
        usual: dict[str, Any] = {
            "targets": np.arange(fabric.host_count),
            "starts": self.from_hosts(fabric.edge_switches),
        }
        return walk_routes(type(self).walk, self.rule, fabric, self.own_lanes, **usual | asked)

    @cached_property
    def _walks(self) -> Walks:
        """The result of following every candidate hop between all hosts, with the loads of all
        pairs unless the routing is adaptive."""
        if self.is_adaptive:
            return self.walked(follows_all=True)
        demand = pair_demand(self.fabric)[:, self.fabric.edge_switches]
        return self.walked(follows_all=True, demand=demand)

    @property
    def dependencies(self) -> DependencyGraph:
        return DependencyGraph(self.fabric.channels, self._walks.waits, 2**self.own_lanes - 1)

    def unreachable(self) -> list[tuple[str, str]]:
        """List each source switch and destination host, by name, between which no route arrives."""
        fabric = self.fabric
        hosts, columns = np.nonzero(self._stranded)
        pairs = zip(fabric.edge_switches[columns].tolist(), hosts.tolist(), strict=True)
        return [(fabric.switch_names[switch], fabric.host_names[host]) for switch, host in pairs]

    @property
    def _stranded(self) -> Array:
        """For each [destination, edge switch], the host pairs whose route never arrives."""
        pairs = pair_demand(self.fabric)[:, self.fabric.edge_switches]
        return np.where(self._walks.lengths == NONE, pairs, 0)

    @property
    def unrouted_pairs(self) -> int:
        """How many pairs of hosts have no route that arrives."""
        return int(self._stranded.sum(dtype=float))

    def incompleteness(self) -> str | None:
        """Return a sentence that names a pair without a route, or a place from which the escape
        hops never arrive. Return None if there is neither."""
        host, buffer = self._walks.lost.tolist()
        if host == NONE:
            return None
        if self.unrouted_pairs:
            source, name = self.unreachable()[0]
            return f"{self.unrouted_pairs:,} host pairs have no route, as from {source} to {name}"
        place = describe_packet(self.fabric, host, *divmod(buffer, self.own_lanes))
        return f"the escape hops never arrive {place}"

    @cached_property
    def route_lengths(self) -> Array:
        """For each [destination, switch], the links of the route from there. It is -1 where none
        arrives, and at switches without hosts."""
        self.require(RoutingAbility.LOADS)
        lengths = np.full((self.fabric.host_count, self.fabric.switch_count), NONE, np.int16)
        lengths[:, self.fabric.edge_switches] = self._walks.lengths
        return lengths

    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """Return each channel's load under a demand, by default all pairs, by following the hops.
        An adaptive routing is refused."""
        self.require(RoutingAbility.LOADS)
        if demand is None:
            return self._walks.loads.copy()
        from_edge_switches = checked_demand(self.fabric, demand)[:, self.fabric.edge_switches]
        return self.walked(demand=from_edge_switches).loads


def describe_packet(fabric: Fabric, host: int, input_number: int, lane: int) -> str:
    """Say in words where a packet is, how it came there and where it is going, for a message."""
    switch, came_by = (int(ends[input_number]) for ends in inputs_of(fabric))
    origin = f"that came by port {came_by} on lane {lane}" if came_by else "from a host"
    return (
        f"at switch {switch} ({fabric.switch_names[switch]}), for a packet {origin} to host {host} "
        f"({fabric.host_names[host]})"
    )
