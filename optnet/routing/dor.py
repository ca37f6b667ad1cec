"""Dimension-order routing for tori and meshes."""

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import empty_table, lane_rule, uniform_ports
from optnet.simulator.state import ANY_LANE


def dor(fabric: Fabric) -> TableRouting:
    """Lowest dimension first, the shorter way round.

    A packet takes lane 1 through a dimension if it ends at a lower coordinate than it starts.
    In each direction that puts the routes over the dateline on a lane of their own.
    """
    grid = fabric.layout
    if not isinstance(grid, Grid):
        raise InputError("dor needs a torus: or mesh: spec. Use lash or updown for this fabric.")
    coordinates = grid.coordinates()
    channels = fabric.channels
    # Routes of one hop cannot wait for each other, so a ring of three needs no dateline.
    rings = [axis for axis, radix in enumerate(grid.radices) if grid.wraps and radix > 3]
    levels = np.zeros((fabric.switch_count,) * 2, np.uint8)
    port_kind = uniform_ports(fabric)
    turn_lanes = np.zeros((2 ** len(rings), len(rings) + 1, len(rings) + 1), np.uint8)
    for bit, axis in enumerate(rings):
        place = coordinates[:, axis]
        levels |= (place[None, :] < place[:, None]).astype(np.uint8) << bit
        along = place[channels.source] != place[channels.target]
        port_kind[channels.source[along], channels.port[along]] = bit + 1
        turn_lanes[:, :, bit + 1] = (np.arange(len(turn_lanes)) >> bit & 1)[:, None]
    entry_lanes = np.full(len(turn_lanes), ANY_LANE)
    rule = lane_rule(fabric.host_switch, levels, port_kind, turn_lanes, entry_lanes)
    return TableRouting(fabric, _table(fabric, grid), rule)


def _table(fabric: Fabric, grid: Grid) -> Array:
    coordinates = grid.coordinates()
    ports = empty_table(fabric)
    plus, minus = _step_ports(fabric, grid, 1), _step_ports(fabric, grid, -1)
    for host, home in enumerate(fabric.host_switch):
        # Where both ways round are as long, half of the destinations go each way.
        tie_goes_plus = (coordinates[home].sum() + fabric.host_port[host]) % 2
        for axis in reversed(range(len(grid.radices))):
            radix, ahead = grid.radices[axis], coordinates[home, axis] - coordinates[:, axis]
            forward = 2 * (ahead % radix) < radix + tie_goes_plus if grid.wraps else ahead > 0
            np.copyto(ports[host], np.where(forward, plus[axis], minus[axis]), where=ahead != 0)
    return ports


def _step_ports(fabric: Fabric, grid: Grid, step: int) -> Array:
    """[dimension, switch] -> the port that leads one step on, or 0 at the edge of a mesh."""
    coordinates = grid.coordinates()
    channels = fabric.channels
    ports = np.zeros(coordinates.T.shape, np.uint8)
    for axis, radix in enumerate(grid.radices):
        moved = coordinates + step * np.eye(len(grid.radices), dtype=int)[axis]
        leads_there = channels.target == grid.switch_at(moved)[channels.source]
        ports[axis, channels.source[leads_there]] = channels.port[leads_there]
        needed = grid.wraps | (moved[:, axis] % radix == moved[:, axis])
        if not ports[axis, needed].all():
            raise InputError("dor cannot go round failed links. Use lash or updown.")
    return ports
