"""Sort a fabric's routes into an assignment's classes, and give those their service levels."""

import numpy as np

from optnet.compiled import Array
from optnet.network.fabric import Fabric
from optnet.problems.dragonfly_lanes.assignment import NEXT_PORT, VALUES, Assignment
from optnet.routing.dragonfly.levels import (
    ACROSS,
    ENTRY,
    FIRST,
    LAST,
    PARTS,
    directions,
    routing_of,
)
from optnet.routing.dragonfly.routes import GLOBAL, LOCAL, Routes
from optnet.routing.tables import Routing

UNUSED = 63  # in place of the lane of a part that a route lacks
_BITS = 6


class RouteClasses:
    """Its arrays are [source switch, destination host]."""

    def __init__(
        self, fabric: Fabric, routes: Routes, lane_changes: bool, equal_levels: bool
    ) -> None:
        self.fabric, self.routes = fabric, routes
        self.lane_changes, self.equal_levels = lane_changes, equal_levels
        groups, homes = fabric.switch_groups, fabric.host_switch
        self.direction = directions(groups, groups[homes])
        self.next_port, self.has_part = _follow(fabric, routes)
        switches = np.arange(fabric.switch_count)[:, None]
        plain = np.arange(fabric.host_count), homes, groups[homes], switches, groups[switches]
        self.plain_features = [(values % VALUES).astype(np.uint8) for values in plain]

    def levels(self, assignment: Assignment) -> tuple[Array, Array]:
        """The level of each route, and the lanes [level, part]."""
        if not self.lane_changes:
            lanes = np.arange(assignment.lanes[FIRST].max() + 1)
            return self._lanes(assignment, ENTRY), np.tile(lanes, (len(PARTS), 1)).T
        key = np.zeros(self.direction.shape, np.int32)
        for part in PARTS:
            # A level that serves both directions may meet any shape of route.
            matters = self.has_part[part] | self.routes.detours.T | self.equal_levels
            key = key << _BITS | np.where(matters, self._lanes(assignment, part), UNUSED)
        kinds, kind_of = np.unique(key, return_inverse=True)
        level_of, lanes = _merge(kinds[:, None] >> _BITS * np.arange(len(PARTS))[::-1] & UNUSED)
        return level_of[kind_of].reshape(key.shape), lanes

    def routing(self, assignment: Assignment) -> Routing:
        levels, lanes = self.levels(assignment)
        fabric = self.fabric
        hosts = np.arange(fabric.host_count)
        sources = fabric.host_switch
        if self.equal_levels:  # each pair takes the level of one of its directions, evenly
            by_host = levels[sources]
            forth = (hosts[:, None] < hosts) == ((hosts[:, None] + hosts) % 2 == 0)
            levels = np.where(forth, by_host, by_host.T)
            sources = hosts
        return routing_of(fabric, self.routes, sources, hosts, levels, lanes)

    def _lanes(self, assignment: Assignment, part: int) -> Array:
        feature = assignment.features[part]
        values = self.next_port[part] if feature == NEXT_PORT else self.plain_features[feature - 1]
        return assignment.lanes[part][self.direction, values]


def _merge(kinds: Array) -> tuple[Array, Array]:
    """Routes that lack a part can share the level of routes that have it."""
    levels, level_of = np.empty((0, len(PARTS)), int), np.empty(len(kinds), np.uint8)
    for index in np.argsort((kinds == UNUSED).sum(axis=1), kind="stable"):
        kind = kinds[index]
        fits = np.flatnonzero(
            ((levels == kind) | (levels == UNUSED) | (kind == UNUSED)).all(axis=1)
        )
        if not len(fits):
            levels, fits = np.vstack([levels, kind]), np.array([len(levels)])
        levels[fits[0]] = np.minimum(levels[fits[0]], kind)
        level_of[index] = min(fits[0], 255)
    return level_of, np.where(levels == UNUSED, 0, levels)


def _follow(fabric: Fabric, routes: Routes) -> tuple[Array, Array]:
    """[part, source, destination]: the port that a route asks for at the far end of each part,
    and whether it has the part. Ports are counted by kind, so their numbers do not matter."""
    channels = fabric.channels
    hosts = np.arange(fabric.host_count)
    in_use = channels.at[:, : routes.port_kind.shape[1]] >= 0
    in_use[fabric.host_switch, fabric.host_port] = True
    rank = (
        np.where(in_use, routes.port_kind, 3).argsort(axis=1, kind="stable").argsort(axis=1)
        % VALUES
    )
    switch = np.repeat(np.arange(fabric.switch_count)[:, None], len(hosts), axis=1)
    next_port = np.empty((len(PARTS), *switch.shape), np.uint8)
    has_part = np.ones(next_port.shape, bool)
    for part, kind in ((ENTRY, None), (FIRST, LOCAL), (ACROSS, GLOBAL), (LAST, LOCAL)):
        if kind is not None:
            port = routes.ports[hosts, switch]
            has_part[part] = routes.port_kind[switch, port] == kind
            switch = np.where(has_part[part], channels.target[channels.at[switch, port]], switch)
        next_port[part] = rank[switch, routes.ports[hosts, switch]]
    return next_port, has_part
