"""Every driver gives a result on every problem, or one refusal that names drivers which would."""

import pytest

from optnet import InputError, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.searches.registry import DRIVERS

DRAGONFLY = "dragonfly:a=3,h=1"
LASH = {"kind": "lash-layers", "fabric": "torus:4", "effort": 0.001}
# The [problem] table, and the objective. Some kinds stand for several problems.
CASES = {
    "layers": (LASH, "lanes"),
    "detours": (LASH | {"detours": True, "lanes": 1}, "max-load"),
    "collectives": (LASH | {"fabric": "fattree:k=4,n=2,failed=1"}, "slowdown"),
    "paths": (LASH | {"fabric": "fattree:k=2,n=2", "paths": 2}, "slowdown"),
    "ndt": ({"kind": "ndt-ports", "fabric": "ndt:3x3"}, "internal-crossings"),
    "dragonfly": ({"kind": "dragonfly-lanes", "fabric": DRAGONFLY}, "lanes"),
    "tuning": ({"kind": "adaptive-tuning", "fabric": DRAGONFLY}, "lanes"),
    "froots": ({"kind": "froots-layers", "fabric": "torus:3x3"}, "lanes"),
    "ranks": ({"kind": "rank-placement", "fabric": "torus:4", "traffic": "tornado"}, "hop-bytes"),
    "intermediate": ({"kind": "intermediate-nodes", "fabric": "torus:4x4,failed=1"}, "max-load"),
    "added": ({"kind": "added-cables", "fabric": "mesh:2x3"}, "max-load"),
    "cabling": ({"kind": "cabling", "fabric": "torus:6", "effort": 0.001}, "mean-distance"),
    "parameters": (
        {"kind": "parameters", "fabric": "torus:4", "parameters": {"n": [1, 2]}},
        "lanes",
    ),
}


def campaign(case, driver):
    problem, objective = CASES[case]
    search = {"driver": driver, "evaluations": 3, "rounds": 3, "solver_time": 0.05}
    return {"problem": problem, "search": search, "objective": [{"name": objective}]}


def refusal(case, driver):
    try:
        make_plan(source_of(campaign(case, driver)))
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_names_exactly_the_drivers_that_are_taken(case):
    refusals = {driver: refusal(case, driver) for driver in DRIVERS.built_in}
    taken = ", ".join(driver for driver, reason in refusals.items() if reason is None)
    for reason in filter(None, refusals.values()):
        assert "this driver needs" in reason and reason.endswith(f"Choose from: {taken}.")
    assert refusals["local"] is None


def test_the_bayesian_driver_is_refused_tables():
    assert "needs parameters, and this problem has none" in refusal("collectives", "bayesian")


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_driver_that_is_taken_finds_a_design(case):
    for driver in DRIVERS.built_in:
        if refusal(case, driver) is None:
            result = run_campaign(campaign(case, driver), jobs=1)
            assert result.failed == 0 and result.design.fault() is None, driver
