"""A forwarding table with a layer for each pair of hosts, and the two as one genome."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.first_fit import UNPLACED, first_fit
from optnet.routing.tables import MAX_LANES, NO_ROUTE, layered


class Layering(NamedTuple):
    ports: Array  # [destination, switch]
    layers: Array | None = None  # [host, host], symmetric

    @property
    def layer_count(self) -> int:
        return 1 if self.layers is None else int(self.layers.max()) + 1

    def layer_matrix(self) -> Array:
        return (
            np.zeros((len(self.ports),) * 2, np.uint8)
            if self.layers is None
            else self.layers.copy()
        )

    def on(self, fabric: Fabric) -> TableRouting:
        hosts = np.arange(fabric.host_count)
        rule = None if self.layers is None else layered(fabric, hosts, self.layers)
        return TableRouting(fabric, self.ports, rule)


def unpack(fabric: Fabric, genome: Array) -> Layering:
    hosts = fabric.host_count
    ports, layers = np.split(genome, [hosts * fabric.switch_count])
    return Layering(ports.reshape(hosts, -1), layers.reshape(hosts, hosts) if len(layers) else None)


def checked_genome(fabric: Fabric, genome: ArrayLike) -> Array:
    """The compiled search follows routes to their ends, so from every switch they must arrive."""
    hosts, entries = fabric.host_count, fabric.host_count * fabric.switch_count
    genes = whole_numbers(genome, "a genome", (None,), np.uint8, NO_ROUTE).copy()
    if len(genes) not in (entries, entries + hosts**2) or (genes[entries:] >= MAX_LANES).any():
        raise InputError(
            f"a genome needs {entries} ports, and then none or {hosts**2} lanes below {MAX_LANES}."
        )
    ports = unpack(fabric, genes).ports
    if (repair_routes(fabric, ports)[0] != ports).any():
        raise InputError("a genome's routes must arrive from every switch. Complete them.")
    return genes


def pack(fabric: Fabric, layering: Layering) -> Array:
    """Layers that no route uses are closed up, so that there are as many layers as lanes."""
    ports, layers = layering
    if layers is not None:
        apart = fabric.host_switch[:, None] != fabric.host_switch
        used = np.bincount(layers[apart], minlength=256) > 0
        if used.sum() > 1:
            renumbered = (used.cumsum() - 1).astype(np.uint8)[layers] * apart
            return np.concatenate([ports.ravel(), renumbered.ravel()])
    return ports.flatten()


def fit_layers(
    fabric: Fabric, ports: Array, preferred: Array | None = None, ends: Array | None = None
) -> Layering:
    """Layer the routes first-fit, taking the hosts in the order `ends`.

    Pairs that fit none of MAX_LANES land in the last, for the order search to sort out.
    """
    if not Layering(ports).on(fabric).cycle:
        return Layering(ports)
    ends = np.arange(fabric.host_count) if ends is None else ends
    layers = np.empty((len(ends),) * 2, np.uint8)
    in_order = np.ix_(ends, ends)
    layers[in_order] = first_fit(
        fabric, ports, ends, None if preferred is None else preferred[in_order]
    )
    layers[layers == UNPLACED] = MAX_LANES - 1
    return Layering(ports, layers)
