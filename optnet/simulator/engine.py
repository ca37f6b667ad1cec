"""The cycle loop. Only ports at which something can happen are looked at."""

from typing import Any

from optnet.helpers.compiling.kernels import inlined, prefetch, wide
from optnet.helpers.compiling.references import by_reference
from optnet.simulator.crossing import NextHop
from optnet.simulator.fifo import STALLED, bid, settle
from optnet.simulator.hosts import EntryLane, inject
from optnet.simulator.links import collect_due, receive_credits, wake
from optnet.simulator.messages import next_timer, release_messages
from optnet.simulator.state import NONE, SimulationState
from optnet.simulator.statistics import select_batch
from optnet.simulator.voq import admit, note_output, serve

LOOKAHEAD = 5


@inlined
def run_cycles(
    state: SimulationState, rule: Any, entry_lane: EntryLane, next_hop: NextHop, until: int
) -> None:
    """Simulate an adaptive routing up to the cycle `until`.

    Each routing compiles its own copy of this loop, around its two functions and the named tuple
    `rule` that they read. A waiting packet is routed afresh when the output that it chose changes,
    or one it watches.
    """
    run_loop(state, rule, entry_lane, next_hop, until, True)


@inlined
def run_loop(
    state: SimulationState,
    rule: Any,
    entry_lane: EntryLane,
    next_hop: NextHop,
    until: int,
    adaptive: bool,
) -> None:
    """Simulate up to the cycle `until`, or to the end of a trace.

    `adaptive` is a constant in each copy, so tables pay nothing for the branches on it.
    """
    state, rule = by_reference(state), by_reference(rule)
    network = state.network
    counters = state.counters[0]
    messages = len(state.sources.messages)
    while counters.now < until:
        if messages and counters.created == counters.delivered and not counters.queued_messages:
            if counters.finished_messages == messages:
                return
            counters.now = max(counters.now, next_timer(state))  # skip the hosts' computing
            if counters.now >= until:
                return
        now = counters.now
        select_batch(state, now)
        receive_credits(state, now, adaptive)
        release_messages(state, now)
        due = collect_due(network, now)
        if len(network.outputs):
            _serve_queues(state, rule, entry_lane, next_hop, adaptive, due)
        else:
            for rounds_left in range(state.timing.allocator_rounds, 0, -1):
                bidders = _gather_bids(state, rule, entry_lane, next_hop, adaptive, due)
                due = _settle_bids(state, adaptive, bidders, rounds_left == 1)
        counters.now = now + 1


@inlined
def _serve_queues(
    state: SimulationState,
    rule: Any,
    entry_lane: EntryLane,
    next_hop: NextHop,
    adaptive: bool,
    due: int,
) -> None:
    """Run one cycle of `voq` switches for the `due` woken ports: hosts inject, inputs route their
    new packets into queues, and then outputs send."""
    network = state.network
    now = state.counters[0].now
    outputs = 0
    for index in range(due):
        _look_ahead(state, index, due)
        port = wide(network.due[index])
        if port >= state.timing.first_host:
            inject(state, rule, entry_lane, port, now)
        else:
            outputs = admit(state, rule, next_hop, adaptive, port, outputs)
            outputs = note_output(network, port, outputs)
    for index in range(outputs):
        serve(state, adaptive, wide(network.requests[index]))


@inlined
def _gather_bids(
    state: SimulationState,
    rule: Any,
    entry_lane: EntryLane,
    next_hop: NextHop,
    adaptive: bool,
    due: int,
) -> int:
    """Start an allocator round for the `due` woken ports: hosts inject, and each switch input bids
    for an output.

    Return how many inputs have bid or stalled. They are left at the front of `network.due`.
    """
    network = state.network
    now = state.counters[0].now
    bidders = 0
    for index in range(due):
        _look_ahead(state, index, due)
        port = wide(network.due[index])
        if port >= state.timing.first_host:
            inject(state, rule, entry_lane, port, now)
            continue
        lane = bid(state, rule, next_hop, adaptive, port, now)
        if lane != NONE:
            network.due[bidders], network.requests[bidders] = port, lane
            bidders += 1
    return bidders


@inlined
def _settle_bids(state: SimulationState, adaptive: bool, bidders: int, is_last_round: bool) -> int:
    """End an allocator round by forwarding the packets whose bids have won. Return how many inputs
    go on to the next round."""
    network = state.network
    now = state.counters[0].now
    left = 0
    for index in range(bidders):
        port, lane = network.due[index], network.requests[index]
        if lane == STALLED or not settle(state, adaptive, port, lane, now):
            network.due[left] = port
            left += 1
            if is_last_round and lane != STALLED:
                wake(network, port, now + 1)
    return left


@inlined
def _look_ahead(state: SimulationState, index: int, due: int) -> None:
    """Prefetch the records that the next few due ports will need, since a large network's state
    outgrows the processor's cache."""
    network = state.network
    lanes = state.timing.lanes
    if index + 2 * LOOKAHEAD < due:
        port = network.due[index + 2 * LOOKAHEAD]
        prefetch(network.ports, port)
        prefetch(network.buffers, port * lanes)
        prefetch(network.buffers, port * lanes + lanes - 1)
        port = network.due[index + LOOKAHEAD]
        prefetch(network.packets, network.buffers[port * lanes].head)
        prefetch(network.packets, network.buffers[port * lanes + lanes - 1].head)
