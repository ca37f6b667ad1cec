"""The keys of a user's problem are its own, whatever they are called."""

from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, Problem, load_fabric, route_with, run_campaign
from tests.support import walked_loads

OWN = {
    "traffic": [1, 2],
    "mapping": "mine",
    "site": "no such file",
    "parameters": {"Depth": [1, 2]},
    "lanes": 0,
    "start": "{late}",
    "routing": "none",
    "export": True,
    "places_ranks": True,
    "K": 3,
    "weights": {"Leaf-1": 2, "fabric": 7},
}
SOURCE = f"""
import numpy as np
import optnet
from pydantic import create_model

OWN = {OWN!r}


class Mine(optnet.Problem):
    Options = create_model(
        "Options", __base__=optnet.ProblemOptions, **{{k: (type(v), ...) for k, v in OWN.items()}}
    )

    def sample(self, rng):
        return rng.integers(1000, size=1)

    def mutate(self, genome, rng):
        return self.sample(rng)

    def cross(self, mother, father, rng):
        return mother.copy()

    def decode(self, genome):
        assert {{key: getattr(self.options, key) for key in OWN}} == OWN
        return optnet.route_with(self.fabric, "updown")
"""
CAMPAIGN = """
[problem]
Kind = "mine.py:Mine"
fabric = "torus:4x3"
traffic = [1, 2]
mapping = "mine"
site = "no such file"
parameters = { Depth = [1, 2] }
lanes = 0
start = "{late}"
routing = "none"
export = true
Places-Ranks = true
K = 3
weights = { Leaf-1 = 2, fabric = 7 }

[search]
evaluations = 1
"""


def test_the_campaign_takes_no_key_for_its_own(optnet):
    Path("mine.py").write_text(SOURCE)
    Path("campaign.toml").write_text(CAMPAIGN)
    assert not optnet("run", "campaign.toml", "--out", "run", "--json").json["failed"]
    result = optnet("resume", "run", "--evaluations", 2, "--json").json
    assert (result["evaluations"], result["failed"]) == (2, 0)
    all_pairs = walked_loads(route_with(load_fabric("torus:4x3"), "updown")).max()
    assert result["best"]["objectives"] == {"max-load": all_pairs}
    assert "Not drawn" not in Path(optnet("report", "run", "--json").json["path"]).read_text()


def test_an_array_among_its_keys_is_not_taken_for_traffic(optnet):
    Path("mine.py").write_text(SOURCE)
    problem = {"kind": "mine.py:Mine", "fabric": "torus:4x3"} | OWN | {"traffic": np.array([1, 2])}
    result = run_campaign({"problem": problem, "search": {"evaluations": 1}}, jobs=1)
    assert (result.evaluations, result.failed) == (1, 0)


class Lazy(Problem):
    sample = mutate = cross = decode = None


class Eager(Lazy):
    def __init__(self, options, context):
        super().__init__(options, context)
        self.size = self.fabric.switch_count


@pytest.mark.parametrize("kind", [Lazy, Eager])
def test_a_bad_fabric_is_refused_with_its_place(kind):
    with pytest.raises(InputError, match=r"^problem\.fabric: gone\.topo: no such file"):
        run_campaign({"problem": {"kind": kind, "fabric": "gone.topo"}}, jobs=1)
