"""The genome: a forwarding table, then a layer for each pair of hosts unless all share one."""

from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.network.fabric import Fabric
from optnet.routing.design import Design
from optnet.routing.first_fit import UNPLACED, first_fit
from optnet.routing.tables import MAX_LANES, Routing, layered, one_lane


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

    def design(self, fabric: Fabric) -> Design:
        hosts = np.arange(fabric.host_count)
        rule = one_lane(fabric) if self.layers is None else layered(fabric, hosts, self.layers)
        return Design(fabric, Routing(self.ports, rule))


def unpack(fabric: Fabric, genome: Array) -> Layering:
    hosts = fabric.host_count
    ports, layers = np.split(genome, [hosts * fabric.switch_count])
    return Layering(ports.reshape(hosts, -1), layers.reshape(hosts, hosts) if len(layers) else None)


def pack(fabric: Fabric, layering: Layering) -> Array:
    """Layers that no route uses are closed up, so that there are as many layers as lanes."""
    ports, layers = layering
    if layers is not None:
        apart = fabric.host_switch[:, None] != fabric.host_switch
        used = np.bincount(layers[apart], minlength=256) > 0
        if used.sum() > 1:
            renumbered = (used.cumsum() - 1).astype(np.uint8)[layers] * apart
            return np.concatenate([ports.ravel(), renumbered.ravel()])
    return ports.ravel()


def fit_layers(
    fabric: Fabric, ports: Array, preferred: Array | None = None, ends: Array | None = None
) -> Layering:
    """Layer the routes first-fit, taking the hosts in the order `ends`.

    Pairs that fit none of MAX_LANES land in the last, for the order search to sort out.
    """
    if not Layering(ports).design(fabric).cycle:
        return Layering(ports)
    ends = np.arange(fabric.host_count) if ends is None else ends
    layers = np.empty((len(ends),) * 2, np.uint8)
    in_order = np.ix_(ends, ends)
    layers[in_order] = first_fit(
        fabric, ports, ends, None if preferred is None else preferred[in_order]
    )
    layers[layers == UNPLACED] = MAX_LANES - 1
    return Layering(ports, layers)
