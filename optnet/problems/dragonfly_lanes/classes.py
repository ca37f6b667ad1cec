"""Sort a fabric's routes into an assignment's classes, and give those their service levels."""

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.network.fabric import Fabric
from optnet.problems.dragonfly_lanes.assignment import NEXT_PORT, VALUES, Assignment, pack
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.levels import (
    ACROSS,
    DIRECTIONS,
    ENTRY,
    FIRST,
    LAST,
    PARTS,
    directions,
    routing_of,
)
from optnet.routing.engines.dragonfly.routes import GLOBAL, LOCAL, DragonflyRoutes

UNUSED = VALUES  # in place of the lane of a part that a route lacks
_BASE = VALUES + 1
_NO_CLASS = len(DIRECTIONS) * VALUES
COUNTS_KEPT = 20_000


class RouteClasses:
    """A dragonfly's routes with their features, which turns an assignment into a routing.

    Its arrays are [source switch, destination host].
    """

    def __init__(
        self, fabric: Fabric, routes: DragonflyRoutes, lane_changes: bool, equal_levels: bool
    ) -> None:
        self.fabric = fabric
        self.routes = routes
        self.lane_changes = lane_changes
        self.equal_levels = equal_levels
        self._counts: dict[bytes, int] = {}
        self._classes: dict[tuple[int, int], Array] = {}
        groups = fabric.switch_groups
        host_switches = fabric.host_switch
        self.direction = directions(groups, groups[host_switches])
        self.next_port, self.has_part, self.channel = _follow_routes(fabric, routes)
        # A level that serves both directions may meet any shape of route.
        self._matters = (self.has_part | routes.detours.T | equal_levels).reshape(len(PARTS), -1)
        switches = np.arange(fabric.switch_count)[:, None]
        plain = (
            np.arange(fabric.host_count),
            host_switches,
            groups[host_switches],
            switches,
            groups[switches],
        )
        self.plain_features = [(values % VALUES).astype(np.uint8) for values in plain]

    def levels(self, assignment: Assignment) -> tuple[Array, Array]:
        """Return the service level of each route under `assignment`, and the lanes [level,
        part]."""
        if not self.lane_changes:
            lanes = np.arange(assignment.lanes[FIRST].max() + 1)
            return self._lanes_of_routes(assignment, ENTRY), np.tile(lanes, (len(PARTS), 1)).T
        classes = tuple(map(self._classes_with_part, PARTS, assignment.features.tolist()))
        level_of, lanes = _share_levels(
            classes, assignment.lanes.reshape(len(PARTS), -1).astype(np.uint8)
        )
        return level_of.reshape(self.direction.shape), np.where(lanes == UNUSED, 0, lanes)

    def count_levels(self, assignment: Assignment) -> int:
        """The number of service levels that `assignment` needs.

        Moves ask often, so it is cached.
        """
        if len(self._counts) > COUNTS_KEPT:
            self._counts.clear()
        if (key := pack(assignment).tobytes()) not in self._counts:
            self._counts[key] = len(self.levels(assignment)[1])
        return self._counts[key]

    def routing(self, assignment: Assignment) -> TableRouting:
        """Build the tables, service levels and lanes that `assignment` stands for."""
        levels, lanes = self.levels(assignment)
        fabric = self.fabric
        hosts = np.arange(fabric.host_count)
        sources = fabric.host_switch
        if self.equal_levels:  # Each pair takes the level of one of its directions, evenly.
            by_host = levels[sources]
            forth = (hosts[:, None] < hosts) == ((hosts[:, None] + hosts) % 2 == 0)
            levels = np.where(forth, by_host, by_host.T)
            sources = hosts
        return routing_of(fabric, self.routes, sources, hosts, levels, lanes)

    def _lanes_of_routes(self, assignment: Assignment, part: int) -> Array:
        """The lane that each route takes in `part`."""
        return assignment.lanes[part].take(self.classes_by(part, assignment.features[part]))

    def _classes_with_part(self, part: int, feature: int) -> Array:
        """The class of each route as one row, with `_NO_CLASS` where the part's lane does not
        matter."""
        if (part, feature) not in self._classes:
            classes = self.classes_by(part, feature).ravel()
            self._classes[part, feature] = np.where(self._matters[part], classes, _NO_CLASS)
        return self._classes[part, feature]

    def classes_by(self, part: int, feature: int) -> Array:
        """The class of each route, as direction x VALUES + the feature's value."""
        values = self.next_port[part] if feature == NEXT_PORT else self.plain_features[feature - 1]
        return self.direction * np.uint8(VALUES) + values


@kernel
def _share_levels(classes: tuple[Array, ...], lanes: Array) -> tuple[Array, Array]:
    """Give routes that take the same lanes one service level. Return their levels, and its lanes.

    `classes` is [part][route], and `lanes` is [part, class]. A route's kind is a number that has
    its lanes as digits. Routes that lack a part can share a level with those that have it.
    """
    digits = np.full((len(classes), _NO_CLASS + 1), UNUSED, np.uint16)
    digits[:, :_NO_CLASS] = lanes
    kind_of = np.zeros(len(classes[0]), np.uint16)
    is_present = np.zeros(_BASE ** len(classes), np.bool_)
    for part, of_routes in enumerate(classes):
        worth = digits[part] * np.uint16(_BASE ** (len(classes) - 1 - part))
        for route in range(len(kind_of)):
            kind_of[route] += worth[of_routes[route]]
    for kind in kind_of:
        is_present[kind] = True
    present = np.flatnonzero(is_present)
    kinds = present.reshape(-1, 1) // _BASE ** np.arange(len(classes) - 1, -1, -1) % _BASE
    lacking = (kinds == UNUSED).sum(axis=1)
    levels = np.full_like(kinds, UNUSED)
    level_of = np.zeros(len(is_present), np.uint8)
    count = 0
    for number in np.argsort(lacking, kind="mergesort"):
        level = 0
        while not _can_share_level(levels[level], kinds[number]):
            level += 1
        levels[level] = np.minimum(levels[level], kinds[number])
        level_of[present[number]] = min(level, 255)
        count = max(count, level + 1)
    return level_of[kind_of], levels[:count]


@inlined
def _can_share_level(lanes: Array, others: Array) -> bool:
    """Whether two rows of lanes are equal in every part that both use."""
    agree = True
    for part in range(len(lanes)):
        agree &= lanes[part] == others[part] or lanes[part] == UNUSED or others[part] == UNUSED
    return agree


def _follow_routes(fabric: Fabric, routes: DragonflyRoutes) -> tuple[Array, Array, Array]:
    """Follow every route, and return three arrays [part, source switch, destination].

    They hold the port that the route asks for at the far end of the part, whether it has the part,
    and its channel or -1. Ports are counted by kind, not by number.
    """
    channels = fabric.channels
    hosts = np.arange(fabric.host_count)
    in_use = channels.at[:, : routes.port_kind.shape[1]] >= 0
    in_use[fabric.host_switch, fabric.host_port] = True
    by_kind = np.where(in_use, routes.port_kind, 3).argsort(axis=1, kind="stable")
    rank = by_kind.argsort(axis=1) % VALUES
    switch = np.repeat(np.arange(fabric.switch_count)[:, None], len(hosts), axis=1)
    next_port = np.empty((len(PARTS), *switch.shape), np.uint8)
    has_part = np.ones(next_port.shape, bool)
    channel = np.full(next_port.shape, -1, np.int32)
    for part, kind in ((ENTRY, None), (FIRST, LOCAL), (ACROSS, GLOBAL), (LAST, LOCAL)):
        if kind is not None:
            port = routes.ports[hosts, switch]
            has_part[part] = routes.port_kind[switch, port] == kind
            channel[part] = np.where(has_part[part], channels.at[switch, port], -1)
            switch = np.where(has_part[part], channels.target[channel[part]], switch)
        next_port[part] = rank[switch, routes.ports[hosts, switch]]
    return next_port, has_part, channel
