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
        """The lanes that a port needs buffers for."""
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
        """[source host, destination host]"""
        return self.levels[np.ix_(self.source_class, self.target_class)]

    def reversed(self) -> "LaneRule":
        """Each pair has the level of its other direction."""
        classes = {"source_class": self.target_class, "target_class": self.source_class}
        return self._replace(levels=self.levels.T.copy(), **classes)

    def levels_from(self, source: int) -> Array:
        """The level from one host to each host."""
        return self.levels[self.source_class[source], self.target_class]


@inlined
def level_of(rule: LaneRule, source: int, destination: int) -> int:
    return rule.levels[rule.source_class[source], rule.target_class[destination]]


@inlined
def hop_lane(rule: LaneRule, destination: int, switch: int) -> int:
    return wide(rule.hop_lanes[destination, switch]) if len(rule.hop_lanes) else 0


def lane_rule(
    host_class: Array, levels: Array, port_kind: Array, turn_lanes: Array, entry_lanes: ArrayLike
) -> LaneRule:
    """A rule in which a host has one class, as a source and as a target."""
    no_hop_lanes = np.empty((0, 0), np.uint8)
    entry = np.asarray(entry_lanes)
    return checked_rule(
        LaneRule(host_class, host_class, levels, port_kind, turn_lanes, entry, no_hop_lanes)
    )


def checked_rule(rule: LaneRule) -> LaneRule:
    """Read-only, in the types that the kernels are compiled for, and with no index out of range."""
    turn_lanes = whole_numbers(rule.turn_lanes, "turn_lanes", (None,) * 3, np.uint8, 255)
    level_count, kinds = len(turn_lanes), min(*turn_lanes.shape[1:], 256)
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
    """Port kinds, all 0, for a caller to fill in."""
    return np.zeros((fabric.switch_count, fabric.highest_port + 1), np.uint8)


def layered(fabric: Fabric, host_class: Array, layers: Array) -> LaneRule:
    """Each pair of classes keeps one lane from end to end: level n travels on lane n."""
    lanes = np.arange(int(layers.max()) + 1)
    return lane_rule(host_class, layers, uniform_ports(fabric), lanes.reshape(-1, 1, 1), lanes)


def by_destination(fabric: Fabric, lanes: Array) -> LaneRule:
    """All routes to a host keep its lane."""
    levels = np.arange(int(lanes.max()) + 1)
    return layered(fabric, lanes, np.tile(levels, (len(levels), 1)))


def one_lane(fabric: Fabric) -> LaneRule:
    return layered(fabric, np.zeros(fabric.host_count), np.zeros((1, 1)))


@inlined
def first_of_block(lane: Any, own_lanes: Any, lanes: int) -> Any:
    """Where the block of one of a routing's own lanes starts, among a port's `lanes`."""
    return (lane * lanes + own_lanes - 1) // own_lanes


@path_by_path
def delivering(fabric: Fabric, ports: Array) -> Array:
    """A copy in which each end's own switch delivers to it. A switch's own port is 0."""
    ports, ends = ports.copy(), ends_of_rows(fabric, len(ports))
    last_ports = np.pad(fabric.host_port, (0, fabric.switch_count))
    ports[np.arange(len(ports)), fabric.end_switch[ends]] = last_ports[ends]
    return ports


def empty_table(fabric: Fabric) -> Array:
    """A table that only delivers to each host from its own switch."""
    return delivering(fabric, np.full((fabric.host_count, fabric.switch_count), NO_ROUTE, np.uint8))


def distinct_destinations(fabric: Fabric, ports: Array) -> Array:
    """The hosts but for those that are routed as the one before them, on the same switch."""
    differs = ((ports[1:] != ports[:-1]).sum(axis=1) > 1) | (np.diff(fabric.host_switch) > 0)
    return np.flatnonzero(np.append(True, differs))
