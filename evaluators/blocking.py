"""Cheap figures of a routing that go with its simulated throughput, for a model to learn from."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import LaneRule, hop_lane, level_of

POWERS = (2, 4, 8)


class _Flows(NamedTuple):
    """An input is a channel, or the hosts of a switch taken together."""

    by_output: Array  # [input, lane, port asked for]
    targets: Array  # [input, lane] -> how many destinations it carries, and the last of them
    port_loads: Array  # [switch, port]
    slowness: Array  # [input, lane] -> its flows, each times the highest load on its route
    worst: Array  # [input, lane] -> the highest of those loads
    pace: Array  # the flows, each over the mean and the highest of that in its slowest buffer


def blocking_figures(design: TableRouting, demand: Array, has_voq: bool) -> Array:
    """For each kind of link, how much packets block each other and how evenly lanes are used;
    then how hot the hottest links are, and how far slow flows hold up the others.

    With output queues, only a jam that spreads along a lane blocks a packet.
    `demand` is [destination, source switch], and every route must arrive.
    """
    fabric, rule = design.fabric, design.lane_rule
    channels, width = fabric.channels, fabric.highest_port + 1
    buffers = len(channels.source) + fabric.switch_count, rule.lane_count
    flows = _Flows(
        np.zeros((*buffers, width)),
        np.full((*buffers, 2), [0, -1]),
        np.zeros((fabric.switch_count, width)),
        np.zeros(buffers),
        np.zeros(buffers),
        np.zeros(2),
    )
    per_host = demand.sum() / fabric.host_count or 1
    routes = channels, fabric.first_host, design.ports, rule, demand / np.float64(per_host)
    _add_flows(*routes, flows, 0)
    flows.port_loads[channels.source, channels.port] /= fabric.channel_rates
    _add_flows(*routes, flows, 1)
    by_lane = flows.by_output.sum(axis=2)
    flows.slowness[:] /= np.maximum(by_lane, 1e-12)
    _add_flows(*routes, flows, 2)

    busy = flows.port_loads[np.append(channels.target, np.arange(fabric.switch_count))][:, None]
    shares = flows.by_output / np.maximum(by_lane, 1e-12)[:, :, None]
    blocked = (by_lane * (shares * (1 - shares) * busy).sum(axis=2)).sum(axis=1)
    if has_voq:
        targets = flows.targets[:, :, 0]
        blocked = (by_lane * targets).sum(axis=1) / fabric.host_count
    crowded = (by_lane**2).sum(axis=1) / np.maximum(by_lane.sum(axis=1), 1e-12)
    kind = np.append(fabric.is_global | fabric.is_internal, np.full(fabric.switch_count, 2))
    by_kind = [np.bincount(kind, figure, 3) / fabric.host_count for figure in (blocked, crowded)]
    loads = flows.port_loads[channels.source, channels.port]
    heat = [np.mean(loads**power) ** (1 / power) if len(loads) else 0 for power in (1, *POWERS)]
    return np.concatenate([*by_kind, heat, flows.pace / fabric.host_count])


@kernel
def _add_flows(
    channels: Channels,
    first_host: Array,
    table: Array,
    rule: LaneRule,
    demand: Array,
    flows: _Flows,
    sweep: int,
) -> None:
    """One host of each switch stands for all, in turn."""
    hops = np.empty((table.shape[1] + 1, 4), np.int64)
    for target in range(len(table)):
        for home in range(table.shape[1]):
            flow, hosts = demand[target, home], first_host[home + 1] - first_host[home]
            if flow and hosts:
                level = level_of(rule, first_host[home] + target % hosts, target)
                count = _route(channels, table[target], rule, target, home, level, hops)
                _add_route(hops[:count], target, flow, flows, sweep)


@inlined
def _route(
    channels: Channels,
    ports: Array,
    rule: LaneRule,
    target: int,
    home: int,
    level: int,
    hops: Array,
) -> int:
    """Rows of input, lane, switch and port. Return how many."""
    source, lane, switch = len(channels.source) + home, max(0, wide(rule.entry_lanes[level])), home
    count = kind_in = 0
    while source >= 0:
        port = wide(ports[switch])
        hops[count, 0], hops[count, 1], hops[count, 2], hops[count, 3] = source, lane, switch, port
        count += 1
        lane = wide(rule.turn_lanes[level, kind_in, rule.port_kind[switch, port]])
        lane += hop_lane(rule, target, switch)
        source = wide(channels.at[switch, port])
        if source >= 0:
            switch = wide(channels.target[source])
            kind_in = wide(rule.port_kind[switch, channels.port[channels.reverse[source]]])
    return count


@inlined
def _add_route(hops: Array, target: int, flow: float, flows: _Flows, sweep: int) -> None:
    hottest = slowest = worst = 0.0
    for hop in range(len(hops)):
        source, lane, switch, port = hops[hop, 0], hops[hop, 1], hops[hop, 2], hops[hop, 3]
        if sweep == 0:
            flows.by_output[source, lane, port] += flow
            flows.port_loads[switch, port] += flow
            flows.targets[source, lane, 0] += flows.targets[source, lane, 1] != target
            flows.targets[source, lane, 1] = target
        hottest = max(hottest, flows.port_loads[switch, port])
        if hop:
            slowest = max(slowest, flows.slowness[source, lane])
            worst = max(worst, flows.worst[source, lane])
    if sweep == 1:
        for hop in range(len(hops)):
            flows.slowness[hops[hop, 0], hops[hop, 1]] += flow * hottest
            flows.worst[hops[hop, 0], hops[hop, 1]] = max(
                flows.worst[hops[hop, 0], hops[hop, 1]], hottest
            )
    if sweep == 2:
        flows.pace[0] += flow / max(1.0, hottest, slowest)
        flows.pace[1] += flow / max(1.0, hottest, worst)
