import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_fabric
from tests.support import fabrics, graph_of


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("torus:4x3x2", nx.grid_graph([4, 3, 2], periodic=True)),
        ("Mesh: 4 X 3", nx.grid_graph([4, 3])),
        ("fattree:k=3,n=2", nx.complete_bipartite_graph(3, 3)),
        ("dragonfly:a=1,h=4", nx.complete_graph(5)),
    ],
)
def test_shapes_agree_with_networkx(spec, expected):
    assert nx.is_isomorphic(graph_of(load_fabric(spec)), nx.MultiGraph(expected))


@pytest.mark.parametrize(
    ("spec", "switches", "links", "hosts"),
    [
        ("switch:16", 1, 0, 16),
        ("ndt:5x5x5", 250, 500, 250),
        ("fattree:k=4,n=3", 48, 128, 64),
        ("dragonfly:a=8,h=4,p=4", 264, 33 * 28 + 33 * 16, 1056),
        ("irregular:switches=64,links=128,seed=1", 64, 128, 64),
        ("regular:switches=64,degree=4,seed=1", 64, 128, 64),
        ("torus:8x8,hosts=2,failed=3,seed=1", 64, 125, 128),
    ],
)
def test_sizes(spec, switches, links, hosts):
    fabric = load_fabric(spec)
    assert (fabric.switch_count, len(fabric.links), fabric.host_count) == (switches, links, hosts)


@pytest.mark.parametrize(
    ("wiring", "far_group"),
    [("palmtree", lambda g, j: (g - j - 1) % 9), ("absolute", lambda g, j: j + (j >= g))],
)
def test_dragonfly_wirings(wiring, far_group):
    graph = graph_of(load_fabric(f"dragonfly:a=4,h=2,wiring={wiring}"))
    for switch in graph:
        group, place = divmod(switch, 4)
        reached = {peer // 4 for peer in graph[switch]} - {group}
        assert reached == {far_group(group, 2 * place + port) for port in range(2)}


@given(seed=st.integers(0, 10**6), failed=st.integers(0, 17))
def test_failures_never_split_the_fabric(seed, failed):
    graph = graph_of(load_fabric(f"torus:4x4,failed={failed},seed={seed}"))
    assert nx.is_connected(graph) and graph.number_of_edges() == 32 - failed


@given(fabric=fabrics())
def test_distances_and_channels(fabric):
    assert np.array_equal(
        fabric.distances, nx.floyd_warshall_numpy(graph_of(fabric), range(fabric.switch_count))
    )
    channels = fabric.channels
    assert np.array_equal(channels.source[channels.reverse], channels.target)
    assert np.array_equal(channels.reverse[channels.reverse], np.arange(2 * len(fabric.links)))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tours:8x8", "Did you mean 'torus'"),
        ("torus:8x", "whole number"),
        ("torus:8x8,host=2", "Did you mean 'hosts'"),
        ("dragonfly:a=4", "'h' is missing"),
        ("torus:4x4,failed=18", "at most 17"),
        ("regular:switches=5,degree=3", "even"),
        ("torus:100000x100000", "limit of 16,384 switches"),
        ("fattree:k=2,n=999999999999", "limit"),
        ("dragonfly:a=99999999,h=99999999", "limit"),
        ("switch:300", "limit of 254 ports"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(InputError, match=message):
        load_fabric(spec)
