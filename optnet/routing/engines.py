"""The routings that can be asked for by name."""

from collections.abc import Callable

from optnet.errors import InputError, suggest
from optnet.network.fabric import Fabric
from optnet.routing.design import Design
from optnet.routing.dor import dor
from optnet.routing.dort import dort
from optnet.routing.dragonfly import minimal
from optnet.routing.lash import lash
from optnet.routing.minhop import minhop
from optnet.routing.tables import Routing
from optnet.routing.updown import updown

ENGINES: dict[str, Callable[[Fabric], Routing]] = {
    "minhop": minhop,
    "updown": updown,
    "lash": lash,
    "dor": dor,
    "dort": dort,
    "min": minimal,
}


def route_with(fabric: Fabric, engine: str) -> Design:
    """Route a fabric with one of the engines that `optnet list` names."""
    if engine.lower() not in ENGINES:
        raise InputError(f"unknown routing '{engine}'. {suggest(engine, ENGINES)}")
    return Design(fabric, ENGINES[engine.lower()](fabric))
