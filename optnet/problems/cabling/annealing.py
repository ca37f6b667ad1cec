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
from optnet.problems.cabling.groups import FiniteGroup

PORT = record(mate="i4", voltage="i4")  # A free port is its own mate, with the voltage 0.
STATUS = record(cost="f8", best="f8", temperature="f8", work="i8")
FAR_WEIGHT = 16.0
TEMPERATURE_STEP = 0.05
MOVE_WORK = 40  # in visits to a port


class VoltageGraph(NamedTuple):
    """The state of one annealing: a graph that is symmetric under `group`, and room to work in."""

    group: FiniteGroup
    ports: Array  # [orbit * width + slot]
    best: Array  # the ports of the best graph so far
    movable: Array  # the ports that moves may change
    most: Array  # [switch, switch] -> the links that may join them
    weights: Array  # [switch, switch] for a distance, or empty if all count alike
    far: int  # Hops past so many weigh more.
    neighbours: Array  # [switch, slot]; itself, for a free port
    reached: Array  # [parity of the hops, switch] -> a bit for each of 64 sources
    undo: Array  # [4, 3]: ports that a move changed, with their old mates and voltages
    status: Array
    random: Array


@kernel
def shuffle(graph: VoltageGraph, moves: int) -> None:
    """Make so many random moves at any cost, and then set up the graph's neighbours and cost.

    The moves also join free ports.
    """
    graph = by_reference(graph)
    for _ in range(moves):
        if not _try_move(graph):
            _undo_move(graph)
    for port in range(len(graph.ports)):
        _update_neighbours(graph, port)
    graph.status[0].cost = graph.status[0].best = _cost(graph, math.inf)
    _keep_as_best(graph)


@kernel
def anneal(graph: VoltageGraph, until_work: int, uphill_share: float) -> None:
    """Anneal `graph` until its count of work reaches `until_work`, and keep the best ports.

    The temperature adapts so that `uphill_share` of the worse moves are taken.
    """
    graph = by_reference(graph)
    status = graph.status[0]
    while status.work < until_work:
        status.work += MOVE_WORK
        if not _try_move(graph):
            _undo_move(graph)
            continue
        _update_moved_neighbours(graph)
        limit = status.cost - status.temperature * math.log(1 - random_unit(graph.random, 0))
        cost = _cost(graph, limit)
        if cost > status.cost:
            taken = 1 if cost <= limit else 0
            status.temperature *= math.exp(TEMPERATURE_STEP * (uphill_share - taken))
        if cost > limit:
            _undo_move(graph)
            _update_moved_neighbours(graph)
            continue
        status.cost = cost
        if cost < status.best:
            status.best = cost
            _keep_as_best(graph)


@inlined
def _keep_as_best(graph: VoltageGraph) -> None:
    """Copy the present ports into `graph.best`."""
    for port in range(len(graph.ports)):
        graph.best[port] = graph.ports[port]


@inlined
def _try_move(graph: VoltageGraph) -> bool:
    """Join two random ports, and then their former mates. Return whether the new links are allowed.

    The change is made either way, and `graph.undo` holds what it replaced.
    """
    group, ports = graph.group, graph.ports
    order = len(group.inverse)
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
        _join_to_itself(graph, a)
        _join_to_itself(graph, a_mate)
    elif b == a_mate and order == 1:
        return False
    else:
        _join(graph, a, b, voltage)
        if b != a_mate and a_mate != a and b_mate != b:
            _join(graph, a_mate, b_mate, onward)
        elif b != a_mate and (a_mate != a or b_mate != b):
            _join_to_itself(graph, a_mate if a_mate != a else b_mate)
    is_allowed = True
    for row in range(4):
        is_allowed = is_allowed and _is_allowed(graph, graph.undo[row, 0])
    return is_allowed


@inlined
def _join(graph: VoltageGraph, a: int, b: int, voltage: int) -> None:
    """Link the ports `a` and `b` with that voltage."""
    graph.ports[a].mate, graph.ports[a].voltage = b, voltage
    graph.ports[b].mate, graph.ports[b].voltage = a, graph.group.inverse[voltage]


@inlined
def _join_to_itself(graph: VoltageGraph, port: int) -> None:
    """Let `port` pair up the switches of its own orbit, or free it if the group cannot do that."""
    choices = graph.group.involutions
    voltage = choices[random_below(graph.random, 0, len(choices))] if len(choices) else 0
    _join(graph, port, port, wide(voltage))


@inlined
def _undo_move(graph: VoltageGraph) -> None:
    """Restore the ports that the last move changed."""
    for row in range(4):
        port = graph.ports[graph.undo[row, 0]]
        port.mate, port.voltage = graph.undo[row, 1], graph.undo[row, 2]


@inlined
def _far_end(graph: VoltageGraph, port: int) -> int:
    """The switch that `port` leads to from the first switch of its orbit."""
    width, order = graph.neighbours.shape[1], len(graph.group.inverse)
    return graph.ports[port].mate // width * order + graph.ports[port].voltage


@inlined
def _is_allowed(graph: VoltageGraph, port: int) -> bool:
    """Whether `port` is free, or its two switches have no more links than they may."""
    if graph.ports[port].mate == port and graph.ports[port].voltage == 0:
        return True
    width = graph.neighbours.shape[1]
    target = _far_end(graph, port)
    room = wide(graph.most[port // width * len(graph.group.inverse), target])
    if room == 0:
        return False
    first_port = port - port % width
    for other in range(first_port, first_port + width):
        if _far_end(graph, other) == target:
            room -= 1
    return room >= 0


@inlined
def _update_moved_neighbours(graph: VoltageGraph) -> None:
    """Bring `graph.neighbours` up to date for the ports that the last move changed."""
    for row in range(4):
        _update_neighbours(graph, graph.undo[row, 0])


@inlined
def _update_neighbours(graph: VoltageGraph, port: int) -> None:
    """Enter where `port` leads in `graph.neighbours`, for every switch of its orbit."""
    width, order = graph.neighbours.shape[1], len(graph.group.inverse)
    first, far_first = port // width * order, graph.ports[port].mate // width * order
    products = graph.group.times[graph.ports[port].voltage]
    for element in range(order):
        graph.neighbours[first + element, port % width] = far_first + products[element]
    graph.status[0].work += order


@inlined
def _cost(graph: VoltageGraph, limit: float) -> float:
    """The sum of the distances from one switch of each orbit, with penalties for far or split
    pairs.

    Once it must pass `limit`, any number above that is returned.
    """
    order, switches = len(graph.group.inverse), len(graph.neighbours)
    total = 0.0
    for first in range(0, switches // order, 64):
        sources = min(64, switches // order - first)
        for switch in range(switches):
            graph.reached[0, switch] = 0
        for source in range(sources):
            graph.reached[0, (first + source) * order] = np.uint64(1) << np.uint64(source)
        left = sources * (switches - 1)  # the pairs that are not yet reached
        hops = 0
        while left and total <= limit:
            found = _reach_one_hop_further(graph, hops % 2)
            penalty = FAR_WEIGHT if hops >= graph.far else 0.0
            if not found:
                penalty += switches  # The graph is split.
            total += left * penalty
            hops += 1
            total += hops * (
                _weight_of_new_pairs(graph, hops % 2, first) if graph.weights.size else found
            )
            left = left - found if found else 0
            least_to_come = 0 if graph.weights.size else left * (hops + 1)
            if total + least_to_come > limit:
                return math.inf
    return total


@inlined
def _reach_one_hop_further(graph: VoltageGraph, parity: int) -> int:
    """Take one step of a breadth-first search from 64 sources. Return the pairs newly reached."""
    before, after = graph.reached[parity], graph.reached[1 - parity]
    found = 0
    for switch in range(len(before)):
        bits = before[switch]
        for slot in range(graph.neighbours.shape[1]):
            bits |= before[graph.neighbours[switch, slot]]
        after[switch] = bits
        found += bit_count(bits ^ before[switch])
    graph.status[0].work += graph.neighbours.size + 2 * len(before)
    return found


@inlined
def _weight_of_new_pairs(graph: VoltageGraph, parity: int, first: int) -> float:
    """The total weight of the pairs that the last step reached, from the sources `first` on."""
    weight = 0.0
    for switch in range(len(graph.neighbours)):
        bits = graph.reached[parity, switch] ^ graph.reached[1 - parity, switch]
        graph.status[0].work += 2 * bit_count(bits)
        while bits:
            weight += graph.weights[switch, first + wide(trailing_zeros(bits))]
            bits &= bits - np.uint64(1)
    return weight
