import inspect
from itertools import permutations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, SimulationSettings, load_design, load_fabric, route_with, simulate
from tests.routing import own
from tests.support import fabrics, far_ends, walk, write_campaign

MESH = load_fabric("mesh:6x6")
CRAMPED = SimulationSettings(buffer_flits=8, link_delay=1, warmup=0, cycles=3000)


@pytest.fixture
def mine(optnet):
    functions = own.nearer, own.minimal, own.by_the_way_in, own.datelines
    Path("mine.py").write_text("\n".join([own.MANUAL, *map(inspect.getsource, functions)]))


def test_the_manuals_example():
    assert len(own.MANUAL.splitlines()) <= 25
    usual, ordered = route_with(MESH, "dor"), route_with(MESH, own.dimension_order)
    assert np.array_equal(ordered.channel_loads, usual.channel_loads)
    adaptive, transpose = route_with(MESH, own.west_first), SimulationSettings(traffic="transpose")
    ours, theirs = (simulate(one, 0.5, transpose, seeds=3)[0] for one in (adaptive, usual))
    assert adaptive.fault() is None
    assert ours.accepted - ours.accepted_interval > 1.05 * theirs.accepted


def test_minimal_routes_on_a_ring_are_refused_with_the_cycle(optnet, mine):
    checked = optnet("check", "mine.py:minimal", "--fabric", "torus:6", "--json")
    assert checked.status == 1 and checked.json["problems"][0].count("lane 0") == 6
    exported = optnet("export", "torus:6", "--routing", "mine.py:minimal", "--out", "o")
    assert exported.status == 1 and exported.out.count("lane 0") == 6 and not Path("o").exists()
    run = optnet("simulate", "torus:6", "--routing", "mine.py:minimal", "--load", 0.01)
    assert run.status == 1 and "lane 0" in run.out.partition("offered")[0]
    assert optnet("check", "mine.py:west_first", "--json").json["passed"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return [(9, 0)]", ["port 9", "switch 1 (", "host 0 (", "Choose from: 2, 3, 4"]),
        ("return [(1, 0)]", ["port 1 leads to no other switch"]),
        ("return [(2, 99)]", ["the lane is 99"]),
        ("return 2, 0", ["list of (port, lane) pairs"]),
        ("return None", ["returned None"]),
        ("return 1 / 0", ["ZeroDivisionError", "bad.py, line 3", "from a host"]),
        ("return []", ["240 host pairs have no route", "as from"]),
        ("return [(fabric.neighbours[switch][0][0], 0)]", ["have no route", "can deadlock"]),
        ("return [(random.choice(fabric.neighbours[switch])[0], 0)]", ["asked again"]),
        ("while True: pass", ["still running", "line 3"]),
    ],
)
def test_the_check_names_the_place(optnet, body, words):
    header = "import random\ndef hops(fabric, switch, destination, came_by, lane):\n"
    Path("bad.py").write_text(f"{header}    {body}\n")
    outcome = optnet("check", "bad.py:hops", "--max-seconds", 1, "--json")
    assert outcome.status == 1 and not outcome.json["passed"]
    assert all(word in " ".join(outcome.json["problems"]) for word in words), outcome.json


def test_an_escape_counts_from_wherever_the_other_hops_lead():
    """Dimension order alone has no cycle, but on a shared lane it saves no adaptive packet."""

    def fully_adaptive(on_lane):
        def hops(fabric, switch, destination, *way_in):
            ports = own.nearer(fabric, switch, destination)
            escape = own.dimension_order(fabric, switch, destination, *way_in)
            return [(port, on_lane) for port in ports] + escape

        return route_with(MESH, hops)

    shared, apart = fully_adaptive(0), fully_adaptive(1)
    assert shared.cycle and simulate(shared, 1, CRAMPED)[0].deadlock
    assert not apart.fault() and not simulate(apart, 1, CRAMPED)[0].deadlock


@given(fabrics(most_switches=6), st.integers(0, 10**6))
def test_the_check_agrees_with_networkx_and_the_simulator(fabric, seed):
    def hops(fabric, switch, destination, came_by, lane):
        rng = np.random.default_rng([seed, switch, destination, came_by or 0, lane])
        ports = [port for port, _ in fabric.neighbours[switch]]
        others = [(rng.choice(ports), rng.integers(3))] * (rng.random() < seed % 3 / 4)
        return [*others, (rng.choice(own.nearer(fabric, switch, destination)), rng.integers(2))]

    waits = nx.DiGraph()
    for host, home in enumerate(fabric.host_switch):
        for held in (todo := [(switch, None, 0) for switch in fabric.edge_switches.tolist()]):
            if held[0] != home:
                answer = hops(fabric, held[0], host, *held[1:])
                onward = [(*far_ends(fabric)[held[0], port], lane) for port, lane in answer]
                waits.add_edge(held, onward[-1])
                todo += [one for one in dict.fromkeys(onward) if one not in todo]
    design = route_with(fabric, hops)
    assert (design.fault() is None) == nx.is_directed_acyclic_graph(waits)
    assert design.cycle or not simulate(design, 1, CRAMPED)[0].deadlock


@pytest.mark.parametrize("spec", ["torus:5", "torus:4x4,hosts=2", "torus:3x4x3"])
def test_lanes_that_change_along_a_route_become_service_levels(spec):
    design = route_with(fabric := load_fabric(spec), own.datelines)
    assert design.fault() is None and design.lanes == 2
    for pair in permutations(range(fabric.host_count), 2):
        assert walk(design, *pair) == own.asked_route(own.datelines, fabric, *pair)


def test_it_is_exported_if_it_fits(optnet, mine):
    optnet("export", "mesh:4x4", "--routing", "mine.py:dimension_order:lanes=2", "--out", "o")
    found = optnet("verify", "o/fabric.net", "--lfts", "o/lfts.dump", "--json").json
    assert found["deadlock_free"] and (found["max_load"], found["unrouted_pairs"]) == (16, 0)
    for name, words in (("west_first", "by the queues"), ("by_the_way_in", "does not fit")):
        arguments = "mesh:4x4", "--routing", f"mine.py:{name}", "--out", "p"
        assert optnet("export", *arguments).refused(words) and not Path("p").exists()


@pytest.mark.slow
def test_its_run_folder_opens_without_its_code(optnet, mine):
    problem = "kind = 'rank-placement'\ntraffic = 'halo:steps=1'\nrouting = 'mine.py:west_first'"
    campaign = write_campaign("c.toml", "mesh:3x3", ["completion-time"], problem, evaluations=2)
    assert optnet("run", campaign, "--out", "o").status == 0
    before = optnet("simulate", "o", "--traffic", "halo", "--json").json["points"][0]["cycles"]
    Path("mine.py").unlink()
    assert (
        optnet("simulate", "o", "--traffic", "halo", "--json").json["points"][0]["cycles"] == before
    )
    assert optnet("report", "o").status == optnet("resume", "o").status == 0
    with pytest.raises(InputError, match="by the queues"):
        load_design("o").peak_load()


def test_a_rival_is_measured_on_what_it_can_be(optnet, mine):
    rest = "[evaluator]\nagainst = ['ugal', 'mine.py:west_first', 'valiant']\nfresh_seeds = 2"
    rest += "\n[simulation]\nwarmup = 200\ncycles = 400"
    campaign = write_campaign("c.toml", "mesh:3x3", ["throughput"], rest=rest, evaluations=1)
    rivals = optnet("run", campaign, "--out", "o", "--json").json["baselines"]
    for name in ("ugal", "mine.py:west_first"):
        assert rivals[name].keys() == {"throughput", "flow bound", "lanes"}
    assert rivals["valiant"]["stretch"] > 1.5
    assert "ugal is not measured on max-load: ugal chooses" in optnet("resume", "o").out.replace(
        ", stretch", ""
    )


def test_too_large_a_fabric_is_refused_before_any_call():
    with pytest.raises(InputError, match="limit of 50,000,000"):
        route_with(load_fabric("torus:16x16x16"), lambda *_: pytest.fail("it was asked"))
