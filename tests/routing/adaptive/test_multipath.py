"""`adaptive`, `ecmp` and `spray`."""

from pathlib import Path

import numpy as np
import pytest

from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.traffic.workload import Workload

TREE = "fattree:k=4,n=3,failed=6,seed=1"


@pytest.mark.parametrize("routing", ["adaptive", "ecmp", "spray"])
def test_a_tree_needs_one_lane_and_a_ring_more(routing):
    tree, ring = (route_with(load_fabric(spec), routing) for spec in (TREE, "torus:8"))
    assert (tree.lanes, tree.fault(), ring.fault()) == (1, None, None) and ring.lanes > 1
    assert not simulate(ring, 1, SimulationSettings(traffic="tornado", buffer_flits=8))[0].deadlock


@pytest.mark.parametrize("routing", ["ecmp", "spray"])
@pytest.mark.parametrize("spec", [TREE, "torus:4x4"])
def test_counted_loads_are_those_that_the_simulator_sees(spec, routing):
    design = route_with(load_fabric(spec), routing)
    (point,) = simulate(design, 0.1, SimulationSettings(traffic="permutation", cycles=400_000))
    demand = Workload("permutation").demand_on(design.fabric)
    counted = design.routing.loads_under(demand) * 0.1 / design.fabric.host_count
    assert point.lane_use.sum(axis=1) == pytest.approx(counted, abs=0.012)


def test_spray_loads_a_whole_tree_evenly():
    """Each of a leaf's four up-links carries a quarter of its 4 x 12 pairs."""
    assert np.allclose(route_with(load_fabric("fattree:k=4,n=2"), "spray").channel_loads, 12)


def test_only_choosing_for_each_packet_carries_any_permutation_on_a_whole_tree():
    tree, settings = load_fabric("fattree:k=8,n=2"), SimulationSettings(traffic="permutation")
    adaptive, spray, ecmp = (
        simulate(route_with(tree, name), 0.9, settings)[0] for name in ("adaptive", "spray", "ecmp")
    )
    assert adaptive.keeps_up and spray.keeps_up and not ecmp.keeps_up


def test_ugal_on_a_tree_has_no_long_links():
    tree = load_fabric("fattree:k=4,n=2")
    ugal, ftree = (simulate(route_with(tree, name), 0.1)[0] for name in ("ugal", "ftree"))
    assert ugal.latency == pytest.approx(ftree.latency, rel=0.2)


def test_route_says_when_adaptive_routing_is_faster(optnet):
    worn = "leafspine:leaves=8,spines=8,hosts=8,failed=6,seed=1"
    assert "Adaptive routing is faster here" in optnet("route", worn, "--time", 2, "--out", "o").out
    optnet("report", "o")
    assert "Adaptive routing is faster here" in Path("o/report.html").read_text()
