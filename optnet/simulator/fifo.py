"""The switches `fifo` and `fogsim`: a queue for each lane of an input, and a separable allocator.

In each round, each free input bids with one of its lanes, round robin, and each output takes the
bidder of the lowest rank. A packet that wins holds both for as many cycles as it has flits, or
longer on a slow link.
"""

from typing import Any

from optnet.helpers.compiling.kernels import inlined, prefetch, trailing_zeros, wide
from optnet.simulator.crossing import NextHop, lanes_in_turn, pass_on
from optnet.simulator.links import occupy_stream, stream_free, wait_for_credit, wake, watch
from optnet.simulator.state import (
    AGE,
    FIRST_COME,
    HOST_LINK,
    LONGEST_WAIT,
    NEVER,
    NONE,
    TRANSIT_FIRST,
    SimulationState,
)

STALLED = -2  # no bid now, but an adaptive routing may choose otherwise in the next round


@inlined
def bid(
    state: SimulationState, rule: Any, next_hop: NextHop, adaptive: bool, port: int, now: int
) -> int:
    """Let an input port claim an output for the head packet of one of its lanes, and return that
    lane.

    If no packet can go now, arrange a wake-up, and return NONE or STALLED.
    """
    network = state.network
    lanes = state.timing.lanes
    source = network.ports[port]
    if source.occupied == 0:
        return NONE
    if source.input_free > now:
        wake(network, port, source.input_free)
        return NONE
    retry, outcome = NEVER, NONE
    in_turn = lanes_in_turn(source.occupied, source.last_lane)
    while in_turn:
        lane = trailing_zeros(in_turn) & 31
        in_turn &= in_turn - 1
        buffer = network.buffers[port * lanes + lane]
        room = 1
        if buffer.ready > now:
            retry = min(retry, buffer.ready)
            continue
        if buffer.out_port == NONE or adaptive:
            hop = next_hop(rule, state, port, lane)
            buffer.out_port, buffer.out_lane, buffer.out_marks, room, _ = hop
        output = network.ports[buffer.out_port]
        wanted = buffer.out_port * lanes + buffer.out_lane
        if network.buffers[wanted].credits >= room and output.output_free <= now:
            rank = _rank(state, port, lane)
            if output.claimant == NONE or rank < output.claim_rank:
                output.claimant, output.claim_rank = port, rank
            prefetch(network.buffers, output.peer * lanes + buffer.out_lane)
            prefetch(network.ports, output.peer)
            prefetch(state.statistics.by_lane, 2 * wanted)
            return lane
        if adaptive and output.output_free <= now:
            watch(state, port, buffer.out_port)
            outcome = STALLED
        elif not adaptive and network.buffers[wanted].credits == 0:
            wait_for_credit(network, port * lanes + lane, wanted)
        else:
            retry = min(retry, output.output_free)
    if retry != NEVER:
        wake(network, port, retry)
    return outcome


@inlined
def _rank(state: SimulationState, port: int, lane: int) -> int:
    """Return the rank of a lane's head packet in the contest for its output, by the rule of
    arbitration. The lowest rank wins."""
    network = state.network
    arbitration = state.timing.arbitration
    source = network.ports[port]
    buffer = network.buffers[port * state.timing.lanes + lane]
    if arbitration == LONGEST_WAIT:
        return wide(buffer.ready)
    if arbitration == FIRST_COME:
        return wide(network.packets[buffer.head].arrives)
    if arbitration == AGE:
        return wide(network.packets[buffer.head].created)
    source.last_lane = lane  # here the turn passes on with each bid, not with each grant
    after_transit = 1 << 31 if source.link == HOST_LINK else 0
    return network.served[buffer.out_port, source.number] + after_transit


@inlined
def settle(state: SimulationState, adaptive: bool, port: int, lane: int, now: int) -> bool:
    """Forward the head of a lane if its bid won, and return whether it did."""
    network, timing = state.network, state.timing
    buffer = network.buffers[port * timing.lanes + lane]
    out_port, out_lane = wide(buffer.out_port), wide(buffer.out_lane)
    output = network.ports[out_port]
    if output.claimant != port:
        return False
    output.claimant = NONE
    output.output_free = now + output.packet_cycles
    if timing.arbitration == TRANSIT_FIRST:
        network.served[out_port, network.ports[port].number] = now
    marks = wide(buffer.out_marks)
    waited = now - buffer.ready
    packet = _take_head(state, port, lane, now)
    pass_on(state, adaptive, packet, (wide(port), wide(lane)), (out_port, out_lane), marks, waited)
    return True


@inlined
def _take_head(state: SimulationState, port: int, lane: int, now: int) -> int:
    """Remove the head packet from an input buffer and return it. The input stays busy while the
    packet crosses."""
    network, timing = state.network, state.timing
    source = network.ports[port]
    buffer = network.buffers[port * timing.lanes + lane]
    packet = buffer.head
    done = now + min(wide(source.packet_cycles), timing.packet_flits)
    buffer.head = network.packets[packet].next
    buffer.out_port = NONE
    buffer.ready = done
    if buffer.head == NONE:
        source.occupied &= ~(1 << lane)
    else:
        buffer.ready = max(done, network.packets[buffer.head].arrives)
    source.last_lane, source.input_free = lane, done
    if timing.input_speedup > 1:
        occupy_stream(state, port, done)
        source.input_free = max(now + 1, stream_free(state, port))
    if source.occupied:
        wake(network, port, source.input_free)
    return packet
