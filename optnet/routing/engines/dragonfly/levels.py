"""Turn service levels, each with a lane for every part of a route, into a checked routing."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.routes import GLOBAL, HOST, LOCAL, DragonflyRoutes
from optnet.routing.engines.first_fit import first_fit
from optnet.routing.tables import MAX_LANES, lane_rule

# The parts of a route: from the host, the first local hop, the global hop, the last local hop.
ENTRY, FIRST, ACROSS, LAST = PARTS = range(4)
# Where the destination's group lies, by number, from the source's.
UP, DOWN, WITHIN = DIRECTIONS = range(3)


def directions(source_groups: Array, target_groups: Array) -> Array:
    """Return, for each [source, target] of these groups, whether the target's number is higher
    (UP), lower (DOWN) or the same (WITHIN)."""
    source = source_groups[:, None]
    is_up = source < target_groups
    is_down = source > target_groups
    return np.select([is_up, is_down], [UP, DOWN], WITHIN).astype(np.uint8)


def routing_of(
    fabric: Fabric,
    routes: DragonflyRoutes,
    source_class: Array,
    target_class: Array,
    levels: Array,
    lanes: Array,
) -> TableRouting:
    """Build a dragonfly's routing from its routes, the service `levels` [source class, target
    class], and their `lanes` [level, part of a route].

    Routes that failures have bent first try the lanes of their level. If that closes a cycle, they
    move to lanes of their own.
    """
    routing = _as_given(fabric, routes, source_class, target_class, levels, lanes)
    if not routes.detours.any() or not routing.cycle:
        return routing
    hosts = np.arange(fabric.host_count)
    bent = routes.detours[:, fabric.host_switch]
    bent = bent | bent.T
    layers = first_fit(fabric, routes.ports, hosts, only=bent)
    own_lanes = int(lanes.max()) + 1 + np.arange(int(layers.max()) + 1)
    if own_lanes[-1] >= MAX_LANES:
        raise InputError("too many links have failed for a dragonfly routing. Use `optnet route`.")
    levels = np.where(bent, len(lanes) + layers, levels[np.ix_(source_class, target_class)])
    all_lanes = np.vstack([lanes, np.tile(own_lanes, (len(PARTS), 1)).T])
    return _as_given(fabric, routes, hosts, hosts, levels, all_lanes)


def _as_given(
    fabric: Fabric,
    routes: DragonflyRoutes,
    source_class: Array,
    target_class: Array,
    levels: Array,
    lanes: Array,
) -> TableRouting:
    """Build the routing with exactly these levels and lanes, without checking it for deadlock."""
    turn_lanes = np.empty((len(lanes), 3, 3))
    turn_lanes[:] = lanes[:, LAST, None, None]
    turn_lanes[:, HOST, LOCAL] = lanes[:, FIRST]
    turn_lanes[:, :, GLOBAL] = lanes[:, ACROSS, None]
    rule = lane_rule(source_class, levels, routes.port_kind, turn_lanes, lanes[:, ENTRY])
    return TableRouting(
        fabric, routes.ports, rule._replace(target_class=target_class.astype(np.int32))
    )
