"""A limit never changes which search runs, and one that does not bind changes nothing."""

import numpy as np
import pytest

from optnet import run_campaign
from tests.support import is_minimal, is_safe, walked_loads

TREE = "fattree:k=6,n=2,failed=3"
GRAPH = "regular:switches=24,degree=4"
SHIFT = {"name": "slowdown", "traffic": "shift"}
LOAD = {"name": "max-load"}
PERMUTATION = "permutation:seed=1"

SEARCHES = {
    "collectives": ({"fabric": TREE, "weights": {"ring": 0.1}}, [SHIFT]),
    "spare lanes": ({"fabric": TREE, "lanes": 2}, [SHIFT]),
    "paths": ({"fabric": TREE, "paths": 2, "lanes": 1}, [LOAD]),
    "load": ({"fabric": GRAPH, "lanes": 1, "detours": True}, [LOAD]),
    "load of other traffic": ({"fabric": GRAPH, "lanes": 4}, [LOAD | {"traffic": PERMUTATION}]),
    "load on the start's lanes": ({"fabric": GRAPH}, [LOAD]),
    "lanes": ({"fabric": GRAPH}, [{"name": "lanes"}, LOAD]),
}
IDLE_LIMITS = {
    "load_cap": ({"load_cap": 10**6}, []),
    "max-load": ({}, [{"name": "max-load", "traffic": "permutation:seed=2", "at_most": 10**6}]),
    "slowdown": ({}, [{"name": "slowdown", "traffic": "doubling", "at_most": 1000}]),
    "lanes": ({}, [{"name": "lanes", "at_most": 15}]),
    "stretch": ({}, [{"name": "stretch", "at_most": 10}]),
}


def result_of(problem, objectives, constraints=(), rounds=3):
    tables = {
        "problem": {"kind": "lash-layers", "effort": 0.05, **problem},
        "objective": objectives,
        "constraint": [one | {"label": "limit"} for one in constraints],
        "search": {"driver": "local", "kick": 0, "batch": 1, "rounds": rounds},
        "evaluator": {"baselines": False},
    }
    return run_campaign(tables, jobs=1)


@pytest.mark.parametrize("search", SEARCHES)
def test_limits_that_do_not_bind_leave_the_tables_as_they_were(search):
    problem, objectives = SEARCHES[search]
    free = result_of(problem, objectives).design
    for name, (keys, constraints) in IDLE_LIMITS.items():
        limited = result_of(problem | keys, objectives, constraints).design
        assert np.array_equal(limited.tables.path_ports, free.tables.path_ports), name
        assert limited.lanes == free.lanes, name


@pytest.mark.parametrize("as_constraint", [False, True])
def test_the_search_for_collectives_keeps_a_cap_that_binds(as_constraint):
    problem = {"fabric": TREE, "weights": {"bandwidth": 0, "max-load": 0}}
    doubling = [{"name": "slowdown", "traffic": "doubling"}]
    free = result_of(problem, doubling).design
    cap = 44
    assert walked_loads(free).max() > cap
    if as_constraint:
        design = result_of(problem, doubling, [LOAD | {"at_most": cap}]).design
    else:
        design = result_of(problem | {"load_cap": cap}, doubling).design
    assert is_safe(design) and walked_loads(design).max() <= cap


def test_a_cap_that_binds_is_kept_while_other_traffic_is_balanced():
    problem, objectives = SEARCHES["load of other traffic"]
    free = result_of(problem, objectives).design
    cap = 19
    assert walked_loads(free).max() > cap
    design = result_of(problem | {"load_cap": cap}, objectives).design
    assert is_safe(design) and is_minimal(design) and walked_loads(design).max() <= cap


def test_a_cap_below_the_bound_is_proven_out_of_reach_for_collectives():
    result = result_of({"fabric": TREE, "load_cap": 10}, [SHIFT])
    assert result.design is None and result.status == "infeasible"


def test_a_constraint_on_lanes_is_a_budget_as_the_key_is():
    assert (
        result_of(
            {"fabric": TREE, "lanes": 4}, [SHIFT], [{"name": "lanes", "at_most": 2}]
        ).design.lanes
        == 2
    )
    problem = {"fabric": GRAPH, "detours": True}
    by_key = result_of(problem | {"lanes": 1}, [LOAD]).design
    by_constraint = result_of(problem, [LOAD], [{"name": "lanes", "at_most": 1}]).design
    assert np.array_equal(by_key.tables.ports, by_constraint.tables.ports)


@pytest.mark.parametrize("detours", [False, True])
def test_lanes_that_gain_nothing_are_not_spent(detours):
    """On a ring of seven, shortest routes load each channel with six pairs, and need two lanes."""
    problem = {"fabric": "torus:7", "lanes": 15, "detours": detours}
    design = result_of(problem, [LOAD], rounds=30).design
    assert is_safe(design) and walked_loads(design).max() == 6 and design.lanes == 2


def test_a_large_budget_of_lanes_is_not_filled():
    fabric = "irregular:switches=12,links=20,hosts=2"
    few = result_of({"fabric": fabric, "lanes": 2, "effort": 0.1}, [LOAD]).design
    many = result_of({"fabric": fabric, "lanes": 15, "effort": 0.1}, [LOAD]).design
    assert walked_loads(many).max() == walked_loads(few).max()
    assert is_safe(many) and many.lanes <= 2


def test_allowing_detours_does_not_slow_collectives_down():
    problem = {"fabric": f"{GRAPH},hosts=2", "effort": 0.2}
    minimal = result_of(problem, [SHIFT]).best.objectives
    detouring = result_of(problem | {"detours": True}, [SHIFT]).best.objectives
    label = next(iter(minimal))
    assert detouring[label] <= minimal[label]
