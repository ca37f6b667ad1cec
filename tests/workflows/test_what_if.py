import csv
from itertools import combinations
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given

from optnet import load_design, load_fabric
from optnet.designs.usual import balanced_design
from optnet.workflows.what_if import ranked_losses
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
    losses = ranked_losses(balanced_design(fabric), 1, 1, lambda text, share: None)

    def cut_off(graph):
        parts = (
            sum(home in part for home in fabric.host_switch)
            for part in nx.connected_components(graph)
        )
        return fabric.host_count - max(parts)

    graph = graph_of(fabric)
    by_link = [cut_off(nx.restricted_view(graph, [], [edge])) for edge in graph.edges(keys=True)]
    by_switch = [cut_off(nx.restricted_view(graph, [switch], [])) for switch in graph]
    for key, expected in (("links", by_link), ("switches", by_switch)):
        assert [loss.hosts_cut_off for loss in losses[key]] == sorted(expected, reverse=True)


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
    assert optnet("what-if", "q", "--add", 1).refused("--add", "--routing q")
    assert optnet("what-if", "q").status == optnet("report", "q").status == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("torus:4x4 --add 1", ["--add", "room for 0 cables", "ports"]),
        ("torus:4x4 --add 1 --among torus:4x4", ["room for 0 cables"]),
        ("torus:4x4 --ports 8", ["go with --add"]),
        ("mesh:3x3 --add 1 --time 0", ["--time"]),
        ("dragonfly:a=2,h=1 --routing ugal", ["tables"]),
        ("torus:3x3 --routing old/lfts.dump", ["no such file"]),
        ("torus:32x32x16", ["limit"]),
    ],
)
def test_bad_requests(optnet, arguments, words):
    outcome = optnet("what-if", *arguments.split())
    assert outcome.refused(*words)
