"""How much a routing slows flows that run at once.

A link is as slow as its flows over its rate, and a flow as slow as its slowest link. A striped flow
is split evenly over its paths, and is as slow as its slowest part. The bandwidth
is the effective bisection bandwidth of ORCS (Schneider, Hoefler and Lumsdaine, 2009).
"""

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.traffic.phases import Phases

FLOWS_PER_BLOCK = 2**16  # The hops of a larger phase are listed in blocks, to save memory.


def slowdown(routing: TableRouting, phases: Phases) -> float:
    """Return a job's time on this routing over its time if only the hosts' own links limited it.
    Several jobs are averaged by their size."""
    if not len(phases.source):
        return 1.0
    return float(np.average(job_slowdowns(routing, phases), weights=phases.job_sizes))


def job_slowdowns(routing: TableRouting, phases: Phases) -> Array:
    """Return the slowdown of each job. One whose traffic all stays inside nodes has 1."""
    actual, ideal, _ = _times(routing, phases)
    return np.divide(actual, ideal, np.ones(len(ideal)), where=ideal > 0)


def bandwidth(routing: TableRouting, phases: Phases) -> float:
    """Return the mean share that a flow gets of the rate that its hosts' own links allow it."""
    return float(_times(routing, phases)[2] / len(phases.source))


def paths_taken(path_ports: Array, phases: Phases) -> Array:
    """Return the tables that the traffic uses: those of all paths if it is striped, and else the
    first alone."""
    return path_ports if phases.is_striped else path_ports[:1]


def _times(routing: TableRouting, phases: Phases) -> tuple[Array, Array, float]:
    """Return each job's time, each job's ideal time, and the sum over all flows of the share of
    their rate that they get."""
    routing.require_complete()
    fabric = routing.fabric
    ports = paths_taken(routing.path_ports, phases)
    rates = fabric.channel_rates * len(ports), fabric.host_rates
    return _run_phases(fabric.channels, fabric.host_switch, ports, *rates, phases)


@kernel
def _run_phases(
    channels: Channels,
    host_switch: Array,
    ports: Array,
    rates: Array,
    host_rates: Array,
    phases: Phases,
) -> tuple[Array, Array, float]:
    """Count the flows on each link, a phase at a time. Return each job's total time and ideal time,
    and the sum of the flows' shares of their rates."""
    jobs = len(phases.job_sizes)
    actual, ideal = np.zeros(jobs), np.zeros(jobs)
    slowest, slowest_alone = np.zeros(jobs), np.zeros(jobs)
    busy = np.zeros(len(rates))
    sending = np.zeros(len(host_switch))
    taking = np.zeros(len(host_switch))
    shares = 0.0
    hops = np.empty((0, 2), np.int32)
    count = 0
    for phase in range(len(phases.first) - 1):
        start = phases.first[phase]
        end = phases.first[phase + 1]
        for counts in (slowest, slowest_alone, busy, sending, taking):
            counts.fill(0)
        for first in range(start, end, FLOWS_PER_BLOCK):
            last = min(end, first + FLOWS_PER_BLOCK)
            sources, targets = phases.source[first:last], phases.destination[first:last]
            hops, count = _list_hops(channels, host_switch, ports, sources, targets, hops)
            for index in range(count):
                busy[hops[index, 1]] += phases.senders[first + hops[index, 0]]
        for flow in range(start, end):
            source, target = phases.source[flow], phases.destination[flow]
            sending[source] += 1 / host_rates[source]
            taking[target] += phases.senders[flow] / host_rates[target]
        for first in range(start, end, FLOWS_PER_BLOCK):
            last = min(end, first + FLOWS_PER_BLOCK)
            sources, targets = phases.source[first:last], phases.destination[first:last]
            if end - start > FLOWS_PER_BLOCK:  # Otherwise `hops` still holds these flows.
                hops, count = _list_hops(channels, host_switch, ports, sources, targets, hops)
            times = np.zeros(len(sources))
            for index in range(count):
                flow, channel = hops[index, 0], hops[index, 1]
                times[flow] = max(times[flow], busy[channel] / rates[channel])
            for flow, job in enumerate(phases.job[first:last]):
                alone = max(sending[sources[flow]], taking[targets[flow]])
                time = max(alone, times[flow])
                slowest[job] = max(slowest[job], time)
                slowest_alone[job] = max(slowest_alone[job], alone)
                shares += alone / time
        for job in range(len(actual)):
            actual[job] += slowest[job]
            ideal[job] += slowest_alone[job]
    return actual, ideal, shares


def flows_on_channels(fabric: Fabric, ports: Array, phases: Phases, counted: Array) -> Array:
    """Count, for each [phase, channel], the flows of the mask `counted` that cross it. A flow
    counts once on each path of `ports`. All routes must arrive."""
    tables = ports.reshape(-1, *ports.shape[-2:])
    return _count_flows(fabric.channels, fabric.host_switch, tables, phases, counted)


@kernel
def _count_flows(
    channels: Channels, host_switch: Array, ports: Array, phases: Phases, counted: Array
) -> Array:
    """Count the flows on each [phase, channel], as the compiled part of `flows_on_channels`."""
    flows = np.zeros((len(phases.first) - 1, len(channels.source)), np.int64)
    hops = np.empty((0, 2), np.int32)
    for phase in range(len(flows)):
        start = phases.first[phase]
        end = phases.first[phase + 1]
        sources, targets = phases.source[start:end], phases.destination[start:end]
        hops, count = _list_hops(channels, host_switch, ports, sources, targets, hops)
        for index in range(count):
            flow = start + hops[index, 0]
            flows[phase, hops[index, 1]] += counted[flow] * phases.senders[flow]
    return flows


@kernel
def _list_hops(
    channels: Channels,
    host_switch: Array,
    ports: Array,
    sources: Array,
    targets: Array,
    hops: Array,
) -> tuple[Array, int]:
    """Follow each flow on every path, and list its hops as rows (flow, channel). Return the array
    `hops`, which is replaced if it is too small, and the number of rows.

    All flows go one hop at a time, so that their reads of a large table overlap.
    """
    switches, under_way = np.empty(len(sources), np.int32), np.empty(len(sources), np.int32)
    count = 0
    left = 0
    leaves_by = np.empty(len(sources), np.uint8)
    for table in ports:
        for flow in range(len(sources)):
            switches[flow] = host_switch[sources[flow]]
            under_way[left] = flow
            left += 1 if switches[flow] != host_switch[targets[flow]] else 0
        while left:
            if count + left > len(hops):
                full = hops
                hops = np.empty((2 * (count + left), 2), np.int32)
                for index in range(count):
                    hops[index, 0], hops[index, 1] = full[index, 0], full[index, 1]
            for index in range(left):
                leaves_by[index] = table[targets[under_way[index]], switches[under_way[index]]]
            moving = left
            left = 0
            for index in range(moving):
                flow = under_way[index]
                channel = channels.at[switches[flow], leaves_by[index]]
                hops[count + index, 0], hops[count + index, 1] = flow, channel
                switches[flow] = channels.target[channel]
                under_way[left] = flow
                left += 1 if switches[flow] != host_switch[targets[flow]] else 0
            count += moving
    return hops, count
