"""Check anyone's forwarding tables, given as files, against a fabric."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric, LaneChannel
from optnet.opensm.addresses import find_port
from optnet.opensm.check.credit_loops import HOSTS, LoopSearch, SubnetTraffic, find_loop
from optnet.opensm.check.verdict import Verdict, judge
from optnet.opensm.formats import dumps
from optnet.opensm.formats.lfts import LoadedTables, read_lfts, routing_between_hosts
from optnet.opensm.formats.policy import UnknownMembers, read_policy
from optnet.opensm.site import DROP_LANE
from optnet.routing import congestion
from optnet.routing.by_table import TableRouting
from optnet.routing.search.floor import floor_of
from optnet.routing.tables import NO_ROUTE, SERVICE_LEVELS, USUAL_DATA_LANES, LaneRule, layered
from optnet.routing.trees import arrivals
from optnet.traffic.phases import random_permutations
from optnet.traffic.software import AT_ONCE, PATTERNS, SHIFT, WINDOW
from optnet.traffic.workload import Workload

EXAMPLES = 5


@dataclass(frozen=True)
class SubnetFiles:
    """What is known of a subnet besides its forwarding tables. The fields are `verify`'s flags."""

    policy: Path | None = None
    psl: Path | None = None
    sl2vl: Path | None = None
    mcfdbs: Path | None = None
    multicast_level: int = 0
    managers: tuple[str, ...] = ()
    manager_level: int | None = None  # with no `managers`, every place of one is tried


@dataclass(frozen=True, eq=False)
class Verification:
    """The verdict on a file of tables, with what is wrong in it and how well it performs.

    Every LID of the tables and of the dump is checked. A destination counts by its worst LID,
    and the loads are those of traffic that is striped over all.
    """

    verdict: Verdict
    cycle: list[LaneChannel]  # a credit loop, or empty
    closed_by: str | None  # the kind of traffic that closes the credit loop
    checked: list[str]  # the kinds of traffic in the deadlock check
    unrouted_pairs: int  # those in forwarding loops included
    looping_pairs: int
    broken_routes: list[str]  # a few of the unrouted pairs, each with what becomes of it
    faults: list[str]  # besides loops and unrouted pairs of hosts
    notes: list[str]
    lanes: int  # of the routes between hosts
    channel_loads: Array
    max_load: float  # A link of half the usual rate counts double.
    floor: float  # the least slowdown of an all-to-all under any routing
    # The other figures are None unless all pairs are routed.
    stretch: float | None
    shift: float | None
    window: float | None
    at_once: float | None
    # Those of the base LIDs are also None unless hosts have several paths.
    base_shift: float | None
    base_window: float | None
    base_at_once: float | None
    bandwidth: float | None

    @property
    def deadlock_free(self) -> bool:
        return not self.cycle


def verify(
    fabric: Fabric, lfts: str | Path, files: SubnetFiles | None = None, *, one_way: bool = False
) -> Verification:
    """Check the tables in the file `lfts` for gaps, loops and deadlock, and measure their load.

    Without `files`, every pair has SL 0, and SL n travels on lane n. A reply may travel on the SL
    of its request, so each route is checked on the SLs of both directions, unless `one_way` is set.
    """
    files = files or SubnetFiles()
    loaded = read_lfts(Path(lfts), fabric)
    traffic, traffic_notes = _read_traffic(fabric, loaded, files)
    switch_notes, switch_faults = _unreachable_switches(fabric, loaded.ports)
    faults = [*loaded.faults, *_dropping_lane(traffic, files, one_way), *switch_faults]

    tables = [ports[: fabric.host_count] for ports in loaded.ports]
    summaries = [TableRouting(fabric, ports).summary for ports in tables]
    looping = np.array([summary.looping for summary in summaries])  # [path, destination]
    unrouted = looping + [summary.stranded for summary in summaries]
    unrouted_pairs = int(unrouted.max(axis=0).sum())
    gaps = [f"They leave {counted(unrouted_pairs, 'pair')} unrouted."] if unrouted_pairs else []
    broken_routes = _broken_routes(fabric, tables, unrouted, looping)
    if loaded.other_lids:  # That is the cause of the gaps, and examples of them would mislead.
        faults.insert(0, loaded.other_lids)
        gaps, broken_routes = [], []
    verdict, search = judge(traffic, one_way, gaps + faults)
    notes = [*loaded.notes, *traffic_notes, *_notes_on_search(fabric, search, files)]

    routing = routing_between_hosts(fabric, loaded)
    striped, on_base_lids, bandwidth = {}, {}, None
    if not routing.incompleteness():
        for pattern in PATTERNS:
            phases = Workload(pattern.on_whole_machine).phases_on(fabric)
            striped[pattern] = congestion.slowdown(routing, phases)
            if routing.paths > 1:
                on_base_lids[pattern] = congestion.slowdown(routing.on_base_lids(), phases)
        bandwidth = congestion.bandwidth(routing, random_permutations(fabric))
        if routing.paths > 1:
            notes.append(f"The figures are for traffic that is striped over {routing.paths} paths.")
    max_load = routing.max_load()
    return Verification(
        verdict=verdict,
        cycle=search.cycle,
        closed_by=search.closed_by,
        checked=search.checked,
        unrouted_pairs=unrouted_pairs,
        looping_pairs=int(looping.max(axis=0).sum()),
        broken_routes=broken_routes,
        faults=faults,
        notes=notes + switch_notes,
        lanes=search.host_lanes,
        channel_loads=routing.loads_under(),
        max_load=int(max_load) if max_load.is_integer() else max_load,
        stretch=None if unrouted_pairs else routing.stretch(),
        floor=floor_of(fabric),
        shift=striped.get(SHIFT),
        window=striped.get(WINDOW),
        at_once=striped.get(AT_ONCE),
        base_shift=on_base_lids.get(SHIFT),
        base_window=on_base_lids.get(WINDOW),
        base_at_once=on_base_lids.get(AT_ONCE),
        bandwidth=bandwidth,
    )


def _read_traffic(
    fabric: Fabric, loaded: LoadedTables, files: SubnetFiles
) -> tuple[SubnetTraffic, list[str]]:
    """Read the files of SLs, lanes and multicast. Return the subnet's traffic, and notes."""
    if files.psl and files.policy:
        raise InputError("--policy and --psl both give the SLs of pairs. Drop one.")
    ends, paths = len(fabric.end_switch), len(loaded.ports)
    notes = []
    lanes = layered(fabric, np.zeros(1), np.full((1, 1), SERVICE_LEVELS - 1))
    if files.sl2vl:
        port_kind, turn_lanes = dumps.read_lane_tables(files.sl2vl, fabric)
        lanes = lanes._replace(port_kind=port_kind, turn_lanes=turn_lanes)

    def rule_with(end_class: Array, levels: Array) -> LaneRule:
        return lanes._replace(source_class=end_class, target_class=end_class, levels=levels)

    trees = dumps.read_multicast(files.mcfdbs, fabric) if files.mcfdbs else []
    if files.mcfdbs and not trees:
        notes.append(f"{files.mcfdbs} has no group. Dump it while IPoIB is up.")
    manager_level = files.manager_level
    if files.managers and manager_level is None:
        manager_level = 0
    traffic = SubnetTraffic(
        fabric,
        loaded.ports,
        [rule_with(np.zeros(ends, int), np.zeros((1, 1), int))] * paths,
        multicast=[(tree, files.multicast_level) for tree in trees],
        manager_level=manager_level,
        managers=tuple(find_port(fabric, name, "--manager") for name in files.managers),
    )
    if files.psl:
        by_path, psl_notes = dumps.read_path_levels(files.psl, fabric, loaded.lids)
        rules = [rule_with(np.arange(ends), levels) for levels in by_path]
        return replace(traffic, rules=rules), notes + psl_notes
    if not files.policy:
        return traffic, notes
    try:
        pairs = read_policy(files.policy).levels_on(fabric)
    except UnknownMembers as unknown:
        if find_loop(traffic.on_one_lane(), with_replies=False).cycle:
            raise
        note = (
            f"{unknown.place}: this group's ports cannot be told. That does not matter, since "
            "these routes cannot deadlock on any SLs."
        )
        return traffic, [*notes, note]
    rules = [rule_with(pairs.end_class, pairs.levels)] * paths
    return replace(traffic, rules=rules, extra_levels=pairs.extra_levels), notes + pairs.notes


def _dropping_lane(traffic: SubnetTraffic, files: SubnetFiles, one_way: bool) -> list[str]:
    """A fault if the SL-to-lane tables send any of the traffic to lane 15, which drops it."""
    if not files.sl2vl or traffic.rules[0].turn_lanes.max() < DROP_LANE:
        return []
    graphs = traffic.dependencies_by_kind(with_replies=not one_way)
    if any(graph.used_lanes >> DROP_LANE & 1 for _, graph in graphs):
        return [f"{files.sl2vl} maps an SL that is in use to lane 15, which drops packets."]
    return []


def _notes_on_search(fabric: Fabric, search: LoopSearch, files: SubnetFiles) -> list[str]:
    """Notes on what a credit loop needs in order to close, and on SLs that ports may lack."""
    notes = []
    if search.manager is not None:
        name = (fabric.host_names + fabric.switch_names)[search.manager]
        notes.append(f"This loop needs the manager at {name}. If it is not, give --manager.")
    if not files.sl2vl and search.graph.lane_count > USUAL_DATA_LANES:
        notes.append(f"On ports with {USUAL_DATA_LANES} lanes, higher SLs fold onto lower ones.")
    if search.closed_by not in (None, HOSTS):
        notes.append(
            f"The routes between hosts are safe alone. The loop closes with {search.closed_by}."
        )
    return notes


def _unreachable_switches(fabric: Fabric, tables: list[Array]) -> tuple[list[str], list[str]]:
    """Return notes and faults on switches whose own LIDs some host cannot reach.

    The manager and the monitoring tools on hosts need these routes.
    """
    hosts, names, edges = fabric.host_count, fabric.switch_names, fabric.edge_switches
    if all((ports[hosts:] == NO_ROUTE).all() for ports in tables):
        return ["The tables have no LID of a switch, so hosts cannot reach any switch."], []
    distinct = {ports[hosts:].tobytes(): ports for ports in tables}.values()
    arrives = np.all([arrivals(fabric, ports)[hosts:, edges] for ports in distinct], axis=0)
    lost = np.argwhere(~arrives)
    if not len(lost):
        return [], []
    target, source = lost[0, 0], edges[lost[0, 1]]
    return [], [
        f"The LIDs of {counted(len(np.unique(lost[:, 0])), 'switch')} cannot be reached from every "
        f"host, such as {names[target]} from the hosts of {names[source]}."
    ]


def _broken_routes(
    fabric: Fabric, tables: list[Array], unrouted: Array, looping: Array
) -> list[str]:
    """Describe a few routes that do not arrive, those in forwarding loops first.

    `unrouted` and `looping` count the sources that fail, for each [path, destination].
    """
    loops_first = np.argsort(looping.max(axis=0) == 0, kind="stable")
    destinations = loops_first[unrouted.max(axis=0)[loops_first] > 0][:EXAMPLES]
    return [
        _broken_route(fabric, tables[unrouted[:, host].argmax()][host], host)
        for host in destinations
    ]


def _broken_route(fabric: Fabric, ports: Array, destination: int) -> str:
    """Tell what becomes of the first route to `destination` that does not arrive.

    `ports` has each switch's port for that destination.
    """
    names, channels = fabric.switch_names, fabric.channels
    last_hop = fabric.host_switch[destination], fabric.host_port[destination]
    for source, switch in enumerate(fabric.host_switch):
        path = []
        while switch not in path and channels.at[switch, ports[switch]] >= 0:
            path.append(switch)
            switch = channels.target[channels.at[switch, ports[switch]]]
        if source == destination or (switch, ports[switch]) == last_hop:
            continue
        pair = f"{fabric.host_names[source]} to {fabric.host_names[destination]}"
        if switch in path:
            ring = [*path[path.index(switch) :], switch]
            return f"{pair}: forwarding loop {' -> '.join(names[member] for member in ring)}"
        if ports[switch] == NO_ROUTE:
            return f"{pair}: {names[switch]} has no entry"
        return f"{pair}: {names[switch]} sends it to port {ports[switch]}, which does not lead on"
    raise AssertionError("every route arrives")
