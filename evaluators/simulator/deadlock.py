"""Find a ring of full buffers, each waiting for the next. Such a ring never moves again.

The test is exact, and finds a deadlock in one corner while the rest of the network still runs.
"""

import numpy as np

from optnet.compiled import Array, inlined, kernel
from optnet.evaluators.simulator.state import NONE


@kernel
def waiting_cycle(ports: Array, buffers: Array, packets: Array, capacity: Array) -> Array:
    """The input buffers of a deadlock, in waiting order; empty if there is none."""
    lanes = len(buffers) // len(ports)
    visitor = np.full(len(buffers), NONE, np.int32)
    ring, length = np.empty(len(buffers), np.int32), 0
    for start in range(len(buffers)):
        buffer = start
        while buffer != NONE and visitor[buffer] == NONE:
            visitor[buffer] = start
            buffer = _blocker(ports, buffers, packets, capacity, lanes, buffer)
        if buffer != NONE and visitor[buffer] == start:
            while length == 0 or buffer != ring[0]:
                ring[length] = buffer
                length += 1
                buffer = _blocker(ports, buffers, packets, capacity, lanes, buffer)
            break
    return ring[:length]


@inlined
def _blocker(
    ports: Array, buffers: Array, packets: Array, capacity: Array, lanes: int, buffer: int
) -> int:
    """The full buffer that this one's head must enter, or NONE."""
    out_port, lane = buffers[buffer].out_port, buffers[buffer].out_lane
    if out_port == NONE or buffers[out_port * lanes + lane].credits > 0:
        return NONE
    # Having no credits is not enough: some may be on their way back.
    wanted = ports[out_port].peer * lanes + lane
    room, packet = capacity[ports[out_port].link], buffers[wanted].head
    while packet != NONE:
        room, packet = room - 1, packets[packet].next
    return wanted if room == 0 else NONE
