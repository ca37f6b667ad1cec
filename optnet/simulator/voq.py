"""The switch `voq`, after Mellanox's model of its own: an input's buffer is credited by lane, and
queued by output.

An output takes its lanes round robin, and within a lane its inputs. Only queues that hold packets
exist, each by its first packet, so memory does not grow with the square of the ports.
"""

from typing import Any

from optnet.helpers.compiling.kernels import inlined, kernel, trailing_zeros, wide
from optnet.helpers.compiling.references import by_reference
from optnet.simulator.crossing import NextHop, lanes_in_turn, pass_on
from optnet.simulator.hosts import drop
from optnet.simulator.links import occupy_stream, return_credit, stream_free, wake, watch
from optnet.simulator.sensing import credits_of
from optnet.simulator.state import DROPPED, NEVER, NONE, Network, SimulationState


@inlined
def admit(
    state: SimulationState, rule: Any, next_hop: NextHop, adaptive: bool, port: int, due: int
) -> int:
    """Route the packets that have arrived at an input, and move them into their outputs' queues.

    `due` counts the outputs that are listed to be served in this cycle. Return the new count.
    """
    network = state.network
    now = state.counters[0].now
    occupied = wide(network.ports[port].occupied)
    while occupied:
        lane = trailing_zeros(occupied)
        occupied &= occupied - 1
        buffer = network.buffers[port * state.timing.lanes + lane]
        while buffer.head != NONE and network.packets[buffer.head].arrives <= now:
            hop = next_hop(rule, state, port, lane)
            packet = wide(buffer.head)
            is_dropped = adaptive and hop.marks & DROPPED != 0
            needs_credit = adaptive and not (hop.may_queue or is_dropped)
            if needs_credit and credits_of(state, hop.port, hop.lane) < hop.room:
                buffer.out_port, buffer.out_lane = hop.port, hop.lane
                watch(state, port, hop.port)
                break
            buffer.head = network.packets[packet].next
            buffer.out_port = NONE
            buffer.ready = now
            if is_dropped:
                return_credit(state, port, lane, now)
                drop(state, packet)
                continue
            entry = network.queued[packet]
            entry.port = port
            entry.lane = lane
            entry.marks = hop.marks
            entry.has_credit = needs_credit
            _enqueue(state, packet, hop.port, hop.lane)
            due = note_output(network, hop.port, due)
        if buffer.head == NONE:
            network.ports[port].occupied &= ~(1 << lane)
        elif network.packets[buffer.head].arrives > now:
            wake(network, port, network.packets[buffer.head].arrives)
    return due


@inlined
def note_output(network: Network, port: int, due: int) -> int:
    """List an output to be served in this cycle, if it has packets and is not listed yet. `due`
    counts the list; return the new count."""
    output = network.outputs[port]
    if output.is_due or not output.occupied:
        return due
    output.is_due = 1
    network.requests[due] = port
    return due + 1


@inlined
def _enqueue(state: SimulationState, packet: int, port: int, lane: int) -> None:
    """Append a packet to its input's queue at an output lane, or start that queue.

    A packet that has its credit must not wait behind one that lacks it, so they queue apart.
    """
    network = state.network
    entry = state.network.queued[packet]
    queues = network.output_lanes[port * state.timing.lanes + lane]
    network.buffers[port * state.timing.lanes + lane].credits -= entry.has_credit
    queues.without_credit += 1 - entry.has_credit
    network.outputs[port].occupied |= 1 << lane
    network.packets[packet].next = NONE
    first = wide(queues.first)
    while first != NONE:
        queue = network.queued[first]
        if queue.port == entry.port and queue.has_credit == entry.has_credit:
            network.packets[queue.tail].next = packet
            queue.tail = packet
            return
        first = wide(queue.next_queue)
    _take_last_turn(network, queues, packet, packet)


@inlined
def _take_last_turn(network: Network, queues: Any, first: int, tail: int) -> None:
    """Put the queue of the packets from `first` to `tail` at the end of an output lane's round
    robin."""
    network.queued[first].tail, network.queued[first].next_queue = tail, NONE
    if queues.first == NONE:
        queues.first = first
    else:
        network.queued[queues.last].next_queue = first
    queues.last = first


@inlined
def serve(state: SimulationState, adaptive: bool, port: int) -> None:
    """Let an output send its next packet in turn, if one can go, and else arrange a wake-up. A
    credit brings one by itself."""
    network = state.network
    now = state.counters[0].now
    lanes = state.timing.lanes
    output = network.outputs[port]
    retry = wide(network.ports[port].output_free)
    output.is_due = 0
    if retry > now:
        wake(network, port, retry)
        return
    in_turn = lanes_in_turn(output.occupied, output.last_lane)
    retry = NEVER
    while in_turn:
        lane = trailing_zeros(in_turn) & 31
        in_turn &= in_turn - 1
        has_room = network.buffers[port * lanes + lane].credits > 0
        before = NONE
        packet = wide(network.output_lanes[port * lanes + lane].first)
        while packet != NONE and (has_room or adaptive):
            entry = network.queued[packet]
            if has_room or entry.has_credit:
                free = stream_free(state, entry.port)
                if free <= now:
                    _dequeue(state, port, lane, before, packet)
                    _send(state, adaptive, port, lane, packet)
                    return
                retry = min(retry, free)
            before = packet
            packet = wide(entry.next_queue)
    if retry != NEVER:
        wake(network, port, retry)


@inlined
def _dequeue(state: SimulationState, port: int, lane: int, before: int, packet: int) -> None:
    """Take `packet`, the first of its queue, out of an output lane, and move the rest of that queue
    to the end of the round robin.

    `before` is the queue ahead of it, or NONE.
    """
    network = state.network
    entry = state.network.queued[packet]
    queues = network.output_lanes[port * state.timing.lanes + lane]
    if before == NONE:
        queues.first = entry.next_queue
    else:
        network.queued[before].next_queue = entry.next_queue
    if queues.last == packet:
        queues.last = before
    if network.packets[packet].next != NONE:
        _take_last_turn(network, queues, wide(network.packets[packet].next), wide(entry.tail))
    if queues.first == NONE:
        network.outputs[port].occupied &= ~(1 << lane)
    queues.without_credit -= 1 - entry.has_credit
    network.buffers[port * state.timing.lanes + lane].credits += entry.has_credit  # to spend now


@inlined
def _send(state: SimulationState, adaptive: bool, port: int, lane: int, packet: int) -> None:
    """Send a dequeued packet out of `port`, and mark that output and the packet's crossbar input as
    busy."""
    network = state.network
    timing = state.timing
    now = state.counters[0].now
    entry, output = network.queued[packet], network.ports[port]
    source = network.ports[entry.port]
    done = now + min(wide(source.packet_cycles), timing.packet_flits)
    occupy_stream(state, entry.port, done)
    network.outputs[port].last_lane = lane
    output.output_free = now + output.packet_cycles
    if network.outputs[port].occupied:
        wake(network, port, output.output_free)
    came_by = (wide(entry.port), wide(entry.lane))
    waited = now - network.packets[packet].arrives
    pass_on(state, adaptive, packet, came_by, (wide(port), lane), wide(entry.marks), waited)


@kernel
def unqueue(state: SimulationState) -> None:
    """Put every packet back into its input's list, so that it is routed afresh."""
    state = by_reference(state)
    network = state.network
    lanes = state.timing.lanes
    for wanted in range(len(network.output_lanes)):
        while network.output_lanes[wanted].first != NONE:
            packet = wide(network.output_lanes[wanted].first)
            _dequeue(state, wanted // lanes, wanted % lanes, NONE, packet)
            entry = network.queued[packet]
            network.ports[entry.port].occupied |= 1 << entry.lane
            _insert_by_arrival(network, network.buffers[entry.port * lanes + entry.lane], packet)


@inlined
def _insert_by_arrival(network: Network, buffer: Any, packet: int) -> None:
    """Insert a packet into an input buffer's list, in the order of arrival."""
    packets = network.packets
    before = NONE
    after = wide(buffer.head)
    while after != NONE and packets[after].arrives < packets[packet].arrives:
        before = after
        after = wide(packets[after].next)
    packets[packet].next = after
    buffer.out_port = NONE
    if before == NONE:
        buffer.head = packet
    else:
        packets[before].next = packet
    if after == NONE:
        buffer.tail = packet
