from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_design, load_fabric, route_with, run_campaign, simulate
from optnet.designs.design import Design
from optnet.network.connectivity import links_to_fail
from optnet.routing.local_rerouting.intermediate import through_nearest_nodes
from optnet.routing.local_rerouting.misrouting import misrouted
from tests.support import far_ends, graph_of, walk

CRAMPED = SimulationSettings(warmup=0, cycles=4000, buffer_flits=8, link_delay=1)


def tree(spec):
    return route_with(load_fabric(spec), "ftree")


def without(design, links, **options):
    return misrouted(design.tables, design.fabric.without_links(np.array(links, int)), **options)


def test_misrouting_survives_every_set_of_fewer_than_k_links():
    design = tree("fattree:k=3,n=2")
    for links in (some for count in range(3) for some in combinations(range(9), count)):
        damaged = without(design, links)
        assert damaged.fault() is None
        (point,) = simulate(
            Design.of(damaged), settings=CRAMPED.model_copy(update={"traffic": "all-to-all"})
        )
        assert point.accepted * point.cycles * 9 == pytest.approx(9 * 8 * 64)


def test_misrouting_survives_1000_random_sets():
    design, rng = tree("fattree:k=4,n=3"), np.random.default_rng(1)
    links = design.fabric.links
    for number in range(1000):
        # Far apart they would hardly interact, so half of the sets lie close together.
        near = (
            design.fabric.distances[rng.integers(48)][links[:, ::2]].min(axis=1)
            <= (1, 9)[number % 2]
        )
        assert without(design, rng.choice(np.flatnonzero(near), 3, replace=False)).fault() is None


def test_k_links_defeat_it_though_the_tree_hangs_together():
    design = tree("fattree:k=3,n=2")
    ends = design.fabric.links[:, ::2].tolist()
    damaged = without(design, [ends.index(pair) for pair in ([0, 3], [0, 4], [1, 5])])
    assert nx.is_connected(graph_of(damaged.fabric)) and not damaged.cycle
    assert ("S2", "H0_0") in damaged.unreachable() and "no route" in damaged.fault()


def test_without_the_extra_lane_it_deadlocks():
    design = tree("fattree:k=3,n=2")
    unsafe = [
        some for some in combinations(range(9), 2) if without(design, some, extra_lane=0).cycle
    ]
    stuck = [
        [
            simulate(Design.of(without(design, some, extra_lane=lane)), 1, CRAMPED)[0].deadlock
            for some in unsafe
        ]
        for lane in (0, 1)
    ]
    assert any(stuck[0]) and not any(stuck[1])


@pytest.mark.slow
def test_intermediate_nodes_survive_every_pair_of_links_up_to_symmetry():
    """Shifts keep dimension order as it is, if they keep the parity that breaks its ties."""
    torus = load_fabric("torus:4x4x4")
    firsts = np.flatnonzero(torus.links[:, 0] < 2)
    assert len(firsts) == 6
    for pair in product(firsts, range(192)):
        design = through_nearest_nodes(torus.without_links(np.unique(pair)))
        assert design.fault() is None and design.lanes in (4, 6)


@pytest.mark.slow
def test_intermediate_nodes_survive_1000_random_sets_of_five():
    torus, rng = load_fabric("torus:4x4x4"), np.random.default_rng(1)
    for _ in range(1000):
        assert (
            through_nearest_nodes(torus.without_links(links_to_fail(torus, 5, rng))).fault() is None
        )


def hops_by_tables(whole, via, source, destination):
    """(switch, port, lane), from dimension order on the whole grid, leg by leg."""
    hops, lanes = [], whole.routing.lane_rule.lane_count
    for leg in range(9):
        node = via[destination, source]
        end = destination if node < 0 else node
        hops += [(at, port, lane + leg * lanes) for at, port, lane in walk(whole, source, end)]
        if node < 0:
            return hops
        source = node


@given(
    st.sampled_from(["torus:4x4", "torus:5x3", "mesh:4x3", "torus:6"]),
    st.integers(1, 6),
    st.integers(0, 99),
)
def test_its_own_check_agrees_with_networkx_and_the_simulator(spec, count, seed):
    whole = route_with(fabric := load_fabric(spec), "dor")
    dead = links_to_fail(
        fabric, min(count, len(fabric.links) - fabric.switch_count + 1), np.random.default_rng(seed)
    )
    design = through_nearest_nodes(fabric.without_links(dead))
    if design.unreachable():
        return
    pairs = list(permutations(range(fabric.host_count), 2))
    routes = [hops_by_tables(whole, design.rule.via, *pair) for pair in pairs]
    assert all(hop[:2] in far_ends(design.fabric) for route in routes for hop in route)
    graph = nx.DiGraph(edge for route in routes for edge in nx.utils.pairwise(route))
    assert nx.is_directed_acyclic_graph(graph) and not design.cycle
    assert len(design.dependencies.edges()[0]) == len(graph.edges)
    (point,) = simulate(
        Design.of(design), settings=CRAMPED.model_copy(update={"traffic": "all-to-all:flits=8"})
    )
    assert (
        point.hops * len(pairs)
        == pytest.approx(sum(map(len, routes)))
        == design.loads_under().sum()
    )


def nodes_campaign(fabric, driver, evaluations, **problem):
    problem = {"kind": "intermediate-nodes", "fabric": fabric, **problem}
    return {
        "problem": problem,
        "search": {"driver": driver, "evaluations": evaluations, "solver_time": 2},
    }


@pytest.mark.parametrize("driver", ["local", "genetic", "cpsat"])
def test_searched_nodes_beat_the_baselines(tmp_path, driver):
    result = run_campaign(nodes_campaign("torus:8x8,failed=5", driver, 10), tmp_path, jobs=1)
    first, shortest = (one.objectives for one in result.baselines.values())
    found = result.best.objectives
    assert found["max-load"] < shortest["max-load"] < first["max-load"]
    assert found["lanes"] == first["lanes"] == result.bounds["lanes"]
    assert load_design(tmp_path).peak_load() == found["max-load"]


def test_cpsat_agrees_with_brute_force():
    spec, failed = "mesh:3x2", ["S0:3"]
    whole, results = route_with(load_fabric(spec), "dor"), []
    for driver, evaluations in (("cpsat", 3), ("local", 6)):
        results.append(
            run_campaign(nodes_campaign(spec, driver, evaluations, failed=failed), jobs=1)
        )
    alive, routes = far_ends(results[0].design.fabric), []
    for a, b in permutations(range(6), 2):
        ways = [
            walk(whole, a, b),
            *(walk(whole, a, node) + walk(whole, node, b) for node in range(6)),
        ]
        intact = [[hop[:2] for hop in way] for way in ways if all(hop[:2] in alive for hop in way)]
        routes.append(
            intact[:1]
            if len(ways[0]) == len(intact[0]) and intact[0] == [hop[:2] for hop in ways[0]]
            else intact
        )
    peaks = [
        max(np.unique([hop for way in chosen for hop in way], axis=0, return_counts=True)[1])
        for chosen in product(*routes)
    ]
    assert len(set(peaks)) > 1 and results[0].status == "optimal"
    assert [one.best.objectives["max-load"] for one in results] == [min(peaks)] * 2


def test_nodes_for_throughput_are_reported_and_simulated(optnet):
    tables = nodes_campaign("torus:4x4,failed=2", "genetic", 8) | {
        "objective": [{"name": "throughput"}]
    }
    result = run_campaign(tables | {"simulation": {"warmup": 300, "cycles": 600}}, "run", jobs=1)
    assert result.best.objectives["throughput"] > 0.2 and not result.failed
    assert optnet("report", "run").status == 0
    assert optnet("simulate", "run", "--load", 0.1, "--json").json["points"][0]["misrouted"] > 0
    assert optnet("export", "run", "--out", "files").refused("no forwarding tables")
