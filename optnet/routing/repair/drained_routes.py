"""Move routes between a drained fabric and the whole one, without changing any entry."""

from dataclasses import replace

from optnet.network.drained_fabric import whole_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.change import FabricChange
from optnet.routing.repair.subnet import CarriedOverRouting
from optnet.routing.subnet.routing import SubnetRouting


def on_whole_fabric(routing: TableRouting) -> TableRouting:
    """Return the same routes on the fabric with its drained links, which they leave idle."""
    whole = whole_of(routing.fabric)
    if whole is routing.fabric:
        return routing
    return FabricChange(routing.fabric, whole).with_old_lanes(routing, routing.path_ports)


def subnet_on_whole_fabric(subnet: SubnetRouting) -> SubnetRouting:
    """Return the same routes and multicast tree on the fabric with its drained links."""
    whole = whole_of(subnet.fabric)
    if whole is subnet.fabric:
        return subnet
    return replace(CarriedOverRouting(subnet, whole).subnet(), managers=subnet.managers)


def on_drained_fabric(routing: TableRouting, drained: Fabric) -> TableRouting | None:
    """Return a whole fabric's routes on the `drained` one, or None if they need what it lacks."""
    moved = FabricChange(routing.fabric, drained).with_old_lanes(routing, routing.path_ports)
    return None if moved.incompleteness() else moved
