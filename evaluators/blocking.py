"""Cheap features of a routing that predict its simulated throughput, for a model to learn from."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import LaneRule, hop_lane, level_of

POWERS = (2, 4, 8)
# The routes are followed three times, since each pass needs the totals of the one before.
ADD_LOADS, ADD_SLOWNESS, ADD_PACE = range(3)


class _BufferFlows(NamedTuple):
    """Sums of the traffic in each input buffer and at each output port.

    An input is a channel, or the hosts of a switch taken together.
    """

    by_output: Array  # [input, lane, port asked for]
    targets: Array  # [input, lane] -> how many destinations it carries, and the last of them
    port_loads: Array  # [switch, port]
    slowness: Array  # [input, lane] -> its flows, each times the highest load on its route
    worst: Array  # [input, lane] -> the highest of those loads
    # Two sums of all flows. Each is divided by the highest `slowness` on its route, or by `worst`.
    pace: Array


def blocking_figures(design: TableRouting, demand: Array, has_voq: bool) -> Array:
    """Compute the vector of features from which a driver predicts a routing's throughput.

    First come, for each kind of link, how much packets block each other and how evenly lanes are
    used. Then come how hot the hottest links are, and how far slow flows hold up the others.

    With output queues, only a jam that spreads along a lane blocks a packet. `demand` is
    [destination, source switch], and every route must arrive.
    """
    fabric, rule = design.fabric, design.lane_rule
    channels = fabric.channels
    width = fabric.highest_port + 1
    buffers = len(channels.source) + fabric.switch_count, rule.lane_count
    flows = _BufferFlows(
        np.zeros((*buffers, width)),
        np.full((*buffers, 2), [0, -1]),
        np.zeros((fabric.switch_count, width)),
        np.zeros(buffers),
        np.zeros(buffers),
        np.zeros(2),
    )
    per_host = demand.sum() / fabric.host_count or 1
    routes = channels, fabric.first_host, design.ports, rule, demand / np.float64(per_host)
    _add_flows(*routes, flows, ADD_LOADS)
    flows.port_loads[channels.source, channels.port] /= fabric.channel_rates
    _add_flows(*routes, flows, ADD_SLOWNESS)
    by_lane = flows.by_output.sum(axis=2)
    flows.slowness[:] /= np.maximum(by_lane, 1e-12)
    _add_flows(*routes, flows, ADD_PACE)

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
    flows: _BufferFlows,
    sweep: int,
) -> None:
    """Follow the route from each switch to each destination, and add it to `flows` for one pass.

    One host of each switch stands for all, in turn.
    """
    hops = np.empty((table.shape[1] + 1, 4), np.int64)
    for target in range(len(table)):
        for source_switch in range(table.shape[1]):
            flow = demand[target, source_switch]
            hosts = first_host[source_switch + 1] - first_host[source_switch]
            if flow and hosts:
                level = level_of(rule, first_host[source_switch] + target % hosts, target)
                count = _trace_route(
                    channels, table[target], rule, target, source_switch, level, hops
                )
                _add_route(hops[:count], target, flow, flows, sweep)


@inlined
def _trace_route(
    channels: Channels,
    ports: Array,
    rule: LaneRule,
    target: int,
    source_switch: int,
    level: int,
    hops: Array,
) -> int:
    """Fill `hops` with a route's rows of input, lane, switch and port.

    Return how many there are.
    """
    source = len(channels.source) + source_switch
    lane = max(0, wide(rule.entry_lanes[level]))
    switch = source_switch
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
def _add_route(hops: Array, target: int, flow: float, flows: _BufferFlows, sweep: int) -> None:
    """Add one route's `flow` to the sums that the pass `sweep` gathers."""
    hottest = slowest = worst = 0.0
    for hop in range(len(hops)):
        source, lane, switch, port = hops[hop, 0], hops[hop, 1], hops[hop, 2], hops[hop, 3]
        if sweep == ADD_LOADS:
            flows.by_output[source, lane, port] += flow
            flows.port_loads[switch, port] += flow
            if flows.targets[source, lane, 1] != target:
                flows.targets[source, lane, 0] += 1
            flows.targets[source, lane, 1] = target
        hottest = max(hottest, flows.port_loads[switch, port])
        if hop:
            slowest = max(slowest, flows.slowness[source, lane])
            worst = max(worst, flows.worst[source, lane])
    if sweep == ADD_SLOWNESS:
        for hop in range(len(hops)):
            flows.slowness[hops[hop, 0], hops[hop, 1]] += flow * hottest
            flows.worst[hops[hop, 0], hops[hop, 1]] = max(
                flows.worst[hops[hop, 0], hops[hop, 1]], hottest
            )
    if sweep == ADD_PACE:
        flows.pace[0] += flow / max(1.0, hottest, slowest)
        flows.pace[1] += flow / max(1.0, hottest, worst)
