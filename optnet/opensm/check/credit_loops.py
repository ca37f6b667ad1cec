"""Look for a credit loop in anyone's subnet, adding one kind of traffic after another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.opensm.addresses import find_port
from optnet.opensm.formats import dumps
from optnet.opensm.formats.lfts import Tables
from optnet.opensm.formats.policy import read_policy
from optnet.opensm.site import DROP_LANE
from optnet.routing.deadlock.dependencies import DependencyGraph, dependency_graph
from optnet.routing.subnet.multicast import multicast_dependencies
from optnet.routing.subnet.routing import MOST_TURNS_CHECKED, Service, manager_dependencies
from optnet.routing.tables import SERVICE_LEVELS, USUAL_DATA_LANES, LaneRule, layered

HOSTS, REPLIES = "hosts", "replies on the SL of their request"
SWITCHES, BETWEEN_SWITCHES = "switch LIDs", "traffic from switch to switch"
MULTICAST, MANAGER = "multicast", "the manager's traffic"


@dataclass(frozen=True)
class SubnetFiles:
    """What is known of a subnet besides its forwarding tables."""

    policy: Path | None = None
    psl: Path | None = None
    sl2vl: Path | None = None
    mcfdbs: Path | None = None
    multicast_level: int = 0
    managers: tuple[str, ...] = ()
    manager_level: int | None = None  # with no `managers`, every place of one is tried


class Loop(NamedTuple):
    cycle: list[LaneChannel]  # or empty
    closed_by: str | None
    checked: list[str]
    host_lanes: int
    notes: list[str]
    faults: list[str]


def find_loop(fabric: Fabric, tables: Tables, files: SubnetFiles, one_way: bool) -> Loop:
    traffic = _Traffic(fabric, tables.ports, tables.lids, files)
    graph, cycle, closed_by, checked = None, list[LaneChannel](), None, []
    for kind, added in traffic.kinds(one_way):
        if graph is None:
            graph, host_lanes = added, added.lane_count
        graph |= added
        checked.append(kind)
        if cycle := graph.find_cycle():
            closed_by = kind
            break
    assert graph is not None
    if not cycle and (files.managers or files.manager_level is not None):
        checked.append(MANAGER)
        cycle = traffic.loop_with_manager(graph)
        closed_by = MANAGER if cycle else None
    faults = []
    if files.sl2vl and graph.used_lanes >> DROP_LANE & 1:
        faults.append(f"{files.sl2vl} maps an SL that is in use to lane 15, which drops packets.")
    elif not files.sl2vl and graph.used_lanes >> USUAL_DATA_LANES:
        traffic.notes.append(
            f"On ports with {USUAL_DATA_LANES} lanes, higher SLs fold onto lower ones."
        )
    return Loop(cycle, closed_by, checked, host_lanes, traffic.notes, faults)


@dataclass
class _Traffic:
    fabric: Fabric
    tables: list[Array]  # one [end, switch] for each offset in the ranges of LIDs
    lids: Array  # [offset, end]
    files: SubnetFiles
    notes: list[str] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)

    def __post_init__(self) -> None:
        lanes = self._lanes()
        self.rules = [
            lanes._replace(source_class=end_class, target_class=end_class, levels=levels)
            for end_class, levels in self._levels()
        ]

    def kinds(self, one_way: bool) -> Iterator[tuple[str, DependencyGraph]]:
        fabric, rule = self.fabric, self.rules[0]
        is_host = np.arange(len(fabric.end_switch)) < fabric.host_count
        back = [] if one_way or not rule.levels.any() else [one.reversed() for one in self.rules]
        yield HOSTS, self._between(is_host, is_host, self.rules)
        if back:
            yield REPLIES, self._between(is_host, is_host, back)
        both = self.rules + back
        yield (
            SWITCHES,
            self._between(is_host, ~is_host, both) | self._between(~is_host, is_host, both),
        )
        yield BETWEEN_SWITCHES, self._between(~is_host, ~is_host, both)
        if self.files.mcfdbs:
            level = self.files.multicast_level
            trees = dumps.read_multicast(self.files.mcfdbs, fabric)
            if not trees:
                self.notes.append(f"{self.files.mcfdbs} has no group. Dump it while IPoIB is up.")
                return
            yield (
                MULTICAST,
                reduce(or_, (multicast_dependencies(fabric, tree, rule, level) for tree in trees)),
            )

    def loop_with_manager(self, others: DependencyGraph) -> list[LaneChannel]:
        fabric, ends = self.fabric, len(self.fabric.end_switch)
        levels = np.full(ends, self.files.manager_level or 0)

        def queries_to(end: int) -> DependencyGraph:
            return manager_dependencies(fabric, self.tables[0], self.rules[0], end, levels)

        if self.files.managers:
            managers = [find_port(fabric, name, "--manager") for name in self.files.managers]
            return reduce(or_, map(queries_to, managers), others).find_cycle()
        if ends * fabric.channels.turn_count > MOST_TURNS_CHECKED:
            raise InputError("--sm-sl: there are too many places for a manager. Give --manager.")
        for end, name in enumerate(fabric.host_names + fabric.switch_names):
            if cycle := (others | queries_to(end)).find_cycle():
                self.notes.append(
                    f"This loop needs the manager at {name}. If it is not, give --manager."
                )
                return cycle
        return []

    def _between(self, sources: Array, targets: Array, rules: list[LaneRule]) -> DependencyGraph:
        fabric, graphs = self.fabric, []
        for number, rule in enumerate(rules):
            ports = self.tables[number % len(self.tables)]
            kept = rule._replace(target_class=rule.target_class[targets])
            graphs.append(dependency_graph(fabric, ports[targets], kept, np.flatnonzero(sources)))
            for service in self.services:
                part = service._replace(
                    sources=service.sources & sources, targets=service.targets & targets
                )
                graphs.append(part.dependencies(fabric, ports, rule))
        return reduce(or_, graphs)

    def _lanes(self) -> LaneRule:
        rule = layered(self.fabric, np.zeros(1), np.full((1, 1), SERVICE_LEVELS - 1))
        if not self.files.sl2vl:
            return rule
        port_kind, turn_lanes = dumps.read_lane_tables(self.files.sl2vl, self.fabric)
        return rule._replace(port_kind=port_kind, turn_lanes=turn_lanes)

    def _levels(self) -> list[tuple[Array, Array]]:
        """The class of each end and the levels between classes, for each of the tables."""
        files, ends = self.files, len(self.fabric.end_switch)
        if files.psl and files.policy:
            raise InputError("--policy and --psl both give the SLs of pairs. Drop one.")
        if files.psl:
            by_offset, notes = dumps.read_path_levels(files.psl, self.fabric, self.lids)
            self.notes += notes
            return [(np.arange(ends), levels) for levels in by_offset]
        if not files.policy:
            return [(np.zeros(ends, int), np.zeros((1, 1), int))] * len(self.tables)
        end_class, levels, self.services, notes = read_policy(files.policy).on(self.fabric)
        self.notes += notes
        return [(end_class, levels)] * len(self.tables)
