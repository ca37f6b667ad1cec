"""The channel dependency graph: a routing cannot deadlock if it has no cycle (Dally and Seitz)."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.arrays import Immutable, read_only
from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels, Fabric, LaneChannel
from optnet.routing.paths import ends_of_rows
from optnet.routing.tables import LaneRule, checked_rule, hop_lane, level_of


@dataclass(frozen=True, eq=False)
class DependencyGraph(Immutable):
    """Which channel and lane a packet may wait for while it holds another."""

    channels: Channels
    waits: Array  # [turn, lane held] -> a mask of the lanes waited for
    used_lanes: int  # a mask

    def __or__(self, other: "DependencyGraph") -> "DependencyGraph":
        """Return the union of the dependencies of two routings that share a fabric and its
        lanes."""
        narrow, waits = sorted((self.waits, other.waits), key=lambda one: one.shape[1])
        waits = waits.copy()
        waits[:, : narrow.shape[1]] |= narrow
        return DependencyGraph(self.channels, waits, self.used_lanes | other.used_lanes)

    @property
    def turns(self) -> Array:
        """For each turn, whether it is taken on any lane."""
        return np.asarray(self.waits.any(axis=1))

    @property
    def lane_count(self) -> int:
        """How many lanes there are up to the highest one that is used."""
        return max(1, self.used_lanes.bit_length())

    def edges(self) -> tuple[Array, Array]:
        """Return the graph's edges as two arrays: what is held, and what it waits for. Each is
        numbered channel x lanes + lane."""
        channels = self.channels
        lanes = self.waits.shape[1]
        turn, held_lane = np.nonzero(self.waits)
        masks = self.waits[turn, held_lane]
        edge, next_lane = np.nonzero(masks[:, None] >> np.arange(lanes, dtype=np.uint32) & 1)
        first_turn = channels.turn_base + channels.first[channels.target]
        held = np.searchsorted(first_turn, turn[edge], side="right") - 1
        wanted = turn[edge] - channels.turn_base[held]
        return held * lanes + held_lane[edge], wanted * lanes + next_lane

    def find_cycle(self) -> list[LaneChannel]:
        """Return a short cycle, in which each member waits for the next, or an empty list."""
        held, wanted = self.edges()
        if not len(held):
            return []
        lanes = self.waits.shape[1]
        size = len(self.channels.source) * lanes
        graph = csr_array((np.ones(len(held)), (held, wanted)), shape=(size, size))
        _, part = csgraph.connected_components(graph, connection="strong")
        cyclic = np.flatnonzero(part[held] == part[wanted])
        if not len(cyclic):
            return []
        start = held[cyclic[0]]
        nearest_first, parent = csgraph.breadth_first_order(graph, start)
        cycle = [nearest_first[np.isin(nearest_first, held[wanted == start])][0]]
        while cycle[-1] != start:
            cycle.append(parent[cycle[-1]])
        return [LaneChannel(*divmod(int(node), lanes)) for node in reversed(cycle)]


def dependency_graph(
    fabric: Fabric, ports: Array, rule: LaneRule, senders: Array | None = None
) -> DependencyGraph:
    """Build the dependency graph of a table's routes from `senders`, by default from every end.

    The routing may cover the hosts alone, or the switches too, on any number of paths.
    """
    if ports.ndim == 3:
        return reduce(or_, (dependency_graph(fabric, table, rule, senders) for table in ports))
    if len(ports) > len(rule.target_class):
        rule = rule._replace(target_class=rule.target_class[ends_of_rows(fabric, len(ports))])
    ports = read_only(ports.astype(np.uint8, copy=False))
    rule = checked_rule(rule)
    end_switch = fabric.end_switch[: len(rule.source_class)]
    senders = np.arange(len(end_switch)) if senders is None else senders
    # Ends of one switch and class send alike, so one of them stands for all.
    alike = end_switch.astype(np.int64) * len(rule.levels) + rule.source_class
    senders = senders[np.unique(alike[senders], return_index=True)[1]]
    waits = np.zeros((fabric.channels.turn_count, rule.lane_count), np.uint32)
    used = _collect(fabric.channels, end_switch, senders, ports, rule, waits)
    return DependencyGraph(fabric.channels, waits, int(used))


@kernel
def _collect(
    channels: Channels,
    host_switch: Array,
    senders: Array,
    ports: Array,
    rule: LaneRule,
    waits: Array,
) -> int:
    """Record in `waits` the dependencies of the routes from the senders to every destination.
    Return the mask of the lanes that they use."""
    used = 0
    walked = np.empty((ports.shape[1], len(rule.turn_lanes)), np.int64)
    for destination in range(len(ports)):
        walked.fill(0)
        for source in senders:
            level = level_of(rule, source, destination)
            used |= _walk(
                channels,
                ports[destination],
                rule,
                destination,
                host_switch[source],
                level,
                walked,
                waits,
            )
    return used


@inlined
def _walk(
    channels: Channels,
    ports: Array,
    rule: LaneRule,
    destination: int,
    switch: int,
    level: int,
    walked: Array,
    waits: Array,
) -> int:
    """Record one route's dependencies, up to where an earlier route went the same way. Return the
    mask of the lanes that it used."""
    used = 0
    held = -1
    held_lane = 0
    kind_in = 0
    while channels.at[switch, ports[switch]] >= 0:
        channel = channels.at[switch, ports[switch]]
        lane = rule.turn_lanes[level, kind_in, rule.port_kind[switch, ports[switch]]]
        lane = wide(lane) + hop_lane(rule, destination, switch)
        bit = 1 << lane
        used |= bit
        if held >= 0:
            waits[channels.turn_base[held] + channel, held_lane] |= bit
        if walked[switch, level] & bit:
            break
        walked[switch, level] |= bit
        held = channel
        held_lane = lane
        switch = channels.target[channel]
        kind_in = rule.port_kind[switch, channels.port[channels.reverse[channel]]]
    return used
