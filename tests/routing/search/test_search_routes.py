"""The one call that searches forwarding tables."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import load_fabric, route_with
from optnet.helpers.errors import InputError
from optnet.network.nodes import ranked_hosts
from optnet.routing.layering import Layering
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.search.orders.cover import LOWERING_LOAD
from optnet.routing.search.orders.improving import LayerImprover
from optnet.routing.search.orders.search import OrderSearch
from optnet.routing.search.orders.seeding import orders_of
from optnet.routing.search.routes import GOALS, search_routes
from optnet.routing.search.starts import quick_start
from optnet.routing.trees import pair_demand
from optnet.traffic.workload import Workload
from tests.support import fabrics, is_minimal, is_safe, walked_loads
from tests.trees import shift_phases, walked_slowdown, write_tree

TREE = "fattree:k=6,n=2,failed=3"
GRAPH = "regular:switches=24,degree=4"


def shift_of(routing):
    return walked_slowdown(routing, shift_phases(ranked_hosts(routing.fabric).tolist()))


def peak_of(routing):
    return walked_loads(routing).max()


def are_equal(first, second):
    levels = first.lane_rule.pair_levels(), second.lane_rule.pair_levels()
    return np.array_equal(first.path_ports, second.path_ports) and np.array_equal(*levels)


@settings(max_examples=30)
@given(
    fabrics(), st.sampled_from(GOALS), st.integers(1, 3), st.sampled_from([1, 2]), st.integers(0, 9)
)
def test_any_search_is_safe_within_its_lanes_and_repeats(fabric, goal, lanes, paths, seed):
    arguments = {"lanes": lanes, "paths": paths, "seed": seed, "effort": 0.003}
    found = search_routes(fabric, goal, **arguments)
    assert is_safe(found) and found.lanes <= lanes and found.paths == paths
    assert are_equal(found, search_routes(fabric, goal, **arguments))


def test_a_cluster_gets_faster_collectives_and_another_fabric_a_lower_load():
    tree, graph = load_fabric(TREE), load_fabric(GRAPH)
    assert shift_of(search_routes(tree, effort=0.3)) < 0.95 * shift_of(route_with(tree, "ftree"))
    assert peak_of(search_routes(graph, effort=0.5)) < 0.6 * peak_of(route_with(graph, "updown"))


def test_a_perfect_tree_ends_the_search_at_once_whatever_the_effort():
    assert shift_of(search_routes(load_fabric("fattree:k=4,n=2"), effort=1e6)) == 1


def test_a_ring_of_minimal_routes_gets_the_two_lanes_that_it_needs():
    found = search_routes(load_fabric("torus:7"), "lanes", lanes=None, detours=False, effort=0.1)
    assert found.lanes == 2 and is_safe(found) and is_minimal(found)


def test_more_lanes_never_end_worse():
    fabric = load_fabric(GRAPH)
    loads = [peak_of(search_routes(fabric, lanes=lanes, effort=0.3)) for lanes in (1, 2, 3)]
    assert loads == sorted(loads, reverse=True) and loads[-1] < loads[0]


def test_the_load_is_that_of_the_traffic_which_may_be_a_demand():
    fabric, workload = load_fabric(GRAPH), Workload("hotspot:seed=1")
    demand = workload.demand_on(fabric)
    found = search_routes(fabric, traffic=workload, effort=0.1)
    assert found.max_load(demand) < search_routes(fabric, effort=0.1).max_load(demand)
    assert are_equal(found, search_routes(fabric, traffic=demand, effort=0.1))


def test_a_deadline_that_has_passed_leaves_the_start():
    fabric = load_fabric(TREE)
    late = search_routes(fabric, effort=100, deadline=0)
    assert are_equal(late, route_with(fabric, "ftree").tables)


@pytest.mark.parametrize(
    ("spec", "goal", "lanes"),
    [(TREE, "collectives", 1), (GRAPH, "max-load", 1), (GRAPH, "lanes", 2)],
)
def test_tables_to_stay_close_to_change_little(spec, goal, lanes):
    whole = load_fabric(spec)
    old = search_routes(whole, lanes=lanes, effort=0.3)
    fabric = whole.without_links(np.array([4]))
    in_use = PreviousRouting(old, fabric).tables_in_use()
    repaired = search_routes(fabric, goal, lanes=lanes, close_to=in_use, effort=0.1)
    afresh = search_routes(fabric, lanes=lanes, effort=0.1, seed=5)
    assert is_safe(repaired) and repaired.lanes <= lanes
    assert (repaired.ports != old.ports).sum() < 0.6 * (afresh.ports != old.ports).sum()


def test_an_unknown_goal_is_refused():
    with pytest.raises(InputError, match="max-load"):
        search_routes(load_fabric(TREE), "maxload")


def test_a_fraction_of_a_unit_of_work_does_not_stall_the_order_search():
    fabric, rng = load_fabric("torus:5"), np.random.default_rng(0)
    demand = pair_demand(fabric).astype(np.int32)
    start = quick_start(fabric, demand)
    search = OrderSearch(fabric, demand, start.ports, orders_of(start.on(fabric), rng), True, rng)
    before = search.work
    assert not search.run(1, LOWERING_LOAD, before + 0.5, math.inf)
    assert search.work > before


def test_a_slow_link_that_carries_one_pair_does_not_stall_the_lowering_of_the_load(tmp_path):
    fabric = write_tree(tmp_path / "f", 2, 3, 1, speeds={(0, 0): "4xSDR"})
    demand = pair_demand(fabric).astype(np.int32)
    start = Layering(route_with(fabric, "lash").tables.ports)
    improver = LayerImprover(fabric, demand, True, 1e4, math.inf, np.random.default_rng(0))
    assert start.on(fabric).max_load() > 2
    assert improver.lower_load(start, 1, 0).on(fabric).max_load() <= start.on(fabric).max_load()
