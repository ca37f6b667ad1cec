"""Every routing by name."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from optnet.designs.adaptive import routing_name
from optnet.designs.by_hop import adaptive_on
from optnet.designs.design import Design
from optnet.designs.froots import froots
from optnet.designs.local import through_nearest_nodes
from optnet.errors import InputError, suggest
from optnet.infiniband.lfts_reading import read_lfts
from optnet.network.checks import check_usable
from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.network.layouts import Dragonfly, Grid, TwinTorus
from optnet.network.options import Family, Spec
from optnet.routing.balancing import balanced_routes
from optnet.routing.dor import dor
from optnet.routing.dort import dort
from optnet.routing.dragonfly.schemes import SCHEMES, scheme_routing
from optnet.routing.first_fit import first_fit
from optnet.routing.ftree import ftree
from optnet.routing.lash import lash
from optnet.routing.levels import is_cluster
from optnet.routing.minhop import minhop
from optnet.routing.provisional import provisional
from optnet.routing.tables import MAX_LANES, Routing
from optnet.routing.trees import pair_demand
from optnet.routing.updown import updown
from optnet.simulator.adaptive.registry import ADAPTIVE

ENGINES: dict[str, Callable[[Fabric], Routing]] = {
    "minhop": minhop,
    "updown": updown,
    "provisional": provisional,
    "lash": lash,
    "ftree": ftree,
    "dor": dor,
    "dort": dort,
}
TABLE_ROUTINGS = {name: Family(name) for name in (*ENGINES, "froots", "intermediate")} | {
    name: Family(f"{name}:lanes=4", ("lanes",)) for name in SCHEMES
}
ROUTINGS = (*TABLE_ROUTINGS, *ADAPTIVE)
MOST_SWITCHES_FOR_LASH = 256
BALANCING_SWEEPS = 3


def route_with(fabric: Fabric, routing: str) -> Design:
    """Route a fabric in one of the ways that `optnet list` names, or by a file of tables.

    A dragonfly routing finds the groups first, and the design's fabric has them marked.
    """
    check_usable(fabric)
    if routing.lower() not in ROUTINGS and Path(routing).is_file():
        return design_from_lfts(fabric, Path(routing))
    name = routing_name(routing)
    if name in ADAPTIVE:
        return adaptive_on(fabric, routing)
    if name not in TABLE_ROUTINGS:
        mend = (
            "Name one at a time."
            if "," in name
            else suggest(name, [*ROUTINGS, "a run folder", "a file of tables"])
        )
        raise InputError(f"unknown routing '{name}'. {mend}")
    spec = Spec(routing, TABLE_ROUTINGS, "routing")
    if name in ENGINES:
        return Design(fabric, ENGINES[name](fabric))
    if name == "froots":
        return froots(fabric)
    if name == "intermediate":
        return through_nearest_nodes(fabric)
    fabric = as_dragonfly(fabric)
    return Design(fabric, scheme_routing(fabric, name, spec.integer("lanes", 0)))


def usual_design(fabric: Fabric) -> Design:
    """A safe routing of the kind that such a fabric usually runs."""
    by_layout: dict[type, str] = {Grid: "dor", TwinTorus: "dort", Dragonfly: "d3r"}
    is_small = fabric.switch_count <= MOST_SWITCHES_FOR_LASH
    for name in (
        by_layout.get(type(fabric.layout)),
        is_cluster(fabric) and "ftree",
        is_small and "lash",
    ):
        with suppress(InputError):  # links have failed, or the lanes run out
            if name and not (design := route_with(fabric, name)).fault():
                return design
    return route_with(fabric, "updown")


def balanced_design(fabric: Fabric) -> Design:
    """Quickly made, and with loads that the cabling sets more than luck does."""
    if is_cluster(fabric):
        return route_with(fabric, "ftree")
    ports, _ = balanced_routes(fabric, pair_demand(fabric), BALANCING_SWEEPS)
    if not (design := Design.from_tables(fabric, ports)).cycle:
        return design
    layers = first_fit(fabric, ports, np.arange(fabric.host_count))
    return Design.from_tables(fabric, ports, layers.clip(0, MAX_LANES - 1))


def design_from_lfts(fabric: Fabric, path: Path) -> Design:
    """Tables hold no SLs, so all pairs are on one lane. Of a range of LIDs, the first counts."""
    return Design.from_tables(fabric, read_lfts(path, fabric).ports[0][: fabric.host_count])
