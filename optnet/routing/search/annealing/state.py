"""The state of the annealer, and how a change of route changes its cost.

Each phase has a price for any number of flows on a link, and each load has a price for its high
power; `prices.py` sets both. Bandwidth falls with the flows to different hosts that can meet on a
link. A striped flow waits for its slowest part, so it loses least if the links of its parts are
busy at the same times, which they are if the same hosts use them. And each entry that differs
from the tables in use may have a price.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, record, wide
from optnet.network.fabric import Channels
from optnet.routing.search.annealing.flows import FlowIndex

NONE = -1
# The route from one switch to one destination: its first hop, and how many hosts send along it.
ROUTE = record(channel="i4", senders="i4")
LINK = record(
    pairs="i8",  # its load
    rate_number="i8",  # the number of its rate, among the fabric's different ones
    slowness="f8",  # 1 over its rate
    meeting_cost="f8",  # of two pairs with different destinations
    pair_cost="f8",  # of any pair, if it is slower than the hosts' links
    alignment_gain="f8",  # for each square of its counts in `path_pairs`
)
# Under a load term, a link costs weight x (load x slowness x scale) ** power.
LOAD_PRICE = record(
    scale="f8",
    power="i8",
    weight="f8",
    is_striped="?",  # or it takes the base LIDs alone
    moving="f8",  # scratch: its load on the routes in hand
)
STEP = record(destination="i4", channel="i4")  # a hop that a move has replaced
STATUS = record(
    work="i8",  # links and flows looked at: a clock that is the same on every machine
    stamp="i8",
    logged="i8",
    change_cost="f8",
    detours="i8",
    paths="i8",
)


class AnnealerState(NamedTuple):
    """The arrays that the compiled annealer works on. Each LID of a host is a destination."""

    channels: Channels
    permitted: Array  # [turn]
    last_switch: Array  # [destination] -> the switch that its host hangs on
    distances: Array  # [switch, switch]
    hosts_at: Array  # [switch] -> the number of its hosts
    routes: Array  # [destination, switch]
    in_use: Array  # [destination, switch] -> the port that costs nothing; empty for none
    links: Array  # [channel]
    sender_of: Array  # [switch] -> its number among those with hosts, or NONE
    sending_switches: Array  # [sender] -> its switch
    flows: FlowIndex
    demands: Array  # [host, sender, load term]
    path_pairs: Array  # [channel, port] -> the hosts with a path on it, and one by that other port
    counts: Array  # [channel, phase] -> flows
    prices: Array  # [rate number, first_price[phase] + flows] -> the cost of one flow more
    first_price: Array  # [phase]; a phase's last price holds for any higher count too
    loads: Array  # [channel, load term]
    load_prices: Array
    focus: Array  # routes as destination x senders + sender, each as often as it is costly
    status: Array  # one record
    random: Array
    stamps: Array  # [switch] scratch
    stack: Array  # scratch
    moving: Array  # scratch: the phases of the flows in hand
    log: Array  # the hops that the move under way has replaced


@inlined
def next_switch(state: AnnealerState, destination: int, switch: int) -> int:
    """Return the switch to which `switch` forwards the packets for `destination`."""
    return wide(state.channels.target[state.routes[destination, switch].channel])


@inlined
def take_in_hand(state: AnnealerState, destination: int, sender: int, found: int) -> int:
    """Add the traffic from one sender to `destination` to that in hand, of which `found` flows are
    in `state.moving`. Return how many there are then."""
    paths = state.status[0].paths
    host, is_base = destination // paths, destination % paths == 0
    place = 2 * (host * state.demands.shape[1] + sender)
    for flow in range(state.flows.first[place], state.flows.first[place + 1 + is_base]):
        state.moving[found] = state.flows.phases[flow]
        found += 1
    for number, price in enumerate(state.load_prices):
        if is_base or price.is_striped:
            price.moving += state.demands[host, sender, number]
    return found


@inlined
def drop_traffic_in_hand(state: AnnealerState) -> None:
    """Start again with no load in hand."""
    for price in state.load_prices:
        price.moving = 0


@inlined
def flows_from(state: AnnealerState, destination: int, root: int) -> int:
    """Take in hand all traffic to `destination` that passes the switch `root`, and return the
    number of its flows."""
    channels, tree, found, depth = state.channels, state.routes[destination], 0, 1
    state.stack[0] = root
    drop_traffic_in_hand(state)
    while depth:
        depth -= 1
        switch = state.stack[depth]
        if state.sender_of[switch] != NONE:
            found = take_in_hand(state, destination, state.sender_of[switch], found)
        if tree[switch].senders > state.hosts_at[switch]:
            state.status[0].work += channels.first[switch + 1] - channels.first[switch]
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                child = tree[channels.target[channel]]
                if child.senders and child.channel == channels.reverse[channel]:
                    state.stack[depth] = channels.target[channel]
                    depth += 1
    return found


@inlined
def price_of_one_more(state: AnnealerState, prices: Array, phase: int, flows: int) -> float:
    """Return what a further flow costs on a link that has so many in `phase`, given the `prices`
    for its rate. The indices are unsigned, which spares the machine code a test for each."""
    last = np.uint32(state.first_price[np.uint32(phase + 1)] - 1)
    return prices[min(np.uint32(state.first_price[phase] + flows), last)]


@inlined
def shift_load(
    state: AnnealerState, channel: int, own: int, senders: int, flows: int, sign: int
) -> float:
    """Put the traffic in hand on a channel (`sign` 1), or take them off (-1), and return
    the change of cost.

    `senders` is the number of hosts whose routes move, and `own` the number that the channel
    carried to the same destination before.
    """
    counts, link, change = state.counts[channel], state.links[channel], 0.0
    prices = state.prices[link.rate_number]
    for index in range(flows):
        phase = state.moving[index]
        before = wide(counts[phase])
        counts[phase] = before + sign
        change += price_of_one_more(state, prices, phase, before if sign > 0 else before - 1)
    change *= sign
    for number, price in enumerate(state.load_prices):
        if price.moving:
            load, scale = state.loads[channel, number], link.slowness * price.scale
            state.loads[channel, number] += sign * price.moving
            raised = (state.loads[channel, number] * scale) ** price.power
            change += price.weight * (raised - (load * scale) ** price.power)
    others = link.pairs - own
    link.pairs += sign * senders
    state.status[0].work += 4 + flows
    return change + sign * senders * (link.meeting_cost * others + link.pair_cost)


@inlined
def set_hop(state: AnnealerState, destination: int, switch: int, channel: int) -> float:
    """Write one table entry, without moving any load.

    Return the change of the costs that depend on the entry alone: the alignment of its host's
    paths, and the price of differing from the tables in use.
    """
    route, status = state.routes[destination, switch], state.status[0]
    change = count_path_pairs(state, destination, switch, -1)
    before, route.channel = route.channel, channel
    change += count_path_pairs(state, destination, switch, 1)
    if not len(state.in_use):
        return change
    kept, ports = state.in_use[destination, switch], state.channels.port
    changed = wide(ports[before] == kept) - wide(ports[channel] == kept)
    return change + status.change_cost * changed


@inlined
def count_path_pairs(state: AnnealerState, destination: int, switch: int, sign: int) -> float:
    """Add a table entry to `state.path_pairs` (`sign` 1), or take it out (-1).

    Those counts reward hosts whose paths leave a switch by the same set of ports. Return the change
    of cost.
    """
    paths, ports, squares = state.status[0].paths, state.channels.port, 0
    channel, first = state.routes[destination, switch].channel, destination & -paths
    for row in range(first, first + paths if state.links[channel].alignment_gain else first):
        other = state.routes[row, switch].channel
        if other != channel:
            low, high = min(channel, other), ports[max(channel, other)]
            squares += 2 * sign * state.path_pairs[low, high] + 1
            state.path_pairs[low, high] += sign
    return -state.links[channel].alignment_gain * squares


@inlined
def reroute(state: AnnealerState, destination: int, channel: int) -> float:
    """Make `channel` its switch's next hop to `destination`, move the flows from the old route
    to the new one, and return the change of cost. The new route must not lead back to the
    switch."""
    tree, status, home = state.routes[destination], state.status[0], state.last_switch[destination]
    start = wide(state.channels.source[channel])
    old, senders = wide(tree[start].channel), wide(tree[start].senders)
    change = set_hop(state, destination, start, channel)
    if senders == 0:
        return change
    status.stamp += 1
    joint = wide(state.channels.target[old])
    while joint != home:
        state.stamps[joint] = status.stamp
        joint = next_switch(state, destination, joint)
    joint = wide(state.channels.target[channel])
    while joint != home and state.stamps[joint] != status.stamp:
        joint = next_switch(state, destination, joint)
    flows = flows_from(state, destination, start)
    for sign, first in ((-1, old), (1, wide(channel))):
        hop, own = first, senders if sign < 0 else 0
        while True:
            change += shift_load(state, hop, own, senders, flows, sign)
            onward = tree[state.channels.target[hop]]
            if state.channels.target[hop] == joint:
                break
            hop, own = wide(onward.channel), wide(onward.senders)
            onward.senders += sign * senders
    return change
