"""The annealer's moves. Each is a few changes of hops, made at once and taken back if refused."""

import math

from optnet.helpers.compiling.kernels import inlined, kernel, random_below, random_unit, wide
from optnet.helpers.compiling.references import by_reference
from optnet.routing.search.annealing.state import NONE, AnnealerState, next_switch, reroute

LONGEST_MOVE = 256  # hops; the log holds twice as many
FOCUSED = 0.8  # the share of moves that begin on a route which is drawn by its cost
SWAPS = 0.4  # the share of moves in which two destinations trade their hops
MAIN_PATHS = 0.01  # the share in which all switches turn from one neighbour to another
DRAWS = 12  # the random tries to find a hop that fits


@kernel
def anneal(state: AnnealerState, temperature: float, until_work: int) -> None:
    """Try random moves at one temperature until the work counter reaches `until_work`. A move
    that Metropolis's rule refuses is undone."""
    state = by_reference(state)
    status = state.status[0]
    while status.work < until_work:
        status.work += 10
        status.logged = 0
        change = _try_a_move(state)
        if change > 0 and random_unit(state.random, 0) >= math.exp(-change / temperature):
            for index in range(status.logged - 1, -1, -1):
                reroute(state, state.log[index].destination, state.log[index].channel)


@inlined
def _try_a_move(state: AnnealerState) -> float:
    """Make one random change of routes, log it for undoing, and return the change of cost.

    The move changes one hop, swaps the hops of two destinations, or turns all switches from one
    neighbour to another. It returns 0 if it finds nothing to change.
    """
    if random_unit(state.random, 0) < FOCUSED:
        route = state.focus[random_below(state.random, 0, len(state.focus))]
        destination, sender = divmod(wide(route), len(state.sending_switches))
        switch = wide(state.sending_switches[sender])
    else:
        destination = random_below(state.random, 0, len(state.last_switch))
        switch = wide(state.last_switch[random_below(state.random, 0, len(state.last_switch))])
    home, kind = state.last_switch[destination], random_unit(state.random, 0)
    while switch != home and random_unit(state.random, 0) < 0.3:
        switch = next_switch(state, destination, switch)
    if switch == home:
        return 0.0
    old = wide(state.routes[destination, switch].channel)
    new = _draw_other_hop(state, destination, switch, state.status[0].detours)
    if new == NONE:
        return 0.0
    if kind < MAIN_PATHS:
        return _move_siblings(state, destination, old, new)
    change = _take_if_permitted(state, destination, new)
    if kind < MAIN_PATHS + SWAPS and state.status[0].logged:
        partner = _another_user(state, destination, new)
        if partner != NONE:
            change += _take_if_permitted(state, partner, old)
    return change


@inlined
def _draw_other_hop(state: AnnealerState, destination: int, switch: int, slack: int) -> int:
    """Draw a channel out of `switch`, other than its present hop, that leads nearer to
    `destination`.

    With a `slack` of 1 it may also stay as far away. Return NONE if a few draws find none.
    """
    channels, hops = state.channels, state.distances[state.last_switch[destination]]
    first, degree = channels.first[switch], channels.first[switch + 1] - channels.first[switch]
    for _ in range(DRAWS):
        channel = first + random_below(state.random, 0, degree)
        is_near = hops[channels.target[channel]] < hops[switch] + slack
        if is_near and channel != state.routes[destination, switch].channel:
            return wide(channel)
    return NONE


@inlined
def _another_user(state: AnnealerState, destination: int, channel: int) -> int:
    """Return another destination that `channel` carries traffic to, or NONE. It is the nearest
    by number, upwards or downwards at random."""
    switch, hosts = state.channels.source[channel], len(state.last_switch)
    step, other = 1 if random_below(state.random, 0, 2) else hosts - 1, destination
    for _ in range(min(hosts - 1, 64)):
        other = (other + step) % hosts
        state.status[0].work += 1
        if state.routes[other, switch].channel == channel and state.routes[other, switch].senders:
            return other
    return NONE


@inlined
def _move_siblings(state: AnnealerState, destination: int, old: int, new: int) -> float:
    """Make every switch that forwards to the far end of `old` forward to that of `new` instead, and
    return the change of cost.

    One at a time they would not turn, since routes to a host do least harm when they share their
    links.
    """
    channels, change = state.channels, 0.0
    left, taken = channels.target[old], channels.target[new]
    for back in range(channels.first[left], channels.first[left + 1]):
        switch = channels.target[back]
        route = state.routes[destination, switch]
        if not route.senders or route.channel != channels.reverse[back]:
            continue
        best = NONE
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            if channels.target[channel] == taken and channel != route.channel:
                is_cooler = best == NONE or state.links[channel].pairs < state.links[best].pairs
                best = channel if is_cooler else best
        state.status[0].work += channels.first[switch + 1] - channels.first[switch]
        if best != NONE and state.status[0].logged < LONGEST_MOVE:
            change += _take_if_permitted(state, destination, best)
    return change


@inlined
def _take_if_permitted(state: AnnealerState, destination: int, channel: int) -> float:
    """Make `channel` its switch's hop to `destination`, if all routes then keep to the permitted
    turns. Return the change of cost."""
    channels, tree = state.channels, state.routes[destination]
    switch, peer = channels.source[channel], wide(channels.target[channel])
    hops, change = state.distances[state.last_switch[destination]], 0.0
    if (
        switch == state.last_switch[destination]
        or hops[peer] >= hops[switch] + state.status[0].detours
    ):
        return 0.0
    if not _can_be_entered(state, destination, channel):
        return 0.0
    # The entry of a switch that no route passes is as good as random, so try to join one.
    if peer != state.last_switch[destination] and tree[peer].senders == 0:
        onward = _draw_other_hop(state, destination, peer, 0)
        for _ in range(DRAWS):
            if onward == NONE or tree[channels.target[onward]].senders:
                break
            onward = _draw_other_hop(state, destination, peer, 0)
        joins = tree[channels.target[tree[peer].channel]].senders > 0
        is_wanted = onward != NONE and not (joins and random_below(state.random, 0, 2))
        if is_wanted and _route_is_permitted(state, destination, onward):
            change += _reroute_and_log(state, destination, onward)
    if _route_is_permitted(state, destination, channel):
        change += _reroute_and_log(state, destination, channel)
    return change


@inlined
def _reroute_and_log(state: AnnealerState, destination: int, channel: int) -> float:
    """Note the switch's present hop in the log, for undoing, and reroute it over `channel`.
    Return the change of cost."""
    status = state.status[0]
    step = state.log[status.logged]
    step.destination = destination
    step.channel = state.routes[destination, state.channels.source[channel]].channel
    status.logged += 1
    return reroute(state, destination, channel)


@inlined
def _route_is_permitted(state: AnnealerState, destination: int, channel: int) -> bool:
    """Tell whether the route that starts with `channel` keeps to the permitted turns, and does
    not lead back to its start."""
    channels, held = state.channels, wide(channel)
    while channels.target[held] != state.last_switch[destination]:
        switch = channels.target[held]
        wanted = wide(state.routes[destination, switch].channel)
        state.status[0].work += 2
        if (
            switch == channels.source[channel]
            or not state.permitted[channels.turn_base[held] + wanted]
        ):
            return False
        held = wanted
    return True


@inlined
def _can_be_entered(state: AnnealerState, destination: int, channel: int) -> bool:
    """Tell whether every route to `destination` that passes the channel's switch is permitted to
    turn into `channel`."""
    channels, tree = state.channels, state.routes[destination]
    switch = channels.source[channel]
    if tree[switch].senders == state.hosts_at[switch]:
        return True
    for back in range(channels.first[switch], channels.first[switch + 1]):
        child, held = tree[channels.target[back]], channels.reverse[back]
        if (
            child.senders
            and child.channel == held
            and not state.permitted[channels.turn_base[held] + channel]
        ):
            return False
    return True
