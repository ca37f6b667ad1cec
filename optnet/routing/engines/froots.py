"""FRoots (after Lysne et al., 2010): up*/down* layers in which every switch is a leaf somewhere.

No route of a layer passes through its leaves, so that layer survives the loss of any of them.
The leaves of a layer must not be neighbours, and the fabric must be connected without them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.helpers.errors import InputError
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.updown import updown
from optnet.routing.tables import MAX_LANES, first_of_block, layered

UNCOVERED = 255


class FrootsRouting(TableRouting):
    """A routing by table that knows, for each switch, a layer whose routes do without it."""

    leaf_layers: Array  # [switch] -> the layer in which it is a leaf, or UNCOVERED
    kind = "froots"

    def __init__(self, tables: TableRouting, leaf_layers: Array) -> None:
        shape = (tables.fabric.switch_count,)
        layers = whole_numbers(leaf_layers, "leaf_layers", shape, np.uint8, UNCOVERED)
        vars(self).update(vars(tables), leaf_layers=layers)

    @property
    def lanes(self) -> int:
        """How many lanes the ports need. A layer needs its lane even if it is only there for a
        failure."""
        return self.lane_rule.lane_count

    def on_lanes(self, lanes: int) -> "FrootsRouting":
        return FrootsRouting(super().on_lanes(lanes), self.leaf_layers)

    @property
    def uncovered(self) -> list[str]:
        """The names of the switches that are a leaf in no layer, so that their failure has no
        fallback."""
        return [self.fabric.switch_names[n] for n in np.flatnonzero(self.leaf_layers == UNCOVERED)]

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"leaf_layers": self.leaf_layers}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "FrootsRouting":
        """Make the routing again from what `stored` returned."""
        return cls(super().restored(stored), stored["leaf_layers"])

    def fallback(self, failed_switch: int) -> TableRouting | None:
        """Return the routes of the layer in which the failed switch is a leaf, all on that layer's
        lane, or None if it has no such layer."""
        layer = int(self.leaf_layers[failed_switch])
        rule = self.lane_rule
        if layer == UNCOVERED:
            return None
        lane = first_of_block(layer, layer_count(self.leaf_layers), self.lanes)
        rule = rule._replace(turn_lanes=np.full_like(rule.turn_lanes, lane))
        return TableRouting(self.fabric, layer_ports(self.fabric, self.leaf_layers == layer), rule)


def froots(fabric: Fabric, leaf_layers: Array | None = None) -> FrootsRouting:
    """Route a fabric by FRoots. `leaf_layers` is the layer in which each switch is a leaf, by
    default chosen first-fit.

    Until a failure, the hosts are dealt over the layers as destinations.
    """
    if leaf_layers is None:  # the switches with the most links choose first
        order = np.argsort(-np.diff(fabric.channels.first), kind="stable")
        leaf_layers = first_fit_leaves(fabric.channels, order)
    count = layer_count(leaf_layers)
    hosts = np.arange(fabric.host_count)
    if count > MAX_LANES:
        raise InputError(f"FRoots needs more than {MAX_LANES} lanes here. Use another routing.")
    ports = np.empty((fabric.host_count, fabric.switch_count), np.uint8)
    for layer in range(count):
        ports[layer::count] = layer_ports(fabric, leaf_layers == layer)[layer::count]
    rule = layered(fabric, hosts % count, np.tile(np.arange(count), (count, 1)))
    return FrootsRouting(TableRouting(fabric, ports, rule), leaf_layers)


def layer_count(leaf_layers: Array) -> int:
    """Return how many layers an assignment of leaves uses."""
    return 1 + int(leaf_layers[leaf_layers != UNCOVERED].max(initial=0))


def layer_ports(fabric: Fabric, is_leaf: Array) -> Array:
    """Return the up*/down* table of one layer, in which no route passes through the switches of the
    mask `is_leaf`."""
    inner = np.flatnonzero(~is_leaf)
    root = fabric.distances[inner].sum(axis=1).argmin()
    hops = csgraph.dijkstra(fabric.adjacency[inner][:, inner], unweighted=True, indices=root)
    top_down = np.concatenate([inner[np.argsort(hops, kind="stable")], np.flatnonzero(is_leaf)])
    return updown(fabric, top_down).ports


@kernel
def first_fit_leaves(channels: Channels, order: Array) -> Array:
    """Make each switch of `order` a leaf of the first layer that can do without it. Return each
    switch's layer, or UNCOVERED.

    Part of a valid set of leaves is valid too, so some order gives the fewest layers.
    """
    layers = np.full(len(order), UNCOVERED, np.uint8)
    used = 0
    reached, stack = np.empty(len(order), np.bool_), np.empty(len(order), np.int64)
    for switch in order:
        for layer in range(min(used + 1, UNCOVERED)):
            layers[switch] = layer
            if _can_be_leaf(channels, layers, switch, reached, stack):
                used = max(used, layer + 1)
                break
            layers[switch] = UNCOVERED
    return layers


@inlined
def _can_be_leaf(
    channels: Channels, layers: Array, leaf: int, reached: Array, stack: Array
) -> bool:
    """Tell whether a switch can be a leaf of the layer that `layers` gives it: no neighbour is a
    leaf there, and the fabric stays connected without that layer's leaves."""
    if channels.first[leaf] == channels.first[leaf + 1]:
        return False
    for channel in range(channels.first[leaf], channels.first[leaf + 1]):
        if layers[channels.target[channel]] == layers[leaf]:
            return False
    missing = -1
    for switch in range(len(layers)):
        reached[switch] = layers[switch] == layers[leaf]
        if not reached[switch]:
            missing += 1
    stack[0] = channels.target[channels.first[leaf]]
    depth = 1
    reached[stack[0]] = True
    while depth:
        depth -= 1
        switch = stack[depth]
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            if not reached[channels.target[channel]]:
                reached[channels.target[channel]] = True
                stack[depth] = channels.target[channel]
                depth = depth + 1
                missing = missing - 1
    return missing == 0
