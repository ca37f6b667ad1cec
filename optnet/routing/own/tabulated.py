"""A routing whose candidates are all listed, by destination and buffer."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Fabric
from optnet.routing.base import RoutingAbility
from optnet.routing.by_hop import HopRouting
from optnet.routing.candidates import (
    NOT_NEEDED,
    ONE_OF_ALL,
    CandidateHop,
    Position,
    block_of,
    least_backlog,
)
from optnet.routing.tables import MAX_LANES, SERVICE_LEVELS
from optnet.routing.walking import Walks, WalkTask, inputs_of, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.sensing import lane_by_destination
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import Hop, SimulationState


class HopListing(NamedTuple):
    """The candidate hops for every destination and buffer, as the compiled `hop` reads them."""

    lists: Array  # [destination, buffer] -> a list; buffers are numbered as in `walking`
    first: Array  # list n is hops[first[n]:first[n + 1]]
    hops: Array  # rows of port and lane, the escape first
    input_at: Array  # [switch, port]
    host_switch: Array
    host_ports: Array
    lanes: int
    escape_use: int = NOT_NEEDED


@inlined
def hop(rule: HopListing, at: Position, index: int) -> CandidateHop:
    """Look up candidate `index` among the hops that are listed for a packet's destination and
    buffer."""
    if at.switch == rule.host_switch[at.destination]:
        return CandidateHop(wide(rule.host_ports[at.destination]), 0, 0, at.tag, 1)
    listed = rule.lists[at.destination, rule.input_at[at.switch, at.came_by] * rule.lanes + at.lane]
    row = rule.first[listed] + index
    among = rule.first[listed + 1] - rule.first[listed]
    return CandidateHop(wide(rule.hops[row, 0]), wide(rule.hops[row, 1]), 0, at.tag, among)


@inlined
def _entry_lane(rule: HopListing, state: SimulationState, packet: int) -> int:
    """Choose a new packet's lane by its destination, within the block of the routing's lane 0."""
    _, end = block_of(state, 0)
    return lane_by_destination(state, packet, end)


@inlined
def _next_hop(rule: HopListing, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet to the listed hop with the least backlog."""
    return least_backlog(rule, hop, state, port, lane, rule.escape_use)


@kernel
def _advance(state: SimulationState, rule: HopListing, until: int) -> None:
    """Simulate a listed routing up to the cycle `until`."""
    run_cycles(state, rule, _entry_lane, _next_hop, until)


@kernel
def _walk(rule: HopListing, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes of a listed routing; see `walk_all`."""
    return walk_all(rule, hop, task, walks)


class TabulatedRouting(HopRouting):
    """A user's routing, kept as the lists of hops that its function gave."""

    rule: HopListing
    kind = "tabulated"
    walk = _walk
    advance = _advance

    def __init__(self, fabric: Fabric, name: str, lists: Array, first: Array, hops: Array) -> None:
        """Build the routing from the arrays of a `HopListing`, which are checked, since they may
        come from a file."""
        switches, ports = inputs_of(fabric)
        input_at = np.zeros((fabric.switch_count, fabric.highest_port + 1), np.int64)
        input_at[switches, ports] = np.arange(len(switches))
        hops = whole_numbers(hops, "hops", (None, 2), np.uint8, max(fabric.highest_port, MAX_LANES))
        first = whole_numbers(first, "first", (None,), np.int64, len(hops))
        lanes = int(hops[:, 1].max()) + 1
        shape = fabric.host_count, len(switches) * lanes
        lists = whole_numbers(lists, "lists", shape, np.int32, len(first) - 2)
        rule = HopListing(lists, first, hops, input_at, fabric.host_switch, fabric.host_port, lanes)
        super().__init__(fabric, name, rule, lanes, is_adaptive=bool(np.diff(first).max() > 1))

    def why_unable(self, ability: RoutingAbility) -> str | None:
        """Return why an ability is lacking, or None. For tables, it says why this routing does not
        fit InfiniBand."""
        if ability is not RoutingAbility.TABLES or self.is_adaptive:
            return super().why_unable(ability)
        return self.incompleteness() or (
            f"{self.name} does not fit InfiniBand, where a port follows from the destination "
            f"alone, and a lane from the two ports and one of {SERVICE_LEVELS} SLs"
        )

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        return super().forwarding(settings)._replace(rule=self._simulated_rule)

    @cached_property
    def _simulated_rule(self) -> HopListing:
        """The listing as it is simulated. A packet may queue for any of its hops if all hops
        together close no cycle, and else for the escape alone."""
        graph = replace(self.dependencies, waits=self.walked(takes_all=True).waits)
        return self.rule._replace(escape_use=ONE_OF_ALL if graph.find_cycle() else NOT_NEEDED)

    def stored(self) -> dict[str, Any]:
        """Return the fabric, the name, the lanes and the lists of hops, so that loading needs none
        of the user's code."""
        arrays = {key: getattr(self.rule, key) for key in ("lists", "first", "hops")}
        return {"fabric": self.fabric, "routing": self.name, "lanes": self.lanes, **arrays}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> HopRouting:
        """Make the routing again from what `stored` returned."""
        routing = cls(*(stored[key] for key in ("fabric", "routing", "lists", "first", "hops")))
        return routing.on_lanes(stored["lanes"])
