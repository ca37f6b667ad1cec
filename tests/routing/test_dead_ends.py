"""A drained switch leaves the routes as good as its absence would."""

import numpy as np
import pytest

from optnet import load_fabric
from optnet.network.cabling import cable
from optnet.routing.congestion import slowdown
from optnet.routing.engines.ftree import ftree
from optnet.routing.levels import is_cluster, leaves_of
from optnet.routing.repair.repairer import repair
from optnet.routing.search.routes import COLLECTIVES, SHIFT, search_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.cluster_traffic import ClusterTraffic
from optnet.traffic.workload import Workload
from tests.drains import drained, with_sharp

CASES = [
    ("fattree:k=8,n=2", [8]),
    ("fattree:k=8,n=2", [9, 10]),
    ("fattree:k=4,n=3", [32]),
    ("fattree:k=4,n=3", [16]),
    ("fattree:k=4,n=3", [31]),
    ("fattree:k=4,n=3,failed=6", [20, 40]),
]


def shift_of(routing):
    return slowdown(routing, Workload(SHIFT).phases_on(routing.fabric))


@pytest.mark.parametrize(("spec", "switches"), CASES)
def test_ftree_and_the_repair_give_the_tables_of_the_fabric_without_it(spec, switches):
    whole = load_fabric(spec)
    done = drained(whole, *switches)
    is_used = ~done.is_dead_end
    without = whole.part(is_used)
    for route in (ftree, lambda fabric: repair(ftree(whole), fabric)):
        routing = route(done.fabric)
        assert routing.fault() is None
        assert np.array_equal(routing.ports[:, is_used], route(without).ports)


@pytest.mark.parametrize(("spec", "switches"), CASES)
def test_its_aggregation_node_is_reached_at_no_cost(spec, switches):
    done = drained(with_sharp(load_fabric(spec)), *switches)
    routing = ftree(done.fabric)
    assert routing.fault() is None and repair(ftree(done.whole), done.fabric).fault() is None
    assert shift_of(routing) == shift_of(ftree(done.whole.part(~done.is_dead_end)))


@pytest.mark.parametrize(("spec", "switches"), CASES[:4])
def test_a_search_does_as_well(spec, switches):
    done = drained(load_fabric(spec), *switches)
    both = done.fabric, done.whole.part(~done.is_dead_end)
    found = (search_routes(fabric, COLLECTIVES, effort=1) for fabric in both)
    workloads = ClusterTraffic().on_whole_machine
    hanging, gone = (
        sum(slowdown(routing, one.phases_on(routing.fabric)) for one in workloads)
        for routing in found
    )
    assert hanging <= 1.03 * gone


def test_the_bound_does_not_count_on_its_last_link():
    # Only the first leaf has too few links, and the drained spine hangs on it.
    fabric = cable("uneven", [2, 1, 1, 0, 0], [(leaf, top) for leaf in range(3) for top in (3, 4)])
    phases = Workload(SHIFT).phases_on(fabric)
    # One of the three phases sends two flows over the first leaf's one link.
    assert slowdown_bound(drained(fabric, 3).fabric, phases) == pytest.approx(4 / 3)


def test_a_leaf_with_few_hosts_stays_a_leaf():
    fabric = cable("thin", [1, 4, 4, 0, 0], [(leaf, top) for leaf in range(3) for top in (3, 4)])
    hanging = drained(fabric, 3).fabric
    assert leaves_of(hanging).tolist() == [0, 1, 2] and is_cluster(hanging)
