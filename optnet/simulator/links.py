"""What travels on links, packets forwards and credits back, and the wake-ups that they cause."""

from typing import Any

from optnet.helpers.compiling.kernels import inlined, prefetch, trailing_zeros, wide
from optnet.simulator.state import NONE, Network, SimulationState


@inlined
def wake(network: Network, port: int, cycle: int) -> None:
    """Have a port looked at in that cycle. A needless wake-up is harmless, and two in a cycle are
    one."""
    network.wheel[cycle & (len(network.wheel) - 1), port >> 6] |= 1 << (port & 63)


@inlined
def link_type_of(network: Network, port: int) -> Any:
    """Return the LINK_TYPE record of a port's link, which has its kind, delay and buffer
    capacity."""
    return network.link_types[network.ports[port].link]


@inlined
def stream_free(state: SimulationState, port: int) -> int:
    """Return the cycle from which the crossbar input that a port uses next is free."""
    streams = state.network.streams
    return streams[port, streams[port, state.timing.input_speedup]]


@inlined
def occupy_stream(state: SimulationState, port: int, until: int) -> None:
    """Mark a port's next crossbar input as busy until that cycle. A port uses its crossbar inputs
    in turn."""
    streams, count = state.network.streams, state.timing.input_speedup
    stream = streams[port, count]
    streams[port, stream] = until
    streams[port, count] = stream + 1 if stream + 1 < count else 0


@inlined
def collect_due(network: Network, now: int) -> int:
    """Move this cycle's wake-ups into `due`, in port order, and return their count."""
    slot = now & (len(network.wheel) - 1)
    count = 0
    for word in range(network.wheel.shape[1]):
        bits = network.wheel[slot, word]
        if bits:
            network.wheel[slot, word] = 0
            while bits:
                network.due[count] = (word << 6) + trailing_zeros(bits)
                count += 1
                bits &= bits - 1
    return count


@inlined
def send(state: SimulationState, port: int, lane: int, packet: int, now: int) -> None:
    """Start a packet towards a switch. It joins the buffer there at once, marked with the time
    of its arrival, which spares an event."""
    network, timing = state.network, state.timing
    sender = network.ports[port]
    network.buffers[port * timing.lanes + lane].credits -= 1
    lag = max(0, wide(sender.packet_cycles) - timing.packet_flits)  # the head waits for a slow tail
    arrives = now + network.link_types[sender.link].delay + lag + timing.router_delay
    network.packets[packet].arrives = arrives
    network.packets[packet].next = NONE
    receiver = wide(sender.peer)
    buffer = network.buffers[receiver * timing.lanes + lane]
    if buffer.head == NONE:
        buffer.head = packet
        buffer.ready = max(buffer.ready, arrives)
        network.ports[receiver].occupied |= 1 << lane
        wake(network, receiver, buffer.ready)
    else:
        network.packets[buffer.tail].next = packet
    buffer.tail = packet


@inlined
def return_credit(state: SimulationState, port: int, lane: int, now: int) -> None:
    """Send a credit back upstream, for the room that a packet has freed in this input buffer."""
    network = state.network
    receiver = network.ports[port]
    queue = network.link_types[receiver.link]
    credit = network.credits[queue.first + (queue.written & queue.mask)]
    credit.arrives = now + state.timing.credit_lag + queue.delay
    credit.buffer = receiver.peer * state.timing.lanes + lane
    queue.written += 1


@inlined
def receive_credits(state: SimulationState, now: int, watched: bool) -> None:
    """Add the credits that have arrived by now to their outputs, and wake whatever waits for them.
    With `watched`, wake the inputs that watch those outputs too."""
    network = state.network
    for link in range(len(network.link_types)):
        queue = network.link_types[link]
        while queue.read < queue.written:
            credit = network.credits[queue.first + (queue.read & queue.mask)]
            if credit.arrives > now:
                break
            queue.read += 1
            upcoming = network.credits[queue.first + ((queue.read + 8) & queue.mask)]
            prefetch(network.buffers, upcoming.buffer)
            network.buffers[credit.buffer].credits += 1
            if network.buffers[credit.buffer].credits == 1:
                _wake_waiters(state, credit.buffer, now)
            if watched:
                _wake_watchers(state, wide(credit.buffer) // state.timing.lanes, now)


@inlined
def wait_for_credit(network: Network, waiter: int, wanted: int) -> None:
    """Put the input buffer `waiter` on the list of those to wake when the output lane `wanted` gets
    a credit."""
    buffer = network.buffers[waiter]
    if not buffer.waiting:
        buffer.waiting = 1
        buffer.next_waiter = network.buffers[wanted].first_waiter
        network.buffers[wanted].first_waiter = waiter


@inlined
def _wake_waiters(state: SimulationState, wanted: int, now: int) -> None:
    """Wake the inputs, the host or the output queues that wait for the output lane `wanted`, which
    has just got a credit."""
    network = state.network
    lanes = state.timing.lanes
    port = wanted // lanes
    when = max(now, network.ports[port].output_free)
    has_queues = len(network.outputs) > 0 and network.outputs[port].occupied != 0
    if has_queues or port >= state.timing.first_host:
        wake(network, port, when)
    waiter = network.buffers[wanted].first_waiter
    network.buffers[wanted].first_waiter = NONE
    while waiter != NONE:
        network.buffers[waiter].waiting = 0
        wake(network, waiter // lanes, when)
        waiter = network.buffers[waiter].next_waiter


@inlined
def watch(state: SimulationState, port: int, output: int) -> None:
    """Have an input looked at again when an output of its switch falls idle or gains a credit."""
    network = state.network
    if network.ports[output].output_free > state.counters[0].now:
        wake(network, port, network.ports[output].output_free)
    else:
        network.watchers[output] |= 1 << (network.ports[port].number - 1 & 63)


@inlined
def _wake_watchers(state: SimulationState, output: int, now: int) -> None:
    """Wake the inputs that have asked to hear of this output's next credit."""
    network = state.network
    bits, here = network.watchers[output], network.ports[output]
    network.watchers[output] = 0
    while bits:
        port = output - here.number + 1 + trailing_zeros(bits)
        bits &= bits - 1
        # On a switch of more than 64 ports, several share a bit.
        while port < state.timing.first_host and network.ports[port].switch == here.switch:
            wake(network, port, max(now, here.output_free))
            port += 64
