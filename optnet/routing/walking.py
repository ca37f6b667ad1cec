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


class WalkTask(NamedTuple):
    """What a walk is asked to follow, with the fabric's arrays and its scratch space."""

    channels: Channels
    host_switch: Array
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
    """What a walk finds: the dependencies, loads and lengths of the routes, and where one gets
    lost."""

    waits: Array  # of the escape hops, as in a DependencyGraph
    loads: Array  # of the escape hops
    lengths: Array  # [target, start]; NONE if they never arrive
    last_buffers: Array  # the same, for detours
    lost: Array  # a target and a buffer from which it is never reached, or NONE


Walker = Callable[[Any, WalkTask, Walks], bool]


def inputs_of(fabric: Fabric) -> tuple[Array, Array]:
    """Return two arrays: the switch of each input, and the port by which it enters there."""
    channels = fabric.channels
    switches = np.arange(fabric.switch_count)
    came_by = np.append(channels.port[channels.reverse], np.full_like(switches, NO_PORT))
    return np.append(channels.target, switches), came_by


def walk_routes(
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
    """Follow a routing's hops from the buffers `starts` to the hosts `targets`, and return what
    that shows.

    `walk` is the routing's own compiled copy of `walk_all`. `WalkTask` explains the rest.
    """
    channels = fabric.channels
    switch_of, came_by = inputs_of(fabric)
    shape = (len(targets), len(starts))
    flows = np.require(np.empty((0, 0)) if demand is None else demand, np.float32, ["C", "W"])
    room = len(switch_of) * lanes
    while True:
        walks = Walks(
            np.zeros((channels.turn_count, lanes), np.uint32),
            np.zeros(len(channels.source)),
            np.empty(shape, np.int16),
            np.empty(shape if is_detour else (0, 0), np.int32),
            np.full(2, NONE),
        )
        task = WalkTask(
            channels=channels,
            host_switch=fabric.host_switch,
            host_ports=fabric.host_port,
            switch_of=switch_of,
            came_by=came_by,
            targets=targets.astype(np.int64),
            starts=starts.astype(np.int64),
            demand=flows,
            is_detour=is_detour,
            follows_all=follows_all or takes_all,
            takes_all=takes_all,
            nodes=np.empty(room, _NODE),
            latest=np.full(len(switch_of) * lanes, NONE),
        )
        if walk(rule, task, walks):
            return read_only(walks)
        room *= 4


@inlined
def walk_all(rule: Any, hop: HopFunction, task: WalkTask, walks: Walks) -> bool:
    """Visit every state that a packet for each target can reach under `hop`, and fill in `walks`.
    Return False if `task.nodes` was too small for them."""
    rule = by_reference(rule)
    task = by_reference(task)
    walks = by_reference(walks)
    for row, target in enumerate(task.targets):
        count = done = 0
        for buffer in task.starts:
            _, count = _node_of(task, count, buffer, 0, target)
        while done < count:
            count = _expand(rule, hop, task, walks, target, done, count)
            done += 1
        if count == NONE:
            return False
        for node in range(count):
            _follow_escapes(task.nodes, node)
            if task.nodes[node].length == NONE and walks.lost[0] == NONE:
                walks.lost[0] = target
                walks.lost[1] = task.nodes[node].buffer
        for start in range(len(task.starts)):
            _count_route(task, walks, row, start)
        if task.takes_all and len(task.demand):
            _split_flows(rule, hop, task, walks, target, count)
        for node in range(count):
            task.latest[task.nodes[node].buffer] = NONE
    return True


@inlined
def _expand(
    rule: Any, hop: HopFunction, task: WalkTask, walks: Walks, target: int, number: int, count: int
) -> int:
    """Add the nodes that node `number` leads to in one hop, and record its dependencies. Return the
    new count of nodes, or NONE if they do not fit."""
    channels = task.channels
    node = task.nodes[number]
    lanes = walks.waits.shape[1]
    held = node.buffer // lanes
    at = _position(task, number, lanes, target)
    switch = at.switch
    escape = hop(rule, at, 0)
    channel = wide(channels.at[switch, escape.port])
    if channel < 0:
        is_delivered = switch == task.host_switch[target] and escape.port == task.host_ports[target]
        node.length = 0 if is_delivered or task.is_detour else NONE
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
            if index == 0:
                node.escape = reached
    return count


@inlined
def _position(task: WalkTask, number: int, lanes: int, target: int) -> Position:
    """Return the Position that the hop function is given for node `number`."""
    node = task.nodes[number]
    held, lane = divmod(wide(node.buffer), lanes)
    destination = NOWHERE if task.is_detour else target
    return Position(
        task.switch_of[held],
        task.came_by[held],
        lane,
        destination,
        wide(node.marks),
        wide(node.tag),
    )


@inlined
def _node_of(task: WalkTask, count: int, buffer: int, marks: int, tag: int) -> tuple[int, int]:
    """Find the node with this buffer, marks and tag, or add it. Return its number, and the new
    count of nodes."""
    nodes = task.nodes
    number = task.latest[buffer]
    while number != NONE:
        if nodes[number].marks == marks and nodes[number].tag == tag:
            return number, count
        number = nodes[number].other
    new = nodes[count]
    new.buffer, new.marks, new.tag = buffer, marks, tag
    new.other = task.latest[buffer]
    new.escape = NONE
    new.length = _UNKNOWN
    new.last_buffer = buffer
    task.latest[buffer] = count
    new.flow = 0
    return count, count + 1


@inlined
def _follow_escapes(nodes: Array, first: int) -> None:
    """Follow the escape hops from a node, and give each node on the way its length and last buffer.
    The length is NONE if they never arrive."""
    last = first
    hops = 0
    while nodes[last].length == _UNKNOWN:
        nodes[last].length = NONE  # so that a loop ends here
        last = wide(nodes[last].escape)
        hops = hops + 1
    if nodes[last].length == NONE:
        return
    for left in range(hops, 0, -1):
        nodes[first].length = nodes[last].length + left
        nodes[first].last_buffer = nodes[last].last_buffer
        first = wide(nodes[first].escape)


@inlined
def _count_route(task: WalkTask, walks: Walks, row: int, start: int) -> None:
    """Record the length of the route from one start to the target of `row`, and add its demand to
    the loads along it, unless flows are to be split."""
    node = task.nodes[start]
    walks.lengths[row, start] = node.length
    if task.is_detour:
        walks.last_buffers[row, start] = node.last_buffer
    node.flow = task.demand[row, start] if len(task.demand) else 0
    if node.flow == 0 or task.takes_all:
        return
    for _ in range(node.length):
        node = task.nodes[node.escape]
        walks.loads[node.buffer // walks.waits.shape[1]] += task.demand[row, start]


@inlined
def _split_flows(
    rule: Any, hop: HopFunction, task: WalkTask, walks: Walks, target: int, count: int
) -> None:
    """Add one target's flows to the loads, split evenly over the candidate hops at each node.

    The farthest nodes go first, which needs candidates that all lead one hop nearer.
    """
    nodes = task.nodes
    lanes = walks.waits.shape[1]
    farthest = 0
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
