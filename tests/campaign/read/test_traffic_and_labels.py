"""A goal means the same under any label, and wherever its traffic is stated."""

import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import resume_campaign, run_campaign
from tests.support import all_routes, journal

CASES = [
    ("lash-layers", "torus:4x4", "max-load"),
    ("lash-layers", "torus:4x4", "latency"),
    ("lash-layers", "irregular:switches=16,links=26", "lanes"),
    ("ndt-ports", "ndt:4x2x2", "internal-crossings"),
    ("ndt-ports", "ndt:4x2x2", "latency"),
    ("dragonfly-lanes", "dragonfly:a=3,h=1", "max-load"),
    ("dragonfly-lanes", "dragonfly:a=3,h=1", "lanes"),
    ("froots-layers", "torus:4x3", "lanes"),
    ("adaptive-tuning", "dragonfly:a=3,h=1", "latency"),
]


def outcome(case, driver, traffic, mapping, place, label):
    """The scores of a run, its status, and its bound and figures in the goal's column."""
    kind, fabric, objective = case
    effort = {"effort": 0.01} if kind == "lash-layers" else {}
    tables = {
        "problem": {"kind": kind, "fabric": fabric} | effort,
        "search": {"driver": driver, "evaluations": 4, "rounds": 3, "solver_time": 0.02},
        "objective": [{"name": objective, "label": label}],
        "simulation": {"warmup": 50, "cycles": 200},
        "evaluator": {"fresh_seeds": 2},
    }
    (tables["objective"][0] if place == "objective" else tables[place])["traffic"] = traffic
    tables["problem" if place == "problem" else "simulation"]["mapping"] = mapping
    with tempfile.TemporaryDirectory() as folder:
        result = run_campaign(tables, folder, jobs=1)
        scores = [(line["key"], *line["values"].values()) for line in journal(folder)]
    (key,) = result.ranked_by
    rows = [result.bounds, *(one.objectives for one in (result.best, *result.baselines.values()))]
    return scores, result.status, [row.get(key) for row in rows]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[2]}")
@settings(max_examples=4)
@given(
    driver=st.sampled_from(["local", "genetic", "cpsat"]),
    traffic=st.sampled_from(["tornado", "permutation:seed=3", "hotspot"]),
    mapping=st.sampled_from(["linear", "random"]),
    label=st.sampled_from(["VLs", "throughput", "-lanes", "mean x"]),
)
@pytest.mark.slow
def test_neither_a_label_nor_the_place_of_traffic_changes_a_result(
    case, driver, traffic, mapping, label
):
    first = outcome(case, driver, traffic, mapping, "problem", None)
    for place, name in (("problem", label), ("simulation", None), ("objective", label)):
        assert outcome(case, driver, traffic, mapping, place, name) == first, (place, name)


def lash(fabric, objective, **tables):
    problem = {"kind": "lash-layers", "fabric": fabric} | tables.pop("problem", {})
    return {"problem": problem, "search": {"evaluations": 12}, "objective": objective, **tables}


def test_a_label_does_not_turn_the_compiled_search_off():
    tables = lash("irregular:switches=64,links=128", [{"name": "lanes", "label": "VLs"}])
    result = run_campaign(tables, jobs=1)
    assert result.best.objectives["VLs"] == 2 and result.baselines["lash"].objectives["VLs"] == 5


def test_traffic_on_an_objective_is_searched_and_proven():
    """Each flow of a permutation weighs as many pairs as there are hosts, and is never split."""
    result = run_campaign(lash("torus:6x6", [{"name": "max-load", "traffic": "transpose"}]), jobs=1)
    assert (result.status, result.bounds["mean max-load"]) == ("optimal", 36)
    routes = all_routes(result.design)
    hops = [hop[:2] for host in range(36) for hop in routes[host, host % 6 * 6 + host // 6]]
    assert len(hops) == len(set(hops))


@pytest.mark.parametrize("combine", ["mean", "worst"])
def test_the_bound_over_several_traffics_is_one(combine):
    goal = {"name": "max-load", "traffic": ["tornado", "neighbour"], "combine": combine}
    result = run_campaign(lash("torus:7", [goal]), jobs=1)
    flows = {"mean": 2, "worst": 3}[combine]  # tornado goes three links round the ring
    assert (result.status, result.best.objectives[f"{combine} max-load"]) == ("optimal", 7 * flows)


@pytest.mark.slow
def test_the_default_traffic_weights_loads_and_is_simulated():
    def load_and_latency(**tables):
        goals = [{"name": "max-load"}, {"name": "latency"}]
        found = run_campaign(lash("torus:7", goals, **tables), jobs=1).baselines["lash"].objectives
        return [found["max-load"], found["latency"]]

    tornado, pairs = {"traffic": "tornado"}, load_and_latency()
    shared = load_and_latency(problem=tornado)
    assert (pairs[0], shared[0]) == (6, 21) and shared[1] > pairs[1]
    assert load_and_latency(simulation=tornado) == shared


def test_a_resumed_run_resolves_its_traffic_as_before(tmp_path):
    goals = [{"name": "latency"}, {"name": "max-load"}]
    tables = lash("torus:4x4", goals, problem={"traffic": "tornado", "mapping": "random"})
    first = run_campaign(tables | {"search": {"evaluations": 2}}, tmp_path, jobs=1)
    assert resume_campaign(tmp_path, evaluations=3, jobs=1).baselines == first.baselines
