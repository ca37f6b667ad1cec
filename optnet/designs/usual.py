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
