"""`dor` on a HyperX, and on fabrics whose dimensions only their cabling shows."""

from functools import reduce

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, load_fabric, route_with
from optnet.network.cabling import cable
from tests.support import all_routes, fabrics, is_minimal, is_safe

FACTORS = st.tuples(
    st.sampled_from([nx.path_graph, nx.cycle_graph, nx.complete_graph]), st.integers(2, 5)
)


@pytest.mark.parametrize("radices", [(5,), (4, 4), (2, 3, 4)])
def test_a_hyperx_takes_one_lane_and_a_hop_for_each_dimension(radices):
    design = route_with(load_fabric(f"hyperx:{'x'.join(map(str, radices))},hosts=2"), "dor")
    assert design.lanes == 1 and is_safe(design) and is_minimal(design)
    # A link of radix k carries the pairs between 1/k of the switches and one more.
    assert set(design.channel_loads) == {4 * np.prod(radices) // radix for radix in radices}


@pytest.mark.parametrize(
    "spec", ["torus:4x4", "torus:6x2x3", "torus:4x2x5", "mesh:2x3x2", "hyperx:3x4", "torus:4"]
)
def test_a_file_is_routed_as_its_spec(spec):
    fabric = load_fabric(f"{spec},hosts=2")
    as_spec, as_file = (
        route_with(one, "dor") for one in (fabric, load_fabric(fabric.to_networkx()))
    )
    assert all_routes(as_file) == all_routes(as_spec)


@given(factors=st.lists(FACTORS, min_size=1, max_size=2), seed=st.integers(0, 99))
def test_switches_may_be_in_any_order(factors, seed):
    graph = reduce(nx.cartesian_product, (make(size) for make, size in factors))
    numbers = dict(zip(graph, np.random.default_rng(seed).permutation(len(graph)), strict=True))
    fabric = cable("shuffled", [1] * len(graph), [(numbers[a], numbers[b]) for a, b in graph.edges])
    design = route_with(fabric, "dor")
    assert is_safe(design) and is_minimal(design)


def test_parallel_cables_share_the_load():
    single = load_fabric("hyperx:4x4,hosts=2")
    doubled = cable("doubled", [2] * 16, single.links[:, ::2].repeat(2, axis=0))
    assert set(route_with(doubled, "dor").channel_loads) == {8}


@given(fabric=fabrics())
def test_any_other_fabric_is_refused_or_routed_safely(fabric):
    try:
        design = route_with(fabric, "dor")
    except InputError as error:
        assert "dor needs a torus" in str(error)
    else:
        assert is_safe(design) and is_minimal(design)


@pytest.mark.parametrize(
    "spec", ["hyperx:4x4,failed=1", "slimfly:q=5", "ndt:4x4", "fattree:k=3,n=2"]
)
def test_what_has_no_dimensions_is_refused(spec):
    with pytest.raises(InputError, match="lash or updown"):
        route_with(load_fabric(spec), "dor")
