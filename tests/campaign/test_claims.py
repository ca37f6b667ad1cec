"""A result claims only what fresh seeds bear out."""

from itertools import permutations

import numpy as np
import pytest

from optnet import SimulationSettings, load_design, load_fabric, route_with, run_campaign, simulate
from optnet.evaluators.builtin import COMPLETION_TIME, LATENCY
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Conditions
from optnet.traffic.workload import Workload

pytestmark = pytest.mark.usefixtures("unguarded")
WEIGHTS = np.random.default_rng(1).normal(size=12)


def price(design):
    return float(design.routing.layout.cards[0] @ WEIGHTS)


def quality(design, seed):
    """Its true value is the price, so the cheapest design that seems good enough is a lucky one."""
    return (
        price(design)
        + 0.3 * np.random.default_rng([seed, *design.routing.layout.cards[0]]).normal()
    )


def toy(seed, **tables):
    return {
        "seed": seed,
        "problem": {"kind": "ndt-ports", "fabric": "ndt:4x4x4x4x4x4"},
        "search": {"driver": "random", "evaluations": 100},
    } | tables


@pytest.mark.parametrize("race", [True, False])
@pytest.mark.slow
def test_a_lucky_design_gives_way_to_one_that_keeps_the_limit(tmp_path, race):
    tables = {"objective": [{"name": price}], "constraint": [{"name": quality, "at_least": 1}]}
    results = [
        run_campaign(toy(seed, **tables, evaluator={"race": race}), tmp_path / str(seed), jobs=1)
        for seed in range(6)
    ]
    found = [one for one in results if one.design]
    assert len(found) >= 5 and all(1 <= price(one.design) < 2.2 for one in found)
    assert all(price(load_design(one.folder)) == one.best.objectives["price"] for one in found)
    assert race or sum("the next that does" in str(one.notes) for one in found) >= 3


def test_a_limit_that_only_luck_meets_is_not_claimed():
    def chance(design, seed):
        return np.random.default_rng([seed, *design.routing.layout.cards[0]]).normal()

    tables = {"objective": [{"name": price}], "constraint": [{"name": chance, "at_least": 1}]}
    result = run_campaign(toy(1, **tables, evaluator={"race": False}), jobs=1)
    assert (result.status, result.design, result.best) == ("unknown", None, None)
    assert result.nearest and "No design was found that keeps the limit" in result.notes[-1]


@pytest.mark.slow
def test_a_front_is_filtered_again_on_fresh_seeds():
    campaign = toy(1, objective=[{"name": price}, {"name": quality}], evaluator={"race": False})
    campaign["search"] |= {"pareto": True, "driver": "exhaustive", "evaluations": 500}
    sizes = []
    for seed in range(6):
        result = run_campaign(campaign | {"seed": seed}, jobs=1)
        points = [
            (one.objectives["price"], one.objectives["quality"]) for one in result.front.members
        ]
        assert not any(a[0] <= b[0] and a[1] <= b[1] for a, b in permutations(points, 2))
        assert result.best == result.front.members[0]
        sizes.append(len(points))
    assert max(sizes) > 1


@pytest.mark.parametrize(
    ("traffic", "mapping", "is_redrawn"),
    [
        ("permutation", "linear", True),
        ("tornado", "random", True),
        ("permutation:seed=1", "random:seed=1", False),
    ],
)
def test_a_seed_draws_random_traffic_anew_unless_that_names_its_own(traffic, mapping, is_redrawn):
    design = route_with(load_fabric("torus:4x4"), "lash")
    goal = Goal("latency", LATENCY, workloads=(Workload(traffic, mapping),))
    values = [goal.value_of(design, Conditions(load=0.05, seed=n, redraws=True)) for n in range(6)]
    assert (np.std(values) > 1) == is_redrawn


def test_a_seed_jitters_a_trace_a_little():
    design, workload = route_with(load_fabric("torus:4x4"), "lash"), Workload("all-to-all")
    (exact,) = simulate(design, settings=SimulationSettings(traffic="all-to-all"))
    plain, jittered = (
        [
            COMPLETION_TIME.measure(design, Conditions(workload=workload, seed=n, redraws=on))
            for n in range(8)
        ]
        for on in (False, True)
    )
    assert set(plain) == {exact.completion_time} and len(set(jittered)) > 5
    assert np.mean(jittered) == pytest.approx(exact.completion_time, rel=0.2)


@pytest.mark.slow
def test_a_traces_winner_keeps_its_gain_when_link_delays_change():
    problem = {"kind": "lash-layers", "fabric": "torus:4x4,hosts=2", "lanes": 3, "effort": 0.05}
    result = run_campaign(
        {
            "problem": problem | {"traffic": "all-to-all"},
            "search": {"driver": "genetic", "evaluations": 64},
            "objective": [{"name": "completion-time"}],
            "evaluator": {"fresh_seeds": 30},
        },
        jobs=1,
    )
    assert result.gain.significant
    rival = route_with(result.design.fabric, result.gain.baseline)
    for delay in (9, 11):
        settings = SimulationSettings(traffic="all-to-all", link_delay=delay)
        ours, theirs = (
            simulate(one, settings=settings)[0].cycles for one in (result.design, rival)
        )
        assert theirs - ours > result.gain.mean / 2


def test_a_gain_within_the_noise_is_called_so():
    problem = {"kind": "dragonfly-lanes", "fabric": "dragonfly:a=3,h=1", "traffic": "neighbour"}
    result = run_campaign({"problem": problem, "search": {"evaluations": 2}}, jobs=1)
    assert not result.gain.significant and "not significant" in result.notes[-1]
