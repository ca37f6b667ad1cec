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
    """A forwarding table, with the layer of each pair of hosts. Without layers, all pairs share
    one."""

    ports: Array  # [destination, switch]
    layers: Array | None = None  # [host, host], symmetric

    @property
    def layer_count(self) -> int:
        return 1 if self.layers is None else int(self.layers.max()) + 1

    def layer_matrix(self) -> Array:
        """Return a new array with the layer of each [host, host], which is all zeros if there are
        no layers."""
        if self.layers is None:
            return np.zeros((len(self.ports), len(self.ports)), np.uint8)
        return self.layers.copy()

    def on(self, fabric: Fabric) -> TableRouting:
        """Return these routes and layers as a routing of that fabric, with a lane for each
        layer."""
        hosts = np.arange(fabric.host_count)
        rule = None if self.layers is None else layered(fabric, hosts, self.layers)
        return TableRouting(fabric, self.ports, rule)


def unpack(fabric: Fabric, genome: Array) -> Layering:
    """Split a genome into its table and its layers, as views of it."""
    hosts = fabric.host_count
    ports, layers = np.split(genome, [hosts * fabric.switch_count])
    return Layering(ports.reshape(hosts, -1), layers.reshape(hosts, hosts) if len(layers) else None)


def checked_genome(fabric: Fabric, genome: ArrayLike) -> Array:
    """Return a user's genome as a new array, after checking its size, its lanes, and that its
    routes arrive from every switch.

    The compiled search follows routes to their ends, and checks nothing.
    """
    hosts = fabric.host_count
    entries = fabric.host_count * fabric.switch_count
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
    """Join a table and its layers into one genome. Layers that no route uses are closed up, so that
    there are as many layers as lanes."""
    ports, layers = layering
    if layers is not None:
        apart = fabric.host_switch[:, None] != fabric.host_switch
        used = np.bincount(layers[apart], minlength=256) > 0
        if used.sum() > 1:
            renumbered = (used.cumsum() - 1).astype(np.uint8)[layers]
            renumbered[~apart] = 0
            return np.concatenate([ports.ravel(), renumbered.ravel()])
    return ports.flatten()


def fit_layers(
    fabric: Fabric, ports: Array, preferred: Array | None = None, ends: Array | None = None
) -> Layering:
    """Give each pair of hosts the first layer in which its routes close no cycle, taking the hosts
    in the order `ends`. Pairs keep their `preferred` layers where they fit.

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
