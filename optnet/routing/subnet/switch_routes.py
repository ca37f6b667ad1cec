"""Routes to and from the switches' own ports, and a multicast tree, within one set of turns."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.deadlock.acyclic import Layers
from optnet.routing.deadlock.turns import (
    add_turns,
    all_turns,
    keep_to_turns,
    layer_with,
    updown_turns,
)
from optnet.routing.engines.updown import breadth_first, updown_order
from optnet.routing.paths import subnet_table
from optnet.routing.subnet.multicast import fitting_tree, ports_along, tree_roots
from optnet.routing.tables import NO_ROUTE, LaneRule, delivering


class Fitted(NamedTuple):
    ports: Array  # [end, switch]
    tree: Array | None


def first_hosts(fabric: Fabric) -> Array:
    """[end] -> the host that it is routed like: itself, or its first. -1 if a switch has none."""
    first = np.where(np.diff(fabric.first_host) > 0, fabric.first_host[:-1], -1)
    return np.concatenate([np.arange(fabric.host_count), first])


def ports_to_ends(fabric: Fabric, path_ports: Array) -> Array:
    """A switch is reached the way its first host is. One without hosts has no route yet."""
    like = first_hosts(fabric)[fabric.host_count :]
    to_switches = np.where(like[:, None] < 0, np.uint8(NO_ROUTE), path_ports[0, like])
    return delivering(fabric, subnet_table(path_ports, to_switches))


def rule_for_ends(fabric: Fabric, rule: LaneRule) -> LaneRule:
    """A switch has the levels of its first host, so that it adds no dependency."""
    like = np.maximum(first_hosts(fabric), 0)
    return rule._replace(source_class=rule.source_class[like], target_class=rule.target_class[like])


def layer_of_turns(fabric: Fabric, root: int, *wishes: Array) -> Layers:
    """The turns of these masks, first to last, as far as they close no cycle."""
    layer = layer_with(fabric, updown_order(fabric, breadth_first(fabric, root)))
    add_turns(fabric, layer, *map(np.flatnonzero, wishes))
    return layer


def with_turns_near(fabric: Fabric, layer: Layers, root: int) -> Array:
    """The layer's turns, with those of up*/down* that fit, and all that climb its order."""
    top_down = breadth_first(fabric, root)
    held, wanted = all_turns(fabric.channels)
    extra = np.flatnonzero(updown_turns(fabric, top_down))
    depth = np.argsort(top_down)[fabric.channels.target[held[extra]]]
    add_turns(fabric, layer, extra[np.argsort(depth, kind="stable")])
    return layer.position[0, held] < layer.position[0, wanted]


def within_turns(fabric: Fabric, ports: Array, permitted: Array, tree: Array | None) -> Array:
    """Repair a table [end, switch]. A switch that this does not reach is reached along the tree."""
    ports = keep_to_turns(fabric, ports, permitted)
    to_switches = ports[fabric.host_count : len(fabric.end_switch)]
    if tree is not None and (gaps := (to_switches == NO_ROUTE).any(axis=1)).any():
        to_switches[gaps] = ports_along(fabric, tree)[gaps]
    return ports


def fit_switches(fabric: Fabric, ports: Array, used: Array) -> Fitted | None:
    """Complete a table [end, switch] whose routes between hosts take the acyclic turns `used`.

    Those routes stay as they are. The tree is None if only the switches fit.
    """
    all_have_hosts = len(fabric.edge_switches) == fabric.switch_count
    for with_tree in (True, False):
        for root in tree_roots(fabric):
            layer = layer_of_turns(fabric, root, used)
            tree = fitting_tree(fabric, layer, root) if with_tree else None
            if with_tree and tree is None:
                continue
            if all_have_hosts:
                return Fitted(ports, tree)
            whole = within_turns(fabric, ports, with_turns_near(fabric, layer, root), tree)
            if not (whole == NO_ROUTE).any():
                return Fitted(whole, tree)
    return None
