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
_CONNECTION = record(
    unsent="i8",  # its messages that have started, and have not left
    last_mark="f8",  # that of the last of those
    last_start="f8",  # the cycle at which its latest handshake ends
)
_READY, _STARTS, _LEAVES = range(3)  # what the agenda says of an entry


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
    it has left.
    """
    blockers = np.zeros(len(holds), np.int32)
    ready = np.zeros(len(holds))
    for successor in trace.successors:
        blockers[successor] += 1
    agenda = [
        (float(max(trace.earliest[entry], trace.delay[entry])), wide(entry), _READY)
        for entry in np.flatnonzero(blockers == 0)
    ]
    heapify(agenda)
    adapters = np.zeros(hosts, _ADAPTER)
    connections = np.zeros(trace.connection.max() + 1, _CONNECTION)
    # A message has left when its adapter's `served` reaches the mark that it gets at its start.
    marks = [[(0.0, 0) for _ in range(0)] for _ in range(hosts)]
    inner_link_free = np.zeros(hosts)
    ends = np.zeros(len(trace.jobs))
    processors = np.zeros(trace.processor.max() + 2 if len(trace.processor) else 1)
    while len(agenda):
        now, entry, event = heappop(agenda)
        source, flits, end = trace.source[entry], trace.flits[entry], now
        if flits > 0:
            adapter, connection = adapters[source], connections[trace.connection[entry]]
            under_way = marks[source]
            if event == _READY and len(trace.handshake):
                connection.last_start = max(connection.last_start, now + trace.handshake[entry])
                heappush(agenda, (connection.last_start, entry, _STARTS))
                continue
            is_next = len(under_way) > 0 and under_way[0][1] == entry and now == adapter.next_end
            if event == _LEAVES and not is_next:
                continue  # A message that started since then has put this off.
            adapter.served += (now - adapter.updated) / max(1, adapter.busy_connections)
            adapter.updated = now
            if event == _LEAVES:
                heappop(under_way)
                connection.unsent -= 1
                adapter.busy_connections -= connection.unsent == 0
            else:
                adapter.busy_connections += connection.unsent == 0
                connection.unsent += 1
                connection.last_mark = max(connection.last_mark, adapter.served) + holds[entry]
                heappush(under_way, (connection.last_mark, entry))
            if len(under_way):
                mark, leaves = under_way[0]
                adapter.next_end = now + max(0.0, mark - adapter.served) * adapter.busy_connections
                heappush(agenda, (adapter.next_end, leaves, _LEAVES))
            if event != _LEAVES:
                continue
            end = now + latency[entry]
        elif flits < 0:
            end = max(now, inner_link_free[source]) - flits
            inner_link_free[source] = end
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
                heappush(agenda, (start, wide(later), _READY))
    return ends
