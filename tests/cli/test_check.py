from pathlib import Path

import pytest

from optnet.evaluators.contract import TESTS
from optnet.evaluators.registry import OBJECTIVES
from optnet.testing import ObjectiveContract
from tests.support import write_campaign

PLANTED = {
    "finite": "return float('inf')",
    "fast": "time.sleep(0.15)\n    return design.peak_load()",
    "input-unchanged": "design.fabric.links.sort(axis=0)\n    return design.peak_load()",
    "repeatable": "return random.random()",
    "same-in-worker": "return design.peak_load() + os.getpid()",
    "varies": "return 7",
    "quiet": "return random.Random(seed + design.peak_load()).random()",
}


@pytest.mark.parametrize("test", TESTS)
def test_each_planted_fault_is_caught_and_no_other(optnet, test):
    Path("mine.py").write_text(
        f"import os, random, time\ndef cost(design, seed):\n    {PLANTED[test]}\n"
    )
    outcome = optnet("check", "mine.py:cost", "--max-seconds", 0.1, "--json")
    assert outcome.status == 1 and not outcome.json["passed"]
    assert [problem.partition(":")[0] for problem in outcome.json["problems"]] == [test]


FABRICS_OF_MANY_SIZES = """
[problem]
kind = "parameters"
design = "rings.py:build"
routing = "updown"
parameters = { size = { from = 4, to = 40 } }
"""
RING = """
import networkx as nx

def build(size):
    ring = nx.cycle_graph(size)
    nx.set_edge_attributes(ring, 3, "length")
    return ring
"""
UNCHANGED_BY_ROUTES = ("mean-distance", "diameter", "flow-bound", "ports", "cables", "cable-length")


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.slow
def test_every_built_in_objective_passes(optnet, name):
    flags = []
    if name in UNCHANGED_BY_ROUTES:
        Path("rings.py").write_text(RING)
        Path("c.toml").write_text(f'{FABRICS_OF_MANY_SIZES}[[objective]]\nname = "{name}"\n')
        flags = ["--campaign", "c.toml"]
    outcome = optnet("check", name, "--max-seconds", 60, "--json", *flags)
    assert (outcome.status, outcome.json["problems"]) == (0, [])
    assert set(outcome.json["tests"].values()) == {"ok"}


@pytest.mark.slow
def test_a_proxy_is_correlated_with_throughput(optnet):
    Path("mine.py").write_text("def cost(design, sign):\n    return sign * design.peak_load()\n")
    rest = "[simulation]\nwarmup = 300\ncycles = 900"
    campaign = write_campaign("c.toml", "irregular:switches=24,links=36", rest=rest)
    right, wrong = (
        optnet(
            "check",
            "mine.py:cost",
            "--campaign",
            campaign,
            "--param",
            f"sign={sign}",
            "--proxy",
            "--json",
        ).json
        for sign in (1, -1)
    )
    assert right["rank_correlation"] == pytest.approx(-wrong["rank_correlation"])
    assert right["rank_correlation"] > 0.4


def imbalance(design, power):
    return (design.channel_loads**power).mean()


class TestAnObjectiveOfOurOwn(ObjectiveContract):
    objective = "test_check.py:imbalance"  # beside this file, wherever pytest was started
    params = {"power": 2}  # noqa: RUF012


def test_the_contract_can_fail():
    class Constant(ObjectiveContract):
        objective = lambda design: 1  # noqa: E731

    with pytest.raises(AssertionError, match="no search can rank"):
        Constant().test_designs_get_different_values()
