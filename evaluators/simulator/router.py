"""The switch: input-queued, with a separable allocator that runs one round a cycle.

Each free input bids with one of its lanes, round robin. Each output takes the bidder that has
waited longest. A packet that wins holds both for as many cycles as it has flits.
"""

from collections.abc import Callable
from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from optnet.compiled import inlined, prefetch, wide
from optnet.evaluators.simulator.hosts import deliver
from optnet.evaluators.simulator.links import return_credit, send, wait_for_credit, wake
from optnet.evaluators.simulator.state import HOST_LINK, INTERNAL_LINK, NEVER, NONE, State
from optnet.evaluators.simulator.tally import count_internal_hop

# (rule, state, port, lane) -> (the port to leave by, the lane to take)
NextHop = Callable[[Any, State, int, int], tuple[int, int]]


@inlined
def bid(state: State, rule: Any, next_hop: NextHop, port: int, now: int) -> int:
    """Claim an output and return the lane that wants it; or set a wake-up and return NONE."""
    network, lanes = state.network, state.timing.lanes
    source = network.ports[port]
    if source.occupied == 0:
        return NONE
    if source.input_free > now:
        wake(network, port, source.input_free)
        return NONE
    retry = NEVER
    # Lanes above the last one served come first: the others move to the upper half.
    occupied = wide(source.occupied)
    later = occupied & (-2 << source.last_lane)
    in_turn = later | (occupied ^ later) << 32
    while in_turn:
        lane = trailing_zeros(in_turn) & 31
        in_turn &= in_turn - 1
        buffer = network.buffers[port * lanes + lane]
        if buffer.ready > now:
            retry = min(retry, buffer.ready)
            continue
        if buffer.out_port == NONE or rule.adaptive:
            buffer.out_port, buffer.out_lane = next_hop(rule, state, port, lane)
        output, wanted = network.ports[buffer.out_port], buffer.out_port * lanes + buffer.out_lane
        if network.buffers[wanted].credits > 0 and output.output_free <= now:
            if output.claimant == NONE or buffer.ready < output.claim_rank:
                output.claimant, output.claim_rank = port, buffer.ready
            prefetch(network.buffers, output.peer * lanes + buffer.out_lane)
            prefetch(network.ports, output.peer)
            prefetch(state.tally.by_lane, wanted)
            return lane
        if rule.adaptive:
            retry = now + 1
        elif network.buffers[wanted].credits == 0:
            wait_for_credit(network, port * lanes + lane, wanted)
        else:
            retry = min(retry, output.output_free)
    if retry != NEVER:
        wake(network, port, retry)
    return NONE


@inlined
def settle(state: State, port: int, lane: int, now: int) -> None:
    """Forward the head of a lane if its bid won; else try again in the next cycle."""
    network, timing = state.network, state.timing
    buffer = network.buffers[port * timing.lanes + lane]
    out_port, out_lane = wide(buffer.out_port), wide(buffer.out_lane)
    output = network.ports[out_port]
    if output.claimant != port:
        wake(network, port, now + 1)
        return
    output.claimant, output.output_free = NONE, now + timing.packet_flits
    packet = _take_head(state, port, lane, now)
    return_credit(state, port, lane, now)
    if now >= timing.warmup:
        state.tally.by_lane[out_port * timing.lanes + out_lane] += 1
    if output.link == HOST_LINK:
        deliver(state, packet, now)
    else:
        network.packets[packet].hops += 1
        if output.link == INTERNAL_LINK:
            count_internal_hop(state, packet, port)
        send(state, out_port, out_lane, packet, now)


@inlined
def _take_head(state: State, port: int, lane: int, now: int) -> int:
    network, timing = state.network, state.timing
    source, buffer = network.ports[port], network.buffers[port * timing.lanes + lane]
    packet, done = buffer.head, now + timing.packet_flits
    buffer.head, buffer.out_port, buffer.ready = network.packets[packet].next, NONE, done
    if buffer.head == NONE:
        source.occupied &= ~(1 << lane)
    else:
        buffer.ready = max(done, network.packets[buffer.head].arrives)
    source.last_lane, source.input_free = lane, done
    if timing.input_speedup > 1:
        network.streams[port, source.stream] = done
        source.stream = (source.stream + 1) % timing.input_speedup
        source.input_free = max(now + 1, network.streams[port, source.stream])
    if source.occupied:
        wake(network, port, source.input_free)
    return packet
