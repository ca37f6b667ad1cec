import json
from pathlib import Path

import pytest

from optnet import load_design, run_campaign
from tests.support import IRR32, journal, shared, walked_loads, write_campaign

SHORT = "[simulation]\nwarmup = 200\ncycles = 600\n[evaluator]\nfresh_seeds = 2"


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat", "random"])
@pytest.mark.slow
def test_one_seed_gives_one_result_on_any_number_of_jobs(optnet, monkeypatch, driver):
    monkeypatch.setattr("optnet.helpers.parallel.pool.WORTH_SENDING", 1e-9)
    monkeypatch.setattr("optnet.helpers.parallel.pool.WORTH_STARTING", 0)
    campaign = write_campaign(
        "c.toml",
        "torus:4x3",
        ["throughput", "latency"],
        "effort = 0.01",
        SHORT,
        driver=driver,
        evaluations=9,
        population=4,
    )
    one, two, other = (
        optnet("run", campaign, "--out", out, "--jobs", jobs, "--seed", seed, "--json").json
        for out, jobs, seed in (("one", 1, 3), ("two", 2, 3), ("other", 1, 4))
    )
    assert journal("one") == journal("two") != journal("other")
    assert one["best"] == two["best"] != other["best"] and one["baselines"] == two["baselines"]
    assert len({entry["key"] for entry in journal("one")}) == one["evaluations"] > 3
    searched = max(entry["values"]["throughput"] for entry in journal("one"))
    assert one["best"]["objectives"]["throughput"] != searched, "it must be measured afresh"


@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_unsafe_designs_are_rejected_before_any_objective_runs(optnet):
    Path("mine.py").write_text(
        "def cost(design):\n    assert not design.cycle\n    return design.lanes\n"
    )
    campaign = write_campaign(
        "c.toml", "torus:5", ["mine.py:cost"], "lanes = 2", driver="exhaustive", evaluations=999
    )
    result = optnet("run", campaign, "--json").json
    # Of the 512 ways to split ten pairs in two, 32 keep the five long pairs together.
    assert (result["evaluations"], result["rejected"], result["failed"]) == (512, 32, 0)
    assert (result["status"], result["best"]["objectives"]["mine.py:cost"]) == ("optimal", 2)


def test_a_run_that_finds_nothing_new_ends_early(optnet):
    campaign = write_campaign(
        "c.toml", "mesh:3", ["latency"], rest=SHORT, driver="random", evaluations=10**6
    )
    outcome = optnet("run", campaign, "--json")
    assert (outcome.status, outcome.json["evaluations"]) == (0, 1)


def test_a_campaign_on_a_real_cluster(optnet):
    campaign = write_campaign(
        "c.toml",
        shared("fabrics/real/topograph_example.topo"),
        ["lanes", "max-load"],
        evaluations=9,
    )
    result = optnet("run", campaign, "--json").json
    assert result["best"]["objectives"]["lanes"] == 1
    assert (
        result["best"]["objectives"]["max-load"]
        < 925
        < result["baselines"]["lash"]["max-load"]
        == 9006
    )


def test_the_run_folder_holds_the_design_and_is_never_overwritten(optnet):
    campaign = write_campaign("c.toml", IRR32)
    assert "lash" in optnet("run", campaign, "--out", "o").out
    assert (
        load_design("o").lanes
        == json.loads(Path("o/result.json").read_text())["best"]["objectives"]["lanes"]
    )
    assert (
        json.loads(Path("o/campaign.json").read_text())["campaign"]["search"]["evaluations"] == 100
    )
    assert optnet("run", campaign, "--out", "o").refused("o: holds campaign.json", "another folder")


GOOD = """[problem]
kind = "lash-layers"
fabric = "torus:4x4"
[search]
evaluations = 5
[[objective]]
name = "lanes"
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "evaluations",
            "evalutions",
            ["c.toml, line 5, search.evalutions", "Did you mean 'evaluations'"],
        ),
        ("fabric =", "fabrik =", ["line 3, problem.fabrik", "Did you mean 'fabric'"]),
        ("[search]", "[serach]", ["line 4", "Did you mean 'search'"]),
        ("name =", "nmae =", ["line 7", "Did you mean 'name'"]),
        ("torus:4x4", "gone.topo", ["line 3", "gone.topo: no such file", "Check the path"]),
        ("torus:4x4", "split.txt", ["split.txt, line 3", "disconnected", "Add the missing link"]),
        ("= 5", '= "many"', ["line 5", "integer"]),
        ("= 5", "= 0", ["line 5", "greater than or equal to 1"]),
        ('"lanes"', '"lane"', ["line 7", "Did you mean 'lanes'"]),
        ('"lanes"', "lanes", ["line 7", "quotes"]),
        ('"lanes"', '"completion-time"', ["simulation.traffic", "trace"]),
        ('"lanes"', '"mine.py:cost"', ["line 7", "mine.py: no such file"]),
        ("[[objective]]", "[objective]", ["line 6", "[[objective]]"]),
        ("lash-layers", "lash", ["line 2", "lash-layers"]),
        ("[search]", "load_cap = 'tight'\n[search]", ["line 4", "'balanced'"]),
    ],
)
def test_bad_campaigns_get_one_message_and_leave_nothing(optnet, old, new, words):
    Path("split.txt").write_text("a b\nb c\nx y\n")
    Path("c.toml").write_text(GOOD.replace(old, new))
    assert optnet("run", "c.toml", "--out", "o").refused(*words)
    assert not Path("o").exists()


def test_a_missing_campaign(optnet):
    assert optnet("run", "gone.toml").refused("gone.toml", "Check the path")


def test_a_campaign_as_windows_saves_it(optnet):
    Path("c.toml").write_bytes(
        ("\ufeff" + GOOD.replace("evaluations", "Evaluations")).replace("\n", "\r\n").encode()
    )
    assert optnet("run", "c.toml", "--json").json["best"]["objectives"]["lanes"] == 1


@pytest.mark.usefixtures("unguarded")
def test_an_objective_may_scale_the_loads_in_place_and_never_loses_to_a_baseline():
    def length(design):
        loads = design.channel_loads
        loads /= loads.max()
        return design.stretch()

    problem = {"kind": "lash-layers", "fabric": "torus:5x4", "lanes": 4, "detours": True}
    tables = {"problem": problem, "objective": [{"name": length}], "search": {"evaluations": 3}}
    result = run_campaign(tables, jobs=1)
    assert result.best.objectives["length"] == result.baselines["lash"].objectives["length"] == 1
    assert (
        result.best.objectives["max-load"] == walked_loads(result.design).max() and not result.notes
    )


def test_a_loss_to_a_baseline_is_said(optnet):
    campaign = write_campaign("c.toml", "torus:5x4", driver="random", evaluations=1)
    assert "updown is better on lanes" in optnet("run", campaign).err
