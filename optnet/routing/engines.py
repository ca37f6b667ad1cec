"""The routings by table that can be asked for by name."""

from collections.abc import Callable

from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.network.options import Family, Spec
from optnet.routing.design import Design
from optnet.routing.dor import dor
from optnet.routing.dort import dort
from optnet.routing.dragonfly.schemes import SCHEMES, scheme_routing
from optnet.routing.froots import froots
from optnet.routing.lash import lash
from optnet.routing.minhop import minhop
from optnet.routing.provisional import provisional
from optnet.routing.tables import Routing
from optnet.routing.updown import updown

ENGINES: dict[str, Callable[[Fabric], Routing]] = {
    "minhop": minhop,
    "updown": updown,
    "provisional": provisional,
    "lash": lash,
    "dor": dor,
    "dort": dort,
}
TABLE_ROUTINGS = {name: Family(name) for name in (*ENGINES, "froots")} | {
    name: Family(f"{name}:lanes=4", ("lanes",)) for name in SCHEMES
}


def route_by_table(fabric: Fabric, routing: str) -> Design:
    """A dragonfly scheme finds the groups first, and the design's fabric has them marked."""
    spec = Spec(routing, TABLE_ROUTINGS, "routing")
    if spec.family in ENGINES:
        return Design(fabric, ENGINES[spec.family](fabric))
    if spec.family == "froots":
        return froots(fabric)
    fabric = as_dragonfly(fabric)
    return Design(fabric, scheme_routing(fabric, spec.family, spec.integer("lanes", 0)))
