"""Slow and obvious versions of what optnet computes, and fabrics to try them on."""

import json
import os
import shutil
import time
from collections import Counter
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path

import networkx as nx
import numpy as np
import psutil
import pytest
from hypothesis import strategies as st

from optnet.network.cabling import cable
from optnet.traffic.workload import Workload

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CASES = ROOT / "tests/data/cases"
IRR32 = ROOT / "runs/fabrics/irr32_s1.topo"


def shared(path):
    """A reference file that is not part of the project."""
    if not (SHARED / path).exists():
        pytest.skip(f"{path} is not at hand")
    return SHARED / path


@st.composite
def fabrics(draw, most_switches=9, most_hosts=2):
    """Connected, with parallel links and with switches that have no host."""
    count = draw(st.integers(2, most_switches))
    switch = st.integers(0, count - 1)
    edges = [(draw(st.integers(max(0, n - 2), n - 1)), n) for n in range(1, count)]
    edges += [
        (a, b) for a, b in draw(st.lists(st.tuples(switch, switch), max_size=count)) if a != b
    ]
    hosts = [draw(st.integers(int(n < 2), most_hosts)) for n in range(count)]
    return cable("random", hosts, edges)


def graph_of(fabric):
    graph = nx.MultiGraph(fabric.links[:, ::2].tolist())
    graph.add_nodes_from(range(fabric.switch_count))
    return graph


@lru_cache(maxsize=4)
def far_ends(fabric):
    far_end = {}
    for a, port_a, b, port_b in fabric.links.tolist():
        far_end[a, port_a], far_end[b, port_b] = (b, port_b), (a, port_a)
    return far_end


def walk(design, source, destination):
    """The (switch, port, lane) of each hop, from the link list and the tables alone."""
    routing = getattr(design, "routing", design)
    fabric, rule = routing.fabric, routing.lane_rule
    far_end = far_ends(fabric)
    level = rule.levels[rule.source_class[source], rule.target_class[destination]]
    switch, port_in, hops = int(fabric.host_switch[source]), fabric.host_port[source], []
    while (switch, port := int(routing.ports[destination, switch])) in far_end:
        kinds = rule.port_kind[switch]
        extra = rule.hop_lanes[destination, switch] if len(rule.hop_lanes) else 0
        hops.append(
            (switch, port, int(rule.turn_lanes[level, kinds[port_in], kinds[port]] + extra))
        )
        switch, port_in = far_end[switch, port]
        assert len(hops) <= fabric.switch_count, "a forwarding loop"
    assert (switch, port) == (fabric.host_switch[destination], fabric.host_port[destination])
    return hops


def all_routes(design):
    return {
        pair: walk(design, *pair) for pair in product(range(design.fabric.host_count), repeat=2)
    }


def waits_for(routes):
    return nx.DiGraph([turn for route in routes for turn in pairwise(route)])


def waits_of(subnet):
    """Of all ends, the manager and multicast, hop by hop from the link list alone."""
    fabric, rule, waits = subnet.fabric, subnet.lane_rule, nx.DiGraph()
    far_end, last_ports = far_ends(fabric), [*fabric.host_port, *[0] * fabric.switch_count]

    def hop(level, switch, port_in, port):
        kinds = rule.port_kind[switch]
        return switch, port, rule.turn_lanes[level, kinds[port_in], kinds[port]]

    def walk(source, target, level):
        switch, port_in, hops = fabric.end_switch[source], 0, []
        while (switch, port := subnet.ports[target, switch]) in far_end:
            hops.append(hop(level, switch, port_in, port))
            switch, port_in = far_end[switch, port]
            assert len(hops) < fabric.switch_count
        assert (switch, port) == (fabric.end_switch[target], last_ports[target])
        waits.add_edges_from(pairwise(hops))

    def flood(switch, port_in, held):
        reached = 1
        for port in {port for at, port in tree if at == switch} - {port_in}:
            wanted = hop(*subnet.multicast_levels, switch, port_in, port)
            waits.add_edge(held, wanted)
            reached += flood(*far_end[switch, port], wanted)
        return reached

    (manager,), ends = subnet.managers, range(len(last_ports))
    for source in ends:
        for target in ends:
            walk(source, target, rule.levels_from(source)[target])
        asks_on = subnet.manager_level
        asks_on = rule.levels_from(source)[manager] if asks_on is None else asks_on
        walk(source, manager, asks_on), walk(manager, source, asks_on)
    channels = fabric.channels
    tree = list(zip(channels.source[subnet.tree], channels.port[subnet.tree], strict=True))
    for switch in range(fabric.switch_count):
        assert flood(switch, 0, "a sender") == fabric.switch_count
    return waits


def is_safe(design):
    return nx.is_directed_acyclic_graph(waits_for(all_routes(design).values()))


def walked_loads(design):
    counts = Counter(hop[:2] for route in all_routes(design).values() for hop in route)
    channels = design.fabric.channels
    return np.array([counts[end] for end in zip(channels.source, channels.port, strict=True)])


def is_minimal(design):
    hops, home = dict(nx.shortest_path_length(graph_of(design.fabric))), design.fabric.host_switch
    return all(len(route) == hops[home[a]][home[b]] for (a, b), route in all_routes(design).items())


def write_campaign(path, fabric, objectives=("lanes",), problem="", rest="", **search):
    """`problem` and `rest` are more lines of TOML."""
    kind = "" if "kind" in problem else 'kind = "lash-layers"'
    lines = ["[problem]", kind, f"fabric = '{fabric}'", problem, "[search]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in search.items()]
    lines += [f"[[objective]]\nname = '{name}'" for name in objectives]
    path = Path(path)
    path.write_text("\n".join([*lines, rest, ""]))
    return path


def journal(folder):
    """Its whole lines, without what depends on the clock or on where a worker ran."""
    lines = Path(folder, "journal.jsonl").read_text().split("\n")[:-1]
    varying = ("elapsed", "seconds", "traceback")
    return [{k: v for k, v in json.loads(line).items() if k not in varying} for line in lines]


def wait_until(condition, seconds=120):
    deadline = time.time() + seconds
    while not condition():
        assert time.time() < deadline, "it did not happen in time"
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def require_programs(*names):
    """They may be missing anywhere but in CI."""
    if missing := [name for name in names if not shutil.which(name)]:
        (pytest.fail if os.environ.get("OPTNET_REQUIRE_PROGRAMS") else pytest.skip)(
            f"needs {missing}"
        )


def load_traffic(fabric, traffic, mapping="linear", folder=Path()):
    return Workload(traffic, mapping, folder).traffic_on(fabric)
