"""What is handed out cannot deadlock, and is no worse than what is in use."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import Design, InputError, export_opensm, load_design, load_fabric, route_with
from optnet.routing.subnet.fitting import fit_subnet
from tests.report.pages import SHORT
from tests.report.test_claims_of_pages import first_line, is_green, page_of
from tests.support import IRR32, ROOT, SHARED, is_safe, shared, write_campaign
from tests.trees import write_tree

DRAGONFLY = "dragonfly:a=4,h=2,p=2"
ANY_SOFTWARE = "safe with any host software"


@pytest.fixture(autouse=True)
def _no_latency_curves(monkeypatch):
    monkeypatch.setattr("optnet.report.plots.MOST_SIMULATED_HOSTS", 0)


@pytest.fixture
def looping(optnet):
    """LASH's tables without its SLs."""
    optnet("export", "torus:5x5", "--routing", "lash", "--out", "old")
    return "old/lfts.dump"


def test_given_tables_are_judged_on_their_one_lane(optnet, looping):
    said = optnet("route", "torus:5x5", "--out", "o", "--time", 1, "--baseline", looping).out
    result, page = optnet("resume", "o", "--json").json, page_of(optnet, "o")
    assert result["baselines"][looping]["lanes"] == 1 and looping in result["unusable_baselines"]
    assert said.startswith(loop := f"{looping} has a credit loop") and first_line(page).startswith(
        loop
    )
    assert not result["is_in_use"] and is_green(page)


def test_a_placement_on_them_is_made_and_is_not_called_safe(optnet, looping):
    flags = "--traffic", "halo", "--routing", looping, "--time", 1
    outcome = optnet("place", "torus:5x5", *flags, "--out", "o")
    assert outcome.status == 1 and "credit loop" in outcome.out.splitlines()[0]
    assert Path("o/mapping.csv").exists() and load_design("o").lanes == 1
    assert not is_green(page := page_of(optnet, "o")) and "credit loop" in first_line(page)


@pytest.mark.parametrize(
    "command",
    [
        ["simulate", "--load", 0.01, "--routing"],
        ["what-if", "--routing"],
        ["route", "--out", "o", "--time", 1, "--from"],
    ],
)
def test_the_loop_is_the_first_thing_said(optnet, looping, command):
    assert (
        "credit loop" in optnet(command[0], "torus:5x5", *command[1:], looping).out.splitlines()[0]
    )


def test_an_old_run_loses_the_layers_that_it_invented(optnet):
    shutil.copytree(ROOT / "tests/data/format-3/given-loop", ".", dirs_exist_ok=True)
    assert optnet("resume", "routed", "--json").json["baselines"]["loop.dump"]["lanes"] == 1
    assert "credit loop" in first_line(page_of(optnet, "routed"))


def test_lanes_are_those_that_the_ports_need():
    lash = route_with(load_fabric("torus:5"), "lash")
    layers = lash.routing.lane_rule.pair_levels()
    assert Design.from_tables(lash.fabric, lash.routing.ports, 5 * layers).lanes == 6


def test_route_takes_one_lane_and_says_what_more_would_gain(optnet):
    said = optnet("route", IRR32, "--out", "o", "--time", 2).out
    assert ANY_SOFTWARE in said and "More lanes" in said and "--minimal" in said
    assert load_design("o").lanes == 1 and "qos" not in Path("o/opensm.conf").read_text()
    assert optnet("verify", IRR32, "--lfts", "o/lfts.dump").status == 0


def test_what_it_says_more_lanes_would_gain_is_had_with_them(optnet):
    one = optnet("route", "torus:7", "--out", "o", "--time", 1, "--json").json
    (gain,) = (fact for fact in one["facts"] if fact["kind"] == "more-lanes")
    more = optnet("route", "torus:7", "--out", "p", "--time", 1, "--minimal", "--json").json
    assert one["max_load"] == gain["load"] > gain["shortest"] == more["max_load"] == 6


@pytest.mark.parametrize("old", ["updown", "lash"])
def test_a_repair_adds_no_lane_unasked(optnet, old):
    optnet("export", "torus:5x5", "--routing", old, "--out", "old")
    flags = "--from", "old/lfts.dump", "--time", 1
    assert ANY_SOFTWARE in optnet("route", "torus:5x5,failed=4", "--out", "o", *flags).out


def test_routes_give_way_if_multicast_has_no_room_beside_them(optnet, monkeypatch):
    """That is too rare to find, so the first fit is made to fail."""

    def fit(design, lanes, managers):
        subnet = fit_subnet(design, lanes, managers)
        is_refused = design.fabric.host_count == 25 and not any(refused)
        refused.append(is_refused)
        return replace(subnet, unsafe=("multicast",)) if is_refused else subnet

    refused = []
    monkeypatch.setattr("optnet.opensm.export.deployment.fit_subnet", fit)
    outcome = optnet("route", "torus:5x5", "--out", "o", "--time", 1)
    assert outcome.status == 0 and ANY_SOFTWARE in outcome.out and "were moved" in outcome.err
    assert is_safe(load_design("o"))


@pytest.mark.slow
def test_the_search_prefers_routes_that_leave_multicast_room(optnet, unhurried):
    """Here a design without room would win, and the routes that made room had a load of 663."""
    dump = shared("fabrics/generated/irr128_s1.topo")
    outcome = optnet("route", dump, "--out", "o", "--time", 10, "--jobs", 2, "--json")
    assert "were moved" not in outcome.err and outcome.json["max_load"] < 180


@pytest.mark.parametrize("flags", [["--lanes", 2], ["--lanes", 3], ["--lanes", 3, "--minimal"]])
def test_all_traffic_fits_the_lanes_that_were_offered(optnet, flags):
    result = optnet("route", "torus:5x5", "--out", "o", "--time", 2, *flags, "--json").json
    assert result["exported"] and result["port_lanes"] <= flags[1]
    level = "".join(
        line[6:] for line in Path("o/opensm.conf").read_text().splitlines() if "sm_sl" in line
    )
    files = "--lfts", "o/lfts.dump", "--policy", "o/qos-policy.conf", "--sm-sl", level or 0
    assert optnet("verify", "torus:5x5", *files).status == 0


DUMPS = sorted(path for kind in ("topo", "ports") for path in SHARED.glob(f"fabrics/*/*.{kind}"))
BROKEN = ("superbench", "topograph_example-bad")


@pytest.mark.parametrize(
    "dump", [one for one in DUMPS if one.stem not in BROKEN], ids=lambda p: p.stem
)
@pytest.mark.slow
def test_the_default_is_safe_on_every_reference_fabric(optnet, dump):
    assert ANY_SOFTWARE in optnet("route", dump, "--out", "o", "--time", 1).out
    if load_design("o").fabric.host_count < 2:
        return  # the judge needs a pair
    clean = "o/fabric.net" if dump.stem.startswith("ibtopotool") else dump
    verdict = json.loads(
        subprocess.check_output([sys.executable, shared("tools/judge.py"), clean, "o"])
    )
    assert verdict["deadlock_free"] and (verdict["lanes"], verdict["unrouted_pairs"]) == (1, 0)


def test_replies_that_can_deadlock_are_refused_unless_there_are_none(optnet):
    for command in (["export", DRAGONFLY], ["plugin"]):
        outcome = optnet(*command, "--routing", "d3r", "--out", "o")
        assert outcome.status == 1 and "--one-way" in outcome.out and not Path("o").exists()
    design = route_with(load_fabric(DRAGONFLY), "d3r")
    with pytest.raises(InputError, match="replies"):
        export_opensm(design, "o")
    assert (
        "Load it" in optnet("export", DRAGONFLY, "--routing", "d3r", "--out", "o", "--one-way").out
    )
    assert export_opensm(design, "p", one_way=True)[0].startswith("Load it")


def test_nor_does_a_campaign_export_them(optnet):
    problem = 'kind = "dragonfly-lanes"\nlane_changes = false'
    optnet("run", write_campaign("c.toml", DRAGONFLY, problem=problem, evaluations=1), "--out", "o")
    assert "--one-way" in optnet("resume", "o").out and not Path("o/lfts.dump").exists()
    assert optnet("export", "o", "--out", "o", "--one-way").status == 0


def test_tables_that_nothing_beats_are_kept(optnet, monkeypatch):
    write_tree("f.topo", leaves=8, spines=5, hosts=5, missing=[(0, 0), (3, 2), (5, 1)])
    best = optnet("route", "f.topo", "--out", "better", "--time", 3, "--json").json
    monkeypatch.setattr("optnet.workflows.route.request.WORK_PER_SECOND", 100)
    said = optnet("route", "f.topo", "--out", "o", "--baseline", "better/lfts.dump", "--time", 1)
    assert (
        said.status == 0 and said.out.startswith("Keep your tables") and "Load it" not in said.out
    )
    page = page_of(optnet, "o")
    assert first_line(page).startswith("Keep your tables") and "opensm -F" not in page
    assert optnet("resume", "o", "--json").json["best"]["objectives"]["shift"] == best["shift"]


def test_poor_tables_are_not(optnet):
    optnet("export", "torus:5x5", "--routing", "updown", "--out", "old")
    said = optnet(
        "route", "torus:5x5", "--out", "o", "--baseline", "old/lfts.dump", "--time", 1
    ).out
    assert "Keep your" not in said and "Load it" in said


PROBLEMS = {
    "lash-layers": ("torus:5x5", "max-load", "lanes = 1\ndetours = true"),
    "ndt-ports": ("ndt:3x4x5x6x7", "internal-crossings", ""),
    "froots-layers": ("torus:8x8", "lanes", ""),
    "rank-placement": ("torus:4x4", "hop-bytes", "traffic = 'transpose'"),
    "intermediate-nodes": ("torus:5x5,failed=2", "max-load", ""),
}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_an_earlier_run_seeds_the_search_and_wins_it(optnet, kind):
    fabric, goal, keys = PROBLEMS[kind]
    problem = f'kind = "{kind}"\n{keys}'
    first = write_campaign("a.toml", fabric, [goal], problem, evaluations=6)
    best = optnet("run", first, "--out", "a", "--json").json["best"]["objectives"][goal]
    rest = "[evaluator]\nagainst = ['a']"
    again = write_campaign("b.toml", fabric, [goal], problem, rest, rounds=1, improve=False)
    result = optnet("run", again, "--out", "b", "--json").json
    assert (result["winning_baseline"], result["best"]["objectives"][goal]) == ("a", best)
    assert result["beaten"]["objectives"][goal] == best and "Keep your" in result["headline"][0]


def test_a_problems_own_baseline_wins_where_the_search_falls_short(optnet):
    search = {"driver": "random", "evaluations": 1}
    goal, problem = ["internal-crossings"], 'kind = "ndt-ports"'
    campaign = write_campaign("c.toml", "ndt:4x4x4x4x4x4", goal, problem, SHORT, **search)
    result = optnet("run", campaign, "--out", "o", "--json").json
    assert result["best"]["objectives"] == result["baselines"]["dimension-split"]
    assert np.array_equal(
        load_design("o").routing.layout.cards, load_design("o/baselines/0").routing.layout.cards
    )
    assert "optnet's search" in optnet("resume", "o").out
