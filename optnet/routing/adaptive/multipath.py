"""`adaptive`, `ecmp` and `spray`: of its ports on a shortest path, a switch takes the one with the
least backlog, one by a hash of the flow, or the next in turn.

On a tree they keep to paths that go up and then down, on one lane. Elsewhere the switches get an
order. A packet of `ecmp` or `spray` then takes the next lane whenever it turns from down to up,
and one of `adaptive` has up*/down* on a second lane as its escape.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.compiling.kernels import Array, hash_to_unit, inlined, kernel, wide
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.base import RoutingAbility
from optnet.routing.by_hop import HopRouting
from optnet.routing.candidates import (
    LAST_RESORT,
    NO_PORT,
    NOT_NEEDED,
    CandidateHop,
    Position,
    least_backlog,
    position_of,
    simulator_hop,
)
from optnet.routing.engines.minhop import nearer
from optnet.routing.engines.updown import breadth_first, central_switches, legal_channels, updown
from optnet.routing.levels import is_cluster, switch_levels
from optnet.routing.tables import MAX_LANES, uniform_ports
from optnet.routing.trees import checked_demand
from optnet.routing.walking import Walks, WalkTask, walk_all
from optnet.simulator.engine import run_cycles, run_loop
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.sensing import sibling_port
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import ANY_LANE, ESCAPING, Hop, SimulationState

ESCAPE_LANE = 1


class Paths(NamedTuple):
    """The ports that each switch may choose among for each destination, as the compiled `hop` reads
    them."""

    row: Array  # [destination] -> its first row; each switch has one
    first: Array  # row r offers ports[first[r]:first[r + 1]]
    ports: Array
    host_switch: Array
    host_ports: Array
    leads_up: Array  # [switch, port]
    escape: Array  # [destination, switch], or empty
    by_hash: bool


@inlined
def hop(rule: Paths, at: Position, index: int) -> CandidateHop:
    """Return candidate `index` among a packet's next hops on the offered paths. If there is an
    escape, that is candidate 0.

    Under `ecmp`, a packet's tag is the switch that it entered by.
    """
    if at.switch == rule.host_switch[at.destination]:
        return CandidateHop(wide(rule.host_ports[at.destination]), 0, 0, at.tag, 1)
    row = rule.row[at.destination] + at.switch
    first = rule.first[row]
    among = rule.first[row + 1] - first
    tag = at.tag
    if len(rule.escape):
        among = 1 if at.lane == ESCAPE_LANE else 1 + among
        if index:
            return CandidateHop(wide(rule.ports[first + index - 1]), 0, 0, tag, among)
        port = wide(rule.escape[at.destination, at.switch])
        return CandidateHop(port, ESCAPE_LANE, ESCAPING, tag, among)
    if rule.by_hash:
        tag = at.switch if at.came_by == NO_PORT else at.tag
        index = int(hash_to_unit(at.destination << 32 | tag << 16 | at.switch) * among)
        among = 1
    port = wide(rule.ports[first + index])
    turns_up = rule.leads_up[at.switch, at.came_by] and rule.leads_up[at.switch, port]
    return CandidateHop(port, at.lane + 1 if turns_up else at.lane, 0, tag, among)


@inlined
def _entry_lane(rule: Paths, state: SimulationState, packet: int) -> int:
    """Tag a new packet with its source's switch, and let it enter on any lane."""
    state.network.packets[packet].tag = rule.host_switch[state.network.packets[packet].source]
    return ANY_LANE


@inlined
def _by_backlog(rule: Paths, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet as `adaptive` does: to the offered port with the least backlog, or as a
    last resort to the escape."""
    escape_use = LAST_RESORT if len(rule.escape) else NOT_NEEDED
    return least_backlog(rule, hop, state, port, lane, escape_use)


@inlined
def _in_turn(rule: Paths, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet to the next of its offered ports in turn, as `spray` does. Under `ecmp`
    only one is offered.

    The count of turns is kept with the first of those ports.
    """
    at = position_of(state, port, lane)
    step = hop(rule, at, 0)
    if step.among > 1:
        turns = state.network.notes[0]
        keeper = sibling_port(state, port, step.port)
        turns[keeper] += 1
        step = hop(rule, at, wide(turns[keeper]) % step.among)
    return simulator_hop(state, port, step)


@kernel
def advance_adaptively(state: SimulationState, rule: Paths, until: int) -> None:
    """Simulate `adaptive` up to the cycle `until`."""
    run_cycles(state, rule, _entry_lane, _by_backlog, until)


@kernel
def _advance_in_turn(state: SimulationState, rule: Paths, until: int) -> None:
    """Simulate `spray` or `ecmp` up to the cycle `until`."""
    run_loop(state, rule, _entry_lane, _in_turn, until, False)


@kernel
def _walk(rule: Paths, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes of this module's `hop`; see `walk_all`."""
    return walk_all(rule, hop, task, walks)


class Ecmp(HopRouting):
    """The routing that picks one of the shortest paths by a hash of the flow."""

    rule: Paths
    walk = _walk
    advance = _advance_in_turn

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return the routing as the simulator runs it, with a row of notes for each port's count of
        turns."""
        return super().forwarding(settings)._replace(is_adaptive=self.is_adaptive, note_rows=1)


class Spray(Ecmp):
    """The routing that sends packets over all shortest paths in turn."""

    def _walked_to_switches(self, demand: Array | None = None) -> Walks:
        """Follow all hops to the first host of each edge switch, which stands for the others, since
        they are reached alike."""
        hosts = self.fabric.first_host[self.fabric.edge_switches]
        takes_all = not len(self.rule.escape)
        return self.walked(targets=hosts, demand=demand, follows_all=True, takes_all=takes_all)

    @cached_property
    def _walks(self) -> Walks:
        """The result of following all hops to each edge switch, with the lengths repeated for each
        of its hosts."""
        walks = self._walked_to_switches()
        rows = np.searchsorted(self.fabric.edge_switches, self.fabric.host_switch)
        return walks._replace(lengths=walks.lengths[rows])

    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """Return each channel's load under a demand, with every flow split evenly over its next
        hops."""
        self.require(RoutingAbility.LOADS)
        fabric = self.fabric
        to_hosts = checked_demand(fabric, demand)[:, fabric.edge_switches]
        to_switches = np.add.reduceat(to_hosts, fabric.first_host[fabric.edge_switches])
        return self._walked_to_switches(to_switches).loads


class Adaptive(Spray):
    """The routing that sends each packet over the shortest path whose next port has the least
    backlog."""

    is_adaptive = True
    advance = advance_adaptively


def adaptive(fabric: Fabric) -> Adaptive:
    """Build the routing by least backlog. On any fabric but a tree, it has up*/down* on a second
    lane as its escape."""
    paths, is_tree = _paths(fabric)
    if is_tree:
        return Adaptive(fabric, "adaptive", paths, 1)
    return Adaptive(fabric, "adaptive", paths._replace(escape=updown(fabric).ports), 2)


def spray(fabric: Fabric) -> Spray:
    """Build the routing that takes the shortest paths in turn, with as many lanes as its turns from
    down to up need."""
    paths, is_tree = _paths(fabric)
    most = 1 if is_tree else int(fabric.distances.max()) // 2 + 1
    if most > MAX_LANES:
        raise InputError(f"its routes may need more than {MAX_LANES} lanes here. Use adaptive.")
    routing = Spray(fabric, "spray", paths, most)
    if most == 1:
        return routing
    used_lanes = int(np.bitwise_or.reduce(routing.dependencies.waits, axis=None))
    return Spray(fabric, "spray", paths, max(1, used_lanes.bit_length()))


def ecmp(fabric: Fabric) -> Ecmp:
    """Build the routing that hashes each flow onto one of the paths of `spray`."""
    every = spray(fabric)
    return Ecmp(fabric, "ecmp", every.rule._replace(by_hash=True), every.lanes)


def _paths(fabric: Fabric) -> tuple[Paths, bool]:
    """Find the ports that each switch is offered for each destination. Return them, and whether all
    those paths go up and then down, as in a tree."""
    channels = fabric.channels
    levels = switch_levels(fabric)
    top_down = np.argsort(-levels, kind="stable")
    is_tree = is_cluster(fabric) and (levels[channels.source] != levels[channels.target]).all()
    if is_tree:
        offered = [
            legal_channels(channels, top_down, switch, None)[0] for switch in fabric.edge_switches
        ]
        counts = np.array([np.bincount(channels.source, one, len(levels)) for one in offered])
        # Each destination's own switch must be the only edge switch that is offered no port.
        without_port = np.count_nonzero(counts[:, fabric.edge_switches] == 0)
        is_tree = without_port == len(fabric.edge_switches)
    if not is_tree:
        top_down = breadth_first(fabric, central_switches(fabric)[0])
        offered = list(map(partial(nearer, fabric), fabric.edge_switches))
        counts = np.array([np.bincount(channels.source, one, len(levels)) for one in offered])
    depth = np.argsort(top_down)
    leads_up = uniform_ports(fabric).astype(bool)
    leads_up[channels.source, channels.port] = depth[channels.target] < depth[channels.source]
    rows = np.searchsorted(fabric.edge_switches, fabric.host_switch) * fabric.switch_count
    ports = np.concatenate([channels.port[one] for one in offered]).astype(np.uint8)
    paths = Paths(
        row=rows,
        first=np.append(0, counts.cumsum()).astype(np.int64),
        ports=ports,
        host_switch=fabric.host_switch,
        host_ports=fabric.host_port,
        leads_up=leads_up,
        escape=np.empty((0, 0), np.uint8),
        by_hash=False,
    )
    return paths, is_tree
