"""A trace's time if no two hosts' messages ever met: only each sender's own link holds them up."""

from heapq import heapify, heappop, heappush

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, wide
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.traffic.model import NO_PROCESSOR, Trace


def uncongested_times(trace: Trace, fabric: Fabric, router: Forwarding) -> Array:
    """Estimate each job's time in cycles if messages never met in the network, and only queued at
    their senders' links."""
    settings = router.settings
    delays = router.links_on(fabric).delays
    links = fabric.distances[
        fabric.host_switch[trace.source], fabric.host_switch[trace.destination]
    ]
    link_delay = delays.mean() if len(delays) else 0
    latency = 2 + settings.router_delay + links * np.float32(settings.router_delay + link_delay)
    flits = -(-trace.flits.clip(0) // settings.packet_flits) * settings.packet_flits
    slowness = (fabric.usual_host_rate / fabric.host_rates).astype(np.float32)
    holds = flits * slowness[trace.source].astype(float)
    return _play_trace(trace, holds, latency.astype(np.float32), fabric.host_count)


def times_without_network(trace: Trace, fabric: Fabric) -> Array:
    """Return each job's time in cycles, if whatever leaves a node arrived at once."""
    count = len(trace.source)
    return _play_trace(trace, np.zeros(count), np.zeros(count, np.float32), fabric.host_count)


@kernel
def _play_trace(trace: Trace, holds: Array, latency: Array, hosts: int) -> Array:
    """Play a trace without a network, and return the cycle at which each job ends.

    Each message occupies its sender's link for its cycles in `holds`, and arrives its `latency`
    later.
    """
    blockers = np.zeros(len(holds), np.int32)
    ready = np.zeros(len(holds))
    for successor in trace.successors:
        blockers[successor] += 1
    agenda = [
        (float(max(trace.earliest[entry], trace.delay[entry])), wide(entry))
        for entry in np.flatnonzero(blockers == 0)
    ]
    heapify(agenda)
    adapter_free = np.zeros(hosts)
    inner_link_free = np.zeros(hosts)
    ends = np.zeros(len(trace.jobs))
    processors = np.zeros(trace.processor.max() + 2 if len(trace.processor) else 1)
    while len(agenda):
        end, entry = heappop(agenda)
        source, flits = trace.source[entry], trace.flits[entry]
        if flits < 0:
            end = max(end, inner_link_free[source]) - flits
            inner_link_free[source] = end
        elif flits > 0:
            adapter_free[source] = max(end, adapter_free[source]) + holds[entry]
            end = adapter_free[source] + latency[entry]
        elif trace.processor[entry] != NO_PROCESSOR:
            end = max(end, processors[trace.processor[entry]])
            processors[trace.processor[entry]] = end + trace.work[entry]
        job = trace.job[entry] if len(trace.job) else 0
        ends[job] = max(ends[job], end)
        first = trace.first_successor[entry]
        last = trace.first_successor[entry + 1]
        for later in trace.successors[first:last]:
            blockers[later] -= 1
            ready[later] = max(ready[later], end)
            if blockers[later] == 0:
                start = max(float(trace.earliest[later]), ready[later] + trace.delay[later])
                heappush(agenda, (start, wide(later)))
    return ends
