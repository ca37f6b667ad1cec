"""Find a ring of buffers that wait for each other, also while the rest of the network runs.

Under a table, a ring of full buffers never moves again, so that test is exact. Under `voq` it takes
a set of full buffers whose packets all queue for others of the set. An adaptive routing
may yet find a way out, so a ring that has stood still is only a suspect. It is a deadlock
if a copy of the network, whose hosts have fallen silent, comes to rest with packets in it.
"""

from collections.abc import Callable

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel
from optnet.simulator.links import link_type_of
from optnet.simulator.state import HOST_LINK, NEVER, NONE, Network, SimulationState, Statistics
from optnet.simulator.wiring import copy_records

MUST_BE_FULL = -1
LONGEST_DRAIN = 4000  # turns of the timing wheel


def table_deadlock(state: SimulationState) -> Array:
    """The input buffers of a deadlock, in waiting order; empty if there is none."""
    network = state.network
    return _queued_cycle(network) if len(network.outputs) else _waiting_cycle(network, MUST_BE_FULL)


def adaptive_deadlock(
    state: SimulationState, advance: Callable[[SimulationState, int], None]
) -> Array:
    if len(state.network.outputs) and len(ring := _queued_cycle(state.network)):
        return ring
    turn = len(state.network.wheel)
    ring = _waiting_cycle(state.network, max(0, int(state.counters["now"][0]) - turn))
    if not len(ring):
        return ring
    copy = _silenced_copy(state)
    network, queues = copy.network, copy.network.link_types
    for _ in range(LONGEST_DRAIN):
        advance(copy, int(copy.counters["now"][0]) + turn)
        if not network.wheel.any() and (queues["read"] == queues["written"]).all():
            return _waiting_cycle(network, NEVER)
    return ring[:0]


def _silenced_copy(state: SimulationState) -> SimulationState:
    """The copy's trace is cut off by having no message leave its host's queue or its timer."""
    network, sources = state.network, state.sources
    used = slice(state.counters["packets_ever_live"][0])
    live = network._replace(packets=network.packets[used], queued=network.queued[used])
    hosts, messages = copy_records(sources.hosts), copy_records(sources.messages)
    hosts["next_creation"], hosts["first_message"], messages["undelivered"] = NEVER, NONE, NEVER
    counters = copy_records(state.counters)
    counters["timers"], counters["queued_messages"] = 0, 1
    return SimulationState(
        state.timing,
        counters,
        Network._make(array.copy() for array in live),
        sources._replace(hosts=hosts, messages=messages),
        Statistics._make(array.copy() for array in state.statistics),
    )


def _waiting_cycle(network: Network, still_since: int) -> Array:
    return _ring_among(_blockers(network, still_since))


def _queued_cycle(network: Network) -> Array:
    return _ring_among(_queue_blockers(network))


@kernel
def _blockers(network: Network, still_since: int) -> Array:
    blockers = np.empty(len(network.buffers), np.int32)
    for buffer in range(len(blockers)):
        blockers[buffer] = _blocker(network, buffer, still_since)
    return blockers


@kernel
def _queue_blockers(network: Network) -> Array:
    """[buffer] -> one that it waits for, if none of its packets can ever leave; else NONE"""
    count, lanes = len(network.buffers), len(network.buffers) // len(network.ports)
    blockers, blocked, is_shrinking = np.zeros(count, np.int32), np.empty(count, np.int32), True
    while is_shrinking:
        blocked.fill(0)
        for wanted in range(count):
            output = network.ports[wanted // lanes]
            target = output.peer * lanes + wanted % lanes
            if output.link != HOST_LINK and blockers[target] != NONE:
                _count_blocked(network, wanted, target, blocked, blockers)
        is_shrinking = False
        for buffer in range(count):
            room = link_type_of(network, buffer // lanes).capacity
            if blockers[buffer] != NONE and blocked[buffer] < room:
                blockers[buffer], is_shrinking = NONE, True
    return blockers


@inlined
def _count_blocked(
    network: Network, wanted: int, target: int, blocked: Array, blockers: Array
) -> None:
    first, lanes = network.output_lanes[wanted].first, len(network.buffers) // len(network.ports)
    while first != NONE:
        packet = first
        while packet != NONE:
            entry = network.queued[packet]
            if not entry.has_credit and blockers[entry.port * lanes + entry.lane] != NONE:
                blocked[entry.port * lanes + entry.lane] += 1
                blockers[entry.port * lanes + entry.lane] = target
            packet = network.packets[packet].next
        first = network.queued[first].next_queue


@kernel
def _ring_among(blockers: Array) -> Array:
    visitor = np.full(len(blockers), NONE, np.int32)
    ring, length = np.empty(len(blockers), np.int32), 0
    for start in range(len(blockers)):
        buffer = start
        while buffer != NONE and visitor[buffer] == NONE:
            visitor[buffer], buffer = start, blockers[buffer]
        if buffer != NONE and visitor[buffer] == start:
            while length == 0 or buffer != ring[0]:
                ring[length], buffer = buffer, blockers[buffer]
                length += 1
            break
    return ring[:length]


@inlined
def _blocker(network: Network, buffer: int, still_since: int) -> int:
    """The buffer that this one's head is kept out of, or NONE."""
    buffers = network.buffers
    lanes = len(network.buffers) // len(network.ports)
    out_port, lane = buffers[buffer].out_port, buffers[buffer].out_lane
    if out_port == NONE:
        return NONE
    wanted = network.ports[out_port].peer * lanes + lane
    if still_since != MUST_BE_FULL:
        return wanted if buffers[buffer].ready < still_since else NONE
    if buffers[out_port * lanes + lane].credits > 0:
        return NONE
    # Having no credits is not enough: some may be on their way back.
    room, packet = link_type_of(network, out_port).capacity, buffers[wanted].head
    while packet != NONE:
        room, packet = room - 1, network.packets[packet].next
    return wanted if room == 0 else NONE
