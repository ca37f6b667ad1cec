"""DFSSSP: shortest routes, each destination's over the least loaded links, in layers first-fit."""

import numpy as np

from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.first_fit import UNPLACED, first_fit
from optnet.routing.tables import MAX_LANES, layered
from optnet.routing.trees import pair_demand


def dfsssp(fabric: Fabric) -> TableRouting:
    """Route a fabric by DFSSSP: balanced shortest routes, in as many layers as it takes to avoid
    deadlock."""
    ports, _ = balanced_routes(fabric, pair_demand(fabric), 1, power=1)
    if not (flat := TableRouting(fabric, ports)).cycle:
        return flat
    hosts = np.arange(fabric.host_count)
    layers = first_fit(fabric, ports, hosts)
    if layers.max() == UNPLACED:
        raise InputError(f"DFSSSP needs more than {MAX_LANES} lanes here. Use another routing.")
    return TableRouting(fabric, ports, layered(fabric, hosts, layers))
