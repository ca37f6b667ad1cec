"""Runs of format 4 that relied on its rules for traffic and rates. Commit 06b6891 made them."""

import json
import shutil
from pathlib import Path

import pytest

from optnet.campaign.run_folder.campaign import load_campaign
from optnet.helpers.files.inputs import digest_of
from optnet.store.documents import read_json
from tests.support import ROOT, journal

RUNS = ("two-defaults", "unshared", "lent")


@pytest.fixture(autouse=True)
def stored(optnet):
    shutil.copytree(ROOT / "tests/data/format-4/traffic", ".", dirs_exist_ok=True)


def raw(*path):
    return json.loads(Path(*path).read_text())


@pytest.mark.parametrize("run", RUNS)
def test_an_old_run_gets_its_old_scores_again(optnet, run):
    before, first_score = raw(run, "result.json"), journal(run)[0]
    goals, migrated = raw(run, "campaign.json")["goals"], load_campaign(Path(run)).goals
    assert all(migrated[label].traffic == goal["traffic"] for label, goal in goals.items())
    headings = optnet("resume", run, "--json").json["measured_under"]
    for name in ("journal.jsonl", "checkpoint.npz", "result.json"):
        Path(run, name).unlink()
    again = optnet("resume", run, "--json").json
    assert again["ranked_by"] == before["ranked_by"]
    assert headings.items() >= again["measured_under"].items()
    assert all(again["baselines"][name] == old for name, old in before["baselines"].items())
    assert journal(run)[0]["values"].keys() == first_score["values"].keys()
    assert read_json(Path(run, "campaign.json"))["format"] == 5


def test_a_run_that_ignored_rates_names_a_fabric_with_equal_rates():
    assert load_campaign(Path("unshared")).tables["problem"]["fabric"] == "equal-rates:mixed.topo"


def test_an_old_sweep_goes_on_with_the_traffic_that_it_had(optnet):
    sweep = raw("swept/sweep.json") | {"folder": str(Path.cwd())}
    Path("swept/sweep.json").write_text(json.dumps(sweep))
    listed = raw("swept/.optnet/files.json")
    listed["files"]["sweep.json"] = [digest_of(Path("swept/sweep.json"))]
    Path("swept/.optnet/files.json").write_text(json.dumps(listed))
    before = raw("swept/traffic=shift/result.json")["baselines"]
    shutil.rmtree("swept/traffic=shift")
    assert optnet("resume", "swept").status == 0
    assert raw("swept/traffic=shift/result.json")["baselines"]["lash"] == before["lash"]


def test_an_old_campaign_file_is_told_each_step(optnet):
    campaign = Path("unshared.toml")
    run = optnet("run", campaign, "--out", "new")
    assert run.refused("line 1, share_traffic", "move traffic and mapping into each objective")
    campaign.write_text(campaign.read_text().replace("share_traffic = false", ""))
    assert optnet("run", campaign, "--out", "new").refused("line 2, link_rates", "equal-rates:")
    run = optnet("run", "two-defaults.toml", "--out", "new")
    assert run.refused("simulation.traffic", 'Move traffic = "neighbour" into each objective')


def test_a_migration_leaves_the_keys_of_a_users_problem_alone():
    own = {"traffic": "halo", "mapping": 3, "routing": "ofar:lanes=3", "export": True, "lanes": 2}
    shutil.copytree(ROOT / "tests/data/format-1/plug-ins", "plug-ins")
    content = raw("plug-ins/run/campaign.json")
    content["campaign"]["problem"] |= own
    Path("plug-ins/run/campaign.json").write_text(json.dumps(content))
    migrated = load_campaign(Path("plug-ins/run")).tables
    assert migrated["problem"] == content["campaign"]["problem"]
    assert migrated["simulation"]["traffic"] == "uniform"
