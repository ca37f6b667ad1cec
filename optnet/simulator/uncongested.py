"""A trace's time if no two hosts' messages ever met: only each sender's own link holds them up."""

from heapq import heapify, heappop, heappush

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, record, wide
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.link_model import quickest_trips
from optnet.traffic.model import NO_PROCESSOR, Trace, with_connections

# An adapter gives each of its busy connections an equal share of its link.
_ADAPTER = record(
    busy_connections="i8",
    served="f8",  # the cycles of the link that a connection would have had, if it were always busy
    updated="f8",  # the cycle up to which that is counted
    next_end="f8",  # the cycle at which a message will next have left, if no other one starts
)


def idle_latencies(trace: Trace, fabric: Fabric, router: Forwarding) -> Array:
    """Return, for each message, the cycles in which a flit reaches its destination by the quickest
    way through an idle network."""
    router_delay = router.settings.router_delay
    trips = quickest_trips(fabric, router.links_on(fabric), router_delay)
    between_switches = trips[
        fabric.host_switch[trace.source], fabric.host_switch[trace.destination]
    ]
    return 2 + router_delay + between_switches.astype(np.int64)  # A host's link takes one cycle.


def uncongested_times(trace: Trace, fabric: Fabric, router: Forwarding) -> Array:
    """Estimate each job's time in cycles if messages never met in the network, and only shared
    their senders' links."""
    packet_flits = router.settings.packet_flits
    flits = -(-trace.flits.clip(0) // packet_flits) * packet_flits
    slowness = (fabric.usual_host_rate / fabric.host_rates).astype(np.float32)
    holds = flits * slowness[trace.source].astype(float)
    latency = idle_latencies(trace, fabric, router).astype(np.float32)
    return _play_trace(with_connections(trace), holds, latency, fabric.host_count)


def times_without_network(trace: Trace, fabric: Fabric) -> Array:
    """Return each job's time in cycles, if whatever leaves a node arrived at once."""
    count = len(trace.source)
    no_latency = np.zeros(count, np.float32)
    return _play_trace(with_connections(trace), np.zeros(count), no_latency, fabric.host_count)


@kernel
def _play_trace(trace: Trace, holds: Array, latency: Array, hosts: int) -> Array:
    """Play a trace without a network, and return the cycle at which each job ends.

    Each message needs its sender's link for its cycles in `holds`, and arrives its `latency` after
    it has left. The agenda holds the entries that may start. It also holds the hosts from which a
    message will have left, as numbers below 0.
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
    adapters = np.zeros(hosts, _ADAPTER)
    # A message has left when its adapter's `served` reaches the mark that it gets at its start.
    marks = [agenda[:0] for _ in range(hosts)]
    last_mark = np.zeros(trace.connection.max() + 1)
    unsent = np.zeros(len(last_mark), np.int32)
    inner_link_free = np.zeros(hosts)
    ends = np.zeros(len(trace.jobs))
    processors = np.zeros(trace.processor.max() + 2 if len(trace.processor) else 1)
    while len(agenda):
        now, entry = heappop(agenda)
        end = now
        if entry < 0 or trace.flits[entry] > 0:
            is_start = entry >= 0
            source = wide(trace.source[entry]) if is_start else -1 - entry
            adapter = adapters[source]
            if not is_start and (now != adapter.next_end or not adapter.busy_connections):
                continue  # A message that started since then has changed this time.
            adapter.served += (now - adapter.updated) / max(1, adapter.busy_connections)
            adapter.updated = now
            if is_start:
                connection = trace.connection[entry]
                adapter.busy_connections += unsent[connection] == 0
                unsent[connection] += 1
                last_mark[connection] = max(last_mark[connection], adapter.served) + holds[entry]
                heappush(marks[source], (last_mark[connection], entry))
            else:
                _, entry = heappop(marks[source])
                unsent[trace.connection[entry]] -= 1
                adapter.busy_connections -= unsent[trace.connection[entry]] == 0
            if adapter.busy_connections:
                left = max(0.0, marks[source][0][0] - adapter.served)
                adapter.next_end = now + left * adapter.busy_connections
                heappush(agenda, (adapter.next_end, -1 - source))
            if is_start:
                continue
            end = now + latency[entry]
        elif trace.flits[entry] < 0:
            end = max(now, inner_link_free[trace.source[entry]]) - trace.flits[entry]
            inner_link_free[trace.source[entry]] = end
        elif trace.processor[entry] != NO_PROCESSOR:
            end = max(now, processors[trace.processor[entry]])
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
