"""Turn a user's routing, whose hops have all been listed, into InfiniBand's tables if it fits
them."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import MAX_PORT, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.candidates import NO_PORT
from optnet.routing.completion import repair_routes
from optnet.routing.own.tabulated import TabulatedRouting
from optnet.routing.tables import (
    SERVICE_LEVELS,
    by_destination,
    empty_table,
    one_lane,
    uniform_ports,
)
from optnet.routing.walking import inputs_of


def as_tables(listed: TabulatedRouting) -> TableRouting | None:
    """Return the same routing as forwarding tables and a lane rule, or None if it does not fit
    them.

    It fits if it is complete and not adaptive, its ports follow from the destination alone, and its
    lanes from the two ports and a service level.
    """
    if listed.is_adaptive or listed.incompleteness():
        return None
    fabric, rule = listed.fabric, listed.rule
    hosts, buffers = np.nonzero(rule.lists)
    port, lane = rule.hops[rule.first[rule.lists[hosts, buffers]]].T.astype(int)
    inputs, held = np.divmod(buffers, rule.lanes)
    switches, came_by = (ends[inputs] for ends in inputs_of(fabric))
    ports = empty_table(fabric)
    ports[hosts, switches] = port
    if (ports[hosts, switches] != port).any():
        return None
    ports = repair_routes(fabric, ports)[0]
    is_first = came_by == NO_PORT
    if not lane.any():
        return TableRouting(fabric, ports)
    levels = np.zeros((fabric.switch_count, fabric.host_count), np.uint8)
    if (lane == held)[~is_first].all():
        levels[switches[is_first], hosts[is_first]] = lane[is_first]
        lanes = by_destination(fabric, np.full(fabric.host_count, lane.max()))
    else:
        kinds = _port_kinds(fabric, switches, port, lane)
        turns = np.column_stack([kinds[switches, came_by], kinds[switches, port], lane])
        turns, turn = np.unique(turns, axis=0, return_inverse=True)
        onward = fabric.channels.at[switches, port] * rule.lanes + lane
        routes = _turns_of_routes(hosts, buffers, onward, turn.ravel(), is_first)
        if kinds.max() > MAX_PORT or not (found := _levels(turns, routes, kinds.max() + 1)):
            return None
        levels[switches[is_first], hosts[is_first]], turn_lanes = found
        entry_lanes = np.zeros(len(turn_lanes))
        lanes = one_lane(fabric)._replace(
            port_kind=kinds, turn_lanes=turn_lanes, entry_lanes=entry_lanes
        )
    classes = {"source_class": fabric.host_switch, "target_class": np.arange(fabric.host_count)}
    return TableRouting(fabric, ports, lanes._replace(levels=levels, **classes))


def _port_kinds(fabric: Fabric, switches: Array, ports: Array, lanes: Array) -> Array:
    """Sort the ports into kinds, and return each [switch, port]'s. Ports are of one kind if they
    have one number, and use the same lanes each way."""
    channels = fabric.channels
    kinds = uniform_ports(fabric).astype(int)
    used = np.zeros(len(channels.source), int)
    np.bitwise_or.at(used, channels.at[switches, ports], 1 << lanes)
    traits = np.column_stack([channels.port, used, used[channels.reverse]])
    kind = np.unique(traits, axis=0, return_inverse=True)[1].ravel()
    kinds[channels.source, channels.port] = 1 + kind
    return kinds


def _turns_of_routes(
    hosts: Array, buffers: Array, onward: Array, turn: Array, is_first: Array
) -> Iterator[int]:
    """Yield, for each route from a host, a bit mask of the turns that it takes. The arrays have an
    entry for each listed hop."""
    table = np.column_stack([buffers, onward, turn])
    for rows in np.split(np.arange(len(hosts)), np.flatnonzero(np.diff(hosts)) + 1):
        steps = {at: (to, one) for at, to, one in table[rows].tolist()}
        masks: dict[int, int] = {}
        for start in buffers[rows[is_first[rows]]].tolist():
            path = [start]
            while path[-1] in steps and path[-1] not in masks:
                path.append(steps[path[-1]][0])
            for at in reversed(path[:-1]):
                masks[at] = masks.get(steps[at][0], 0) | 1 << steps[at][1]
            yield masks[start]


def _levels(turns: Array, routes: Iterable[int], kinds: int) -> tuple[list[int], Array] | None:
    """Give each route the first service level on which no turn would get two different lanes.

    Return the routes' levels and the lanes [level, kind in, kind out], or None if the levels do not
    suffice.
    """
    alike = [np.flatnonzero((turns[:, :2] == one[:2]).all(axis=1)).tolist() for one in turns]
    rivals = [sum(1 << other for other in some if other != n) for n, some in enumerate(alike)]
    taken = [0] * SERVICE_LEVELS
    level_of_route = {}
    routes = list(routes)
    for route in sorted(set(routes), key=lambda one: (-one.bit_count(), one)):
        barred = reduce(or_, (mask for n, mask in enumerate(rivals) if route >> n & 1))
        level = next((n for n, mask in enumerate(taken) if not (mask | route) & barred), None)
        if level is None:
            return None
        taken[level] = taken[level] | route
        level_of_route[route] = level
    lanes = np.zeros((max(level_of_route.values()) + 1, kinds, kinds), np.uint8)
    for n, (kind_in, kind_out, lane) in enumerate(turns):
        lanes[[bool(mask >> n & 1) for mask in taken[: len(lanes)]], kind_in, kind_out] = lane
    return [level_of_route[route] for route in routes], lanes
