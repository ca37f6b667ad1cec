"""Check anyone's forwarding tables against a fabric."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np

from optnet.compiled import Array
from optnet.infiniband.export import USUAL_DATA_LANES
from optnet.infiniband.lfts import read_lfts
from optnet.infiniband.policy import read_policy
from optnet.network.fabric import Fabric
from optnet.network.traffic.phases import random_permutations
from optnet.network.traffic.workload import Workload
from optnet.routing import congestion
from optnet.routing.dependencies import DependencyGraph, LaneChannel, dependency_graph
from optnet.routing.routed import RoutedFabric
from optnet.routing.tables import NO_ROUTE, LaneRule, Routing, layered, one_lane

EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class Verification:
    """Under an LMC above 0 every LID is checked; a destination counts by its worst LID, and the
    loads are those of the base LIDs."""

    cycle: list[LaneChannel]  # a credit loop, or empty
    unrouted_pairs: int  # those in forwarding loops included
    looping_pairs: int
    broken_routes: list[str]  # a few of the unrouted pairs, each with what becomes of it
    lanes: int
    channel_loads: Array
    stretch: float | None  # None unless all pairs are routed
    notes: list[str]
    # A link of half the usual rate counts double. The last two need all pairs routed.
    max_load: float = 0
    shift: float | None = None
    bandwidth: float | None = None

    @property
    def deadlock_free(self) -> bool:
        return not self.cycle


def verify(
    fabric: Fabric, lfts: str | Path, policy: str | Path | None = None, *, one_way: bool = False
) -> Verification:
    """Level n is taken to travel on lane n. Without a policy, every pair has level 0.

    A reply may travel on the level of its request, so each route is checked on the levels of both
    directions, unless `one_way` is set.
    """
    tables, notes = read_lfts(Path(lfts), fabric)
    forth = back = one_lane(fabric)
    if policy is not None:
        levels, policy_notes = read_policy(Path(policy), fabric)
        notes += policy_notes
        if levels.any():
            forth, back = (
                layered(fabric, np.arange(len(levels)), way) for way in (levels, levels.T)
            )
    graph = _dependencies(fabric, tables, forth)
    if not one_way and back is not forth:
        safe_one_way = not graph.find_cycle()
        graph |= _dependencies(fabric, tables, back)
        if safe_one_way and graph.find_cycle():
            notes.append("The loop closes only if replies travel on the SL of their request.")
    if forth.lane_count > USUAL_DATA_LANES:
        notes.append(f"On ports with {USUAL_DATA_LANES} lanes, higher SLs fold onto lower ones.")
    designs = [RoutedFabric(fabric, Routing(ports, forth)) for ports in tables]
    looping = np.array([design.summary.looping for design in designs])
    unrouted = looping + [design.summary.stranded for design in designs]
    worst = np.argsort(looping.max(axis=0) == 0, kind="stable")  # show loops first
    base, shift = designs[0], Workload("shift:rails=no").phases_on(fabric)
    peak, is_complete = base.peak_load(), not base.incompleteness()
    return Verification(
        cycle=graph.find_cycle(),
        unrouted_pairs=int(unrouted.max(axis=0).sum()),
        looping_pairs=int(looping.max(axis=0).sum()),
        broken_routes=[
            _broken_route(fabric, tables[unrouted[:, host].argmax()][host], host)
            for host in worst[unrouted.any(axis=0)[worst]][:EXAMPLES]
        ],
        lanes=graph.lane_count,
        channel_loads=base.channel_loads,
        stretch=None if unrouted.any() else base.stretch(),
        notes=notes,
        max_load=int(peak) if peak.is_integer() else peak,
        shift=congestion.slowdown(base, shift) if is_complete else None,
        bandwidth=congestion.bandwidth(base, random_permutations(fabric)) if is_complete else None,
    )


def _dependencies(fabric: Fabric, tables: list[Array], rule: LaneRule) -> DependencyGraph:
    return reduce(or_, (dependency_graph(fabric, Routing(ports, rule)) for ports in tables))


def _broken_route(fabric: Fabric, ports: Array, destination: int) -> str:
    """Tell what becomes of the first route to `destination` that does not arrive."""
    names, channels = fabric.switch_names, fabric.channels
    goal = fabric.host_switch[destination], fabric.host_port[destination]
    for source, switch in enumerate(fabric.host_switch):
        pair, path = f"{fabric.host_names[source]} to {fabric.host_names[destination]}", []
        while switch not in path and channels.at[switch, ports[switch]] >= 0:
            path.append(switch)
            switch = channels.target[channels.at[switch, ports[switch]]]
        if source == destination or (switch, ports[switch]) == goal:
            continue
        if switch in path:
            ring = [*path[path.index(switch) :], switch]
            return f"{pair}: forwarding loop {' -> '.join(names[member] for member in ring)}"
        if ports[switch] == NO_ROUTE:
            return f"{pair}: {names[switch]} has no entry"
        return f"{pair}: {names[switch]} sends it to port {ports[switch]}, which does not lead on"
    raise AssertionError("every route arrives")
