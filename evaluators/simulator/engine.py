"""The cycle loop. Only ports at which something can happen are looked at."""

from typing import Any

from optnet.compiled import inlined, prefetch
from optnet.evaluators.simulator.hosts import EntryLane, inject
from optnet.evaluators.simulator.links import collect_due, receive_credits
from optnet.evaluators.simulator.messages import next_timer, release_messages
from optnet.evaluators.simulator.router import NextHop, bid, settle
from optnet.evaluators.simulator.state import NONE, State
from optnet.evaluators.simulator.tally import select_batch

LOOKAHEAD = 5


@inlined
def run_cycles(
    state: State, rule: Any, entry_lane: EntryLane, next_hop: NextHop, until: int
) -> None:
    """Simulate up to the cycle `until`, or to the end of a trace.

    This is the seam for routings. Each compiles its own copy of the loop, around its two
    functions and the named tuple `rule` that they read. If `rule.adaptive` is true, a blocked
    packet is routed afresh in every cycle.
    """
    network, counters = state.network, state.counters[0]
    messages = len(state.sources.messages)
    while counters.now < until:
        if messages and counters.created == counters.delivered and not counters.queued_messages:
            if counters.finished_messages == messages:
                return
            counters.now = max(counters.now, next_timer(state))  # skip the hosts' computing
        now = counters.now
        select_batch(state, now)
        receive_credits(state, now)
        release_messages(state, now)
        bidders, due = 0, collect_due(network, now)
        for index in range(due):
            _look_ahead(state, index, due)
            port = network.due[index]
            if port >= state.timing.first_host:
                inject(state, rule, entry_lane, port, now)
                continue
            lane = bid(state, rule, next_hop, port, now)
            if lane != NONE:
                network.due[bidders], network.requests[bidders] = port, lane
                bidders += 1
        for index in range(bidders):
            settle(state, network.due[index], network.requests[index], now)
        counters.now = now + 1


@inlined
def _look_ahead(state: State, index: int, due: int) -> None:
    """A large network's state outgrows the cache, so fetch what the next few ports will need."""
    network, lanes = state.network, state.timing.lanes
    if index + 2 * LOOKAHEAD < due:
        port = network.due[index + 2 * LOOKAHEAD]
        prefetch(network.ports, port)
        prefetch(network.buffers, port * lanes)
        prefetch(network.buffers, port * lanes + lanes - 1)
        port = network.due[index + LOOKAHEAD]
        prefetch(network.packets, network.buffers[port * lanes].head)
        prefetch(network.packets, network.buffers[port * lanes + lanes - 1].head)
