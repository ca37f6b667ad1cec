"""The messages of a trace: each waits for others, then for its time, then in its host's queue."""

from optnet.helpers.compiling.kernels import inlined, wide
from optnet.simulator.links import wake
from optnet.simulator.state import NEVER, NONE, SimulationState
from optnet.traffic.model import NO_PROCESSOR


@inlined
def set_timer(state: SimulationState, message: int, unblocked: int) -> None:
    """Put a message that waits for no other into the heap of timers."""
    trace, heap, counters = state.sources.trace, state.sources.timers, state.counters[0]
    cycle = min(max(trace.earliest[message], wide(unblocked) + trace.delay[message]), NEVER)
    entry = wide(cycle) << 32 | message
    place = counters.timers
    counters.timers += 1
    while place and heap[(place - 1) >> 1] > entry:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = entry


@inlined
def next_timer(state: SimulationState) -> int:
    return state.sources.timers[0] >> 32 if state.counters[0].timers else NEVER


@inlined
def release_messages(state: SimulationState, now: int) -> None:
    sources = state.sources
    while next_timer(state) <= now:
        message = _pop_timer(state)
        if sources.trace.flits[message] == 0:
            _take_step(state, message, now)
            continue
        if sources.trace.flits[message] < 0:
            _pass_inside(state, message, now)
            continue
        source = sources.trace.source[message]
        host = sources.hosts[source]
        sources.messages[message].released, sources.messages[message].next = now, NONE
        if host.first_message == NONE:
            host.first_message = message
        else:
            sources.messages[host.last_message].next = message
        host.last_message = message
        state.counters[0].queued_messages += 1
        wake(state.network, state.timing.first_host + source, now)


@inlined
def take_packet(state: SimulationState, source: int) -> None:
    host = state.sources.hosts[source]
    message = state.sources.messages[host.first_message]
    message.unsent -= 1
    if message.unsent == 0:
        host.first_message = message.next
        state.counters[0].queued_messages -= 1
    elif state.sources.trace.interleaves and message.next != NONE:
        state.sources.messages[host.last_message].next = host.last_message = host.first_message
        host.first_message, message.next = message.next, NONE


@inlined
def finish_packet(state: SimulationState, message: int, cycle: int) -> None:
    state.sources.messages[message].undelivered -= 1
    if state.sources.messages[message].undelivered == 0:
        _finish(state, message, cycle)


@inlined
def _take_step(state: SimulationState, step: int, now: int) -> None:
    """A processor serves its steps in the order in which they become ready."""
    trace, free, counters = state.sources.trace, state.sources.processors, state.counters[0]
    processor = trace.processor[step]
    if processor != NO_PROCESSOR:
        now = max(now, free[processor])
        free[processor] = now + trace.work[step]
    counters.last_delivery = max(counters.last_delivery, now)
    _finish(state, step, now)


@inlined
def _pass_inside(state: SimulationState, message: int, now: int) -> None:
    """Each host has one link into its node's own switch, and one out of it."""
    trace, hosts, counters = state.sources.trace, state.sources.hosts, state.counters[0]
    sender, receiver = hosts[trace.source[message]], hosts[trace.destination[message]]
    start, cycles = max(now, sender.inner_output_free), -wide(trace.flits[message])
    sender.inner_output_free = start + cycles
    receiver.inner_input_free = max(start, receiver.inner_input_free) + cycles
    counters.last_delivery = max(counters.last_delivery, receiver.inner_input_free)
    _finish(state, message, receiver.inner_input_free)


@inlined
def _finish(state: SimulationState, message: int, cycle: int) -> None:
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
def _pop_timer(state: SimulationState) -> int:
    heap, counters = state.sources.timers, state.counters[0]
    counters.timers -= 1
    top, last, place = heap[0], heap[counters.timers], 0
    while 2 * place + 1 < counters.timers:
        child = 2 * place + 1
        if child + 1 < counters.timers and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= last:
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return top & 0xFFFFFFFF
