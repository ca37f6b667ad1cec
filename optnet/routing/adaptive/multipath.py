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

from optnet.helpers.compiling.kernels import Array, inlined, kernel, mixed, wide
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
    taken,
)
from optnet.routing.engines.minhop import nearer
from optnet.routing.engines.updown import breadth_first, central_switches, legal_channels, updown
from optnet.routing.levels import is_cluster, switch_levels
from optnet.routing.tables import MAX_LANES, uniform_ports
from optnet.routing.trees import checked_demand
from optnet.routing.walking import Task, Walks, walk_all
from optnet.simulator.engine import run_cycles, run_loop
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.sensing import sibling
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import ANY_LANE, ESCAPING, Hop, SimulationState

ESCAPE_LANE = 1


class Paths(NamedTuple):
    row: Array  # [destination] -> its first row; each switch has one
    first: Array  # row r offers ports[first[r]:first[r + 1]]
    ports: Array
    homes: Array
    host_ports: Array
    leads_up: Array  # [switch, port]
    escape: Array  # [destination, switch], or empty
    by_hash: bool


@inlined
def hop(rule: Paths, at: Position, index: int) -> CandidateHop:
    """Under `ecmp`, a packet's tag is the switch that it entered by."""
    if at.switch == rule.homes[at.destination]:
        return CandidateHop(wide(rule.host_ports[at.destination]), 0, 0, at.tag, 1)
    row = rule.row[at.destination] + at.switch
    first, among, tag = rule.first[row], rule.first[row + 1] - rule.first[row], at.tag
    if len(rule.escape):
        among = 1 if at.lane == ESCAPE_LANE else 1 + among
        if index:
            return CandidateHop(wide(rule.ports[first + index - 1]), 0, 0, tag, among)
        port = wide(rule.escape[at.destination, at.switch])
        return CandidateHop(port, ESCAPE_LANE, ESCAPING, tag, among)
    if rule.by_hash:
        tag = at.switch if at.came_by == NO_PORT else at.tag
        index, among = int(mixed(at.destination << 32 | tag << 16 | at.switch) * among), 1
    port = wide(rule.ports[first + index])
    turns_up = rule.leads_up[at.switch, at.came_by] and rule.leads_up[at.switch, port]
    return CandidateHop(port, at.lane + turns_up, 0, tag, among)


@inlined
def _entry_lane(rule: Paths, state: SimulationState, packet: int) -> int:
    state.network.packets[packet].tag = rule.homes[state.network.packets[packet].source]
    return ANY_LANE


@inlined
def _by_backlog(rule: Paths, state: SimulationState, port: int, lane: int) -> Hop:
    escape_use = LAST_RESORT if len(rule.escape) else NOT_NEEDED
    return least_backlog(rule, hop, state, port, lane, escape_use)


@inlined
def _in_turn(rule: Paths, state: SimulationState, port: int, lane: int) -> Hop:
    """The turn is kept with the first of the ports."""
    at = position_of(state, port, lane)
    step = hop(rule, at, 0)
    if step.among > 1:
        turns, keeper = state.network.notes[0], sibling(state, port, step.port)
        turns[keeper] += 1
        step = hop(rule, at, wide(turns[keeper]) % step.among)
    return taken(state, port, step)


@kernel
def advance_adaptively(state: SimulationState, rule: Paths, until: int) -> None:
    run_cycles(state, rule, _entry_lane, _by_backlog, until)


@kernel
def _advance_in_turn(state: SimulationState, rule: Paths, until: int) -> None:
    run_loop(state, rule, _entry_lane, _in_turn, until, False)


@kernel
def _walk(rule: Paths, task: Task, walks: Walks) -> bool:
    return walk_all(rule, hop, task, walks)


class Ecmp(HopRouting):
    rule: Paths
    walk, advance = _walk, _advance_in_turn

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        return super().forwarding(settings)._replace(is_adaptive=self.is_adaptive, note_rows=1)


class Spray(Ecmp):
    """All hosts of a switch are reached alike, so the first stands for them."""

    def _walked_to_switches(self, demand: Array | None = None) -> Walks:
        hosts, takes_all = (
            self.fabric.first_host[self.fabric.edge_switches],
            not len(self.rule.escape),
        )
        return self.walked(targets=hosts, demand=demand, follows_all=True, takes_all=takes_all)

    @cached_property
    def _walks(self) -> Walks:
        walks = self._walked_to_switches()
        rows = np.searchsorted(self.fabric.edge_switches, self.fabric.host_switch)
        return walks._replace(lengths=walks.lengths[rows])

    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        self.require(RoutingAbility.LOADS)
        fabric, flows = (
            self.fabric,
            checked_demand(self.fabric, demand)[:, self.fabric.edge_switches],
        )
        return self._walked_to_switches(
            np.add.reduceat(flows, fabric.first_host[fabric.edge_switches])
        ).loads


class Adaptive(Spray):
    is_adaptive, advance = True, advance_adaptively


def adaptive(fabric: Fabric) -> Adaptive:
    paths, is_tree = _paths(fabric)
    if is_tree:
        return Adaptive(fabric, "adaptive", paths, 1)
    return Adaptive(fabric, "adaptive", paths._replace(escape=updown(fabric).ports), 2)


def spray(fabric: Fabric) -> Spray:
    paths, is_tree = _paths(fabric)
    most = 1 if is_tree else int(fabric.distances.max()) // 2 + 1
    if most > MAX_LANES:
        raise InputError(f"its routes may need more than {MAX_LANES} lanes here. Use adaptive.")
    routing = Spray(fabric, "spray", paths, most)
    if most == 1:
        return routing
    taken = int(np.bitwise_or.reduce(routing.dependencies.waits, axis=None))
    return Spray(fabric, "spray", paths, max(1, taken.bit_length()))


def ecmp(fabric: Fabric) -> Ecmp:
    every = spray(fabric)
    return Ecmp(fabric, "ecmp", every.rule._replace(by_hash=True), every.lanes)


def _paths(fabric: Fabric) -> tuple[Paths, bool]:
    """With whether they all go up and then down."""
    channels, levels = fabric.channels, switch_levels(fabric)
    top_down = np.argsort(-levels, kind="stable")
    is_tree = is_cluster(fabric) and (levels[channels.source] != levels[channels.target]).all()
    if is_tree:
        offered = [
            legal_channels(channels, top_down, home, None)[0] for home in fabric.edge_switches
        ]
        counts = np.array([np.bincount(channels.source, one, len(levels)) for one in offered])
        is_tree = np.count_nonzero(counts[:, fabric.edge_switches] == 0) == len(
            fabric.edge_switches
        )
    if not is_tree:
        top_down = breadth_first(fabric, central_switches(fabric)[0])
        offered = list(map(partial(nearer, fabric), fabric.edge_switches))
        counts = np.array([np.bincount(channels.source, one, len(levels)) for one in offered])
    depth, leads_up = np.argsort(top_down), uniform_ports(fabric).astype(bool)
    leads_up[channels.source, channels.port] = depth[channels.target] < depth[channels.source]
    rows = np.searchsorted(fabric.edge_switches, fabric.host_switch) * fabric.switch_count
    ports = np.concatenate([channels.port[one] for one in offered]).astype(np.uint8)
    lists = rows, np.append(0, counts.cumsum()).astype(np.int64), ports
    no_escape = np.empty((0, 0), np.uint8)
    return Paths(*lists, fabric.host_switch, fabric.host_port, leads_up, no_escape, False), is_tree
