"""Check anyone's forwarding tables against a fabric."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric, LaneChannel
from optnet.opensm.check.credit_loops import HOSTS, SubnetFiles, find_loop
from optnet.opensm.formats.lfts import read_lfts, routing_between_hosts
from optnet.routing import congestion
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import NO_ROUTE
from optnet.routing.trees import arrivals
from optnet.traffic.phases import random_permutations
from optnet.traffic.workload import Workload

EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class Verification:
    """Every LID of the tables and of the dump is checked. A destination counts by its worst LID,
    and the loads are those of traffic that is striped over all."""

    cycle: list[LaneChannel]  # a credit loop, or empty
    unrouted_pairs: int  # those in forwarding loops included
    looping_pairs: int
    broken_routes: list[str]  # a few of the unrouted pairs, each with what becomes of it
    lanes: int
    channel_loads: Array
    stretch: float | None  # None unless all pairs are routed
    notes: list[str]
    faults: list[str]  # besides loops and unrouted pairs of hosts
    closed_by: str | None  # the kind of traffic that closes the credit loop
    checked: list[str]  # the kinds of traffic in the deadlock check
    # A link of half the usual rate counts double. The others need all pairs routed.
    max_load: float = 0
    shift: float | None = None
    base_shift: float | None = None  # where hosts have several paths
    bandwidth: float | None = None

    @property
    def deadlock_free(self) -> bool:
        return not self.cycle


def verify(
    fabric: Fabric, lfts: str | Path, files: SubnetFiles | None = None, *, one_way: bool = False
) -> Verification:
    """Without `files`, every pair has level 0, and level n travels on lane n.

    A reply may travel on the level of its request, so each route is checked on the levels of both
    directions, unless `one_way` is set.
    """
    read = read_lfts(Path(lfts), fabric)
    loop = find_loop(fabric, read, files or SubnetFiles(), one_way)
    notes = read.notes + loop.notes
    if loop.closed_by not in (None, HOSTS):
        notes.append(
            f"The routes between hosts are safe alone. The loop closes with {loop.closed_by}."
        )
    switch_notes, switch_faults = _unreachable_switches(fabric, read.ports)
    tables = [ports[: fabric.host_count] for ports in read.ports]
    designs = [TableRouting(fabric, ports) for ports in tables]
    looping = np.array([design.summary.looping for design in designs])
    unrouted = looping + [design.summary.stranded for design in designs]
    worst = np.argsort(looping.max(axis=0) == 0, kind="stable")  # show loops first
    whole = routing_between_hosts(fabric, read)
    shift = Workload("shift:rails=no").phases_on(fabric)
    peak, is_complete = whole.max_load(), not whole.incompleteness()
    base_shift = None
    if whole.paths > 1 and is_complete:
        base_shift = congestion.slowdown(whole.on_base_lids(), shift)
        notes.append(
            f"The figures are for traffic that is striped over {whole.paths} paths. On the base "
            f"LIDs alone, shift is {base_shift:.3f}."
        )
    return Verification(
        cycle=loop.cycle,
        unrouted_pairs=int(unrouted.max(axis=0).sum()),
        looping_pairs=int(looping.max(axis=0).sum()),
        broken_routes=[
            _broken_route(fabric, tables[unrouted[:, host].argmax()][host], host)
            for host in worst[unrouted.any(axis=0)[worst]][:EXAMPLES]
        ],
        lanes=loop.host_lanes,
        channel_loads=whole.loads_under(),
        stretch=None if unrouted.any() else whole.stretch(),
        notes=notes + switch_notes,
        faults=read.faults + loop.faults + switch_faults,
        closed_by=loop.closed_by,
        checked=loop.checked,
        max_load=int(peak) if peak.is_integer() else peak,
        shift=congestion.slowdown(whole, shift) if is_complete else None,
        base_shift=base_shift,
        bandwidth=congestion.bandwidth(whole, random_permutations(fabric)) if is_complete else None,
    )


def _unreachable_switches(fabric: Fabric, tables: list[Array]) -> tuple[list[str], list[str]]:
    """Notes and faults. The manager and the monitoring tools on hosts need these routes."""
    hosts, names = fabric.host_count, fabric.switch_names
    if all((ports[hosts:] == NO_ROUTE).all() for ports in tables):
        return ["The tables have no LID of a switch, so hosts cannot reach any switch."], []
    distinct = {ports[hosts:].tobytes(): ports for ports in tables}.values()
    arrives = np.all(
        [arrivals(fabric, ports)[hosts:, fabric.edge_switches] for ports in distinct], axis=0
    )
    lost = np.argwhere(~arrives)
    if not len(lost):
        return [], []
    target, source = lost[0, 0], fabric.edge_switches[lost[0, 1]]
    return [], [
        f"The LIDs of {counted(len(np.unique(lost[:, 0])), 'switch')} cannot be reached from every "
        f"host, such as {names[target]} from the hosts of {names[source]}."
    ]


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
