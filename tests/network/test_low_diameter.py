import networkx as nx
import numpy as np
import pytest

from optnet import InputError, SimulationSettings, load_fabric, route_with, simulate
from tests.network.test_formats import sizes, switch_graph


def degrees(graph):
    return sorted(degree for _, degree in graph.degree)


@pytest.mark.parametrize(
    ("q", "degree"), [(3, 5), (4, 6), (5, 7), (7, 11), (8, 12), (9, 13), (11, 17)]
)
def test_slim_fly(q, degree):
    graph = switch_graph(load_fabric(f"slimfly:q={q}"))
    assert (degrees(graph), nx.diameter(graph)) == ([degree] * 2 * q * q, 2)


def test_the_slim_fly_of_five_is_the_hoffman_singleton_graph():
    """No other graph of degree 7 on 50 nodes has girth 5."""
    assert nx.girth(nx.Graph(switch_graph(load_fabric("slimfly:q=5")))) == 5


@pytest.mark.parametrize("q", [2, 3, 4, 7, 8, 9, 13])
def test_polar_fly(q):
    graph = switch_graph(load_fabric(f"polarfly:q={q}"))
    assert (degrees(graph), nx.diameter(graph)) == ([q] * (q + 1) + [q + 1] * q * q, 2)


def test_a_nearly_complete_regular_graph():
    assert degrees(switch_graph(load_fabric("regular:switches=256,degree=250"))) == [250] * 256


def test_hyper_x_and_trees():
    truth = nx.cartesian_product(nx.complete_graph(3), nx.complete_graph(4))
    assert nx.is_isomorphic(nx.Graph(switch_graph(load_fabric("hyperx:3x4"))), truth)
    assert sizes(load_fabric("leafspine:leaves=4,spines=2,hosts=3,parallel=2")) == (6, 12, 16)
    plus = load_fabric("dragonfly+:groups=5,leaves=4,hosts=4")
    leaves = np.unique(plus.host_switch)
    assert sizes(plus)[:2] == (40, 80)
    assert plus.distances[np.ix_(leaves, leaves)].max() == 3


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("slimfly:q=6", "prime"),
        ("polarfly:q=10", "prime"),
        ("slimfly:q=99991", "limit"),
        ("regular:switches=16000,degree=250", "limit"),
    ],
)
def test_refusals(spec, cause):
    with pytest.raises(InputError, match=cause):
        load_fabric(spec)


@pytest.mark.parametrize("spec", ["slimfly:q=7,hosts=5", "hyperx:6x6,hosts=6"])
def test_ugal_spreads_what_one_link_cannot_carry(spec):
    fabric = load_fabric(spec)
    to_next = (fabric.host_switch[:, None] + 1) % fabric.switch_count == fabric.host_switch
    settings = SimulationSettings(traffic=to_next * 1.0, warmup=1500, cycles=1500)
    minimal, ugal = (
        simulate(route_with(fabric, name), 0.6, settings)[0] for name in ("lash", "ugal")
    )
    assert ugal.accepted > 1.3 * minimal.accepted


@pytest.mark.parametrize(
    "spec", ["irregular:switches=20,links=30,hosts=2", "torus:5x5,failed=3", "fattree:k=3,n=2"]
)
@pytest.mark.parametrize("routing", ["valiant", "ugal"])
def test_rising_lanes_never_deadlock(spec, routing):
    settings = SimulationSettings(warmup=500, cycles=3000, buffer_flits=8)
    (point,) = simulate(route_with(load_fabric(spec), routing), 1.0, settings)
    assert point.accepted > 0.05
    assert not point.deadlock
