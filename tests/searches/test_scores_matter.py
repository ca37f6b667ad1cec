"""Each driver and method on a real problem that is far too large to sample blindly.

Each also runs with its scores replaced by noise, and must then fail the same test.
"""

from itertools import combinations

import moocore
import numpy as np
import pytest

from optnet import run_campaign
from optnet.searches.campaign_driver import CampaignDriver
from tests.problems.ndt_ports.test_ndt_ports import known_optimum

METHODS = {
    "genetic": {"driver": "genetic"},
    "iterated": {"method": "iterated"},
    "annealing": {"method": "annealing"},
    "tabu": {"method": "tabu"},
}


@pytest.fixture(params=[True, False], ids=["sighted", "blind"])
def sees_scores(request, monkeypatch):
    tell, noise = CampaignDriver.tell, np.random.default_rng(0)

    def misled(driver, step, scored):
        costs = ((0, *noise.random(len(one.cost) - 2), 0) for one in scored)
        tell(driver, step, [one._replace(cost=next(costs)) for one in scored])

    if not request.param:
        monkeypatch.setattr(CampaignDriver, "tell", misled)
    return request.param


def ndt(dimensions, search, **tables):
    problem = {"kind": "ndt-ports", "fabric": "ndt:" + "x".join(["4"] * dimensions)}
    return {"problem": problem, "search": {"start": "random", "improve": False} | search, **tables}


@pytest.mark.parametrize("method", METHODS)
def test_a_thousand_of_a_million_designs_come_near_the_optimum(sees_scores, method):
    best = run_campaign(ndt(12, METHODS[method] | {"evaluations": 1000}), jobs=1).best
    assert (best.objectives["internal-crossings"] < 2 * known_optimum(12, 4)) == sees_scores


WEIGHTS = np.random.default_rng(1).integers(100, size=(2, 20))


def left(design):
    return int(design.routing.layout.cards[0] @ WEIGHTS[0])


def right(design):
    return int(design.routing.layout.cards[0] @ WEIGHTS[1])


@pytest.mark.parametrize("driver", ["genetic", "local"])
@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_the_front_of_92_378_designs(sees_scores, driver):
    every = WEIGHTS.T[np.array(list(combinations(range(1, 20), 10)))].sum(axis=1)
    corner = every.mean(axis=0)
    goals = [{"name": f, "reference": at} for f, at in zip((left, right), corner, strict=True)]
    search = {"driver": driver, "evaluations": 2000, "pareto": True}
    front = run_campaign(ndt(10, search, objective=goals), jobs=1).front
    assert (front.hypervolume > 0.98 * moocore.hypervolume(every, ref=corner)) == sees_scores


@pytest.mark.slow
def test_cpsat_builds_on_its_best_design(sees_scores, monkeypatch):
    """No model holds all 48 nodes, so only neighbourhood upon neighbourhood reaches the bound."""
    monkeypatch.setattr("optnet.problems.ndt_ports.problem.NODES_IN_A_MODEL", 8)
    problem = {"kind": "ndt-ports", "fabric": "ndt:4x4x3", "traffic": "permutation"}
    search = {"driver": "cpsat", "start": "random", "rounds": 40}
    result = run_campaign({"problem": problem | {"per_node": True}, "search": search}, jobs=1)
    assert (result.status == "optimal") == sees_scores
