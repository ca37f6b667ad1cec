import csv
import json
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_design, load_fabric, route_with, simulate
from optnet.designs.design import Design
from optnet.network.generators.classic import dimension_split
from optnet.network.layouts import TwinTorus
from optnet.routing.engines.route_counts import crossings, traffic_counts, transit_counts
from optnet.routing.engines.twin import TwinRouting
from tests.support import all_routes, is_safe, write_campaign

COST = "internal-crossings"


@st.composite
def layouts(draw):
    radices = draw(
        st.lists(st.integers(2, 6), min_size=1, max_size=4).filter(lambda r: np.prod(r) <= 32)
    )
    rng, rows = (
        np.random.default_rng(draw(st.integers(0, 999))),
        draw(st.sampled_from([1, np.prod(radices)])),
    )
    return TwinTorus(
        tuple(radices), rng.permuted(dimension_split(len(radices)).repeat(rows, 0), axis=1)
    )


def known_optimum(n, k):
    m = n // 2
    if (k, n) in ((3, 2), (3, 3)):
        return {2: 2, 3: 14}[n]
    if n % 2 == 0:
        return (k**m - 1) ** 2
    if k % 2 == 0:
        return (k ** (m + 1) // 2 - 1) ** 2
    return (k**m - 1) * (k ** (m + 1) - 1) + k ** (n - 1) * (k - 1) * (k - 3) // 4


def run(optnet, radices, objectives=(COST,), problem="", rest="", out="o", **search):
    spec = "ndt:" + "x".join(map(str, radices))
    campaign = write_campaign(
        "c.toml", spec, objectives, f'kind = "ndt-ports"\n{problem}', rest, **search
    )
    return optnet("run", campaign, "--out", out, "--json").json


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr("optnet.report.exhibits._draw", lambda picture, path: None)


@given(layout=layouts())
def test_the_cost_is_a_count_of_walked_routes_which_cannot_deadlock(layout):
    design, nodes = (
        Design.of(TwinRouting(layout, transit_counts(layout.radices))),
        layout.node_count,
    )
    routes, internal_port = all_routes(design), 2
    assert is_safe(design)
    passing = sum(
        port == internal_port and switch // 2 not in (a, b)
        for a, b in product(range(nodes), repeat=2)
        for switch, port, _ in routes[2 * a, 2 * b]
    )
    assert design.routing.crossings_under(None) * nodes == pytest.approx(passing)
    demand = np.random.default_rng(1).integers(3, size=(2 * nodes,) * 2).astype(np.float32)
    weighted = sum(
        demand[b, a] for (a, b), hops in routes.items() for hop in hops if hop[1] == internal_port
    )
    assert 4 * crossings(layout.cards, traffic_counts(layout.grid, demand)).sum() == pytest.approx(
        weighted
    )
    assert all(
        lane < design.routing.outer_lanes
        for hops in routes.values()
        for _, port, lane in hops
        if port != 2
    )


@pytest.mark.parametrize("radices", [(5, 4, 5), (4, 4, 4, 4)])
def test_dort_is_safe_in_every_configuration(radices):
    n = len(radices)
    for second in combinations(range(1, 2 * n), n):
        cards = np.isin(np.arange(2 * n), second).astype(np.uint8)[None, :]
        assert not TwinRouting(TwinTorus(radices, cards), transit_counts(radices)).cycle


def test_dort_goes_in_dimension_order_with_ties_the_plus_way():
    design = route_with(load_fabric("ndt:4x5x4"), "dort")
    nodes = [switch // 2 for switch, _, _ in all_routes(design)[0, 2 * (2 + 4 * 4 + 20 * 2)]]
    assert [b - a for a, b in pairwise(dict.fromkeys(nodes))][:4] == [1, 1, 16, 20]
    assert design.lanes == 4


@pytest.mark.parametrize("cards", [[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 0]])
def test_the_simulator_counts_the_same_crossings(cards):
    design = Design.of(
        TwinRouting(TwinTorus((5, 4, 3), np.array([cards], np.uint8)), transit_counts((5, 4, 3)))
    )
    (point,) = simulate(design, 0.1, SimulationSettings(cycles=100_000))
    assert point.internal_transits * 60 == pytest.approx(
        design.routing.crossings_under(None), rel=0.01
    )


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
@pytest.mark.slow
def test_every_driver_finds_the_known_optima_from_random_starts(optnet, no_drawing, driver):
    for n, k in [*product(range(2, 8), (4, 5)), (2, 3), (3, 3), (7, 3)]:
        result = run(
            optnet, [k] * n, out=f"{n}-{k}", driver=driver, start="random", evaluations=400
        )
        assert result["best"]["objectives"][COST] == known_optimum(n, k)
        assert (result["status"] == "optimal") == (driver == "cpsat")


@pytest.mark.parametrize("radices", [(3, 9, 5), (8, 2, 3, 7), (4, 7, 2, 3, 6)])
def test_mixed_radices_against_brute_force(optnet, no_drawing, radices):
    n = len(radices)
    every = np.array([np.isin(np.arange(2 * n), half) for half in combinations(range(2 * n), n)])
    costs = crossings(every.astype(np.uint8), transit_counts(radices))
    for driver in ("genetic", "local", "cpsat", "exhaustive"):
        result = run(
            optnet, radices, out=driver, driver=driver, start="random", evaluations=len(every) // 2
        )
        assert result["best"]["objectives"][COST] == costs.min()
    assert (result["evaluations"], result["status"]) == (len(every) // 2, "optimal")
    worst = run(optnet, radices, rest='direction = "max"')
    assert worst["best"]["objectives"][COST] == costs.max()
    mean = worst["baselines"]["random-mean"][COST]
    assert abs(mean - costs.mean()) < 2 * worst["baseline_intervals"]["random-mean"][COST]


@pytest.mark.parametrize("driver", ["genetic", "local"])
def test_the_operators_alone_find_the_optimum(optnet, no_drawing, driver):
    result = run(optnet, [5] * 6, driver=driver, start="random", improve=False, evaluations=400)
    assert result["best"]["objectives"][COST] == known_optimum(6, 5)


def test_sixteen_dimensions_without_building_the_network(optnet, no_drawing):
    assert run(optnet, [5] * 16, start="random")["best"]["objectives"][COST] == known_optimum(16, 5)
    assert load_design("o").routing.crossings_under(None) == known_optimum(16, 5)
    campaign = write_campaign(
        "c.toml", "ndt:" + "x".join("5" * 16), ["lanes"], 'kind = "ndt-ports"'
    )
    assert optnet("run", campaign).refused("problem.fabric", "limit of 16,384 switches")


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
def test_a_configuration_for_each_node_beats_one_for_all(optnet, no_drawing, driver):
    single = run(optnet, [4, 4, 3], problem='traffic = "permutation"', driver=driver)
    each = run(
        optnet,
        [4, 4, 3],
        problem='traffic = "permutation"\nper_node = true',
        out="each",
        solver_time=0.1,
        driver=driver,
    )
    assert single["status"] == each["status"] == "optimal"
    assert each["best"]["objectives"][COST] < single["best"]["objectives"][COST]
    assert not load_design("each").cycle


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_simulated_and_plug_in_objectives(optnet, no_drawing, driver):
    Path("mine.py").write_text("def links(design):\n    return len(design.fabric.links)\n")
    short = "[simulation]\nwarmup = 200\ncycles = 600"
    result = run(
        optnet, [4, 3, 3], ["throughput", "mine.py:links"], rest=short, driver=driver, evaluations=5
    )
    assert result["best"]["objectives"]["mine.py:links"] == 36 * 4
    assert result["best"]["objectives"]["throughput"] > 0.2 and result["evaluations"] == 5


def test_the_cabling_table_describes_the_fabric(optnet):
    result = run(optnet, [3, 9, 5])
    fabric = load_design("o").fabric
    for row in csv.DictReader(Path("o/cabling.csv").read_text().splitlines()):
        step = np.eye(3, dtype=int)[[int(row["dimension"])]] * (
            1 if row["direction"] == "plus" else -1
        )
        peer = fabric.channels.target[fabric.channels.at[int(row["card"]), int(row["port"])]]
        assert peer // 2 == fabric.layout.grid.switch_at(step)[0]
    assert "140 crossings" in Path("o/node.svg").read_text()
    assert result["outputs"][7].endswith("cabling.csv")  # It follows a heading and six ports.
    point = json.loads(
        optnet("simulate", "ndt:3x9x5", "--routing", "o", "--load", 0.05, "--json").out
    )
    assert point["points"][0]["steady"]


@pytest.mark.slow
def test_the_report_lists_the_ports_of_nodes_that_differ(optnet):
    problem = 'kind = "ndt-ports"\nper_node = true'
    short = "[simulation]\nwarmup = 100\ncycles = 200"
    campaign = write_campaign("c.toml", "ndt:3x3", ["internal-crossings"], problem, short, rounds=1)
    optnet("run", campaign, "--out", "o")
    page = Path(optnet("report", "o", "--json").json["path"]).read_text()
    rows = list(csv.reader(Path("o/cabling.csv").read_text().splitlines()))
    assert len(rows) == 1 + 9 * 4 and 'id="node"' in page
    assert all("node {}, card {}, port {}: dimension {}, {}".format(*r) in page for r in rows[1:])
