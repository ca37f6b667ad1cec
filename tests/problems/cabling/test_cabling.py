import csv
import itertools
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import load_design, load_fabric, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.opensm.formats.lfts import read_lfts
from optnet.problems.cabling.groups import random_group
from optnet.problems.cabling.search import GraphSearch
from optnet.searches.space import Step
from tests.opensm.running import needs_opensm
from tests.subnet import Subnet
from tests.support import fabrics, graph_of, is_safe, write_campaign


def tables(fabric, objective="mean-distance", search=None, **problem):
    problem = {"kind": "cabling", "fabric": fabric, "effort": 0.05, **problem}
    return {"problem": problem, "search": search or {}, "objective": [{"name": objective}]}


def problem_of(fabric, *arguments, **problem):
    return make_plan(source_of(tables(fabric, *arguments, **problem))).problem


def brute_force(fabric, measure, longest=None, fixed=()):
    """Of all simple graphs with at most its degrees."""
    degrees, best = dict(graph_of(fabric).degree), np.inf
    pairs = list(itertools.combinations(range(fabric.switch_count), 2))
    if longest:
        at = np.array(fabric.coordinates)
        pairs = [(a, b) for a, b in pairs if abs(at[a] - at[b]).sum() <= longest]
    for size in range(len(degrees) - 1, len(fabric.links) + 1):
        for links in itertools.combinations(pairs, size):
            used = Counter(itertools.chain(*links))
            if len(used) == len(degrees) and all(used[n] <= degrees[n] for n in used):
                graph = nx.Graph(links)
                if set(fixed) <= set(links) and nx.is_connected(graph):
                    best = min(best, measure(graph))
    return best


@pytest.mark.parametrize(
    ("fabric", "objective", "longest", "fixed"),
    [
        ("irregular:switches=7,links=7,seed=2", "mean-distance", None, []),
        ("mesh:2x4", "mean-distance", 2, [(0, 1), (2, 3)]),
        ("mesh:2x3", "diameter", None, []),
    ],
)
def test_all_drivers_agree_with_brute_force(fabric, objective, longest, fixed):
    measure = nx.diameter if objective == "diameter" else nx.average_shortest_path_length
    least = brute_force(load_fabric(fabric), measure, longest, fixed)
    keys = {"longest_cable": longest, "fixed": [[f"S{a}", f"S{b}"] for a, b in fixed]}
    for driver, evaluations in (("cpsat", 9), ("exhaustive", 9999), ("local", 9), ("genetic", 24)):
        search = {"driver": driver, "evaluations": evaluations}
        result = run_campaign(tables(fabric, objective, search, **keys), jobs=1)
        assert result.best.objectives[objective] == pytest.approx(least), driver
        assert result.bounds[objective] <= least + 1e-9 and is_safe(result.design)
        assert result.status == "optimal" or driver in ("local", "genetic")


def test_it_finds_the_petersen_graph_and_knows_that_it_is_optimal():
    result = run_campaign(tables("regular:switches=10,degree=3"), jobs=1)
    assert nx.is_isomorphic(nx.Graph(graph_of(result.design.fabric)), nx.petersen_graph())
    assert result.status == "optimal" and result.bounds["mean-distance"] == 15 / 9


@given(st.integers(1, 60), st.integers(0, 99))
def test_a_group_is_one(order, seed):
    times, inverse, involutions = random_group(order, np.random.default_rng(seed))
    product, every = times.T, np.arange(order)
    assert (product[0] == every).all() and not product[every, inverse].any()
    assert (product[product] == product[:, product]).all()
    assert involutions.tolist() == [one for one in every[1:] if not product[one, one]]


@given(st.sampled_from([12, 18, 21, 24, 130]), st.integers(3, 5), st.integers(0, 99))
@settings(max_examples=15)
def test_a_symmetric_graph_costs_its_true_distances(switches, degree, seed):
    problem = problem_of(f"regular:switches={switches},degree={degree + switches * degree % 2}")
    search = GraphSearch(problem.rules, problem._weights, 99, np.inf, np.random.default_rng(seed))
    cost, pairs = search.symmetric([n for n in range(1, switches) if switches % n == 0], 3e6)
    graph = nx.MultiGraph(pairs.tolist())
    assert cost == 2 * nx.wiener_index(graph) and problem.rules.allows(pairs)


def test_traffic_weights_the_distances():
    flows = np.roll(np.eye(12), 5, axis=1)
    campaign = tables("regular:switches=12,degree=3", "hop-bytes", {"evaluations": 8}, lanes=2)
    campaign["problem"]["traffic"] = flows
    graph = graph_of(run_campaign(campaign, jobs=1).design.fabric)
    assert all(graph.has_edge(a, b) for a, b in np.argwhere(flows))


@given(fabrics(), st.integers(0, 99))
@settings(max_examples=20)
def test_every_candidate_keeps_the_switches_and_is_safe(tmp_path_factory, fabric, seed):
    from optnet.network.formats.ibnetdiscover import write_net_file

    write_net_file(fabric, path := tmp_path_factory.mktemp("fabric") / "f.net")
    fixed = [[fabric.switch_names[n] for n in fabric.links[0, ::2]]] * (seed % 2)
    problem, rng = (
        problem_of(str(path), "max-load", lanes=2, fixed=fixed),
        np.random.default_rng(seed),
    )
    genomes = [*problem.starts(), problem.sample(rng)]
    genomes += [problem.mutate(genomes[1], rng), problem.cross(*genomes, rng)]
    for genome in (*genomes, problem.improve(genomes[2], rng, Step(1, 0, np.inf))):
        design = problem.decode(problem.validated_genome(genome))
        assert is_safe(design) and design.lanes <= 2 and not problem.excess(design)
        assert not (design.fabric.is_cabled & ~problem.fabric.is_cabled).any()
        assert (
            nx.average_shortest_path_length(graph_of(design.fabric))
            >= problem.bounds["mean-distance"] - 1e-9
        )
    assert problem.decode(genomes[0]).fabric.cabling_digest == problem.fabric.cabling_digest


def test_fixed_links_and_the_longest_cable_hold(optnet):
    rows = (f"S{n};{n % 4 * 1.5 - 2};{n // 4}".replace(".", ",") for n in range(16))
    Path("room.csv").write_text("\n".join(["Switch;X;Y", *rows]), "utf-8-sig")
    Path("fixed.csv").write_text("switch,port,to,to_port\nS0,6,S15,6\nS1,,S2,\n")
    keys = "kind = 'cabling'\npositions = 'room.csv'\nlongest_cable = 3\nfixed = 'fixed.csv'"
    keys += "\nports = 6"
    campaign = write_campaign("c.toml", "torus:4x4", [], keys + "\neffort = 0.05", evaluations=4)
    assert optnet("run", campaign, "--out", "run").status == 0
    cables = list(csv.DictReader(Path("run/cables.csv").read_text().splitlines()))
    assert [
        (one["switch"], one["port"], one["to"]) for one in cables if float(one["length"]) > 3
    ] == [("S0", "6", "S15")]
    assert [one["change"] for one in cables if (one["switch"], one["to"]) == ("S1", "S2")] == [
        "kept"
    ]
    assert optnet("convert", "run", "new.net").status == 0
    graph = graph_of(load_fabric("new.net"))
    assert max(dict(graph.degree).values()) == 5 and graph.number_of_edges() == len(cables) >= 39


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("longest_cable = 0.5", ["no cabling can join"]),
        ("ports = 3", ["port 5"]),
        ("fixed = [['S0', 'S99']]", ["no switch is named 'S99'"]),
        ("fixed = [['S0', 'S0']]", ["itself"]),
        (f"fixed = {[['S0', f'S{n}'] for n in range(1, 6)]}", ["S0 has no port left"]),
        ("positions = 'p.csv'", ["S1 has no position"]),
    ],
)
def test_bad_rules_are_named(optnet, keys, words):
    Path("p.csv").write_text("switch,x\nS0,1\n")
    campaign = write_campaign("c.toml", "torus:3x3", [], f"kind = 'cabling'\n{keys}")
    assert optnet("run", campaign).refused("line 5", *words)


@pytest.mark.slow
@needs_opensm
def test_the_winner_beats_the_torus_and_loads_in_opensm(optnet, tmp_path):
    campaign = write_campaign(
        "c.toml", "torus:8x8,hosts=2", [], "kind = 'cabling'\nlanes = 2", evaluations=9
    )
    found = optnet("run", campaign, "--out", "run", "--jobs", 2, "--json").json
    assert (
        found["best"]["objectives"]["max-load"] <= 196
        and found["baselines"]["given"]["max-load"] == 256
    )
    assert optnet("export", "run", "--out", "files").status == 0
    with Subnet(tmp_path / "files/fabric.net", tmp_path / "subnet") as subnet:
        subnet.start_manager("-F", tmp_path / "files/opensm.conf")
        assert "file tables configured on all switches" in subnet.log.read_text()
        Path("live.topo").write_text(subnet.run("ibnetdiscover"))
        Path("live.fts").write_text(subnet.run("dump_fts"))
    loaded = read_lfts(Path("live.fts"), load_fabric("live.topo")).ports[0]
    assert np.array_equal(loaded[:128], load_design("run").routing.ports)


def test_the_start_does_not_lay_a_fixed_link_twice(tmp_path):
    path = tmp_path / "f.csv"
    path.write_text("source,target\nA,B\nA,C\nA,C\nB,D\nC,E\nD,F\n")
    problem = problem_of(str(path), "mean-distance", fixed=[["A", "B"]])
    (start,) = problem.starts()
    assert problem.decode(start).fabric.cabling_digest == problem.fabric.cabling_digest
