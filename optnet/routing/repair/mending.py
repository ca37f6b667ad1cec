"""Mend the routes that dead links break, in time that grows only with the routes that break.

Everything here is numbered as the fabric was before the loss. So one `Mender` serves any number
of losses, and threads may share it.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels, Fabric
from optnet.routing.tables import NO_ROUTE
from optnet.routing.trees import route_lengths, summarise_routes

UNROUTED = -1  # as the length of a route
LOAD_POWER = 4  # a way costs the sum of its links' loads to this power, so hot links count most


class MendedRows(NamedTuple):
    """The rows of the tables that a loss has changed. A row is path x hosts + host."""

    rows: Array
    ports: Array  # [place in `rows`, switch]
    is_moved: Array  # [place in `rows`, switch] -> whether the route from there was broken


class _Routes(NamedTuple):
    """The routes before the loss."""

    rates: Array  # [channel]
    permitted: Array  # [turn] -> whether a mended route may take it
    hosts_at: Array  # [switch]
    last_switch: Array  # [row]
    table: Array  # [row, switch] -> port
    lengths: Array  # [row, switch] -> links, or UNROUTED
    longest: int


class _Row(NamedTuple):
    """The routes to one destination while they are mended. All are indexed by switch."""

    old_ports: Array
    ports: Array
    lengths: Array
    senders: Array  # of a broken switch: its hosts, and those still waiting behind it
    is_moved: Array


class Mender:
    """Sends each switch whose route is broken the shortest permitted way to an intact route.

    A switch keeps its port if that is such a way. Else it takes the one whose links are least
    loaded. Routes that are not broken stay as they are.
    """

    def __init__(self, fabric: Fabric, path_ports: Array, permitted: Array) -> None:
        """The routes in `path_ports` that arrive must keep to the turns of the mask `permitted`."""
        self.fabric, self.path_ports = fabric, read_only(path_ports)
        paths, switches = len(path_ports), fabric.switch_count
        hosts_at = np.diff(fabric.first_host)
        lengths = route_lengths(fabric, path_ports).reshape(-1, switches)
        self._routes = _Routes(
            fabric.channel_rates,
            read_only(permitted),
            hosts_at,
            np.tile(fabric.host_switch, paths),
            self.path_ports.reshape(-1, switches),
            lengths,
            int(lengths.max()),
        )
        all_pairs = np.broadcast_to(hosts_at, path_ports.shape[1:])
        self._loads = np.rint(summarise_routes(fabric, path_ports, all_pairs).loads * paths)

    def mend(self, dead_channels: Array, is_lost: Array) -> MendedRows | None:
        """Mend the routes over `dead_channels`, which include all of the switches in `is_lost`.

        Return None if a switch with hosts finds no permitted way. One without gets NO_ROUTE.
        """
        channels, dead = self.fabric.channels, dead_channels.astype(np.int64)
        rows = _rows_using(channels, self._routes, dead, is_lost)
        ports = self._routes.table[rows]
        mended = MendedRows(rows, ports, np.zeros(ports.shape, bool))
        is_mended = _mend_rows(channels, self._routes, dead, is_lost, self._loads.copy(), mended)
        return mended if is_mended else None

    def tables_with(self, mended: MendedRows) -> Array:
        """The whole tables [path, host, switch], with the mended rows in their places."""
        table = self._routes.table.copy()
        table[mended.rows] = mended.ports
        return table.reshape(self.path_ports.shape)


@kernel
def _rows_using(channels: Channels, routes: _Routes, dead: Array, is_lost: Array) -> Array:
    """The rows in which a switch that is left forwards into a dead channel."""
    is_broken = np.zeros(len(routes.table), np.bool_)
    for channel in dead:
        switch, port = channels.source[channel], channels.port[channel]
        if not is_lost[switch]:
            for row in range(len(is_broken)):
                if routes.table[row, switch] == port and not is_lost[routes.last_switch[row]]:
                    is_broken[row] = True
    return np.flatnonzero(is_broken)


@kernel
def _mend_rows(
    channels: Channels,
    routes: _Routes,
    dead: Array,
    is_lost: Array,
    loads: Array,
    mended: MendedRows,
) -> bool:
    """Mend `mended.ports` in place. Return whether every switch with hosts has found a way."""
    count = len(is_lost)
    is_dead = np.zeros(len(loads), np.bool_)
    for channel in dead:
        is_dead[channel] = True
    lengths, senders = np.empty(count, np.int16), np.empty(count, np.int64)
    waiting = np.empty(count, np.int64)
    for place, number in enumerate(mended.rows):
        for switch in range(count):
            lengths[switch] = routes.lengths[number, switch]
        row = _Row(
            routes.table[number], mended.ports[place], lengths, senders, mended.is_moved[place]
        )
        broken = _take_up_broken(channels, routes, dead, is_lost, row, loads, waiting)
        stuck = _settle_broken(channels, routes, is_dead, row, loads, waiting[:broken])
        for switch in waiting[:stuck]:
            if routes.hosts_at[switch]:
                return False
            row.ports[switch] = NO_ROUTE
    return True


@inlined
def _take_up_broken(
    channels: Channels,
    routes: _Routes,
    dead: Array,
    is_lost: Array,
    row: _Row,
    loads: Array,
    broken: Array,
) -> int:
    """List in `broken` the switches whose routes cross a dead channel, and return their number.

    Their routes are marked as unrouted, and their senders are taken off `loads`.
    """
    found = 0
    for channel in dead:
        switch = channels.source[channel]
        if row.ports[switch] == channels.port[channel] and not is_lost[switch]:
            found = _list_once(row, broken, found, switch)
    done = 0
    while done < found:
        switch = broken[done]
        done += 1
        for channel in range(channels.first[switch], channels.first[switch + 1]):
            peer = channels.target[channel]
            if row.ports[peer] == channels.port[channels.reverse[channel]] and not is_lost[peer]:
                found = _list_once(row, broken, found, peer)
    for start in broken[:found]:
        switch, hosts = start, routes.hosts_at[start]
        channel = channels.at[switch, row.ports[switch]]
        while hosts and channel >= 0:
            loads[channel] -= hosts
            if row.is_moved[switch]:
                row.senders[switch] += hosts
            switch = wide(channels.target[channel])
            channel = channels.at[switch, row.ports[switch]]
    return found


@inlined
def _list_once(row: _Row, broken: Array, found: int, switch: int) -> int:
    """Add a switch to `broken` unless its route is unrouted already. Return the new length."""
    if row.lengths[switch] == UNROUTED:
        return found
    row.lengths[switch] = UNROUTED
    row.senders[switch] = 0
    row.is_moved[switch] = True
    broken[found] = switch
    return found + 1


@inlined
def _settle_broken(
    channels: Channels, routes: _Routes, is_dead: Array, row: _Row, loads: Array, waiting: Array
) -> int:
    """Give the `waiting` switches new routes, the shortest first.

    Return how many find none. Those are left at the front of `waiting`.
    """
    left, length, longest = len(waiting), 0, routes.longest
    while left and length <= longest:
        kept = 0
        for switch in waiting[:left]:
            channel = _best_channel(channels, routes, is_dead, row, loads, switch, length)
            if channel < 0:
                waiting[kept] = switch
                kept += 1
            else:
                _take_channel(channels, row, loads, switch, channel)
                row.lengths[switch] = length + 1
                longest = max(longest, length + 1)
        left = kept
        length += 1
    return left


@inlined
def _best_channel(
    channels: Channels,
    routes: _Routes,
    is_dead: Array,
    row: _Row,
    loads: Array,
    switch: int,
    length: int,
) -> int:
    """The channel by which a switch best joins a route of `length` links, or -1 if it cannot."""
    own = wide(channels.at[switch, row.ports[switch]])
    if _joins_route(channels, routes, is_dead, row, own, length):
        return own
    best, least = -1, np.inf
    for channel in range(channels.first[switch], channels.first[switch + 1]):
        if _joins_route(channels, routes, is_dead, row, channel, length):
            cost = _cost_of_way(channels, routes, row, loads, channel, max(1, row.senders[switch]))
            if cost < least:
                best, least = channel, cost
    return best


@inlined
def _joins_route(
    channels: Channels, routes: _Routes, is_dead: Array, row: _Row, channel: int, length: int
) -> bool:
    """Whether a live channel leads, by a permitted turn, into a route of `length` links."""
    peer = channels.target[channel]
    if row.lengths[peer] != length or is_dead[channel]:
        return False
    if length == 0:
        return True
    return routes.permitted[channels.turn_base[channel] + channels.at[peer, row.ports[peer]]]


@inlined
def _cost_of_way(
    channels: Channels, routes: _Routes, row: _Row, loads: Array, first: int, senders: int
) -> float:
    """How much hotter the links get if `senders` take the route that begins with `first`."""
    cost, channel = 0.0, wide(first)
    while channel >= 0:
        load, rate = loads[channel], routes.rates[channel]
        cost += ((load + senders) / rate) ** LOAD_POWER - (load / rate) ** LOAD_POWER
        peer = channels.target[channel]
        channel = wide(channels.at[peer, row.ports[peer]])
    return cost


@inlined
def _take_channel(channels: Channels, row: _Row, loads: Array, switch: int, channel: int) -> None:
    """Send a switch by the channel, and move the load of its senders there.

    The senders behind it are expected to follow, so their load moves too. If they were expected
    to follow a switch further on, they are first taken off that one's route.
    """
    senders = row.senders[switch]
    ahead = wide(channels.target[channels.at[switch, row.old_ports[switch]]])
    while row.is_moved[ahead] and row.lengths[ahead] == UNROUTED:
        row.senders[ahead] -= senders
        ahead = wide(channels.target[channels.at[ahead, row.old_ports[ahead]]])
    if row.is_moved[ahead]:
        _add_load(channels, row, loads, ahead, -senders)
    row.ports[switch] = channels.port[channel]
    _add_load(channels, row, loads, switch, senders)


@inlined
def _add_load(channels: Channels, row: _Row, loads: Array, switch: int, senders: int) -> None:
    """Add `senders` to the load of each channel on the route from the switch."""
    channel = channels.at[switch, row.ports[switch]]
    while channel >= 0:
        loads[channel] += senders
        peer = channels.target[channel]
        channel = channels.at[peer, row.ports[peer]]
