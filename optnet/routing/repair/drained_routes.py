"""Move routes between a drained fabric and the whole one. No route between hosts changes."""

from dataclasses import replace

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.dead_ends import dead_ends
from optnet.network.drained_fabric import whole_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.paths import switches_of_rows
from optnet.routing.repair.change import FabricChange
from optnet.routing.repair.subnet import CarriedOverRouting
from optnet.routing.subnet.routing import SubnetRouting


def on_whole_fabric(routing: TableRouting) -> TableRouting:
    """Return the same routes on the fabric with its drained links, as the switches hold them."""
    drained = routing.fabric
    whole = whole_of(drained)
    if whole is drained:
        return routing
    ports = _with_direct_exits(routing.path_ports, drained.host_switch, drained, whole)
    return FabricChange(drained, whole).with_old_lanes(routing, ports)


def subnet_on_whole_fabric(subnet: SubnetRouting) -> SubnetRouting:
    """Return the same routes and multicast tree on the fabric with its drained links."""
    drained = subnet.fabric
    whole = whole_of(drained)
    if whole is drained:
        return subnet
    carried = CarriedOverRouting(subnet, whole).subnet()
    last_switches = switches_of_rows(drained, len(carried.ports))
    ports = _with_direct_exits(carried.ports, last_switches, drained, whole)
    return replace(carried, ports=ports, managers=subnet.managers)


def on_drained_fabric(routing: TableRouting, drained: Fabric) -> TableRouting | None:
    """Return a whole fabric's routes on the `drained` one, or None if they need what it lacks."""
    completed, _ = repair_routes(drained, routing.path_ports)
    is_dead_end = dead_ends(drained)
    ports = np.where(is_dead_end, completed, routing.path_ports)
    moved = FabricChange(routing.fabric, drained).with_old_lanes(routing, ports)
    return None if moved.incompleteness() else moved


def _with_direct_exits(ports: Array, last_switches: Array, drained: Fabric, whole: Fabric) -> Array:
    """Return the tables with each drained switch forwarding by its shortest way, on any link.

    Stock OpenSM loads all switches at once. Packets that still reach a drained switch meanwhile
    then go on as before, and not back over its last link. No route leads into these exits
    afterwards, so they close no credit loop. `last_switches` has the end of each row's routes.
    """
    is_dead_end = dead_ends(drained)
    channels = whole.channels
    is_exit = is_dead_end[channels.source] & ~is_dead_end[channels.target]
    rows = np.flatnonzero(~is_dead_end[last_switches])
    ports = ports.copy()
    for switch in np.unique(channels.source[is_exit]):
        exits = np.flatnonzero(is_exit & (channels.source == switch))
        nearest = exits[drained.distances[channels.target[exits]].argmin(axis=0)]
        ports[..., rows, switch] = channels.port[nearest[last_switches[rows]]]
    return ports
