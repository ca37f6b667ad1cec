"""Anneal a symmetric graph for short distances, by swapping the ends of two links.

A switch is an orbit and an element of the group. One port of an orbit stands for that port of all
its switches: with the voltage y, it leads from element x to element xy of its mate's orbit. So
distances are needed from only one switch of each orbit (Nakao et al., 2019).
"""

import math
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import (
    Array,
    bit_count,
    inlined,
    kernel,
    random_below,
    random_unit,
    record,
    trailing_zeros,
    wide,
)
from optnet.helpers.compiling.references import by_reference
from optnet.problems.cabling.groups import Group

PORT = record(mate="i4", voltage="i4")  # a free one is its own mate, with the voltage 0
STATUS = record(cost="f8", best="f8", temperature="f8", work="i8")
FAR_WEIGHT = 16.0
TEMPERATURE_STEP = 0.05
MOVE_WORK = 40  # in visits to a port


class Graph(NamedTuple):
    group: Group
    ports: Array  # [orbit * width + slot]
    best: Array  # the same
    movable: Array  # ports
    most: Array  # [switch, switch] -> the links that may join them
    weights: Array  # [switch, switch] for a distance, or empty if all count alike
    far: int  # hops past so many weigh more
    neighbours: Array  # [switch, slot]; itself, for a free port
    reached: Array  # [parity of the hops, switch] -> a bit for each of 64 sources
    undo: Array  # [4, 3]: ports that a move changed, with their old mates and voltages
    status: Array
    random: Array


@kernel
def shuffle(graph: Graph, moves: int) -> None:
    """Moves at any cost. They also join free ports."""
    graph = by_reference(graph)
    for _ in range(moves):
        if not _move(graph):
            _take_back(graph)
    for port in range(len(graph.ports)):
        _spread(graph, port)
    graph.status[0].cost = graph.status[0].best = _cost(graph, math.inf)
    _keep(graph)


@kernel
def anneal(graph: Graph, until_work: int, uphill_share: float) -> None:
    """The temperature follows the share of worse moves that are to be taken."""
    graph = by_reference(graph)
    status = graph.status[0]
    while status.work < until_work:
        status.work += MOVE_WORK
        if not _move(graph):
            _take_back(graph)
            continue
        _spread_changes(graph)
        limit = status.cost - status.temperature * math.log(1 - random_unit(graph.random, 0))
        cost = _cost(graph, limit)
        if cost > status.cost:
            status.temperature *= math.exp(TEMPERATURE_STEP * (uphill_share - (cost <= limit)))
        if cost > limit:
            _take_back(graph)
            _spread_changes(graph)
            continue
        status.cost = cost
        if cost < status.best:
            status.best = cost
            _keep(graph)


@inlined
def _keep(graph: Graph) -> None:
    for port in range(len(graph.ports)):
        graph.best[port] = graph.ports[port]


@inlined
def _move(graph: Graph) -> bool:
    """Join two random ports, and then their mates. Tell whether all new links are allowed."""
    group, ports, order = graph.group, graph.ports, len(graph.group.inverse)
    a = wide(graph.movable[random_below(graph.random, 0, len(graph.movable))])
    b = wide(graph.movable[random_below(graph.random, 0, len(graph.movable))])
    a_mate, b_mate = wide(ports[a].mate), wide(ports[b].mate)
    for row, port in enumerate((a, b, a_mate, b_mate)):
        graph.undo[row, 0] = port
        graph.undo[row, 1], graph.undo[row, 2] = ports[port].mate, ports[port].voltage
    voltage = random_below(graph.random, 0, order)
    onward = group.times[ports[b].voltage, group.times[voltage, ports[a_mate].voltage]]
    if a == b:
        if not len(group.involutions):
            return False
        _fold(graph, a)
        _fold(graph, a_mate)
    elif b == a_mate and order == 1:
        return False
    else:
        _join(graph, a, b, voltage)
        if b != a_mate and a_mate != a and b_mate != b:
            _join(graph, a_mate, b_mate, onward)
        elif b != a_mate and (a_mate != a or b_mate != b):
            _fold(graph, a_mate if a_mate != a else b_mate)
    is_allowed = True
    for row in range(4):
        is_allowed = is_allowed and _is_allowed(graph, graph.undo[row, 0])
    return is_allowed


@inlined
def _join(graph: Graph, a: int, b: int, voltage: int) -> None:
    graph.ports[a].mate, graph.ports[a].voltage = b, voltage
    graph.ports[b].mate, graph.ports[b].voltage = a, graph.group.inverse[voltage]


@inlined
def _fold(graph: Graph, port: int) -> None:
    """Pair the switches of its orbit by this port, if the group allows that; else free it."""
    choices = graph.group.involutions
    voltage = choices[random_below(graph.random, 0, len(choices))] if len(choices) else 0
    _join(graph, port, port, wide(voltage))


@inlined
def _take_back(graph: Graph) -> None:
    for row in range(4):
        port = graph.ports[graph.undo[row, 0]]
        port.mate, port.voltage = graph.undo[row, 1], graph.undo[row, 2]


@inlined
def _far_end(graph: Graph, port: int) -> int:
    width, order = graph.neighbours.shape[1], len(graph.group.inverse)
    return graph.ports[port].mate // width * order + graph.ports[port].voltage


@inlined
def _is_allowed(graph: Graph, port: int) -> bool:
    if graph.ports[port].mate == port and graph.ports[port].voltage == 0:
        return True
    width, target = graph.neighbours.shape[1], _far_end(graph, port)
    room = wide(graph.most[port // width * len(graph.group.inverse), target])
    for other in range(port - port % width, port - port % width + width * (room > 0)):
        room -= _far_end(graph, other) == target
        if room < 0:
            return False
    return graph.most[port // width * len(graph.group.inverse), target] > 0


@inlined
def _spread_changes(graph: Graph) -> None:
    for row in range(4):
        _spread(graph, graph.undo[row, 0])


@inlined
def _spread(graph: Graph, port: int) -> None:
    """To all switches of its orbit."""
    width, order = graph.neighbours.shape[1], len(graph.group.inverse)
    first, far_first = port // width * order, graph.ports[port].mate // width * order
    products = graph.group.times[graph.ports[port].voltage]
    for element in range(order):
        graph.neighbours[first + element, port % width] = far_first + products[element]
    graph.status[0].work += order


@inlined
def _cost(graph: Graph, limit: float) -> float:
    """The sum of the distances from one switch of each orbit, or anything past the limit."""
    order, switches = len(graph.group.inverse), len(graph.neighbours)
    total = 0.0
    for first in range(0, switches // order, 64):
        sources = min(64, switches // order - first)
        for switch in range(switches):
            graph.reached[0, switch] = 0
        for source in range(sources):
            graph.reached[0, (first + source) * order] = np.uint64(1) << np.uint64(source)
        left, hops = sources * (switches - 1), 0
        while left and total <= limit:
            found = _widen(graph, hops % 2)
            total += left * (FAR_WEIGHT if hops >= graph.far else 0) + left * switches * (not found)
            hops += 1
            total += hops * (_weight_found(graph, hops % 2, first) if graph.weights.size else found)
            left = left - found if found else 0
            if total + left * (hops + 1) * (not graph.weights.size) > limit:
                return math.inf
    return total


@inlined
def _widen(graph: Graph, parity: int) -> int:
    """One more hop from all sources at once. It returns the pairs that are newly reached."""
    before, after, found = graph.reached[parity], graph.reached[1 - parity], 0
    for switch in range(len(before)):
        bits = before[switch]
        for slot in range(graph.neighbours.shape[1]):
            bits |= before[graph.neighbours[switch, slot]]
        after[switch] = bits
        found += bit_count(bits ^ before[switch])
    graph.status[0].work += graph.neighbours.size + 2 * len(before)
    return found


@inlined
def _weight_found(graph: Graph, parity: int, first: int) -> float:
    weight = 0.0
    for switch in range(len(graph.neighbours)):
        bits = graph.reached[parity, switch] ^ graph.reached[1 - parity, switch]
        graph.status[0].work += 2 * bit_count(bits)
        while bits:
            weight += graph.weights[switch, first + wide(trailing_zeros(bits))]
            bits &= bits - np.uint64(1)
    return weight
