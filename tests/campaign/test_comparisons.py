"""The stored comparisons are what the JSON, the terminal, `resume` and the page all tell."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from optnet import resume_campaign, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.campaign.run import run_plan
from optnet.campaign.search.loop import Search
from optnet.helpers.parallel.pool import Resources
from tests.report.test_claims_of_pages import page_of
from tests.support import ROOT

PAIRED_GAIN = {
    "problem": {
        "kind": "parameters",
        "fabric": "torus:4x4",
        "routing": "dor",
        "parameters": {"delay": [3, 4]},
        "start": {"delay": 4},
    },
    "objective": [{"name": "latency"}],
    "simulation": {"traffic": "permutation", "load": 0.15, "link_delay": "{delay}"},
}
OLD_RESULTS = sorted((ROOT / "tests/data").glob("format-*/*/run/result.json"))


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("optnet.report.plots.MOST_SIMULATED_HOSTS", 0)


def opening_of(page):
    return re.search('<p id="summary" class="lead">(.*?)</p>', page)[1]


def test_a_gain_that_only_pairing_shows_is_told_alike_everywhere(optnet):
    result = run_campaign(PAIRED_GAIN, "run", jobs=1)
    ((name, baseline),) = result.baselines.items()
    overlap = result.best.intervals["latency"] + baseline.intervals["latency"]
    assert result.gain.significant and result.gain.mean < overlap
    stored = json.loads(Path("run/result.json").read_text())["comparisons"][name]["latency"]
    assert stored["outcome"] == "better"
    assert (stored["gain"], stored["interval"]) == (result.gain.mean, result.gain.interval)
    share = 1 - result.best.objectives["latency"] / baseline.objectives["latency"]
    sentence = f"With this design, a simulated packet takes {share:.0%} less time than with {name}."
    page = page_of(optnet, "run")
    assert opening_of(page) == sentence and "<b>better</b> in latency" in page
    assert sentence in optnet("resume", "run").out
    assert optnet("resume", "run", "--json").json["summary"] == sentence


def test_a_result_without_comparisons_gets_those_that_agree_with_its_gain(optnet):
    result = run_campaign(PAIRED_GAIN, "run", jobs=1)
    path = Path("run/result.json")
    old = json.loads(path.read_text()) | {"format": 4}
    del old["comparisons"], old["outside_the_limits"], old["baseline_figures"]
    path.write_text(json.dumps(old))
    name = result.gain.baseline
    assert (
        resume_campaign("run").comparisons[name]["latency"] == result.comparisons[name]["latency"]
    )
    assert "less time" in opening_of(page_of(optnet, "run"))


@pytest.mark.parametrize("path", OLD_RESULTS, ids=lambda path: "-".join(path.parts[-4:-2]))
def test_every_released_result_is_compared_with_each_of_its_baselines(optnet, path):
    shutil.copytree(path.parents[1], ".", dirs_exist_ok=True)
    old, result = json.loads(path.read_text()), resume_campaign("run")
    for name, figures in old["baselines"].items():
        for label in figures.keys() & old["best"]["objectives"].keys():
            found = result.comparisons[name][label]
            assert (found.ours, found.theirs) == (old["best"]["objectives"][label], figures[label])
    if gain := old.get("gain"):
        found = result.comparisons[gain["baseline"]][gain["objective"]]
        assert (found.outcome == "better") == gain["significant"]
    if old["front"]:
        assert len(result.front.comparisons) == len(old["front"]["members"])


def test_each_member_of_a_front_has_comparisons_of_its_own(optnet):
    campaign = PAIRED_GAIN | {"search": {"pareto": True}}
    campaign["objective"] = [{"name": "latency"}, {"name": "price", "formula": "10 - delay"}]
    run_campaign(campaign, "new", jobs=1)
    front = resume_campaign("new").front
    outcomes = [
        [by_label[label].outcome for by_label in one.values() for label in ("latency", "price")]
        for one in front.comparisons
    ]
    assert outcomes == [["better", "worse"], ["level", "level"]]


def test_a_run_that_resume_finishes_keeps_its_notes_and_its_fields(optnet, monkeypatch):
    problem = {"kind": "rank-placement", "fabric": "torus:3x3", "traffic": "neighbour"}
    campaign = {"problem": problem, "search": {"driver": "random", "evaluations": 3}}
    plan = make_plan(replace(source_of(campaign), notes=("Mind the step.",)))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Search, "run", interrupt)
        assert run_plan(plan, Path("run"), Resources()).interrupted
    finished = optnet("resume", "run", "--json").json
    assert "Mind the step." in finished["notes"]
    assert finished["hop_bytes"] == finished["best"]["objectives"]["hop-bytes"]
    assert optnet("resume", "run", "--json").json == finished
    assert json.loads(Path("run/result.json").read_text())["hop_bytes"] == finished["hop_bytes"]


def test_resume_prints_what_run_printed_of_every_baseline(optnet):
    rest = '[evaluator]\nagainst = ["lash"]\n'
    ports = 'kind = "ndt-ports"\nfabric = "ndt:3x3"'
    objective = '[[objective]]\nname = "internal-crossings"'
    Path("c.toml").write_text(f"[problem]\n{ports}\n{objective}\n{rest}")
    printed = optnet("run", "c.toml", "--out", "run").out
    assert "lash is not measured on" in printed
    assert optnet("resume", "run").out == printed
