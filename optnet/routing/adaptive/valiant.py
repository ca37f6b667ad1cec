"""Valiant's routing: minimally into a random region, and minimally on from there.

On a whole dragonfly a region is a group, and elsewhere a switch. A packet's lane is the number of
links between regions that it has crossed, so lanes only rise.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.base import RoutingAbility
from optnet.routing.by_hop import HopRouting
from optnet.routing.candidates import (
    NO_PORT,
    NOWHERE,
    CandidateHop,
    Position,
    position_of,
    simulator_hop,
)
from optnet.routing.engines.balancing import balanced_routes
from optnet.routing.engines.dragonfly.intact import intact_dragonfly, is_whole_dragonfly
from optnet.routing.parameters import RoutingKind, Values, one_of
from optnet.routing.tables import MAX_LANES, distinct_destinations, uniform_ports
from optnet.routing.trees import checked_demand, pair_demand
from optnet.routing.walking import Walks, WalkTask, inputs_of, walk_all
from optnet.simulator.engine import run_cycles
from optnet.simulator.sensing import draw_below, lane_by_destination
from optnet.simulator.state import ANY_LANE, WENT_GLOBAL, Hop, SimulationState

DRAGONFLY_LANES = 3
ON_DETOUR = 8  # a mark
DETOUR, MINIMAL = range(2)  # the candidates at the source


class Detours(NamedTuple):
    """The tables and parameters of Valiant's routing and of UGAL, as their compiled functions read
    them."""

    ports: Array  # minimal routes
    region: Array  # [switch]
    host_region: Array
    leaves_region: Array  # [switch, port]
    pool: Array  # the hosts towards which a detour may lead
    pool_start: Array  # a source in region r skips pool[pool_start[r]:pool_start[r + 1]]
    detours_inside: bool  # whether traffic inside a region leaves it too
    has_groups: bool
    lanes: int
    choices: int = 1  # at the source
    offset: int = 0  # packets by which the minimal route may be worse
    weight: int = 100  # on the detour's cost, in percent


@inlined
def hop(rule: Detours, at: Position, index: int) -> CandidateHop:
    """Return a packet's next hop: towards the region of its detour until it is there, and then
    towards its destination. At the source, `index` chooses DETOUR or MINIMAL.

    A packet's tag is the host that its detour heads for, or else its destination.
    """
    marks = at.marks
    lane = 0
    among = 1
    if at.came_by != NO_PORT:
        lane = at.lane + 1 if rule.leaves_region[at.switch, at.came_by] else at.lane
    elif at.tag != at.destination:
        marks = WENT_GLOBAL | ON_DETOUR if index == DETOUR else 0
        among = rule.choices
    if marks & ON_DETOUR and rule.region[at.switch] == rule.host_region[at.tag]:
        marks &= ~ON_DETOUR
    heading = at.tag if marks & ON_DETOUR else at.destination
    port = NO_PORT if heading == NOWHERE else wide(rule.ports[heading, at.switch])
    return CandidateHop(port, min(lane, rule.lanes - 1), marks, at.tag, among)


@inlined
def draw_detour(rule: Detours, state: SimulationState, packet: int) -> int:
    """Draw the host that a new packet's detour heads for, keep it in the packet's tag, and return
    the entry lane. A packet with no detour is tagged with its destination."""
    record = state.network.packets[packet]
    source_region = rule.host_region[record.source]
    target_region = rule.host_region[record.destination]
    first = rule.pool_start[source_region]
    skipped = rule.pool_start[source_region + 1] - rule.pool_start[source_region]
    record.tag = record.destination
    if skipped < len(rule.pool) and (source_region != target_region or rule.detours_inside):
        drawn = draw_below(state, len(rule.pool) - skipped)
        via = rule.pool[drawn + skipped if drawn >= first else drawn]
        if source_region != rule.host_region[via] != target_region:
            record.tag = via
    return lane_by_destination(state, packet, state.timing.lanes) if rule.has_groups else ANY_LANE


@inlined
def _next_hop(rule: Detours, state: SimulationState, port: int, lane: int) -> Hop:
    """Route the head packet, always by its detour."""
    return simulator_hop(state, port, hop(rule, position_of(state, port, lane), DETOUR))


@kernel
def _advance(state: SimulationState, rule: Detours, until: int) -> None:
    """Simulate Valiant's routing up to the cycle `until`."""
    run_cycles(state, rule, draw_detour, _next_hop, until)


@kernel
def _walk(rule: Detours, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes of Valiant's `hop`; see `walk_all`."""
    return walk_all(rule, hop, task, walks)


class Valiant(HopRouting):
    """The routing that sends every packet through a random region on its way."""

    rule: Detours
    walk = _walk
    advance = _advance

    @classmethod
    def on(cls, fabric: Fabric, name: str, values: Values, **fields: Any) -> Self:
        """Build this routing on a fabric, with groups as its regions on a whole dragonfly, and
        switches elsewhere. `fields` set further fields of its `Detours`."""
        if has_groups := is_whole_dragonfly(fabric):
            fabric, tables = intact_dragonfly(fabric)
            ports = tables.minimal
            region = tables.group
            lanes = DRAGONFLY_LANES
            pool = np.argsort(tables.host_group, kind="stable")
            starts = np.searchsorted(tables.host_group[pool], np.arange(region.max() + 2))
        else:
            ports, _ = balanced_routes(fabric, pair_demand(fabric), sweeps=2)
            region, pool = np.arange(fabric.switch_count), np.flatnonzero(fabric.computes)
            starts = np.zeros(len(region) + 1, int)
            edge_switches = fabric.edge_switches
            lanes = max(1, 2 * int(fabric.distances[np.ix_(edge_switches, edge_switches)].max()))
        if lanes > MAX_LANES:
            raise InputError(
                f"{name} needs a lane for each of {lanes} hops here, past the limit of "
                f"{MAX_LANES}. Use a fabric of a lower diameter."
            )
        channels = fabric.channels
        leaves = uniform_ports(fabric)
        region = region.astype(np.int32)
        leaves[channels.source, channels.port] = region[channels.source] != region[channels.target]
        inside = has_groups and values.get("inside") == "detour"
        rule = Detours(
            ports=ports,
            region=region,
            host_region=region[fabric.host_switch],
            leaves_region=leaves,
            pool=pool,
            pool_start=starts,
            detours_inside=inside,
            has_groups=has_groups,
            lanes=lanes,
            **fields,
        )
        return cls(fabric, name, rule, lanes, values=values)

    @cached_property
    def _walks(self) -> Walks:
        """The dependencies of both legs of all routes. The legs are followed apart, since every
        detour can go with every destination."""
        hosts = distinct_destinations(self.fabric, self.rule.ports)
        detours = self.walked(targets=hosts, is_detour=True)
        starts = self.from_hosts(self.fabric.edge_switches)
        is_start = np.zeros(starts.max() + 1, bool)
        is_start[starts] = is_start[detours.last_buffers] = True
        onward = self.walked(targets=hosts, starts=np.flatnonzero(is_start))
        return onward._replace(waits=onward.waits | detours.waits, lengths=onward.lengths[:0])

    @cached_property
    def _detours(self) -> tuple[Array, Array, Array]:
        """Three arrays that describe the random detours.

        The first is [host, edge switch]: the chance that a detour from that switch heads for that
        host. The others are [edge switch, switch]: the chance that a detour ends at that switch,
        and that chance times its length.
        """
        fabric = self.fabric
        rule = self.rule
        edge_switches = self.fabric.edge_switches
        draws = len(rule.pool) - np.diff(rule.pool_start)[rule.region[edge_switches]]
        chance = np.zeros((fabric.host_count, len(edge_switches)))
        chance[rule.pool] = 1 / np.maximum(1, draws)
        chance[rule.host_region[:, None] == rule.region[edge_switches]] = 0
        walks = self.walked(is_detour=True)
        ending = np.zeros((2, len(edge_switches), fabric.switch_count))
        switch_of_input, _ = inputs_of(fabric)
        last_switches = switch_of_input[walks.last_buffers // self.own_lanes]
        ends = np.arange(len(edge_switches)), last_switches
        np.add.at(ending[0], ends, chance)
        np.add.at(ending[1], ends, chance * walks.lengths)
        return chance, ending[0], ending[1]

    @cached_property
    def _detour_masks(self) -> tuple[Array, Array]:
        """Two masks that say which detours a destination allows: where one may end, as
        [destination, switch], and where one may start, as [destination, edge switch]."""
        may_end = self.rule.host_region[:, None] != self.rule.region
        return may_end, may_end[:, self.fabric.edge_switches] | self.rule.detours_inside

    def _walked_minimally(self, demand: Array | None = None) -> Walks:
        """Follow the minimal routes from every switch to every host, with the loads of `demand` if
        that is given."""
        switches = np.arange(self.fabric.switch_count)
        return self.walked(starts=self.from_hosts(switches), demand=demand)

    @cached_property
    def route_lengths(self) -> Array:
        """For each [destination, switch], the expected number of links from there, over all random
        detours."""
        self.require(RoutingAbility.LOADS)
        _, ending, ending_lengths = self._detours
        may_end, may_start = self._detour_masks
        lengths = self._walked_minimally().lengths.astype(float)
        edge_switches = self.fabric.edge_switches
        around = may_end @ ending_lengths.T + (may_end * lengths) @ ending.T
        lengths[:, edge_switches] += may_start * (
            around - (may_end @ ending.T) * lengths[:, edge_switches]
        )
        return lengths

    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """Return each channel's expected load under a demand, over all random detours, as the sum
        of both legs."""
        self.require(RoutingAbility.LOADS)
        chance, ending, _ = self._detours
        may_end, may_start = self._detour_masks
        minimal = checked_demand(self.fabric, demand).astype(float)
        edge_switches = self.fabric.edge_switches
        drawing = minimal[:, edge_switches] * may_start
        regions = self.rule.host_region
        to_region = np.zeros((regions.max() + 1, len(edge_switches)))
        np.add.at(to_region, regions, drawing)
        detours = chance * (drawing.sum(axis=0) - to_region[regions])
        minimal[:, edge_switches] -= drawing * (may_end @ ending.T)
        minimal += (drawing @ ending) * may_end
        first = self.walked(is_detour=True, demand=detours)
        return first.loads + self._walked_minimally(minimal).loads


VALIANT = RoutingKind(
    lambda fabric, values: Valiant.on(fabric, "valiant", values),
    {"inside": one_of("detour", "minimal")},
)
