"""A trace's time if no two hosts' messages ever met: only each sender's own link holds them up."""

from heapq import heapify, heappop, heappush

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, wide
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.traffic.model import NO_PROCESSOR, Trace


def uncongested_times(trace: Trace, fabric: Fabric, router: Forwarding) -> Array:
    """[job] -> cycles"""
    settings, delays = router.settings, router.links_on(fabric).delays
    links = fabric.distances[
        fabric.host_switch[trace.source], fabric.host_switch[trace.destination]
    ]
    link_delay = delays.mean() if len(delays) else 0
    latency = 2 + settings.router_delay + links * np.float32(settings.router_delay + link_delay)
    flits = -(-trace.flits.clip(0) // settings.packet_flits) * settings.packet_flits
    slowness = (fabric.usual_host_rate / fabric.host_rates).astype(np.float32)
    return _run(
        trace,
        flits * slowness[trace.source].astype(float),
        latency.astype(np.float32),
        fabric.host_count,
    )


def times_without_network(trace: Trace, fabric: Fabric) -> Array:
    """[job] -> cycles, if what leaves a node arrived at once"""
    count = len(trace.source)
    return _run(trace, np.zeros(count), np.zeros(count, np.float32), fabric.host_count)


@kernel
def _run(trace: Trace, holds: Array, latency: Array, hosts: int) -> Array:
    blockers, ready = np.zeros(len(holds), np.int32), np.zeros(len(holds))
    for successor in trace.successors:
        blockers[successor] += 1
    agenda = [
        (float(max(trace.earliest[entry], trace.delay[entry])), wide(entry))
        for entry in np.flatnonzero(blockers == 0)
    ]
    heapify(agenda)
    links, ends = np.zeros((hosts, 2)), np.zeros(len(trace.jobs))
    processors = np.zeros(trace.processor.max() + 2 if len(trace.processor) else 1)
    while len(agenda):
        end, entry = heappop(agenda)
        source, flits = trace.source[entry], trace.flits[entry]
        if flits < 0:
            end = links[source, 1] = max(end, links[source, 1]) - flits
        elif flits > 0:
            links[source, 0] = max(end, links[source, 0]) + holds[entry]
            end = links[source, 0] + latency[entry]
        elif trace.processor[entry] != NO_PROCESSOR:
            end = max(end, processors[trace.processor[entry]])
            processors[trace.processor[entry]] = end + trace.work[entry]
        job = trace.job[entry] if len(trace.job) else 0
        ends[job] = max(ends[job], end)
        for later in trace.successors[
            trace.first_successor[entry] : trace.first_successor[entry + 1]
        ]:
            blockers[later] -= 1
            ready[later] = max(ready[later], end)
            if blockers[later] == 0:
                start = max(float(trace.earliest[later]), ready[later] + trace.delay[later])
                heappush(agenda, (start, wide(later)))
    return ends
