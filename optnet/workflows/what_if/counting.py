"""Count what one loss does to a routing's figures, by following only the routes that it moves.

The figures are those of `TableRouting.max_load`, `congestion.slowdown` and `Routing.cycle` on the
mended tables. Everything is numbered as the whole fabric is.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.network.fabric import Channels, Fabric
from optnet.network.nodes import ranked_hosts
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.mending import MendedRows, Mender
from optnet.routing.tables import LaneRule, hop_lane, level_of
from optnet.traffic.all_to_all import PAIRWISE
from optnet.traffic.collectives import Group
from optnet.traffic.phases import Phases, in_step

UNVISITED, ON_THE_WAY, FINISHED = range(3)


class RouteList(NamedTuple):
    """Some routes from switches to hosts. All arrays but `table` have an item for each route."""

    table: Array  # [row, switch] -> port
    row: Array
    start: Array  # a switch with hosts
    destination: Array


class MovedRoutes(NamedTuple):
    """What one loss does to the routes between hosts."""

    mended: MendedRows
    is_lost: Array  # [switch]
    before: RouteList  # the broken routes, and those from or to lost hosts
    after: RouteList  # the mended routes


class LossCounter:
    """Holds the counts of the whole routing, from which those after any loss follow quickly."""

    def __init__(
        self, routing: TableRouting, mender: Mender, phase_count: int, checks_lanes: bool
    ) -> None:
        """The slowdown is counted on `phase_count` phases of an all-to-all."""
        self._routing, self._mender, self._phase_count = routing, mender, phase_count
        self._fabric = fabric = routing.fabric
        self._table = mender.path_ports.reshape(-1, fabric.switch_count)
        self._has_hosts = np.diff(fabric.first_host) > 0
        self._rates = fabric.channel_rates * routing.paths  # A flow has a part on each path.
        self._channels_by_rate = [
            (rate, np.flatnonzero(self._rates == rate)) for rate in np.unique(self._rates)
        ]
        self._senders = np.bincount(
            fabric.host_switch[fabric.computes], minlength=fabric.switch_count
        )
        self._loads = np.rint(routing.loads_under() * routing.paths).astype(np.int64)
        self._ranks = ranked_hosts(fabric)
        self._index_flows()
        self._flows = np.zeros((len(self._rates), self._phases_counted), np.int32)
        rule = routing.lane_rule
        keeps_lane = routing.keeps_pairs_on_one_lane
        shape = rule.lane_count, fabric.channels.turn_count, 1 if keeps_lane else rule.lane_count
        # [lane held, turn, lane wanted, or 0 if routes keep their lanes] -> the pairs that do so
        self._waits = np.zeros(shape if checks_lanes else (0, 0, 0), np.int32)
        for first_row in range(0, len(self._table), fabric.host_count):
            rows = np.arange(first_row, first_row + fabric.host_count)
            routes = self._old_routes(rows, fabric.edge_switches)
            self._add_flows(routes, 1, self._flows)
            if checks_lanes:
                self._add_waits(routes, 1, self._waits)

    def moved_routes(self, mended: MendedRows, is_lost: Array) -> MovedRoutes:
        """List the routes between hosts that a mended loss takes away, and those that it adds."""
        fabric = self._fabric
        place, start = np.divmod(np.flatnonzero(mended.is_moved), fabric.switch_count)
        sends = self._has_hosts[start]
        place, start = place[sends], start[sends]
        rows = mended.rows[place]
        after = RouteList(mended.ports, place, start, rows % fabric.host_count)
        before = after._replace(row=rows, table=self._table)
        if (is_lost & self._has_hosts).any():
            is_row_lost = np.tile(is_lost[fabric.host_switch], self._routing.paths)
            lost_edges = np.flatnonzero(is_lost & self._has_hosts)
            to_lost = self._old_routes(np.flatnonzero(is_row_lost), fabric.edge_switches)
            from_lost = self._old_routes(np.flatnonzero(~is_row_lost), lost_edges)
            lists = zip(before[1:], to_lost[1:], from_lost[1:], strict=True)
            before = RouteList(self._table, *map(np.concatenate, lists))
        return MovedRoutes(mended, is_lost, before, after)

    def max_load(self, moved: MovedRoutes) -> float:
        """The host pairs on the busiest link after the loss, relative to its rate."""
        loads, channels = self._loads.copy(), self._fabric.channels
        for routes, sign in ((moved.before, -1), (moved.after, 1)):
            pairs = sign * self._senders[routes.start] * self._fabric.computes[routes.destination]
            _add_loads(channels, _with_read_only_table(routes), pairs, loads)
        return float((loads / self._rates).max(initial=0))

    def slowdown(self, moved: MovedRoutes) -> float:
        """The slowdown of an all-to-all among the computing hosts that are left."""
        fabric = self._fabric
        ranks = self._ranks[~moved.is_lost[fabric.host_switch[self._ranks]]]
        if len(ranks) == len(self._ranks):
            flows = self._flows.copy()
            self._add_flows(moved.before, -1, flows)
            self._add_flows(moved.after, 1, flows)
            times = self._phase_times(flows)
        else:  # The ranks close up, so every phase has other flows than before.
            times = self._times_afresh(fabric, self._mender.tables_with(moved.mended), ranks)
        return _slowdown_from(times, fabric.host_rates[ranks])

    def slowdown_of(self, repaired: TableRouting) -> float:
        """The slowdown of an all-to-all under a routing of what is left of the fabric."""
        fabric = repaired.fabric
        # The ranks follow from the hosts alone, and sorting their names is slow.
        has_all_hosts = fabric.switch_count == self._fabric.switch_count
        ranks = self._ranks if has_all_hosts else ranked_hosts(fabric)
        times = self._times_afresh(fabric, repaired.path_ports, ranks)
        return _slowdown_from(times, fabric.host_rates[ranks])

    def fits_lanes(self, moved: MovedRoutes) -> bool:
        """Whether the mended routes cannot deadlock on the lanes that their pairs had."""
        waits = self._waits.copy()
        self._add_waits(moved.before, -1, waits)
        self._add_waits(moved.after, 1, waits)
        return not _has_cycle(self._fabric.channels, waits)

    def _times_afresh(self, fabric: Fabric, tables: Array, ranks: Array) -> Array:
        """[phase] -> the time of an all-to-all among `ranks`, found by following every flow"""
        phases = _all_to_all_of_ranks(len(ranks), self._phase_count)
        rates = fabric.channel_rates * len(tables)
        hosts = fabric.host_switch, read_only(ranks)
        return _time_phases(fabric.channels, rates, *hosts, read_only(tables), phases)

    def _index_flows(self) -> None:
        """Sort the all-to-all's flows by destination, and then by the switch of the sender."""
        fabric, phases = self._fabric, _all_to_all_of_ranks(len(self._ranks), self._phase_count)
        source, destination = self._ranks[phases.source], self._ranks[phases.destination]
        route = destination * fabric.switch_count + fabric.host_switch[source]
        counts = np.bincount(route, minlength=fabric.host_count * fabric.switch_count)
        self._first_flow = np.append(0, counts.cumsum()).astype(np.int32)
        phase = np.arange(phases.length, dtype=np.int32).repeat(np.diff(phases.first))
        self._flow_phase = phase[route.argsort()]
        self._phases_counted = phases.length

    def _old_routes(self, rows: Array, starts: Array) -> RouteList:
        """The routes of the whole routing from each of `starts`, in each of `rows`."""
        row, start = rows.repeat(len(starts)), np.tile(starts.astype(np.int64), len(rows))
        return RouteList(self._table, row, start, row % self._fabric.host_count)

    def _add_flows(self, routes: RouteList, sign: int, flows: Array) -> None:
        """Add the all-to-all's flows on these routes to `flows`, or with sign -1 take them off."""
        index = self._first_flow, self._flow_phase
        _add_flows(self._fabric.channels, _with_read_only_table(routes), *index, sign, flows)

    def _add_waits(self, routes: RouteList, sign: int, waits: Array) -> None:
        """Add the turns and lanes of these routes to `waits`, or with sign -1 take them off."""
        fabric, rule = self._fabric, self._routing.lane_rule
        _add_waits(
            fabric.channels, _with_read_only_table(routes), fabric.first_host, rule, sign, waits
        )

    def _phase_times(self, flows: Array) -> Array:
        """[phase] -> the time that its busiest link takes"""
        times = np.zeros(flows.shape[1])
        for rate, channels in self._channels_by_rate:
            at_this_rate = flows if len(channels) == len(flows) else flows[channels]
            times = np.maximum(times, at_this_rate.max(axis=0) / rate)
        return times


def _slowdown_from(times: Array, host_rates: Array) -> float:
    """The mean of the phases' `times`, over the time that the slowest host's own link needs."""
    on_own_links = 1 / host_rates.min()
    return float(np.maximum(times, on_own_links).mean() / on_own_links)


def _with_read_only_table(routes: RouteList) -> RouteList:
    """Mark the table of these routes read-only, so that a kernel is compiled for one form."""
    table = routes.table.view()
    table.flags.writeable = False
    return routes._replace(table=table)


@lru_cache(maxsize=8)
def _all_to_all_of_ranks(ranks: int, phase_count: int) -> Phases:
    """So many phases of an all-to-all, with ranks in place of hosts as the ends of its flows."""
    return in_step([Group(np.arange(ranks), PAIRWISE)], phase_count)


@inlined
def _next_channel(channels: Channels, ports: Array, switch: int) -> int:
    """The channel by which a switch forwards under one destination's ports, or -1 at the end."""
    return wide(channels.at[switch, ports[switch]])


@kernel
def _add_loads(channels: Channels, routes: RouteList, pairs: Array, loads: Array) -> None:
    """Add each route's number of `pairs` to the load of its channels."""
    for route in range(len(pairs)):
        ports = routes.table[routes.row[route]]
        channel = _next_channel(channels, ports, routes.start[route])
        while channel >= 0:
            loads[channel] += pairs[route]
            channel = _next_channel(channels, ports, channels.target[channel])


@kernel
def _add_flows(
    channels: Channels,
    routes: RouteList,
    first_flow: Array,
    flow_phase: Array,
    sign: int,
    flows: Array,
) -> None:
    """Add the all-to-all's flows on these routes to `flows` [channel, phase], or take them off."""
    for route in range(len(routes.row)):
        key = routes.destination[route] * routes.table.shape[1] + routes.start[route]
        first, end = first_flow[key], first_flow[key + 1]
        if first < end:
            ports = routes.table[routes.row[route]]
            channel = _next_channel(channels, ports, routes.start[route])
            while channel >= 0:
                for flow in range(first, end):
                    flows[channel, flow_phase[flow]] += sign
                channel = _next_channel(channels, ports, channels.target[channel])


@kernel
def _time_phases(
    channels: Channels,
    rates: Array,
    host_switch: Array,
    ranks: Array,
    tables: Array,
    phases: Phases,
) -> Array:
    """[phase] -> the time that its busiest link takes, with rank n on the nth host of `ranks`"""
    times, flows = np.zeros(len(phases.first) - 1), np.empty(len(rates), np.int32)
    # The indices are unsigned, which spares the machine code a test for negative ones.
    at, targets = np.empty(len(ranks), np.uint32), np.empty(len(ranks), np.uint32)
    for phase in range(len(times)):
        flows.fill(0)
        for table in tables:
            left = 0
            for flow in range(phases.first[phase], phases.first[phase + 1]):
                at[left] = host_switch[ranks[phases.source[flow]]]
                targets[left] = ranks[phases.destination[flow]]
                left += at[left] != host_switch[targets[left]]
            # All flows go one hop at a time, without a branch, so that their reads overlap.
            while left:
                moving, left = left, 0
                for flow in range(moving):
                    switch, target = at[flow], targets[flow]
                    taken = np.uint32(channels.at[switch, table[target, switch]])
                    peer, place = channels.target[taken], np.uint32(left)
                    flows[taken] += 1
                    at[place], targets[place] = peer, target
                    left += peer != host_switch[target]
        slowest = 0.0
        for channel in range(len(rates)):
            if flows[channel] > slowest * rates[channel]:
                slowest = flows[channel] / rates[channel]
        times[phase] = slowest
    return times


@kernel
def _add_waits(
    channels: Channels,
    routes: RouteList,
    first_host: Array,
    rule: LaneRule,
    sign: int,
    waits: Array,
) -> None:
    """Count in `waits` the turns and lanes of every pair on these routes, or take them off."""
    way = np.empty(routes.table.shape[1], np.int64)
    for route in range(len(routes.row)):
        ports, hops = routes.table[routes.row[route]], 0
        start, destination = routes.start[route], routes.destination[route]
        channel = _next_channel(channels, ports, start)
        while channel >= 0:
            way[hops] = channel
            hops += 1
            channel = _next_channel(channels, ports, channels.target[channel])
        for source in range(first_host[start], first_host[start + 1]):
            level = level_of(rule, source, destination)
            if waits.shape[2] == 1 and len(waits) > 1:
                for hop in range(1, hops):
                    waits[level, channels.turn_base[way[hop - 1]] + way[hop], 0] += sign
            else:
                _add_changing_lanes(channels, rule, way[:hops], destination, level, sign, waits)


@inlined
def _add_changing_lanes(
    channels: Channels,
    rule: LaneRule,
    way: Array,
    destination: int,
    level: int,
    sign: int,
    waits: Array,
) -> None:
    """Count the waits of one pair whose lane may change along the channels of `way`."""
    kind_in, held_lane = 0, 0
    for hop in range(len(way)):
        channel = way[hop]
        switch = channels.source[channel]
        kind_out = rule.port_kind[switch, channels.port[channel]]
        lane = wide(rule.turn_lanes[level, kind_in, kind_out]) + hop_lane(rule, destination, switch)
        if hop:
            waits[held_lane, channels.turn_base[way[hop - 1]] + channel, lane] += sign
        held_lane = lane
        port_in = channels.port[channels.reverse[channel]]
        kind_in = wide(rule.port_kind[channels.target[channel], port_in])


@kernel
def _has_cycle(channels: Channels, waits: Array) -> bool:
    """Whether the counted waits close a cycle, by a depth-first search of lanes and channels."""
    lanes, count, width = len(waits), len(channels.source), waits.shape[2]
    state = np.zeros((lanes, count), np.uint8)
    # For each member of the path under way: its lane, its channel, and the next channel to try.
    path = np.empty((lanes * count, 3), np.int32)
    for root_lane in range(lanes):
        for root in range(count):
            depth = 0
            if state[root_lane, root] == UNVISITED:
                depth = _enter(channels, state, path, depth, root_lane, root)
            while depth:
                lane, held, wanted = path[depth - 1, 0], path[depth - 1, 1], path[depth - 1, 2]
                end, onward = channels.first[channels.target[held] + 1], -1
                while wanted < end and onward < 0:
                    for place in range(width):
                        next_lane = place if width > 1 else wide(lane)
                        is_taken = waits[lane, channels.turn_base[held] + wanted, place] > 0
                        if is_taken and state[next_lane, wanted] != FINISHED:
                            onward = next_lane
                    if onward < 0:
                        wanted += 1
                path[depth - 1, 2] = wanted
                if onward < 0:
                    state[lane, held] = FINISHED
                    depth -= 1
                elif state[onward, wanted] == ON_THE_WAY:
                    return True
                else:
                    depth = _enter(channels, state, path, depth, onward, wide(wanted))
    return False


@inlined
def _enter(channels: Channels, state: Array, path: Array, depth: int, lane: int, held: int) -> int:
    """Put a lane of a channel at the end of the search's path, and return the new depth."""
    state[lane, held] = ON_THE_WAY
    path[depth, 0], path[depth, 1] = lane, held
    path[depth, 2] = channels.first[channels.target[held]]
    return depth + 1
