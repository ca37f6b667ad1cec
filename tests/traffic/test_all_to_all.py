"""The all-to-all's algorithms and windows, against counts from their definitions."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_fabric, route_with
from optnet.routing.congestion import slowdown
from optnet.traffic.workload import Workload
from tests.trees import nccl_order, walked_all_to_all, worn_trees

ALGORITHMS = ("pairwise", "xor", "nccl", "linear")


@pytest.mark.parametrize("ranks", [2, 5, 8, 12])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_sends_each_pair_once_in_its_own_order(algorithm, ranks):
    workload = Workload(f"shift:algorithm={algorithm}")
    trace = workload.traffic_on(load_fabric(f"switch:{ranks}"), SimulationSettings().units)
    pairs = list(zip(trace.source.tolist(), trace.destination.tolist(), strict=True))
    assert Counter(pairs) == Counter((a, b) for a in range(ranks) for b in range(ranks) if a != b)
    steps = nccl_order(ranks) if algorithm == "nccl" else range(1, ranks)
    is_xor = algorithm == "xor" and ranks in (2, 8)
    partners = [1 ^ step if is_xor else (1 + step) % ranks for step in steps]
    assert [to for rank, to in pairs if rank == 1] == partners


def test_nccls_order_is_that_of_the_triangular_numbers():
    assert nccl_order(16)[:6] == [1, 3, 6, 10, 15, 5]


@given(worn_trees(), st.integers(1, 30))
def test_a_window_is_counted_as_the_routes_are_walked(fabric, window):
    design = route_with(fabric, "minhop")
    phases = Workload(f"shift:rails=no,algorithm=nccl,window={window}").phases_on(fabric)
    assert slowdown(design.tables, phases) == pytest.approx(walked_all_to_all(design, window))


@given(worn_trees())
def test_linear_is_one_phase_of_all_pairs(fabric):
    design = route_with(fabric, "minhop")
    phases = Workload("shift:rails=no,algorithm=linear").phases_on(fabric)
    whole = walked_all_to_all(design, fabric.host_count)
    assert phases.length == 1 and slowdown(design.tables, phases) == pytest.approx(whole)


def test_a_part_of_linear_is_called_a_sample_and_comes_near_the_whole():
    design = route_with(load_fabric("leafspine:leaves=12,spines=4,hosts=8,failed=3"), "ftree")
    whole, part = (
        Workload(f"shift:algorithm=linear{more}").phases_on(design.fabric)
        for more in ("", ",phases=47")
    )
    assert part.is_sample and not whole.is_sample
    assert slowdown(design.tables, part) == pytest.approx(slowdown(design.tables, whole), rel=0.15)
