"""Dimension-order routing for tori, meshes and HyperX."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.dimensions import Dimension, Shape, dimensions_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import empty_table, lane_rule, uniform_ports
from optnet.simulator.state import ANY_LANE


def dor(fabric: Fabric) -> TableRouting:
    """Route a torus, mesh or HyperX in dimension order: the lowest dimension first, and the shorter
    way round.

    A packet takes lane 1 through a ring if it ends at a lower coordinate than it starts. In each
    direction that puts the routes over the dateline on a lane of their own. A mesh and a HyperX
    have no rings, and so need one lane.
    """
    dimensions = dimensions_of(fabric)
    if dimensions is None:
        raise InputError(
            "dor needs a torus, a mesh or a HyperX with all its links. Use lash or updown for this "
            "fabric."
        )
    channels = fabric.channels
    # Routes of one hop cannot wait for each other, so a ring of three needs no dateline.
    rings = [one for one in dimensions if one.shape is Shape.RING and one.radix > 3]
    levels = np.zeros((fabric.switch_count,) * 2, np.uint8)
    port_kind = uniform_ports(fabric)
    turn_lanes = np.zeros((2 ** len(rings), len(rings) + 1, len(rings) + 1), np.uint8)
    for bit, (_, _, place) in enumerate(rings):
        levels |= (place[None, :] < place[:, None]).astype(np.uint8) << bit
        along = place[channels.source] != place[channels.target]
        port_kind[channels.source[along], channels.port[along]] = bit + 1
        turn_lanes[:, :, bit + 1] = (np.arange(len(turn_lanes)) >> bit & 1)[:, None]
    entry_lanes = np.full(len(turn_lanes), ANY_LANE)
    rule = lane_rule(fabric.host_switch, levels, port_kind, turn_lanes, entry_lanes)
    return TableRouting(fabric, _table(fabric, dimensions), rule)


def _table(fabric: Fabric, dimensions: list[Dimension]) -> Array:
    """Return the forwarding table that corrects the lowest differing coordinate first."""
    ports = empty_table(fabric)
    coordinates = np.stack([dimension.places for dimension in dimensions], axis=1)
    # Destinations take turns at ways that are equally short, and at parallel cables.
    turns = coordinates.sum(axis=1)[fabric.host_switch] + fabric.host_port
    for axis in reversed(range(len(dimensions))):
        shape, radix, places = dimensions[axis]
        steps = _step_ports(fabric, coordinates, axis, dimensions[axis])
        for host, (last_switch, turn) in enumerate(zip(fabric.host_switch, turns, strict=True)):
            by_step = steps[turn % len(steps)]
            ahead = places[last_switch] - places
            if shape is Shape.COMPLETE:
                chosen = by_step[places[last_switch]]
            elif shape is Shape.LINE:
                chosen = np.where(ahead > 0, by_step[0], by_step[1])
            else:
                is_forward = 2 * (ahead % radix) < radix + turn % 2
                chosen = np.where(is_forward, by_step[0], by_step[1])
            np.copyto(ports[host], chosen, where=ahead != 0)
    return ports


def _step_ports(fabric: Fabric, coordinates: Array, axis: int, dimension: Dimension) -> Array:
    """Return the ports that lead along one dimension, as [parallel cable, step, switch], with 0
    where there is no such step.

    In a complete dimension, a step is the coordinate that it leads to. In the others, step 0 goes
    one forward and step 1 one back.
    """
    shape, radix, places = dimension
    source = fabric.channels.source
    target = fabric.channels.target
    port = fabric.channels.port
    if shape is Shape.COMPLETE:
        goals = np.broadcast_to(np.arange(radix)[:, None], (radix, len(places)))
    else:
        goals = places + np.array([[1], [-1]])
        goals = goals % radix if shape is Shape.RING else goals.clip(0, radix - 1)
    differs = coordinates[source] != coordinates[target]
    along = np.flatnonzero(differs[:, axis] & (differs.sum(axis=1) == 1))
    most_cables = int(fabric.adjacency.max())
    ports = np.zeros((max(1, most_cables), *goals.shape), np.uint8)
    for step, goal in enumerate(goals):
        taking = along[places[target[along]] == goal[source[along]]]
        switches, first, cables = np.unique(source[taking], return_index=True, return_counts=True)
        if len(switches) < np.count_nonzero(goal != places):
            raise InputError("dor cannot go round failed links. Use lash or updown.")
        for cable in range(most_cables):
            ports[cable, step, switches] = port[taking[first + cable % cables]]
    return ports
