"""The annealer's counts, and what it gains for each pattern of all-to-all."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import load_fabric, route_with
from optnet.network.nodes import ranked_hosts
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import one_lane_routes
from optnet.routing.search.annealing import costs
from optnet.routing.search.annealing.annealer import Annealer
from optnet.routing.search.annealing.costs import CostWeights
from optnet.routing.search.routes import search_routes
from optnet.routing.search.starts import with_siblings_routes
from optnet.routing.search.task import SLOWDOWN, RouteTarget, SearchTask
from optnet.traffic.cluster_traffic import ClusterTraffic
from optnet.traffic.workload import Workload
from tests.support import is_safe, walk
from tests.trees import nccl_order, shift_phases, worn_trees
from tests.trees import walked_all_to_all as walked

WORN = load_fabric("fattree:k=8,n=2,failed=3")


def shifts_in_windows(fabric, window):
    """NCCL's order, written out from its rule."""
    shifts = shift_phases(ranked_hosts(fabric).tolist())
    steps = [shifts[step - 1] for step in nccl_order(len(shifts) + 1)]
    return [steps[first : first + window] for first in range(0, len(steps), window)]


def flows_by_channel(routings, steps):
    at = routings[0].fabric.channels.at
    pairs = [pair for step in steps for pair in step]
    return Counter(at[hop[:2]] for one in routings for pair in pairs for hop in walk(one, *pair))


@settings(max_examples=15)
@given(worn_trees(), st.sampled_from([1, 2]), st.booleans(), st.integers(0, 9))
def test_its_counts_and_loads_are_those_of_its_tables(fabric, paths, stripe, seed):
    workloads = Workload("shift:algorithm=nccl,window=3"), Workload("shift:algorithm=linear")
    task = SearchTask([RouteTarget(SLOWDOWN, workloads, stripe)], paths=paths, weights={"base": 0})
    rng, (ports, permitted) = np.random.default_rng(seed), one_lane_routes(fabric)
    drawn = CostWeights(fabric, task, False).draw_costs(1, rng, None)
    start = with_siblings_routes(fabric, ports, paths)
    annealer = Annealer(fabric, start, permitted, drawn, True, rng)
    annealer.run(2e5, math.inf)

    taken = [TableRouting(fabric, table) for table in annealer.ports()[: paths if stripe else 1]]
    channels = range(len(fabric.channels.source))
    windows = [flows_by_channel(taken, steps) for steps in shifts_in_windows(fabric, 3)]
    expected = np.array([[flows[channel] for flows in windows] for channel in channels])
    assert np.array_equal(annealer.state.counts, expected)
    assert np.array_equal(annealer.state.loads[:, -1], expected.sum(axis=1))


def test_one_table_serves_every_window_and_keeps_the_shift():
    found, ftree = search_routes(WORN, effort=0.5), route_with(WORN, "ftree").tables
    assert is_safe(found) and walked(found, 1) <= walked(ftree, 1)
    for window in (4, 8, 16, 32):
        assert walked(found, window) < 0.9 * walked(ftree, window)
    fewest_uplinks = np.diff(WORN.channels.first)[WORN.edge_switches].min()
    floor = 8 * (64 - 8) / fewest_uplinks / 63
    assert floor <= walked(found, 63) < 1.08 * floor


def test_a_site_that_names_its_software_gets_tables_for_that():
    for_nccl, for_mpich = (
        search_routes(WORN, traffic=ClusterTraffic([name]), effort=0.5)
        for name in ("nccl", "mpich")
    )
    assert walked(for_nccl, 8) < 0.9 * walked(for_mpich, 8)
    assert walked(for_mpich, 1) <= walked(for_nccl, 1)


@pytest.mark.parametrize(("work", "phases"), [(1, 10), (2e4, 31), (1e9, 63)])
def test_the_first_term_gets_as_many_phases_as_the_work_pays_for(monkeypatch, work, phases):
    monkeypatch.setattr("optnet.traffic.loading.affordable_phases", _few_phases)
    monkeypatch.setattr(costs, "DRAWN_PHASES", 10)
    targets = [RouteTarget(SLOWDOWN, (Workload("shift"), Workload("shift:ranks=names")))]
    weights = CostWeights(WORN, SearchTask(targets), False)
    drawn = weights.draw_costs(work, np.random.default_rng(0), None)
    assert [len(term.least_flows) for term in drawn.phases] == [phases, 10]


def _few_phases(ranks, flows=640):
    """As on a fabric that is too large for all its phases to be counted."""
    return math.ceil(flows / ranks)
