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
from optnet.routing.subnet.multicast import fitting_tree, ports_along, shortest_tree, tree_roots
from optnet.routing.tables import NO_ROUTE, LaneRule, delivering


class SwitchRoutes(NamedTuple):
    """A table that also reaches the switches, and a multicast tree that fits beside it."""

    ports: Array  # [end, switch]
    tree: Array | None  # None if no tree fits beside the routes


def model_hosts(fabric: Fabric) -> Array:
    """For each end, the host that it is routed like: a host itself, or a switch's first host.

    A switch without hosts has -1.
    """
    first = np.where(np.diff(fabric.first_host) > 0, fabric.first_host[:-1], -1)
    return np.concatenate([np.arange(fabric.host_count), first])


def ports_to_ends(fabric: Fabric, path_ports: Array) -> Array:
    """Extend the tables between hosts to a subnet's table, with rows for the switches.

    A switch is reached the way its first host is. One without hosts has no route yet.
    """
    like = model_hosts(fabric)[fabric.host_count :]
    to_switches = np.where(like[:, None] < 0, np.uint8(NO_ROUTE), path_ports[0, like])
    return delivering(fabric, subnet_table(path_ports, to_switches))


def rule_for_ends(fabric: Fabric, rule: LaneRule) -> LaneRule:
    """Extend a lane rule to the switches, each with the SLs of its first host.

    That way a switch adds no dependency.
    """
    like = np.maximum(model_hosts(fabric), 0)
    return rule._replace(source_class=rule.source_class[like], target_class=rule.target_class[like])


def layer_of_turns(fabric: Fabric, root: int, *wishes: Array) -> Layers:
    """Make a layer with the turns of the masks `wishes`, first to last, unless they close a cycle.

    Its channels start in the order of up*/down* from `root`.
    """
    layer = layer_with(fabric, updown_order(fabric, breadth_first(fabric, root)))
    add_turns(fabric, layer, *map(np.flatnonzero, wishes))
    return layer


def with_turns_near(fabric: Fabric, layer: Layers, root: int) -> Array:
    """Add to a layer the turns of up*/down* that fit, and return all turns that climb its order."""
    top_down = breadth_first(fabric, root)
    held, wanted = all_turns(fabric.channels)
    extra = np.flatnonzero(updown_turns(fabric, top_down))
    depth = np.argsort(top_down)[fabric.channels.target[held[extra]]]
    add_turns(fabric, layer, extra[np.argsort(depth, kind="stable")])
    return layer.position[0, held] < layer.position[0, wanted]


def within_turns(fabric: Fabric, ports: Array, permitted: Array, tree: Array | None) -> Array:
    """Repair a subnet's table so that it takes only `permitted` turns.

    A switch that cannot be reached so is reached along the tree, if there is one.
    """
    ports = keep_to_turns(fabric, ports, permitted)
    to_switches = ports[fabric.host_count : len(fabric.end_switch)]
    if tree is not None and (gaps := (to_switches == NO_ROUTE).any(axis=1)).any():
        to_switches[gaps] = ports_along(fabric, tree)[gaps]
    return ports


def fit_switches(fabric: Fabric, ports: Array, used: Array) -> SwitchRoutes | None:
    """Add routes to the switches, and a tree, beside host routes that take the acyclic turns
    `used`.

    The routes between hosts stay as they are. The result is None if the switches do not fit, and
    its tree is None if only they do.
    """
    all_have_hosts = len(fabric.edge_switches) == fabric.switch_count
    roots = tree_roots(fabric)
    # A tree that grows along the shortest one often fits where one that grows freely does not.
    shortest = shortest_tree(fabric, roots[0])
    for with_tree, preferred in ((True, None), (True, shortest), (False, None)):
        for root in roots:
            layer = layer_of_turns(fabric, root, used)
            tree = fitting_tree(fabric, layer, root, preferred) if with_tree else None
            if with_tree and tree is None:
                continue
            if all_have_hosts:
                return SwitchRoutes(ports, tree)
            whole = within_turns(fabric, ports, with_turns_near(fabric, layer, root), tree)
            if not (whole == NO_ROUTE).any():
                return SwitchRoutes(whole, tree)
    return None
