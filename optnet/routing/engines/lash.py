"""LASH: one shortest route per pair of switches, spread over layers first-fit."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.first_fit import UNPLACED, first_fit
from optnet.routing.engines.minhop import first_offered_ports, nearer
from optnet.routing.tables import MAX_LANES, empty_table, layered


def lash(fabric: Fabric) -> TableRouting:
    """Route a fabric by LASH: each switch takes its lowest port on a shortest route, and each pair
    of switches the first layer that stays free of cycles."""
    ports = lowest_port_routes(fabric)
    _, ends, host_class = np.unique(fabric.host_switch, return_index=True, return_inverse=True)
    layers = first_fit(fabric, ports, ends)
    if layers.max() == UNPLACED:
        raise InputError(f"LASH needs more than {MAX_LANES} lanes here. Use another routing.")
    return TableRouting(fabric, ports, layered(fabric, host_class, layers))


def lowest_port_routes(fabric: Fabric) -> Array:
    """Return the table in which each switch takes its lowest port on a shortest route."""
    ports = empty_table(fabric)
    for last_switch in fabric.edge_switches:
        switches, lowest = first_offered_ports(fabric, nearer(fabric, last_switch))
        ports[fabric.hosts_of(last_switch), switches] = lowest
    return ports
