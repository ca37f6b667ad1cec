"""Minimal dragonfly routing: a local link, the global link, a local link."""

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.fabric import Dragonfly, Fabric
from optnet.routing.tables import ANY_LANE, Routing, lane_rule, uniform_ports

HOST, LOCAL, GLOBAL = range(3)


def minimal(fabric: Fabric) -> Routing:
    """Lane 0 before the global link, and lane 1 from it on (Kim, Dally, Scott and Abts, 2008)."""
    ports, channels = minimal_table(fabric), fabric.channels
    port_kind = uniform_ports(fabric)
    port_kind[channels.source, channels.port] = np.where(fabric.is_global, GLOBAL, LOCAL)
    turn_lanes = np.zeros((1, 3, 3))
    turn_lanes[0, GLOBAL, :] = turn_lanes[0, :, GLOBAL] = 1
    one_class, one_level = np.zeros(fabric.host_count), np.zeros((1, 1))
    rule = lane_rule(one_class, one_level, port_kind, turn_lanes, np.array([ANY_LANE]))
    return Routing(ports, rule)


def minimal_table(fabric: Fabric) -> Array:
    if not isinstance(fabric.layout, Dragonfly):
        raise InputError("min needs a dragonfly: spec. Use lash or updown for this fabric.")
    size, channels, remote = fabric.layout.group_size, fabric.channels, fabric.is_global
    switches = np.arange(fabric.switch_count)
    group, groups = switches // size, fabric.switch_count // size
    if len(channels.source) < len(switches) * (size - 1) + groups * (groups - 1):
        raise InputError("min cannot go round failed links. Use lash or updown.")
    port_to = np.zeros((len(switches),) * 2, np.uint8)  # [to, from]
    port_to[channels.target, channels.source] = channels.port
    exit_to = np.zeros((groups, groups), np.int64)  # [to, from] -> the global channel
    exit_to[group[channels.target[remote]], group[channels.source[remote]]] = np.flatnonzero(remote)
    exits = exit_to[:, group]
    owner = channels.source[exits]
    to_group = np.where(owner == switches, channels.port[exits], port_to[owner, switches])
    to_switch = np.where(group[:, None] == group, port_to, to_group.astype(np.uint8)[group])
    ports = to_switch[fabric.host_switch]
    ports[np.arange(fabric.host_count), fabric.host_switch] = fabric.host_port
    return ports
