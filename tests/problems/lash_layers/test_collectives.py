"""The structured start, the objectives and the search on phases."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import Design, load_design, load_fabric, route_with, run_campaign
from optnet.evaluators.builtin import BANDWIDTH, SLOWDOWN
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Conditions
from optnet.network.nodes import ranked_hosts
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.collectives import Collectives
from optnet.problems.lash_layers.options import LashOptions
from optnet.routing.search.annealing.spare_lanes import destination_lanes, lane_conflicts
from optnet.routing.search.one_lane import OneLaneSearch
from optnet.routing.search.task import RouteTarget, SearchTask
from optnet.searches.space import Step
from optnet.traffic.workload import Workload
from tests.support import fabrics, is_safe
from tests.trees import shift_phases, walked_slowdown, worn_trees, write_tree

SHIFT = Goal("slowdown", SLOWDOWN, workloads=(Workload("shift"),))


def shift_of(design):
    return walked_slowdown(design, shift_phases(ranked_hosts(design.fabric).tolist()))


def campaign(fabric, objective="slowdown", problem=(), **search):
    tables = {"problem": {"kind": "lash-layers", "fabric": str(fabric), **dict(problem)}}
    return tables | {"search": search, "objective": [{"name": objective}]}


@pytest.mark.parametrize("spec", ["fattree:k=4,n=2", "fattree:k=3,n=3", "fattree:k=2,n=4"])
def test_ftree_is_perfect_on_a_perfect_tree(spec):
    design = route_with(load_fabric(spec), "ftree")
    assert shift_of(design) == 1 and is_safe(design) and design.lanes == 1


@given(st.one_of(worn_trees(), fabrics()), st.integers(0, 99), st.booleans())
def test_whatever_the_search_makes_is_safe_and_measured_rightly(fabric, seed, detours):
    options = LashOptions(kind="lash-layers", fabric="", detours=detours, effort=0.003)
    task = SearchTask([RouteTarget("slowdown", SHIFT.workloads)], detours=detours)
    problem = Collectives(options, ProblemContext([SHIFT]), OneLaneSearch(fabric, task))
    problem.prepare()
    rng, (start,) = np.random.default_rng(seed), problem.starts()
    child = problem.cross(problem.mutate(start, rng), problem.sample(rng), rng)
    for genome in (start, child, problem.improve(child, rng, Step(1, 0, math.inf))):
        design = problem.decode(problem.validated_genome(genome))
        assert is_safe(design) and design.lanes == 1
        assert SHIFT.value_of(design, Conditions()) == pytest.approx(shift_of(design))
        assert problem.bound_on(SHIFT) <= shift_of(design) + 1e-9


def test_bandwidth_meets_a_closed_form(tmp_path):
    """As many flows cross the one spine each way, and each way they share one link's rate."""
    fabric = write_tree(tmp_path / "f", 2, 1, 8)
    measured = BANDWIDTH.measure(route_with(fabric, "ftree"), Conditions())
    assert measured == pytest.approx((4 + 1) / 8, abs=0.02)


@pytest.mark.parametrize("speeds", [{}, {(0, 0): "4xEDR"}, {(0, 0): "4xFDR", (1, 1): "4xEDR"}])
@pytest.mark.parametrize("driver", ["cpsat", "local", "genetic"])
def test_the_optimum_of_brute_force_is_found_and_cp_sat_proves_it(tmp_path, driver, speeds):
    fabric = write_tree(tmp_path / "f", 3, 2, 2, speeds, missing=[(2, 1)])
    ports = route_with(fabric, "minhop").routing.ports.copy()
    free = [(host, leaf) for host in range(4) for leaf in (0, 1) if leaf != host // 2]
    values = []
    for uplinks in product((3, 4), repeat=len(free)):
        ports[tuple(np.array(free).T)] = uplinks
        values.append(shift_of(Design.from_tables(fabric, ports)))
    search = {"driver": driver, "evaluations": 20, "rounds": 4, "start": "random"}
    result = run_campaign(campaign(tmp_path / "f", problem={"effort": 0.01}, **search), jobs=1)
    assert shift_of(result.design) == pytest.approx(min(values))
    assert result.bounds["slowdown"] <= min(values) + 1e-9
    assert result.status == "optimal" or driver != "cpsat"


@pytest.mark.parametrize("driver", ["cpsat", "local", "genetic", "random", "exhaustive"])
@pytest.mark.parametrize("fabric", ["fattree:k=3,n=2,failed=1", "torus:4x3"])
@pytest.mark.parametrize("objective", ["slowdown", "bandwidth"])
def test_every_driver_takes_both_objectives(driver, fabric, objective):
    tables = campaign(fabric, objective, {"effort": 0.01}, driver=driver, evaluations=3, rounds=3)
    tables["search"]["solver_time"] = 0.2
    result = run_campaign(tables, jobs=1)
    assert is_safe(result.design) and not result.failed
    assert (result.best.objectives[objective] >= 1) == (objective == "slowdown")


def test_a_users_phases_are_routed_apart(tmp_path):
    write_tree(tmp_path / "f", 3, 2, 4)
    (tmp_path / "p.csv").write_text("phase,source,destination\na,0,4\na,1,6\nb,0,8\nb,1,10\n")
    tables = campaign(tmp_path / "f", problem={"effort": 0.02}, evaluations=5)
    tables["objective"][0]["traffic"] = str(tmp_path / "p.csv")
    result = run_campaign(tables, jobs=1)
    phases = [[(0, 4), (1, 6)], [(0, 8), (1, 10)]]
    assert walked_slowdown(route_with(result.design.fabric, "ftree"), phases) == 2
    assert walked_slowdown(result.design, phases) == 1 and result.status == "optimal"


def test_the_search_for_lanes_leaves_less_conflict_than_ranks_in_rotation():
    fabric = load_fabric("fattree:k=8,n=2")
    ports, hosts = route_with(fabric, "ftree").routing.ports, ranked_hosts(fabric)
    conflicts = lane_conflicts(fabric, ports, hosts, 4)

    def harm(lanes):
        return sum(row @ (lanes == np.roll(lanes, -k)) for k, row in enumerate(conflicts.T, 1))

    searched = destination_lanes(fabric, ports, 4, np.random.default_rng(1))[hosts]
    assert harm(searched) < harm(np.arange(len(hosts)) % 4) / 2


def checksum(design):
    return int(design.routing.ports.astype(int).cumsum().sum())


@pytest.mark.slow
def test_the_finalist_that_does_best_is_the_result_and_is_stored(tmp_path):
    tables = campaign("fattree:k=4,n=2,failed=2", driver="random", evaluations=12)
    tables["figure"] = [{"name": checksum, "label": "sum"}]
    tables["evaluator"], sums = {"baselines": False}, {}
    for direction in ("min", "max"):
        tables["finalists"] = {"name": checksum, "count": 5, "within": 10, "direction": direction}
        result = run_campaign(tables, tmp_path / direction, jobs=1)
        sums[direction] = checksum(load_design(tmp_path / direction))
        assert sums[direction] == result.best.objectives["sum"]
        assert any("Of 5 finalists" in note for note in result.notes)
    assert sums["min"] < sums["max"]


@pytest.mark.parametrize(
    ("leaves", "spines", "hosts"), [(5, 3, 5), (7, 4, 7), (12, 7, 12), (9, 8, 9)]
)
def test_ftree_has_the_least_shift_on_a_tapered_tree(leaves, spines, hosts):
    fabric = load_fabric(f"leafspine:leaves={leaves},spines={spines},hosts={hosts}")
    ranks = leaves * hosts
    leaving = (min(step, ranks - step, hosts) for step in range(1, ranks))
    least = sum(-(-flows // spines) for flows in leaving) / (ranks - 1)
    found = walked_slowdown(route_with(fabric, "ftree"), shift_phases(list(range(ranks))))
    assert found == pytest.approx(least, rel=0.03)
