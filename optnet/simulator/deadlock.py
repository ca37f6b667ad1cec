"""Find a ring of buffers that wait for each other, also while the rest of the network runs.

Under a table, a ring of full buffers never moves again, so that test is exact. An adaptive
routing may yet find a way out, so a ring that has stood still is only a suspect. It is a deadlock
if a copy of the network, whose hosts have fallen silent, comes to rest with packets in it.
"""

from collections.abc import Callable

import numpy as np

from optnet.compiling.kernels import Array, inlined, kernel
from optnet.simulator.state import NEVER, NONE, Network, State, Statistics
from optnet.simulator.wiring import copy_records

MUST_BE_FULL = -1
LONGEST_DRAIN = 4000  # turns of the timing wheel


def table_deadlock(state: State) -> Array:
    """The input buffers of a deadlock, in waiting order; empty if there is none."""
    return _waiting_cycle(state.network, MUST_BE_FULL)


def adaptive_deadlock(state: State, advance: Callable[[State, int], None]) -> Array:
    turn = len(state.network.wheel)
    ring = _waiting_cycle(state.network, max(0, int(state.counters["now"][0]) - turn))
    if not len(ring):
        return ring
    copy = _silenced_copy(state)
    network, queues = copy.network, copy.network.credit_queues
    for _ in range(LONGEST_DRAIN):
        advance(copy, int(copy.counters["now"][0]) + turn)
        if not network.wheel.any() and (queues["read"] == queues["written"]).all():
            return _waiting_cycle(network, NEVER)
    return ring[:0]


def _silenced_copy(state: State) -> State:
    """The copy's trace is cut off by having no message leave its host's queue or its timer."""
    network, sources = state.network, state.sources
    live = network._replace(packets=network.packets[: state.counters["packets_ever_live"][0]])
    hosts, messages = copy_records(sources.hosts), copy_records(sources.messages)
    hosts["next_creation"], hosts["first_message"], messages["undelivered"] = NEVER, NONE, NEVER
    counters = copy_records(state.counters)
    counters["timers"], counters["queued_messages"] = 0, 1
    return State(
        state.timing,
        counters,
        Network._make(array.copy() for array in live),
        sources._replace(hosts=hosts, messages=messages),
        Statistics._make(array.copy() for array in state.statistics),
    )


@kernel
def _waiting_cycle(network: Network, still_since: int) -> Array:
    count = len(network.buffers)
    visitor = np.full(count, NONE, np.int32)
    ring, length = np.empty(count, np.int32), 0
    for start in range(count):
        buffer = start
        while buffer != NONE and visitor[buffer] == NONE:
            visitor[buffer] = start
            buffer = _blocker(network, buffer, still_since)
        if buffer != NONE and visitor[buffer] == start:
            while length == 0 or buffer != ring[0]:
                ring[length] = buffer
                length += 1
                buffer = _blocker(network, buffer, still_since)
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
    room, packet = network.capacity[network.ports[out_port].link], buffers[wanted].head
    while packet != NONE:
        room, packet = room - 1, network.packets[packet].next
    return wanted if room == 0 else NONE
