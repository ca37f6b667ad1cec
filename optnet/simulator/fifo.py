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
    """Claim an output and return the lane that wants it; or see to a wake-up, and return NONE
    or STALLED."""
    network, lanes = state.network, state.timing.lanes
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
        buffer, room = network.buffers[port * lanes + lane], 1
        if buffer.ready > now:
            retry = min(retry, buffer.ready)
            continue
        if buffer.out_port == NONE or adaptive:
            hop = next_hop(rule, state, port, lane)
            buffer.out_port, buffer.out_lane, buffer.out_marks, room, _ = hop
        output, wanted = network.ports[buffer.out_port], buffer.out_port * lanes + buffer.out_lane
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
    network, arbitration = state.network, state.timing.arbitration
    source, buffer = network.ports[port], network.buffers[port * state.timing.lanes + lane]
    if arbitration == LONGEST_WAIT:
        return wide(buffer.ready)
    if arbitration == FIRST_COME:
        return wide(network.packets[buffer.head].arrives)
    if arbitration == AGE:
        return wide(network.packets[buffer.head].created)
    source.last_lane = lane  # here the turn passes on with each bid, not with each grant
    return network.served[buffer.out_port, source.number] + (wide(source.link == HOST_LINK) << 31)


@inlined
def settle(state: SimulationState, adaptive: bool, port: int, lane: int, now: int) -> bool:
    """Forward the head of a lane if its bid won, and return whether it did."""
    network, timing = state.network, state.timing
    buffer = network.buffers[port * timing.lanes + lane]
    out_port, out_lane = wide(buffer.out_port), wide(buffer.out_lane)
    output = network.ports[out_port]
    if output.claimant != port:
        return False
    output.claimant, output.output_free = NONE, now + output.packet_cycles
    if timing.arbitration == TRANSIT_FIRST:
        network.served[out_port, network.ports[port].number] = now
    marks, waited = wide(buffer.out_marks), now - buffer.ready
    packet = _take_head(state, port, lane, now)
    pass_on(state, adaptive, packet, (wide(port), wide(lane)), (out_port, out_lane), marks, waited)
    return True


@inlined
def _take_head(state: SimulationState, port: int, lane: int, now: int) -> int:
    network, timing = state.network, state.timing
    source, buffer = network.ports[port], network.buffers[port * timing.lanes + lane]
    packet, done = buffer.head, now + min(wide(source.packet_cycles), timing.packet_flits)
    buffer.head, buffer.out_port, buffer.ready = network.packets[packet].next, NONE, done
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
