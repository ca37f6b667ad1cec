"""Hosts: they make packets, send them in order, and take delivery.

A source queue has no bound, yet takes no memory: a packet is made only when it reaches the
head, and is dated back to the cycle of its creation.
"""

import math
from collections.abc import Callable
from typing import Any

from optnet.helpers.compiling.kernels import inlined, random_below, random_unit, wide
from optnet.simulator.links import send, wake
from optnet.simulator.messages import finish_packet, take_packet
from optnet.simulator.state import ANY_LANE, NEVER, NONE, SimulationState, Sources
from optnet.simulator.statistics import count_delivery

# (rule, state, packet) -> the lane on which a new packet enters its first switch, or ANY_LANE
EntryLane = Callable[[Any, SimulationState, int], int]
# A paced host makes up for chance within about the time that a link takes for so many packets.
PACING_PACKETS = 128


@inlined
def inject(state: SimulationState, rule: Any, entry_lane: EntryLane, port: int, now: int) -> None:
    """Let the host at `port` send its next packet, if one is ready, its link is free and it has a
    credit. Arrange its next wake-up."""
    network, timing = state.network, state.timing
    source = port - timing.first_host
    host = state.sources.hosts[source]
    adapter = network.ports[port]
    if adapter.output_free > now:
        wake(network, port, adapter.output_free)
        return
    if host.packet == NONE:
        if host.next_creation > now and host.first_message == NONE:
            _schedule_wake_up(state, port, now)
            return
        host.packet = _make_packet(state, source)
        host.entry_lane = entry_lane(rule, state, host.packet)
    lane = _lane_with_credit(state, port, host.entry_lane)
    if lane != NONE:  # else the next credit wakes this host
        send(state, port, lane, host.packet, now)
        adapter.last_lane = lane
        adapter.output_free = now + adapter.packet_cycles
        host.packet = NONE
        _schedule_wake_up(state, port, now)


@inlined
def schedule_creation(state: SimulationState, source: int) -> None:
    """Draw the cycle at which a host creates its next packet.

    The gaps of a Bernoulli process are geometric, so idle cycles need no draws.

    A paced host draws its gaps in the same way, but shortens them while it is behind its schedule
    and lengthens them while it is ahead. It is as bursty over a few packets, and exact in the long
    run.
    """
    sources = state.sources
    host = state.sources.hosts[source]
    if host.paced_gap:
        pull = min(1.0, host.paced_gap / (PACING_PACKETS * state.timing.packet_flits))
        mean_gap = host.paced_gap + pull * (host.due - host.next_creation)
        host.gap_scale = 1 / math.log1p(-1 / mean_gap) if mean_gap > 1 else 0.0
        host.due += host.paced_gap
    gap = math.log(1.0 - random_unit(sources.random, source)) * host.gap_scale
    host.next_creation += 1 + int(min(gap, NEVER))


@inlined
def deliver(state: SimulationState, packet: int, tail_arrives: int) -> None:
    """Hand a packet to its destination host: count it, note its message's progress, and free its
    record."""
    counters = state.counters[0]
    record = state.network.packets[packet]
    count_delivery(state, packet, tail_arrives)
    if record.message != NONE:
        finish_packet(state, record.message, tail_arrives)
    record.next = counters.free_packet
    counters.free_packet = packet


@inlined
def drop(state: SimulationState, packet: int) -> None:
    """Count a packet as lost, and free its record."""
    counters = state.counters[0]
    counters.dropped += 1
    state.network.packets[packet].next = counters.free_packet
    counters.free_packet = packet


@inlined
def _schedule_wake_up(state: SimulationState, port: int, now: int) -> None:
    """Arrange a host's next wake-up, for when its link is free and it has a packet to send."""
    network = state.network
    host = state.sources.hosts[port - state.timing.first_host]
    free = network.ports[port].output_free
    if host.first_message != NONE:
        wake(network, port, free)
    elif host.next_creation < NEVER:
        wake(network, port, min(max(free, host.next_creation), now + len(network.wheel) - 1))


@inlined
def _make_packet(state: SimulationState, source: int) -> int:
    """Create a host's next packet, from the message whose turn it is, or else from the traffic
    pattern. Return the packet's number."""
    counters = state.counters[0]
    sources = state.sources
    packet = counters.free_packet
    if packet == NONE:
        packet = counters.packets_ever_live
        counters.packets_ever_live += 1
    else:
        counters.free_packet = state.network.packets[packet].next
    counters.created += 1
    record = state.network.packets[packet]
    record.source = source
    record.hops = 0
    record.message = sources.hosts[source].first_message
    record.transits = record.marks = 0
    if record.message == NONE:
        record.created = sources.hosts[source].next_creation
        record.destination = _draw_destination(sources, source)
        schedule_creation(state, source)
    else:
        record.created = sources.messages[record.message].released
        record.destination = sources.trace.destination[record.message]
        take_packet(state, source)
    return packet


@inlined
def _draw_destination(sources: Sources, source: int) -> int:
    """Draw the destination of a host's next packet from the traffic pattern."""
    pattern = sources.pattern
    while True:
        low = pattern.first[pattern.row[source]]
        high = pattern.first[pattern.row[source] + 1] - 1
        if len(pattern.cumulative) == 0:
            low += random_below(sources.random, source, high + 1 - low)
        else:
            drawn = random_unit(sources.random, source)
            while low < high:
                middle = (low + high) >> 1
                if drawn < pattern.cumulative[middle]:
                    high = middle
                else:
                    low = middle + 1
        if not (pattern.skips_self and pattern.targets[low] == source):
            return pattern.targets[low]


@inlined
def _lane_with_credit(state: SimulationState, port: int, wanted: int) -> int:
    """Return the lane `wanted` if a host has a credit for it, and else NONE. For ANY_LANE, return
    the next lane in turn that has one."""
    buffers, lanes = state.network.buffers, state.timing.lanes
    if wanted != ANY_LANE:
        return wanted if buffers[port * lanes + wanted].credits > 0 else NONE
    lane = wide(state.network.ports[port].last_lane)
    for _ in range(lanes):
        lane = lane + 1 if lane + 1 < lanes else 0
        if buffers[port * lanes + lane].credits > 0:
            return lane
    return NONE
