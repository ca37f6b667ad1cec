"""The one repair, against walks of its tables and networkx."""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_fabric, route_with, run_campaign
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.repair.repairer import Repairer, repair
from optnet.routing.search.routes import search_routes
from optnet.routing.tables import by_destination, delivering
from optnet.traffic.workload import Workload
from tests.support import ROOT, all_routes, fabrics, graph_of, journal, waits_for

CASES = ROOT / "tests/data/cases"


def path_by_path(routing):
    return [TableRouting(routing.fabric, ports, routing.lane_rule) for ports in routing.path_ports]


def assert_whole_and_safe(routing):
    """Every route of every path is walked to its end, and all of them together close no cycle."""
    routes = [route for path in path_by_path(routing) for route in all_routes(path).values()]
    assert nx.is_directed_acyclic_graph(waits_for(routes))


def on_two_paths(routing, lanes=1):
    """The second path to a host is the route to the first host of its switch."""
    fabric = routing.fabric
    second = delivering(fabric, routing.ports[fabric.first_host[fabric.host_switch]])
    rule = by_destination(fabric, np.arange(fabric.host_count) % lanes)
    return TableRouting(fabric, np.stack([routing.ports, second]), rule)


@given(fabrics(), st.sampled_from(["updown", "lash", "dfsssp", "two paths"]), st.data())
def test_whatever_fails_or_returns_the_repair_is_whole_and_safe(whole, name, data):
    routing = route_with(whole, "updown" if name == "two paths" else name).tables
    routing = on_two_paths(routing, lanes=2) if name == "two paths" else routing
    paths, needs_one_lane = routing.paths, not routing.on_one_lane().cycle
    for _ in range(3):
        dead = data.draw(st.sets(st.integers(0, len(whole.links) - 1), max_size=2))
        fabric = whole.without_links(np.array(list(dead), int))
        if whole.switch_count > 3 and data.draw(st.booleans()):
            fabric = fabric.without_switch(data.draw(st.integers(2, whole.switch_count - 1)))
        if nx.is_connected(graph_of(fabric)):
            routing = repair(routing, fabric, data.draw(st.sampled_from([0, 0.01])))
            assert_whole_and_safe(routing)
            assert routing.fabric is fabric and routing.paths == paths
            assert not (needs_one_lane and routing.on_one_lane().cycle)


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("fattree:k=3,n=3,failed=2", "ftree"),
        ("torus:5x4", "lash"),
        ("torus:4x4", "dor"),
        ("dragonfly:a=3,h=1", "dla"),
        ("ndt:3x3", "dort"),
    ],
)
def test_only_the_broken_routes_move(spec, name):
    old = route_with(load_fabric(spec), name).tables
    fabric, repairer, before = old.fabric, Repairer(old), all_routes(old)
    for link in range(0, len(fabric.links), 5):
        ends = set(map(tuple, fabric.links[link].reshape(2, 2).tolist()))
        new = repairer.repair(fabric.without_links(np.array([link]))).routing
        assert_whole_and_safe(new)
        for pair, route in all_routes(new).items():
            old_hops = [hop[:2] for hop in before[pair]]
            assert ends & set(old_hops) or [hop[:2] for hop in route] == old_hops


def test_a_dead_links_routes_are_spread_over_the_others():
    """A leaf's k (k - 1) k pairs must share its k - 1 other links, and no link need carry more."""
    fabric, k = load_fabric("fattree:k=6,n=2"), 6
    repaired = repair(route_with(fabric, "ftree").tables, fabric.without_links(np.array([7])))
    assert repaired.max_load() == k * k


def test_a_split_fabric_is_refused():
    with pytest.raises(InputError, match="disconnected"):
        route_with(load_fabric("torus:6"), "lash").without_links(np.array([0, 3]))


def test_a_link_that_returns_is_used_again():
    whole = load_fabric("fattree:k=4,n=2")
    worn = route_with(whole.without_links(np.array([0, 5])), "ftree").tables
    assert repair(worn, whole).loads_under().all()


def test_a_fabric_with_rails_loses_a_spine():
    fabric = load_fabric(CASES / "clusters/rails.topo")
    spine = np.flatnonzero(np.diff(fabric.first_host) == 0)[0]
    old = on_two_paths(route_with(fabric, "ftree").tables)
    for effort in (0, 0.05):
        assert_whole_and_safe(repair(old, fabric.without_switch(spine), effort))


def test_a_replaced_host_inherits_its_routes():
    old = route_with(load_fabric("torus:5x4"), "lash").tables
    addresses = old.fabric.host_addresses.copy()
    addresses["port_guid"][3] += 10**6
    assert all_routes(repair(old, replace(old.fabric, host_addresses=addresses))) == all_routes(old)


def test_a_search_speeds_a_worn_cluster_up_and_repeats_its_result():
    whole = load_fabric("fattree:k=10,n=2")
    old, worn = route_with(whole, "ftree").tables, whole.without_links(np.arange(3, 80, 13))
    worn = worn.without_switch(19)
    mended, searched, again = (repair(old, worn, effort) for effort in (0, 1, 1))
    shift = Workload("shift").phases_on(worn)
    assert slowdown(searched, shift) < 0.92 * slowdown(mended, shift)
    assert np.array_equal(searched.ports, again.ports)
    assert_whole_and_safe(searched)


def test_a_search_wins_back_the_lane_that_mending_adds():
    old = search_routes(load_fabric("torus:6x5"), "lanes", lanes=None, detours=False, effort=0.5)
    remains = (old.fabric.without_links(np.array([link])) for link in range(60))
    worn = next(fabric for fabric in remains if repair(old, fabric).lanes > old.lanes)
    searched = repair(old, worn, effort=1, lanes=old.lanes)
    assert searched.lanes <= old.lanes
    assert_whole_and_safe(searched)


def test_a_campaign_on_several_paths_measures_failures(optnet):
    result = optnet("run", CASES / "crossings/paths-and-failures.toml", "--out", "o", "--json").json
    assert result["failed"] == 0 and result["best"]["objectives"]["mean slowdown"] >= 2


@pytest.mark.parametrize(("paths", "lanes"), list(product([1, 2], [1, 3])))
def test_failures_go_with_paths_lanes_and_detours(paths, lanes):
    problem = {"kind": "lash-layers", "fabric": "torus:4x3,failed=1,seed=2", "detours": True}
    campaign = {
        "problem": problem | {"paths": paths, "lanes": lanes, "effort": 0.01},
        "search": {"evaluations": 2},
        "objective": [{"name": "max-load", "failures": 3}],
    }
    result = run_campaign(campaign, jobs=1)
    assert result.failed == 0 and result.best is not None


@pytest.mark.parametrize(
    ("kind", "fabric", "objective", "words"),
    [
        ("lash-layers", "torus:4", {"repair_effort": "plugin"}, "needs a number of failures"),
        ("lash-layers", "torus:4", {"failures": 1, "repair_effort": -1}, "repair_effort.*plugin"),
        ("ndt-ports", "ndt:3x3", {"name": "internal-crossings", "failures": 2}, "repaired"),
    ],
)
def test_bad_requests(kind, fabric, objective, words):
    campaign = {
        "problem": {"kind": kind, "fabric": fabric},
        "search": {"evaluations": 1},
        "objective": [{"name": "max-load"} | objective],
    }
    with pytest.raises(InputError, match=words):
        run_campaign(campaign, jobs=1)


def test_an_old_runs_scores_under_failures_are_measured_again(optnet):
    """Its journal was written with another repair, under which one design had 45.3."""
    shutil.copytree(ROOT / "tests/data/format-4/failures", ".", dirs_exist_ok=True)
    before = journal("old")
    result = optnet("resume", "old", "--evaluations", len(before) + 1, "--json").json
    assert any("measured again" in note for note in result["notes"])
    repeated = {line["key"] for line in journal(Path("old")) if line.get("is_repeat")}
    assert repeated and repeated <= {line["key"] for line in before}
