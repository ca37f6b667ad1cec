import csv
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import load_design, load_fabric, route_with
from optnet.designs.design import Design
from optnet.designs.usual import balanced_design
from optnet.network.speeds import SPEEDS
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.repair.repairer import Repairer
from optnet.routing.tables import delivering
from optnet.traffic.workload import Workload
from optnet.workflows.what_if.losses import ranked_losses
from tests.support import fabrics, graph_of

# Rings of odd length: every shortest route is the only one, whichever link is lost or added.
FIGURE_OF_EIGHT = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (4, 5), (5, 6), (6, 4)]


def write_edges(edges):
    Path("f.txt").write_text("".join(f"s{a} s{b}\n" for a, b in edges))


def peak_by_networkx(edges):
    return max(nx.edge_betweenness_centrality(nx.Graph(edges), normalized=False).values())


def test_every_cables_loss_agrees_with_brute_force(optnet):
    write_edges(FIGURE_OF_EIGHT)
    found = optnet("what-if", "f.txt", "--json").json
    peaks = {
        frozenset(f"s{n}" for n in edge): peak_by_networkx(set(FIGURE_OF_EIGHT) - {edge})
        for edge in FIGURE_OF_EIGHT
    }
    assert {frozenset(one["name"].split()[::4]): one["max_load"] for one in found["links"]} == peaks
    assert found["links"][0]["max_load"] == max(peaks.values()) > found["links"][-1]["max_load"]
    assert (found["switches"][0]["name"], found["switches"][0]["hosts_cut_off"]) == ("s4", 3)


def test_the_best_added_cable_agrees_with_brute_force(optnet):
    write_edges(path := list(nx.path_graph(7).edges))
    found = optnet("what-if", "f.txt", "--add", 1, "--ports", 4, "--json").json
    # Splitting flows evenly over shortest routes can only flatter the cables that close even rings.
    peaks = {pair: peak_by_networkx([*path, pair]) for pair in combinations(range(7), 2)}
    assert found["added"] == ["s0 port 3 -> s6 port 3"] and found["status"] == "optimal"
    assert found["best"]["objectives"]["max-load"] == peaks[0, 6] == min(peaks.values())


@given(fabrics())
def test_the_hosts_cut_off_are_those_outside_the_largest_part(fabric):
    losses = ranked_losses(balanced_design(fabric), 0, 1, lambda text, share: None)

    def cut_off(graph):
        parts = (
            sum(home in part for home in fabric.host_switch)
            for part in nx.connected_components(graph)
        )
        return fabric.host_count - max(parts)

    graph = graph_of(fabric)
    by_link = [cut_off(nx.restricted_view(graph, [], [edge])) for edge in graph.edges(keys=True)]
    by_switch = [cut_off(nx.restricted_view(graph, [switch], [])) for switch in graph]
    for found, expected in ((losses.links, by_link), (losses.switches, by_switch)):
        assert [loss.hosts_cut_off for loss in found] == sorted(expected, reverse=True)


def assert_counts_agree_with_whole_repairs(design):
    """what-if follows only the routes that move. Here each repaired routing is measured afresh."""
    fabric, repairer = design.fabric, Repairer(design.tables)
    losses = ranked_losses(design, 0, 1, lambda text, share: None)
    found = {loss.name: loss for loss in losses.links + losses.switches}
    remains = {
        fabric.describe_channel(channel): fabric.without_links(np.array([link]))
        for link, channel in enumerate(fabric.link_channels)
    }
    for switch, name in enumerate(fabric.switch_names):
        if fabric.computes[fabric.host_switch != switch].sum() > 1:
            remains[name] = fabric.without_switch(switch)
    for name, left in remains.items():
        if nx.is_connected(graph_of(left)) and left.computes.sum() > 1:
            routing, fits_lanes, *_ = repairer.repair(left)
            phases = Workload("shift:rails=no").phases_on(left)
            expected = routing.max_load(), slowdown(routing, phases), fits_lanes
            assert found[name][2:5] == pytest.approx(expected), name


@given(fabrics(), st.sampled_from(["lash", "updown", "minhop", "dfsssp"]))
def test_the_counts_of_moved_routes_agree_with_whole_repairs(fabric, routing):
    assert_counts_agree_with_whole_repairs(route_with(fabric, routing))


@pytest.mark.parametrize(
    ("spec", "routing", "paths"),
    [
        ("fattree:k=3,n=3,failed=4", "ftree", 1),
        ("leafspine:leaves=5,spines=3,hosts=4,parallel=2,failed=2", "ftree", 4),
        ("torus:5x4,hosts=2", "dor", 1),
        ("torus:5x4", "lash", 2),
        ("dragonfly:a=3,h=1,p=2", "dla", 1),
        ("dragonfly:a=3,h=1,p=2", "d3r", 1),
        ("ndt:3x3", "dort", 1),
    ],
)
def test_the_counts_hold_for_paths_and_for_lanes_that_change(spec, routing, paths):
    tables = route_with(load_fabric(spec), routing).tables
    fabric = tables.fabric
    ports = np.stack([np.roll(tables.ports, path, axis=0) for path in range(paths)])
    is_sibling = [np.roll(fabric.host_switch, path) == fabric.host_switch for path in range(paths)]
    ports = delivering(fabric, np.where(np.array(is_sibling)[..., None], ports, tables.ports))
    assert_counts_agree_with_whole_repairs(Design.of(TableRouting(fabric, ports, tables.lane_rule)))


def test_the_counts_hold_for_slow_links_and_hosts_that_do_not_compute():
    fabric = load_fabric("fattree:k=4,n=2,failed=1")
    speeds = np.full((fabric.switch_count, 256), SPEEDS.index("4xHDR"), np.uint8)
    for a, port_a, b, port_b in fabric.links[[2, 9]]:
        speeds[a, port_a] = speeds[b, port_b] = SPEEDS.index("4xEDR")
    fabric = replace(fabric, port_speeds=speeds, computes=np.arange(16) % 5 > 0)
    assert_counts_agree_with_whole_repairs(route_with(fabric, "ftree"))


@pytest.mark.slow
def test_the_dead_cables_come_back_and_the_report_has_the_tables(optnet):
    worn, whole = "fattree:k=4,n=2,failed=3", "fattree:k=4,n=2"
    outcome = optnet("what-if", worn, "--among", whole, "--add", 3, "--out", "o")
    assert outcome.out.count("Add S") == 3
    assert load_design("o").fabric.cabling_digest == load_fabric(whole).cabling_digest
    with Path("o/what-if-links.csv").open() as file:
        worst, *others = csv.DictReader(file)
    assert len(others) == 12 and optnet("report", "o").status == 0
    assert worst["name"].replace(">", "&gt;") in Path("o/report.html").read_text()
    assert optnet("reconfigure", worn, "--fail-link", worst["name"], "--cycles", 100).status == 0


@pytest.mark.slow
def test_many_cables_are_searched_for_and_a_run_gets_its_own_tables(optnet):
    found = optnet("what-if", "mesh:4x4", "--add", 4, "--time", 2, "--out", "o", "--json").json
    assert found["best"]["objectives"]["max-load"] < found["now"]["max_load"]
    assert len(optnet("what-if", "o", "--json").json["links"]) == 24 + 4
    assert optnet("what-if", "torus:3x3", "--out", "p").status == optnet("report", "p").status == 0
    assert optnet("what-if", "torus:3x3", "--out", "o").refused("optnet resume")
    optnet("what-if", "torus:3x3", "--out", "q", "--ports", 6, "--add", 1)
    assert optnet("what-if", "q").status == optnet("report", "q").status == 0


RANDOM_TABLES = """
[problem]
kind = "lash-layers"
fabric = "irregular:switches=14,links=24,hosts=2"
[search]
evaluations = 1
improve = false
start = "random"
[evaluator]
baselines = false
[[objective]]
name = "max-load"
"""
TUNING = """
[problem]
kind = "adaptive-tuning"
fabric = "dragonfly:a=2,h=1,p=2"
routing = "ugal"
[search]
evaluations = 1
[evaluator]
fresh_seeds = 2
[[objective]]
name = "total-throughput"
"""


def run_campaign(optnet, text):
    Path("c.toml").write_text(text)
    assert optnet("run", "c.toml", "--out", "r").status == 0


def page_of_run(optnet):
    assert optnet("report", "r").status == 0
    return Path("r/report.html").read_text()


@pytest.mark.slow
def test_a_runs_page_says_what_the_losses_count_and_withdraws_old_ones(optnet):
    run_campaign(optnet, RANDOM_TABLES)
    printed = optnet("what-if", "r").out
    page = page_of_run(optnet)
    for heading in ("max load (all pairs)", "slowdown (shift)"):
        assert heading in printed and heading in page
    sentence = "With traffic between all pairs of hosts, the cable that would be missed most"
    assert sentence in page
    before = load_design("r").tables.ports
    assert optnet("resume", "r", "--evaluations", 200).status == 0
    assert not np.array_equal(load_design("r").tables.ports, before)
    page = page_of_run(optnet)
    assert "missed most" not in page and "Run the analysis again" in page
    assert optnet("what-if", "r").status == 0 and sentence in page_of_run(optnet)


@pytest.mark.slow
def test_a_run_without_tables_is_blamed_in_place_of_a_flag_that_was_not_given(optnet):
    run_campaign(optnet, TUNING)
    for command in ("what-if", "reconfigure"):
        outcome = optnet(command, "r")
        assert outcome.refused("the routing of the run r:", "no forwarding tables")
        assert "--routing" not in outcome.err
        assert optnet(command, "r", "--routing", "ugal").refused("--routing: ugal")
    bare = optnet("what-if", "dragonfly:a=2,h=1,p=2", "--routing", "updown", "--json").json
    assert optnet("what-if", "r", "--routing", "updown", "--json").json == bare


@pytest.mark.slow
def test_cables_are_added_to_a_runs_fabric_and_its_folder_is_only_read(optnet):
    spec = "fattree:k=4,n=2,failed=3"
    assert optnet("route", spec, "--out", "r", "--time", 1).status == 0
    files = {path: path.read_bytes() for path in Path("r").rglob("*") if path.is_file()}
    of_run = optnet("what-if", "r", "--add", 1, "--json").json
    of_fabric = optnet("what-if", spec, "--routing", "r", "--add", 1, "--json").json
    assert len(of_run["added"]) == 1
    assert all(of_run[key] == of_fabric[key] for key in ("added", "links", "switches"))
    assert optnet("what-if", "r", "--add", 1, "--out", "o").status == 0
    assert optnet("report", "o").status == 0
    assert optnet("what-if", "r", "--add", 1, "--out", "r").refused("optnet resume")
    assert optnet("what-if", "r", "--out", "r").status == 2
    assert files == {path: path.read_bytes() for path in Path("r").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("torus:4x4 --add 1", ["--add", "room for 0 cables", "ports"]),
        ("torus:4x4 --add 1 --among torus:4x4", ["room for 0 cables"]),
        ("torus:4x4 --ports 8", ["go with --add"]),
        ("mesh:3x3 --add 1 --time 0", ["--time"]),
        ("dragonfly:a=2,h=1 --routing ugal", ["tables"]),
        ("torus:3x3 --routing old/lfts.dump", ["no such file"]),
        ("torus:3x3 --effort much", ["--effort", "plugin"]),
        ("torus:3x3 --effort nan", ["--effort", "plugin"]),
        ("torus:32x32x16", ["limit"]),
    ],
)
def test_bad_requests(optnet, arguments, words):
    outcome = optnet("what-if", *arguments.split())
    assert outcome.refused(*words)
