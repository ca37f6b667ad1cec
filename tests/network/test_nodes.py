"""Nodes, their rails, and which of them compute."""

import csv
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_design, load_fabric, route_with, simulate
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.protocol import Sweep
from optnet.network.cabling import cable
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.nodes import nodes_of
from optnet.routing.congestion import slowdown
from optnet.traffic.compute_nodes import ComputeNodes
from optnet.traffic.workload import Workload
from optnet.workflows.allocate.allocators import METHODS
from optnet.workflows.allocate.jobs import Job
from optnet.workflows.allocate.replay import states_of
from tests.support import CASES, is_minimal, shared

RAILS = "leafspine:leaves=32,spines=4,hosts=8,parallel=2,rails=8"


def with_storage(servers=(1, 0, 1, 0, 1, 0, 1, 0), own_leaf=0):
    """Eight leaves of eight compute nodes, on a perfect tree."""
    counts = [*(8 + n for n in servers), *[own_leaf] * bool(own_leaf)]
    names, nodes, stores = [], iter(range(1, 99)), iter(range(1, 99))
    for leaf, count in enumerate(counts):
        for port in range(count):
            name = f"node{next(nodes):03}" if leaf < 8 and port < 8 else f"oss{next(stores):02}"
            names.append(f"{name} HCA-1")
    edges = [(leaf, len(counts) + spine) for leaf in range(len(counts)) for spine in range(8)]
    fabric = cable("storage", counts + [0] * 8, edges, host_names=names)
    write_net_file(fabric, Path("f.net"))
    return fabric


def guids_of(fabric, stem):
    named = zip(fabric.host_names, fabric.host_addresses["port_guid"], strict=True)
    return "".join(f"{guid:#018x}\n" for name, guid in named if name.startswith(stem))


@pytest.mark.parametrize(
    ("flags", "own_leaf"),
    [("--site cn.conf", 0), ("--site io.conf", 3), ("--compute-nodes node[001-070]", 0)],
)
def test_storage_does_not_spoil_a_perfect_routing(optnet, flags, own_leaf):
    fabric = with_storage(own_leaf=own_leaf)
    for kind, stem in (("cn", "node"), ("io", "oss")):
        Path(f"{kind}.guids").write_text(guids_of(fabric, stem))
        Path(f"{kind}.conf").write_text(f"{kind}_guid_file /etc/opensm/{kind}.guids\n")
    found = optnet("route", "f.net", *flags.split(), "--out", "run", "--time", 2, "--json").json
    assert (found["shift"], found["exported"]) == (1, True)
    design = load_design("run")
    assert is_minimal(design) and design.fabric.computes.sum() == 64
    to_storage = design.routing.ports[~design.fabric.computes, 1]
    assert len(set(to_storage)) == len(to_storage)
    checked = optnet(
        "verify", "f.net", "--lfts", "run/lfts.dump", "--compute-nodes", "cn.guids", "--json"
    )
    assert (checked.json["shift"], checked.json["deadlock_free"]) == (1, True)


def test_the_stored_storage_case(optnet):
    folder = CASES / "clusters/storage"
    arguments = "--site", folder / "opensm.conf", "--out", "run", "--time", 2, "--json"
    assert optnet("route", folder / "fabric.topo", *arguments).json["shift"] == 1


def test_without_a_list_those_that_look_different_are_named(optnet):
    with_storage()
    note = load_fabric("f.net").notes[-1]
    assert "All 68 nodes" in note and "oss01, oss02, oss03, oss04. If" in note
    assert optnet("simulate", "f.net", "--routing", "ftree", "--compute-nodes", "gpu1").refused(
        "no compute"
    )


def test_the_engine_keeps_to_the_compute_nodes(optnet):
    fabric = with_storage()
    Path("live").mkdir()
    engine = Engine(
        Path("live"), EngineOptions(seconds=1, compute_nodes=ComputeNodes("node[001-064]"))
    )
    engine.route(Sweep(fabric, 0))
    design = load_design("live/state/current")
    assert slowdown(design.tables, Workload("shift").phases_on(design.fabric)) == 1


@given(st.sets(st.integers(0, 47), max_size=6), st.booleans(), st.booleans())
def test_a_missing_adapter_moves_no_other_off_its_rail(lost, names_shift, has_two_schemes):
    whole = load_fabric("leafspine:leaves=8,spines=1,hosts=6,rails=4")
    kept, names, seen = np.setdiff1d(range(48), list(lost)), [], {}
    for host in kept:
        node, rail = whole.host_names[host].split(" mlx5_")
        seen[node] = seen.get(node, -1) + 1
        number = (0, 1, 4, 5)[seen[node] if names_shift and node == "gpu01" else int(rail)]
        names.append(
            f"{node} HCA-{number + 1}" if has_two_schemes and host > 23 else f"{node} mlx5_{number}"
        )
    arrays = {
        key: getattr(whole, key)[kept]
        for key in ("host_switch", "host_port", "computes", "host_addresses")
    }
    fabric = replace(whole, host_names=tuple(names), **arrays)
    assert nodes_of(fabric).rail.tolist() == (fabric.host_switch % 4).tolist()


def test_each_rail_stays_on_its_leaf_in_the_stored_case():
    fabric = load_fabric(CASES / "clusters/adapter-missing.net")
    demand = Workload("shift:ranks=names").demand_on(fabric)
    assert demand.any() and not route_with(fabric, "minhop").routing.loads_under(demand).any()


def test_the_rails_of_a_real_cluster_lie_on_the_leaves_named_for_them():
    fabric = load_fabric(shared("fabrics/real/topograph_example.topo"))
    nodes = nodes_of(fabric)
    for host in np.flatnonzero(fabric.computes):
        leaf = fabric.switch_names[fabric.host_switch[host]]
        assert nodes.rail[host] + 1 == int(re.search(r"IBLEAF-(\d+)", leaf)[1])
    assert nodes.usual_size == 4


@pytest.mark.parametrize(
    "names", [["localhost HCA-1"] * 2, ["host 1", "host 2"], ["MT4129 a", "MT4129 b"]]
)
def test_a_common_first_word_makes_no_node(names):
    assert nodes_of(cable("two", [2], [], host_names=names)).are_single


def test_inside_a_node_traffic_has_its_own_rate_and_no_switch():
    design = route_with(load_fabric(RAILS), "ftree")
    settings = SimulationSettings(traffic="all-reduce:flits=64000,ranks=nodes,group=8", node_rate=5)
    (point,) = simulate(design, (), settings)
    assert point.completion_time == 14 * 8000 / 5 and not point.lane_use.any()
    assert not design.peak_load(Workload(settings.traffic).demand_on(design.fabric))
    assert simulate(design, (), settings.model_copy(update={"node_rate": 0}))[0].lane_use.any()


def placed(optnet, *arguments, fabric=RAILS):
    assert optnet("place", fabric, "--out", "run", "--time", 2, *arguments).status == 0
    return [
        row["host"].split()
        for row in csv.DictReader(Path("run/mapping.csv").read_text().split("\n"))
    ]


@pytest.mark.parametrize("is_dump", [False, True])
def test_a_ring_leaves_each_node_once(optnet, is_dump):
    fabric = CASES / "clusters/rails.topo" if is_dump else RAILS
    nodes = "gpu[001-004,009-012]" if is_dump else "gpu[01-04,09-12]"
    hosts = placed(optnet, "--hosts", nodes, "--traffic", "all-reduce", fabric=fabric)
    assert len(hosts) == 64 and sum(a[0] != b[0] for a, b in pairwise([*hosts, hosts[0]])) == 8


def test_scrambled_groups_are_gathered_into_whole_nodes_and_onto_rails(optnet):
    rank = np.random.default_rng(1).permutation(32).reshape(4, 8)
    flows = [(a, b, 100) for node in rank for a, b in pairwise(node)]
    flows += [(a, b, 5) for rail in rank.T for a, b in pairwise(rail)]
    Path("m.csv").write_text(
        "source,destination,weight\n" + "\n".join("{},{},{}".format(*f) for f in flows)
    )
    hosts = np.array(placed(optnet, "--traffic", "m.csv"))[rank]
    assert [len(set(node)) for node in hosts[..., 0]] == [1] * 4
    assert [len(set(rail)) for rail in hosts[..., 1].T] == [1] * 8


@pytest.mark.parametrize("method", METHODS)
def test_no_two_jobs_share_a_node(method):
    fabric, rng = load_fabric(RAILS), np.random.default_rng(1)
    jobs = [Job(str(n), 0, int(rng.integers(1, 120)), rng.random() + 0.1) for n in range(30)]
    for state in states_of(METHODS[method](fabric), jobs):
        held = [nodes_of(fabric).of_host[one.partition.hosts] for one in state.running]
        assert all(len(hosts) == 8 * len(set(hosts)) for hosts in held)
        assert len(set().union(*held)) == sum(map(len, held)) / 8
