"""The published lane schemes."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.routing.base import check_lanes_given
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.levels import directions, routing_of
from optnet.routing.engines.dragonfly.routes import DragonflyRoutes, dragonfly_routes
from optnet.routing.parameters import LANES_GIVEN, RoutingKind, Values
from optnet.simulator.state import ANY_LANE


class Scheme(NamedTuple):
    """A way to give a dragonfly's routes lanes: a service level for each direction between groups,
    and that level's lane on each part of a route."""

    level_by_direction: tuple[int, int, int]
    lanes: tuple[tuple[int, int, int, int], ...]  # [level, part]

    @property
    def lane_count(self) -> int:
        return int(np.max(self.lanes)) + 1

    def spread(self, lane_count: int, turns: int) -> Array:
        """Return the scheme's lanes spread over `lane_count`, as [level, turn, part]. Each lane
        becomes a block, whose lanes are taken in turn."""
        blocks = np.array_split(np.arange(lane_count), self.lane_count)
        choices = np.array([np.resize(block, turns) for block in [*blocks, np.array([ANY_LANE])]])
        return choices[np.array(self.lanes)].transpose(0, 2, 1)


SCHEMES = {
    # D3R (Maglione-Mathey et al., 2018): a route keeps one lane, by the order of the two groups.
    "d3r": Scheme((0, 1, 0), ((0, 0, 0, 0), (1, 1, 1, 1))),
    "d3r-3": Scheme((0, 1, 2), ((0, 0, 0, 0), (1, 1, 1, 1), (2, 2, 2, 2))),
    # DLA: lane 1 on the turn from a global link to a local one.
    "dla": Scheme((0, 0, 0), ((0, 0, 0, 1),)),
    # Kim, Dally, Scott and Abts (2008): lane 1 from the global link on.
    "min": Scheme((0, 0, 0), ((ANY_LANE, 0, 1, 1),)),
}


def scheme_routing(
    fabric: Fabric, name: str, lane_count: int = 0, routes: DragonflyRoutes | None = None
) -> TableRouting:
    """Route a dragonfly minimally, with the lanes of the named scheme. With more lanes than that
    needs, it is spread over all of them by destination."""
    scheme = SCHEMES[name]
    lane_count = lane_count or scheme.lane_count
    check_lanes_given(lane_count, scheme.lane_count)
    turns = math.lcm(lane_count // scheme.lane_count, -(-lane_count // scheme.lane_count))
    lanes = scheme.spread(lane_count, turns).reshape(-1, 4)
    # Sorted and without repeats, the levels of an end-to-end scheme are its lanes.
    lanes, level_of_turn = np.unique(lanes, axis=0, return_inverse=True)
    groups = fabric.switch_groups[fabric.host_switch]
    numbers = np.arange(groups.max() + 1)
    base = np.array(scheme.level_by_direction)[directions(numbers, numbers)]
    levels = level_of_turn.reshape(-1, turns)[base].reshape(len(numbers), -1)
    target_class = groups * turns + np.arange(fabric.host_count) % turns
    return routing_of(
        fabric, routes or dragonfly_routes(fabric), groups, target_class, levels, lanes
    )


def _by_name(name: str, fabric: Fabric, values: Values) -> TableRouting:
    """Build the named scheme's routing for the registry, on the lanes that `values` gives.

    Routes round failed links may need lanes of their own, which must be among those given.
    """
    fabric = as_dragonfly(fabric)
    lanes = values["lanes"]
    routing = scheme_routing(fabric, name, lanes)
    is_within = routing.lane_rule.lane_count <= (lanes or math.inf)
    return routing if is_within else scheme_routing(fabric, name).on_lanes(lanes)


D3R, D3R_3, DLA, MIN = (
    RoutingKind(partial(_by_name, name), {"lanes": LANES_GIVEN}) for name in SCHEMES
)
