"""The messages of a trace: each waits for others, then for its time, then on its connection.

A connection sends its messages in order. A host serves its busy connections in turn, a packet each.
The handshake of a rendezvous runs while the message waits behind others.
"""

from optnet.helpers.compiling.kernels import inlined, wide
from optnet.simulator.links import wake
from optnet.simulator.state import NEVER, NONE, SimulationState
from optnet.traffic.model import NO_PROCESSOR


@inlined
def set_timer(state: SimulationState, message: int, unblocked: int) -> None:
    """Schedule the release of a message whose last blocker ended at the cycle `unblocked`."""
    trace = state.sources.trace
    cycle = min(max(trace.earliest[message], wide(unblocked) + trace.delay[message]), NEVER)
    _push_timer(state, message, cycle)


@inlined
def next_timer(state: SimulationState) -> int:
    """Return the cycle at which the next message is to be released, or NEVER."""
    return state.sources.timers[0] >> 32 if state.counters[0].timers else NEVER


@inlined
def release_messages(state: SimulationState, now: int) -> None:
    """Start each entry of the trace whose time has come. A message joins its connection, while a
    step without data and a message inside a node are settled at once."""
    sources = state.sources
    while next_timer(state) <= now:
        message = _pop_timer(state)
        if sources.trace.flits[message] == 0:
            _take_step(state, message, now)
        elif sources.trace.flits[message] < 0:
            _pass_inside(state, message, now)
        elif sources.messages[message].blockers == NONE or _join_connection(state, message, now):
            _offer(state, message, now)
            wake(state.network, state.timing.first_host + sources.trace.source[message], now)


@inlined
def take_packet(state: SimulationState, source: int) -> None:
    """Count one packet of the message whose turn it is as sent, and pass the turn on. After a
    message's last packet, the next one on its connection takes its place."""
    sources = state.sources
    sent = sources.hosts[source].first_message
    message = sources.messages[sent]
    sources.hosts[source].first_message = message.next
    message.unsent -= 1
    if message.unsent:
        _join_turns(state, source, sent)
        return
    state.counters[0].queued_messages -= 1
    if message.behind == NONE:
        sources.newest[sources.trace.connection[sent]] = NONE
    else:
        _offer(state, message.behind, state.counters[0].now)


@inlined
def _join_connection(state: SimulationState, message: int, now: int) -> bool:
    """Put a message at the end of its connection, and begin its handshake if it has one. Return
    whether no other is ahead of it."""
    sources = state.sources
    record = sources.messages[message]
    handshake = sources.trace.handshake[message] if len(sources.trace.handshake) else 0
    record.released = min(wide(now) + handshake, NEVER)
    record.blockers = record.behind = NONE
    connection = sources.trace.connection[message]
    ahead = sources.newest[connection]
    sources.newest[connection] = message
    if ahead != NONE:
        sources.messages[ahead].behind = message
    return ahead == NONE


@inlined
def _offer(state: SimulationState, message: int, now: int) -> None:
    """Let the first message of a connection take turns at its host, or set a timer for the end of
    its handshake."""
    released = state.sources.messages[message].released
    if released > now:
        _push_timer(state, message, released)
    else:
        state.counters[0].queued_messages += 1
        _join_turns(state, state.sources.trace.source[message], message)


@inlined
def _join_turns(state: SimulationState, source: int, message: int) -> None:
    """Put a message at the end of the list of those whose packets its host sends in turn."""
    host = state.sources.hosts[source]
    state.sources.messages[message].next = NONE
    if host.first_message == NONE:
        host.first_message = message
    else:
        state.sources.messages[host.last_message].next = message
    host.last_message = message


@inlined
def finish_packet(state: SimulationState, message: int, cycle: int) -> None:
    """Count one packet of a message as delivered, and finish the message if that was its last."""
    state.sources.messages[message].undelivered -= 1
    if state.sources.messages[message].undelivered == 0:
        _finish(state, message, cycle)


@inlined
def _take_step(state: SimulationState, step: int, now: int) -> None:
    """Carry out an entry of the trace that sends no data: wait for its processor, if it has one,
    occupy that, and finish the entry.

    A processor serves its steps in the order in which they become ready.
    """
    trace = state.sources.trace
    free = state.sources.processors
    counters = state.counters[0]
    processor = trace.processor[step]
    if processor != NO_PROCESSOR:
        now = max(now, free[processor])
        free[processor] = now + trace.work[step]
    counters.last_delivery = max(counters.last_delivery, now)
    _finish(state, step, now)


@inlined
def _pass_inside(state: SimulationState, message: int, now: int) -> None:
    """Deliver a message between two hosts of one node, without the network, as soon as their inner
    links are free.

    Each host has one link into its node's own switch, and one out of it.
    """
    trace = state.sources.trace
    hosts = state.sources.hosts
    counters = state.counters[0]
    sender, receiver = hosts[trace.source[message]], hosts[trace.destination[message]]
    start = max(now, sender.inner_output_free)
    cycles = -wide(trace.flits[message])
    sender.inner_output_free = start + cycles
    receiver.inner_input_free = max(start, receiver.inner_input_free) + cycles
    counters.last_delivery = max(counters.last_delivery, receiver.inner_input_free)
    _finish(state, message, receiver.inner_input_free)


@inlined
def _finish(state: SimulationState, message: int, cycle: int) -> None:
    """Mark a message as finished at that cycle, and schedule those that were waiting only for
    it."""
    trace, messages = state.sources.trace, state.sources.messages
    state.counters[0].finished_messages += 1
    job = trace.job[message] if len(trace.job) else 0
    state.sources.job_ends[job] = max(state.sources.job_ends[job], cycle)
    for entry in range(trace.first_successor[message], trace.first_successor[message + 1]):
        successor = trace.successors[entry]
        messages[successor].blockers -= 1
        messages[successor].released = max(messages[successor].released, min(cycle, NEVER))
        if messages[successor].blockers == 0:
            set_timer(state, successor, messages[successor].released)


@inlined
def _push_timer(state: SimulationState, message: int, cycle: int) -> None:
    """Put a timer for a message into the heap."""
    heap = state.sources.timers
    counters = state.counters[0]
    entry = wide(cycle) << 32 | message
    place = counters.timers
    counters.timers += 1
    while place and heap[(place - 1) >> 1] > entry:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = entry


@inlined
def _pop_timer(state: SimulationState) -> int:
    """Remove the earliest timer from the heap, and return its message."""
    heap = state.sources.timers
    counters = state.counters[0]
    counters.timers -= 1
    top = heap[0]
    last = heap[counters.timers]
    place = 0
    while 2 * place + 1 < counters.timers:
        child = 2 * place + 1
        if child + 1 < counters.timers and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= last:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = last
    return top & 0xFFFFFFFF
