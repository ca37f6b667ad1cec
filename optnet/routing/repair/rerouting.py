"""Carry a design over a failure: repair the broken routes, and leave the others as they are."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.relayering import relayered
from optnet.routing.trees import senders_by_entry


def rerouted(old: TableRouting, fabric: Fabric) -> TableRouting:
    """The routing for `fabric`, which lacks some of its links.

    Repaired routes keep their lanes if that is safe, and otherwise take further ones. Those of
    several paths always keep them.
    """
    ports, broken = repair_routes(fabric, old.path_ports)
    if not (kept := TableRouting(fabric, ports, old.lane_rule, old.outer_lanes)).cycle:
        return kept
    if old.paths > 1:  # a pair's paths share its lane, so no further lane helps
        return kept
    moved = broken[0][:, fabric.host_switch]
    return TableRouting(fabric, ports[0], relayered(fabric, ports[0], old.lane_rule, moved))


def repaired_on(old: TableRouting, remains: Fabric, switches: Array) -> TableRouting:
    """On those switches of `remains`, which lacks some links. It keeps its lanes, safe or not."""
    rule, hosts = old.lane_rule, switches[remains.host_switch]
    fabric, entries = remains if switches.all() else remains.part(switches), np.ix_(hosts, switches)
    rule = rule._replace(
        source_class=rule.source_class[hosts],
        target_class=rule.target_class[hosts],
        port_kind=rule.port_kind[switches],
        hop_lanes=rule.hop_lanes[entries] if rule.hop_lanes.size else rule.hop_lanes,
    )
    ports = old.path_ports[:, hosts][..., switches]
    taken = fabric.channels.at[np.arange(fabric.switch_count), ports]
    is_used = (senders_by_entry(fabric, ports) > 0) & (taken >= 0)
    uses = np.bincount(taken[is_used], minlength=len(fabric.channels.source))
    ports, _ = repair_routes(fabric, ports, uses)
    return TableRouting(fabric, ports, rule, old.outer_lanes)
