"""The routings that a fabric gets when none is named."""

from contextlib import suppress

import numpy as np

from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import Dragonfly, Grid, TwinTorus
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.first_fit import first_fit
from optnet.routing.levels import is_cluster
from optnet.routing.tables import MAX_LANES
from optnet.routing.trees import pair_demand

MOST_SWITCHES_FOR_LASH = 256
BALANCING_SWEEPS = 3


def usual_design(fabric: Fabric) -> Design:
    """Route a fabric safely, with the kind of routing that such a fabric usually runs. Up*/down* is
    the last resort."""
    by_layout: dict[type, str] = {Grid: "dor", TwinTorus: "dort", Dragonfly: "d3r"}
    names = []
    if type(fabric.layout) in by_layout:
        names.append(by_layout[type(fabric.layout)])
    if is_cluster(fabric):
        names.append("ftree")
    if fabric.switch_count <= MOST_SWITCHES_FOR_LASH:
        names.append("lash")
    for name in names:
        with suppress(InputError):  # links have failed, or the lanes run out
            design = route_with(fabric, name)
            if not design.fault():
                return design
    return route_with(fabric, "updown")


def balanced_design(fabric: Fabric) -> Design:
    """Route a fabric quickly and evenly, so that its loads reflect the cabling more than luck. A
    tree gets ftree, and any other fabric balanced shortest routes in layers."""
    if is_cluster(fabric):
        return route_with(fabric, "ftree")
    ports, _ = balanced_routes(fabric, pair_demand(fabric), BALANCING_SWEEPS)
    if not (design := Design.from_tables(fabric, ports)).cycle:
        return design
    layers = first_fit(fabric, ports, np.arange(fabric.host_count))
    return Design.from_tables(fabric, ports, layers.clip(0, MAX_LANES - 1))
