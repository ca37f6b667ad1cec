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
    """Return the input buffers of a deadlock under a routing by table, in waiting order. The array
    is empty if there is none."""
    network = state.network
    return _queued_cycle(network) if len(network.outputs) else _waiting_cycle(network, MUST_BE_FULL)


def adaptive_deadlock(
    state: SimulationState, advance: Callable[[SimulationState, int], None]
) -> Array:
    """Return the input buffers of a deadlock under an adaptive routing, or an empty array.

    A ring that has stood still is confirmed by letting `advance` drain a copy of the network.
    """
    if len(state.network.outputs) and len(ring := _queued_cycle(state.network)):
        return ring
    turn = len(state.network.wheel)
    ring = _waiting_cycle(state.network, max(0, int(state.counters["now"][0]) - turn))
    if not len(ring):
        return ring
    copy = _silenced_copy(state)
    network = copy.network
    queues = copy.network.link_types
    for _ in range(LONGEST_DRAIN):
        advance(copy, int(copy.counters["now"][0]) + turn)
        if not network.wheel.any() and (queues["read"] == queues["written"]).all():
            return _waiting_cycle(network, NEVER)
    return ring[:0]


def _silenced_copy(state: SimulationState) -> SimulationState:
    """Copy the simulation's state, with hosts that make no further packets.

    The copy's trace is cut off by having no message leave its host's queue or its timer.
    """
    network, sources = state.network, state.sources
    used = slice(state.counters["packets_ever_live"][0])
    live = network._replace(packets=network.packets[used], queued=network.queued[used])
    hosts, messages = copy_records(sources.hosts), copy_records(sources.messages)
    hosts["next_creation"] = NEVER
    hosts["first_message"] = NONE
    messages["undelivered"] = NEVER
    counters = copy_records(state.counters)
    counters["timers"] = 0
    counters["queued_messages"] = 1
    return SimulationState(
        state.timing,
        counters,
        Network._make(array.copy() for array in live),
        sources._replace(hosts=hosts, messages=messages),
        Statistics._make(array.copy() for array in state.statistics),
    )


def _waiting_cycle(network: Network, still_since: int) -> Array:
    """Return a ring of buffers whose head packets each wait for the next buffer, or an empty array.
    `_blocker` explains `still_since`."""
    return _ring_among(_blockers(network, still_since))


def _queued_cycle(network: Network) -> Array:
    """Return a ring of full buffers whose packets can never leave their `voq` queues, or an empty
    array."""
    return _ring_among(_queue_blockers(network))


@kernel
def _blockers(network: Network, still_since: int) -> Array:
    """Return, for each buffer, the buffer that its head packet is stuck waiting for, or NONE."""
    blockers = np.empty(len(network.buffers), np.int32)
    for buffer in range(len(blockers)):
        blockers[buffer] = _blocker(network, buffer, still_since)
    return blockers


@kernel
def _queue_blockers(network: Network) -> Array:
    """Return, for each buffer of a `voq` network, one that it waits for if none of its packets can
    ever leave, and else NONE.

    All buffers start as suspects. Those that are not full of packets for other suspects are
    cleared, until none changes.
    """
    count = len(network.buffers)
    lanes = len(network.buffers) // len(network.ports)
    blockers = np.zeros(count, np.int32)
    blocked = np.empty(count, np.int32)
    is_shrinking = True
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
                blockers[buffer] = NONE
                is_shrinking = True
    return blockers


@inlined
def _count_blocked(
    network: Network, wanted: int, target: int, blocked: Array, blockers: Array
) -> None:
    """Count the packets that queue without a credit at the output lane `wanted`, by their input
    buffers, in `blocked`. Note in `blockers` that those buffers wait for `target`."""
    first = network.output_lanes[wanted].first
    lanes = len(network.buffers) // len(network.ports)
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
    """Follow each buffer to its blocker, and return the first ring that this closes, or an empty
    array."""
    visitor = np.full(len(blockers), NONE, np.int32)
    ring = np.empty(len(blockers), np.int32)
    length = 0
    for start in range(len(blockers)):
        buffer = start
        while buffer != NONE and visitor[buffer] == NONE:
            visitor[buffer] = start
            buffer = blockers[buffer]
        if buffer != NONE and visitor[buffer] == start:
            while length == 0 or buffer != ring[0]:
                ring[length] = buffer
                buffer = blockers[buffer]
                length += 1
            break
    return ring[:length]


@inlined
def _blocker(network: Network, buffer: int, still_since: int) -> int:
    """Return the next buffer that this buffer's head packet is stuck waiting for, or NONE.

    The packet is stuck if it has been ready since before the cycle `still_since`. With MUST_BE_FULL
    for that, it is stuck if the next buffer is full.
    """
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
    room = link_type_of(network, out_port).capacity
    packet = buffers[wanted].head
    while packet != NONE:
        room = room - 1
        packet = network.packets[packet].next
    return wanted if room == 0 else NONE
