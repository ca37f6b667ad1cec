"""The stored comparisons are what the JSON, the terminal, `resume` and the page all tell."""

import json
import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
import tomli_w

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


def interrupt(*_):
    raise KeyboardInterrupt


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
    values = f"{result.best.objectives['latency']:.2f} against {baseline.objectives['latency']:.2f}"
    sentence = f"Against {name} (in use), the result is {share:.0%} better in latency ({values})."
    page = page_of(optnet, "run")
    assert opening_of(page) == sentence and "<b>better</b> in latency" in page
    assert sentence in optnet("resume", "run").out
    assert optnet("resume", "run", "--json").json["summary"] == sentence


def test_a_result_without_comparisons_gets_those_that_agree_with_its_gain(optnet):
    result = run_campaign(PAIRED_GAIN, "run", jobs=1)
    path = Path("run/result.json")
    old = json.loads(path.read_text()) | {"format": 4}
    del old["comparisons"], old["outside_the_limits"], old["baseline_figures"], old["in_use"]
    path.write_text(json.dumps(old))
    name = result.gain.baseline
    assert (
        resume_campaign("run").comparisons[name]["latency"] == result.comparisons[name]["latency"]
    )
    assert re.match(r"Against start \(in use\).* better in lat", opening_of(page_of(optnet, "run")))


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


@pytest.mark.slow
def test_a_route_that_resume_finishes_says_all_that_an_unbroken_one_says(optnet, monkeypatch):
    monkeypatch.setattr("optnet.workflows.route.for_load._lacks_time_for_layers", lambda *_: True)
    flags = "route", "torus:4x4", "--minimal", "--time", 2, "--jobs", 1, "--json"
    unbroken = optnet(*flags, "--out", "whole").json
    with monkeypatch.context() as patch:
        patch.setattr(Search, "run", interrupt)
        assert optnet(*flags, "--out", "run").status == 130
    finished = optnet("resume", "run", "--json").json
    assert finished.keys() == unbroken.keys() and finished["notes"] == unbroken["notes"]
    assert [one["kind"] for one in finished["facts"]] == [one["kind"] for one in unbroken["facts"]]
    assert (
        finished["exported"] and finished["max_load"] == finished["best"]["objectives"]["max-load"]
    )
    printed, page = optnet("resume", "run"), page_of(optnet, "run")
    assert "so these detour" in printed.err and "so these detour" in page
    on_paths = finished["outputs"][-1]
    assert "paths" in on_paths and on_paths in printed.out and on_paths in page


def test_the_page_of_a_sweep_has_the_notes_that_the_terminal_had(optnet):
    campaign = PAIRED_GAIN | {"sweep": {"seed": [1, 2]}, "evaluator": {"fresh_seeds": 2}}
    campaign["problem"] = PAIRED_GAIN["problem"] | {"start": {"delay": 3}}
    Path("c.toml").write_text(tomli_w.dumps(campaign))
    printed = optnet("run", "c.toml", "--out", "sweep").err.splitlines()
    notes = [line.removeprefix("Note: ") for line in printed if line.startswith("Note: ")]
    page = unescape(page_of(optnet, "sweep"))
    assert notes and all(note in page for note in notes)


def test_what_if_stores_the_cables_that_it_adds(optnet):
    flags = "--add", 1, "--ports", 6, "--time", 1, "--jobs", 1, "--out", "run", "--json"
    added = optnet("what-if", "mesh:3x3", *flags).json["added"]
    assert len(added) == 1 and optnet("resume", "run", "--json").json["added"] == added
