"""Follow a routing's hop function to every destination: its dependencies, loads and lengths.

A packet waits in a buffer, numbered input x lanes + lane. The inputs are the channels, and then
the switches, each of which stands for its hosts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.arrays import read_only
from optnet.helpers.compiling.kernels import Array, inlined, record, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Channels, Fabric
from optnet.routing.candidates import NO_PORT, NOWHERE, HopFunction, Position
from optnet.simulator.state import NONE

_UNKNOWN = -2
# Packets for one destination that share a buffer, their marks and their tag
_NODE = record(
    buffer="i4",
    marks="i4",
    tag="i4",
    other="i4",  # the node before it in that buffer
    escape="i4",  # the node that its escape hop leads to
    length="i4",  # by escape hops, or NONE if they never arrive
    last_buffer="i4",
    flow="f8",
)


class Task(NamedTuple):
    channels: Channels
    homes: Array
    host_ports: Array
    switch_of: Array  # [input]
    came_by: Array  # [input]
    targets: Array  # hosts
    starts: Array  # buffers
    demand: Array  # [target, start]; it may be empty
    is_detour: bool  # whether the targets are tags, of packets that are bound for NOWHERE
    follows_all: bool  # else only escape hops
    takes_all: bool  # whether packets may wait for any hop, and flows split evenly among them
    nodes: Array
    latest: Array  # [buffer] -> its last node


class Walks(NamedTuple):
    waits: Array  # of the escape hops, as in a DependencyGraph
    loads: Array  # of the escape hops
    lengths: Array  # [target, start]; NONE if they never arrive
    last_buffers: Array  # the same, for detours
    lost: Array  # a target and a buffer from which it is never reached, or NONE


Walker = Callable[[Any, Task, Walks], bool]


def inputs_of(fabric: Fabric) -> tuple[Array, Array]:
    """[input] -> its switch, and its port there"""
    channels, switches = fabric.channels, np.arange(fabric.switch_count)
    came_by = np.append(channels.port[channels.reverse], np.full_like(switches, NO_PORT))
    return np.append(channels.target, switches), came_by


def walked(
    walk: Walker,
    rule: Any,
    fabric: Fabric,
    lanes: int,
    *,
    targets: Array,
    starts: Array,
    demand: Array | None = None,
    is_detour: bool = False,
    follows_all: bool = False,
    takes_all: bool = False,
) -> Walks:
    """`walk` is the routing's own compiled copy of `walk_all`."""
    channels, (switch_of, came_by) = fabric.channels, inputs_of(fabric)
    shape = (len(targets), len(starts))
    flows = np.require(np.empty((0, 0)) if demand is None else demand, np.float32, ["C", "W"])
    asked = targets.astype(np.int64), starts.astype(np.int64), flows
    how = is_detour, follows_all or takes_all, takes_all
    room = len(switch_of) * lanes
    while True:
        scratch = np.empty(room, _NODE), np.full(len(switch_of) * lanes, NONE)
        walks = Walks(
            np.zeros((channels.turn_count, lanes), np.uint32),
            np.zeros(len(channels.source)),
            np.empty(shape, np.int16),
            np.empty(shape if is_detour else (0, 0), np.int32),
            np.full(2, NONE),
        )
        ends = channels, fabric.host_switch, fabric.host_port, switch_of, came_by
        task = Task._make([*ends, *asked, *how, *scratch])
        if walk(rule, task, walks):
            return read_only(walks)
        room *= 4


@inlined
def walk_all(rule: Any, hop: HopFunction, task: Task, walks: Walks) -> bool:
    """Return whether there was room for all nodes."""
    rule, task, walks = by_reference(rule), by_reference(task), by_reference(walks)
    for row, target in enumerate(task.targets):
        count = done = 0
        for buffer in task.starts:
            _, count = _node_of(task, count, buffer, 0, target)
        while done < count:
            count, done = _expand(rule, hop, task, walks, target, done, count), done + 1
        if count == NONE:
            return False
        for node in range(count):
            _follow_escapes(task.nodes, node)
            if task.nodes[node].length == NONE and walks.lost[0] == NONE:
                walks.lost[0], walks.lost[1] = target, task.nodes[node].buffer
        for start in range(len(task.starts)):
            _count_route(task, walks, row, start)
        if task.takes_all and len(task.demand):
            _split_flows(rule, hop, task, walks, target, count)
        for node in range(count):
            task.latest[task.nodes[node].buffer] = NONE
    return True


@inlined
def _expand(
    rule: Any, hop: HopFunction, task: Task, walks: Walks, target: int, number: int, count: int
) -> int:
    """Add the nodes that one leads to. Return the new count, or NONE if they do not fit."""
    channels, node, lanes = task.channels, task.nodes[number], walks.waits.shape[1]
    held, at = node.buffer // lanes, _position(task, number, lanes, target)
    switch, escape = at.switch, hop(rule, at, 0)
    channel = wide(channels.at[switch, escape.port])
    if channel < 0:
        is_home = switch == task.homes[target] and escape.port == task.host_ports[target]
        node.length = 0 if is_home or task.is_detour else NONE
    for index in range(escape.among if task.follows_all else 1):
        next_hop = hop(rule, at, index) if index else escape
        channel = wide(channels.at[switch, next_hop.port])
        if channel >= 0:
            if count == len(task.nodes):
                return NONE
            if held < len(channels.source) and (index == 0 or task.takes_all):
                walks.waits[channels.turn_base[held] + channel, at.lane] |= 1 << next_hop.lane
            buffer = channel * lanes + next_hop.lane
            reached, count = _node_of(task, count, buffer, next_hop.marks, next_hop.tag)
            node.escape = node.escape if index else reached
    return count


@inlined
def _position(task: Task, number: int, lanes: int, target: int) -> Position:
    node = task.nodes[number]
    held, lane = divmod(wide(node.buffer), lanes)
    carried = NOWHERE if task.is_detour else target, wide(node.marks), wide(node.tag)
    return Position(task.switch_of[held], task.came_by[held], lane, *carried)


@inlined
def _node_of(task: Task, count: int, buffer: int, marks: int, tag: int) -> tuple[int, int]:
    """With the new count."""
    nodes, number = task.nodes, task.latest[buffer]
    while number != NONE:
        if nodes[number].marks == marks and nodes[number].tag == tag:
            return number, count
        number = nodes[number].other
    new = nodes[count]
    new.buffer, new.marks, new.tag, new.other = buffer, marks, tag, task.latest[buffer]
    new.escape, new.length, new.last_buffer, task.latest[buffer] = NONE, _UNKNOWN, buffer, count
    new.flow = 0
    return count, count + 1


@inlined
def _follow_escapes(nodes: Array, first: int) -> None:
    last, hops = first, 0
    while nodes[last].length == _UNKNOWN:
        nodes[last].length = NONE  # so that a loop ends here
        last, hops = wide(nodes[last].escape), hops + 1
    for left in range(hops if nodes[last].length != NONE else 0, 0, -1):
        nodes[first].length = nodes[last].length + left
        nodes[first].last_buffer = nodes[last].last_buffer
        first = wide(nodes[first].escape)


@inlined
def _count_route(task: Task, walks: Walks, row: int, start: int) -> None:
    node = task.nodes[start]
    walks.lengths[row, start] = node.length
    if task.is_detour:
        walks.last_buffers[row, start] = node.last_buffer
    node.flow = task.demand[row, start] if len(task.demand) else 0
    for _ in range(node.length if node.flow and not task.takes_all else 0):
        node = task.nodes[node.escape]
        walks.loads[node.buffer // walks.waits.shape[1]] += task.demand[row, start]


@inlined
def _split_flows(
    rule: Any, hop: HopFunction, task: Task, walks: Walks, target: int, count: int
) -> None:
    """The farthest first, for candidates that all lead one hop nearer."""
    nodes, lanes, farthest = task.nodes, walks.waits.shape[1], 0
    for number in range(count):
        farthest = max(farthest, nodes[number].length)
    for length in range(farthest, 0, -1):
        for number in range(count):
            if nodes[number].length == length and nodes[number].flow:
                at = _position(task, number, lanes, target)
                for index in range(hop(rule, at, 0).among):
                    step = hop(rule, at, index)
                    channel = wide(task.channels.at[at.switch, step.port])
                    onward, _ = _node_of(
                        task, count, channel * lanes + step.lane, step.marks, step.tag
                    )
                    nodes[onward].flow += nodes[number].flow / step.among
                    walks.loads[channel] += nodes[number].flow / step.among
