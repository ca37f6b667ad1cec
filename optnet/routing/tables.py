"""Forwarding tables and the rule that picks a lane at each hop."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array, inlined, wide
from optnet.network.fabric import Fabric
from optnet.routing.paths import ends_of_rows, path_by_path
from optnet.simulator.state import ANY_LANE

NO_ROUTE = 255  # as in InfiniBand's tables
MAX_LANES = 32  # a set of lanes is a 32-bit mask
SERVICE_LEVELS = 16
MAX_DATA_LANES = 15  # in InfiniBand
USUAL_DATA_LANES = 8


class LaneRule(NamedTuple):
    """InfiniBand's rule: a service level for each pair, and a lane for each level and turn.

    Hosts and ports come in classes, which keeps the tables small where many are alike.
    """

    source_class: Array  # [host]
    target_class: Array  # [host]
    levels: Array  # [source class, target class]
    port_kind: Array  # [switch, port]; the ports of hosts are of kind 0
    turn_lanes: Array  # [level, kind of the port in, kind of the port out]
    entry_lanes: Array  # [level] -> the lane from the host to its switch, or ANY_LANE
    hop_lanes: Array  # [destination, switch] -> added to the turn's lane; empty for none

    @property
    def lane_count(self) -> int:
        """How many lanes a port needs buffers for."""
        return 1 + max(
            int(self.turn_lanes.max() + self.hop_lanes.max(initial=0)), int(self.entry_lanes.max())
        )

    @property
    def is_end_to_end(self) -> bool:
        """Whether level n travels on lane n all the way."""
        return bool((self.turn_lanes == np.arange(len(self.turn_lanes))[:, None, None]).all())

    @property
    def is_symmetric(self) -> bool:
        """Whether the two directions of each pair have one level."""
        levels = self.pair_levels()
        return bool((levels == levels.T).all())

    def pair_levels(self) -> Array:
        """Return the service level of each [source host, destination host]."""
        return self.levels[np.ix_(self.source_class, self.target_class)]

    def reversed(self) -> "LaneRule":
        """Return the rule in which each pair has the level that its other direction has here."""
        classes = {"source_class": self.target_class, "target_class": self.source_class}
        return self._replace(levels=self.levels.T.copy(), **classes)

    def levels_from(self, source: int) -> Array:
        """Return the service level from one host to each host."""
        return self.levels[self.source_class[source], self.target_class]


@inlined
def level_of(rule: LaneRule, source: int, destination: int) -> int:
    """Return the service level of the route from one host to another."""
    return rule.levels[rule.source_class[source], rule.target_class[destination]]


@inlined
def hop_lane(rule: LaneRule, destination: int, switch: int) -> int:
    """Return what the rule adds to the lane of a packet for that destination as it leaves that
    switch. It is 0 if the rule has no such lanes."""
    return wide(rule.hop_lanes[destination, switch]) if len(rule.hop_lanes) else 0


def lane_rule(
    host_class: Array, levels: Array, port_kind: Array, turn_lanes: Array, entry_lanes: ArrayLike
) -> LaneRule:
    """Build a checked LaneRule in which a host has the same class as a source and as a target, and
    which has no lanes by hop."""
    no_hop_lanes = np.empty((0, 0), np.uint8)
    entry = np.asarray(entry_lanes)
    return checked_rule(
        LaneRule(host_class, host_class, levels, port_kind, turn_lanes, entry, no_hop_lanes)
    )


def checked_rule(rule: LaneRule) -> LaneRule:
    """Check that no index of a lane rule is out of range, and return it read-only, in the types
    that the kernels are compiled for."""
    turn_lanes = whole_numbers(rule.turn_lanes, "turn_lanes", (None,) * 3, np.uint8, 255)
    level_count = len(turn_lanes)
    kinds = min(*turn_lanes.shape[1:], 256)
    levels = whole_numbers(rule.levels, "levels", (None, None), np.uint8, min(level_count - 1, 255))
    sources, targets = levels.shape
    return LaneRule(
        whole_numbers(rule.source_class, "source_class", (None,), np.int32, sources - 1),
        whole_numbers(rule.target_class, "target_class", (None,), np.int32, targets - 1),
        levels,
        whole_numbers(rule.port_kind, "port_kind", (None, None), np.uint8, kinds - 1),
        turn_lanes,
        whole_numbers(rule.entry_lanes, "entry_lanes", (level_count,), np.int8, 127, ANY_LANE),
        whole_numbers(rule.hop_lanes, "hop_lanes", (None, None), np.uint8, MAX_LANES - 1),
    )


def uniform_ports(fabric: Fabric) -> Array:
    """Return a new array [switch, port] of zeros, such as for a caller to fill with kinds of
    port."""
    return np.zeros((fabric.switch_count, fabric.highest_port + 1), np.uint8)


def layered(fabric: Fabric, host_class: Array, layers: Array) -> LaneRule:
    """Build the lane rule in which each pair of host classes keeps the lane in `layers` from end to
    end: level n travels on lane n."""
    lanes = np.arange(int(layers.max()) + 1)
    return lane_rule(host_class, layers, uniform_ports(fabric), lanes.reshape(-1, 1, 1), lanes)


def by_destination(fabric: Fabric, lanes: Array) -> LaneRule:
    """Build the lane rule in which all routes to a host travel on that host's lane in `lanes`."""
    levels = np.arange(int(lanes.max()) + 1)
    return layered(fabric, lanes, np.tile(levels, (len(levels), 1)))


def one_lane(fabric: Fabric) -> LaneRule:
    """Build the lane rule in which every route travels on lane 0."""
    return layered(fabric, np.zeros(fabric.host_count), np.zeros((1, 1)))


@inlined
def first_of_block(lane: Any, own_lanes: Any, lanes: int) -> Any:
    """Return the first lane of the block that stands for one of a routing's `own_lanes`, among a
    port's `lanes`."""
    return (lane * lanes + own_lanes - 1) // own_lanes


@path_by_path
def delivering(fabric: Fabric, ports: Array) -> Array:
    """Return a copy of a table in which each destination's own switch has the port that delivers to
    it. For a switch as the destination, that is port 0."""
    ports = ports.copy()
    ends = ends_of_rows(fabric, len(ports))
    last_ports = np.pad(fabric.host_port, (0, fabric.switch_count))
    ports[np.arange(len(ports)), fabric.end_switch[ends]] = last_ports[ends]
    return ports


def empty_table(fabric: Fabric) -> Array:
    """Return a table with no routes, except that each host's own switch delivers to it."""
    return delivering(fabric, np.full((fabric.host_count, fabric.switch_count), NO_ROUTE, np.uint8))


def distinct_destinations(fabric: Fabric, ports: Array) -> Array:
    """Return the hosts whose routes need following. A host is left out if it is on the same switch
    as the one before it, and is routed alike."""
    differs = ((ports[1:] != ports[:-1]).sum(axis=1) > 1) | (np.diff(fabric.host_switch) > 0)
    return np.flatnonzero(np.append(True, differs))
