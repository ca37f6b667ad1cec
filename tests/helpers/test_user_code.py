from pathlib import Path

import pytest

from optnet import InputError, resume_campaign, run_campaign
from tests.support import journal, write_campaign

SIMULATES = """
import optnet
def tail(design, settings, seed, percent=50):
    return optnet.simulate(design, 0.2, settings, seed=seed)[0].latency_percentile(percent)
"""


def test_a_plug_in_takes_params_and_calls_the_simulator(optnet):
    Path("mine.py").write_text(SIMULATES)
    rest = "label = 'median'\n[[objective]]\nname = 'mine.py:tail'\nparams = { percent = 99 }"
    best = optnet(
        "run",
        write_campaign("c.toml", "torus:4x4", ["mine.py:tail"], rest=rest, evaluations=2),
        "--json",
    ).json["best"]
    assert best["objectives"]["mine.py:tail"] > best["objectives"]["median"] > 20
    assert "median" in best["intervals"], "a function that takes a seed is measured on fresh ones"


def test_modules_and_entry_points(optnet, monkeypatch, tmp_path):
    site = tmp_path / "site"
    (site / "extra-1.dist-info").mkdir(parents=True)
    (site / "extra_costs.py").write_text(
        "def hosts(design):\n    return design.fabric.host_count\n"
    )
    (site / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (site / "extra-1.dist-info/entry_points.txt").write_text(
        "[optnet.objectives]\nhosts = extra_costs:hosts\n"
    )
    monkeypatch.syspath_prepend(site)
    campaign = write_campaign("c.toml", "torus:5", ["hosts", "extra_costs:hosts"], evaluations=1)
    values = optnet("run", campaign, "--json").json["best"]["objectives"]
    assert values["hosts"] == values["extra_costs:hosts"] == 5
    assert "hosts" in optnet("list", "--json").json["objectives"]


@pytest.mark.parametrize(
    ("source", "rest", "words"),
    [
        ("def cost(design:\n", "", ["SyntaxError", "line 1"]),
        ("import no_such_package\n", "", ["no_such_package", "line 1"]),
        ("def cots(design): ...\n", "", ["Did you mean 'cots'"]),
        ("def cost(): ...\n", "", ["design first"]),
        ("def cost(design, weight=1): ...\n", "params = { wieght = 2 }", ["Did you mean 'weight'"]),
    ],
)
def test_a_bad_plug_in_is_refused_before_the_run(optnet, source, rest, words):
    Path("mine.py").write_text(source)
    assert optnet("run", write_campaign("c.toml", "torus:4", ["mine.py:cost"], rest=rest)).refused(
        *words
    )


@pytest.mark.slow
def test_a_closure_runs_from_python_and_is_handed_over_to_resume(tmp_path):
    weight = 3

    def spread(design):
        return weight * design.channel_loads.std()

    tables = {
        "problem": {"kind": "lash-layers", "fabric": "torus:4x4"},
        "objective": [{"name": spread}],
        "evaluator": {"baselines": False},
    }
    result = run_campaign(
        tables | {"search": {"driver": "random", "evaluations": 4}}, tmp_path, jobs=2
    )
    assert (
        result.best.objectives["spread"]
        == spread(result.design)
        == min(line["values"]["spread"] for line in journal(tmp_path))
    )
    with pytest.raises(InputError):
        resume_campaign(tmp_path, evaluations=6)
    assert resume_campaign(tmp_path, evaluations=6, given=[spread]).evaluations == 6
