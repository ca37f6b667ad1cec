"""Run folders of every released format must open for good. Never regenerate these.

Those of format 1 were made with commit d037748: one for each problem, for plug-ins and for `route`.
Those of format 4 were made with commit 06b6891.
"""

import json
import shutil
from pathlib import Path

import pytest

from optnet import load_design, run_campaign
from optnet.campaign.run_folder.campaign import load_campaign
from optnet.routing.base import RoutingAbility
from optnet.store.documents import read_archive
from tests.release.test_interface import holds
from tests.support import ROOT, is_safe, journal

STORED = sorted(path.parent for path in (ROOT / "tests/data").glob("format-*/*/run"))
CAMPAIGNS = [folder for folder in STORED if (folder / "campaign.toml").exists()]
FORMAT_4 = ROOT / "tests/data/format-4"
WITH_OTHER_SCORES = [FORMAT_4 / "throughput", FORMAT_4 / "front"]  # of a biased `throughput`


def each(folders):
    names = [f"{folder.parent.name}-{folder.name}" for folder in folders]
    return pytest.mark.parametrize("stored", folders, ids=names, indirect=True)


@pytest.fixture
def stored(optnet, request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return json.loads(Path("run/result.json").read_text())


def baselines_by_todays_names(stored):
    """The start of a tuning was called `defaults`, even if it had values of its own."""
    baselines = dict(stored["baselines"])
    start = load_campaign(Path("run")).tables["problem"].get("routing") or ""
    if "defaults" in baselines and (":" in start or start == "ugal"):
        baselines[start] = baselines.pop("defaults")
    return baselines


@each(STORED)
@pytest.mark.slow
def test_it_opens_whole(optnet, stored):
    printed = optnet("resume", "run", "--json").json
    assert all(holds(printed[key], stored[key]) for key in stored.keys() - {"format", "facts"})
    assert {one["kind"] for one in stored.get("facts", ())} <= {
        one["kind"] for one in printed["facts"]
    }
    for path in Path("run").glob("**/best.npz"):
        design = load_design(path.parent)
        assert design.fault() is None and (
            not design.routing.can(RoutingAbility.TABLES) or is_safe(design)
        )
    figures, design = stored["best"]["objectives"], load_design("run")
    assert figures.get("lanes", design.lanes) == design.lanes
    fabric = json.loads(Path("run/campaign.json").read_text())["campaign"]["problem"]["fabric"]
    point = optnet("simulate", fabric, "--routing", "run", "--load", 0.02, "--json").json
    assert point["points"][0]["accepted"] > 0.01
    page = Path(optnet("report", "run", "--json").json["path"]).read_text()
    assert page.count("<img") >= 3
    if len(design.fabric.links):
        assert page.count("Not drawn") == page.count("is a trace")


# The run with a false proof has tried only designs that today's search does not come to.
@each([one for one in CAMPAIGNS if one not in (*WITH_OTHER_SCORES, FORMAT_4 / "proven")])
def test_its_scores_are_those_that_its_designs_get_today(optnet, stored):
    """The migrations write out the defaults that an old campaign had."""
    before = journal("run")
    for name in ("journal.jsonl", "checkpoint.npz", "result.json"):
        Path("run", name).unlink()
    again = optnet("resume", "run", "--json").json
    today = {line["key"]: line for line in journal("run")}
    shared = [(line, today[line["key"]]) for line in before if line["key"] in today]
    assert shared
    for old, new in shared:
        # An estimate depends on the rivals in the race, but the stages that were run do not.
        if not (old.get("estimated") or new["estimated"]):
            assert old["values"] == pytest.approx(new["values"])
        for old_stage, new_stage in zip(old.get("stages", ()), new["stages"], strict=False):
            assert old_stage == pytest.approx(new_stage)
    for name, figures in baselines_by_todays_names(stored).items():
        assert again["baselines"][name] == pytest.approx(figures)


@each([one for one in CAMPAIGNS if one not in (*WITH_OTHER_SCORES, FORMAT_4 / "proven")])
def test_it_is_extended_twice(optnet, stored):
    before = journal("run")
    for total in (len(before) + 1, len(before) + 2):
        result = optnet("resume", "run", "--evaluations", total, "--json").json
        assert result["evaluations"] == total and not result["failed"]
        assert result["ranked_by"] == stored["ranked_by"]
        for name, figures in baselines_by_todays_names(stored).items():
            assert result["baselines"][name] == pytest.approx(figures)
    assert journal("run")[: len(before)] == before


def scale_scores(run, factor):
    path = Path(run, "journal.jsonl")
    lines = list(map(json.loads, path.read_text().splitlines()))
    for line in lines:
        line["values"] = {label: factor * value for label, value in line["values"].items()}
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


@each(WITH_OTHER_SCORES)
def test_an_extended_run_ranks_no_old_throughput_against_a_new_one(optnet, stored):
    before = journal("run")
    # The old scores are made unbeatable, so that any which is still used would win.
    scale_scores("run", 100)
    flattered = journal("run")
    for total in (len(before) + 1, len(before) + 9):
        result = optnet("resume", "run", "--evaluations", total, "--json").json
        assert result["evaluations"] == total and "measured again" in result["notes"][0]
        assert result["best"]["objectives"]["throughput"] < 1
    lines, record = journal("run"), read_archive(Path("run/checkpoint.npz"))
    assert lines[: len(before)] == flattered
    repeated = {line["key"] for line in lines if line.get("is_repeat")}
    old_best = max(
        (one for one in before if not one["estimated"]), key=lambda one: one["values"]["throughput"]
    )
    assert old_best["key"] in repeated <= {line["key"] for line in before}
    leaders = [cost for group in record.facts["costs"].values() for cost in group]
    assert leaders and all(-1 <= cost[1] < 0 for cost in leaders)
    assert len(Path("run/history.csv").read_text().splitlines()) == 1 + total
    assert optnet("resume", "run", "--json").json == result
    assert "measured again" in Path(optnet("report", "run", "--json").json["path"]).read_text()


@each([FORMAT_4 / "proven"])
def test_an_extended_run_keeps_no_false_proof(optnet, stored):
    assert (stored["status"], stored["best"]["objectives"]["price"]) == ("optimal", 160)
    result = optnet("resume", "run", "--evaluations", 20, "--json").json
    assert (result["status"], result["best"]["objectives"]["price"]) == ("optimal", 136)


@each([ROOT / "tests/data/format-1/ndt-ports"])
def test_counted_scores_stand_while_the_best_design_still_gets_its_own(optnet, stored):
    lines = journal("run")
    shutil.copytree("run", "changed")
    result = optnet("resume", "run", "--evaluations", len(lines) + 1, "--json").json
    assert not any("measured again" in note for note in result["notes"])
    scale_scores("changed", 1 / 2)
    again = optnet("resume", "changed", "--evaluations", len(lines) + 1, "--json").json
    assert "measured again" in again["notes"][0] and again["best"] == result["best"]


def test_an_old_sweep_is_measured_again_only_when_it_gets_new_runs(optnet):
    shutil.copytree(FORMAT_4 / "sweep", ".", dirs_exist_ok=True)
    first = Path("swept/seed=1/result.json")
    before = first.read_text()
    assert optnet("run", "sweep.toml", "--out", "swept").status == 0
    assert first.read_text() == before
    Path("sweep.toml").write_text(Path("sweep.toml").read_text().replace("[1, 2]", "[1, 2, 3]"))
    assert optnet("run", "sweep.toml", "--out", "swept").status == 0
    assert "measured again" in first.read_text()


def test_a_refusal_to_go_on_names_the_setting_that_differs(optnet):
    shutil.copytree(FORMAT_4 / "sweep", ".", dirs_exist_ok=True)
    with Path("sweep.toml").open("a") as file:
        file.write("[simulation]\nrouter_delay = 3\n")
    assert optnet("run", "sweep.toml", "--out", "swept").refused("simulation.router_delay = 2")


@each(CAMPAIGNS)
def test_its_campaign_file_still_runs(optnet, stored):
    result = optnet("run", "campaign.toml", "--out", "new", "--json").json
    assert result["best"]["objectives"].keys() >= stored["best"]["objectives"].keys()


@each([ROOT / "tests/data/format-1/route"])
def test_an_old_routing_is_repaired_and_exported(optnet, stored):
    changes = optnet("route", "torus:5x2", "--from", "run", "--out", "o", "--json").json["changes"]
    assert changes["links_added"] == json.loads(Path("run/changes.json").read_text())["links_lost"]
    optnet("export", "torus:5x2", "--routing", "before", "--out", "again")
    assert Path("again/lfts.dump").read_text() == Path("before/lfts.dump").read_text()


@each(STORED[:1])
@pytest.mark.parametrize("command", ["resume", "report"])
def test_a_newer_format_is_refused(optnet, stored, command):
    Path("run/campaign.json").write_text(json.dumps({"format": 99}))
    assert optnet(command, "run").refused("format 99 is newer", "Upgrade optnet")


def test_halo_keeps_the_grid_of_its_fabric_in_an_older_run(tmp_path):
    problem = {"kind": "lash-layers", "fabric": "torus:4x4", "traffic": "Halo:steps=1"}
    load = {"name": "max-load", "traffic": ["halo"], "label": "load"}
    tables = {"problem": problem, "search": {"evaluations": 1}, "objective": [load]}
    run_campaign(tables, tmp_path, jobs=1)
    stored = tmp_path / "campaign.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"format": 2, "directions": {}}))
    migrated = load_campaign(tmp_path).tables
    assert migrated["problem"]["traffic"] == "Halo:steps=1,grid=fabric"
    assert migrated["objective"][0]["traffic"] == ["halo:grid=fabric"]
