"""A figure of a collective is for all of its phases, or says that it is not."""

import pytest

from optnet import SimulationSettings, load_design, load_fabric, route_with, run_campaign, simulate
from optnet.traffic import loading
from optnet.workflows.route import simulated
from optnet.workflows.route.request import RouteRequest
from optnet.workflows.what_if import losses

WORN = "leafspine:leaves=8,spines=5,hosts=5,failed=3"


def time_of(design, traffic, seeds=1):
    return simulate(design, (), SimulationSettings(traffic=traffic), seeds=seeds)[0].completion_time


def test_route_shows_the_time_of_the_whole_all_to_all(optnet):
    routed = optnet("route", WORN, "--out", "o", "--time", 1, "--json")
    fabric, shown = load_fabric(WORN), {"optnet": routed.json["best"]["objectives"]}
    shown |= {name: routed.json["baselines"][name] for name in ("ftree", "adaptive")}
    for name, figures in shown.items():
        design = load_design("o") if name == "optnet" else route_with(fabric, name)
        for pattern, algorithm in (("shift", "pairwise"), ("at_once", "linear")):
            whole = time_of(design, f"shift:rails=no,algorithm={algorithm},flits=512", seeds=4)
            assert figures[f"{pattern} cycles"] == pytest.approx(whole, rel=0.03)
        each = [figures[f"{pattern} cycles"] for pattern in ("shift", "window", "at_once")]
        assert figures["all-to-all cycles"] == pytest.approx(sum(each) / 3, rel=0.02)
    assert "all 39 phases, with messages of 32 KiB" in routed.err


def test_a_short_time_shrinks_the_messages_and_the_patterns_but_never_the_phases():
    fabric = load_fabric("leafspine:leaves=18,spines=9,hosts=18")
    planned = [
        simulated.affordable_all_to_alls(RouteRequest("", seconds=seconds), fabric, jobs=2)
        for seconds in (150, 70, 40, 25, 5)
    ]
    found = [one and (len(one.patterns), one.message_flits) for one in planned]
    assert found == [(3, 512), (3, 256), (3, 144), (1, 256), None]
    assert "phases" not in str([one.figures() for one in planned if one])


def test_route_says_when_it_has_no_time_to_simulate(optnet, monkeypatch):
    monkeypatch.setattr(simulated, "ALWAYS_AFFORDABLE_FLITS", 0)
    monkeypatch.setattr(simulated, "MOST_SHARE", 0)
    routed = optnet("route", WORN, "--out", "o", "--time", 1, "--json")
    assert "all-to-all cycles" not in routed.json["best"]["objectives"]
    assert "No all-to-all was simulated" in routed.err


def test_a_simulation_runs_more_phases_than_are_counted(monkeypatch):
    design = route_with(load_fabric("switch:12"), "minhop")
    whole = time_of(design, "shift:flits=64")
    monkeypatch.setattr(loading, "affordable_phases", lambda ranks: 3)
    assert time_of(design, "shift:flits=64") == whole > 11 * 64
    assert time_of(design, "shift:flits=64,phases=3") < whole / 3


def test_a_shift_that_is_too_long_is_refused_and_not_cut_short(optnet):
    large = "leafspine:leaves=150,spines=2,hosts=30"
    outcome = optnet("simulate", large, "--routing", "minhop", "--traffic", "shift:flits=1")
    assert outcome.refused("4,499 phases", "give phases=")


def test_what_if_says_that_it_counts_a_sample(optnet, monkeypatch):
    small = "fattree:k=3,n=2"
    assert "even spread" not in optnet("what-if", small).err
    monkeypatch.setattr(losses, "SAMPLED_FLOWS", 27)
    assert "3 of the all-to-all's 8 phases" in optnet("what-if", small).err


def test_a_campaign_says_that_it_counts_a_sample(monkeypatch):
    monkeypatch.setattr("optnet.traffic.phases.MOST_PHASES", 3)
    problem = {"kind": "parameters", "fabric": "fattree:k=3,n=2", "parameters": {"n": [1]}}
    result = run_campaign({"problem": problem, "objective": [{"name": "slowdown"}]}, jobs=1)
    assert any("3 of the all-to-all's 8 phases" in note for note in result.notes)


def test_messages_are_large_enough_for_the_paths_of_a_baseline(optnet):
    """The search has no limit of time, since one that is cut short may end with a single path."""
    problem = {"kind": "lash-layers", "fabric": WORN, "paths": 4}
    campaign = {
        "problem": problem,
        "search": {"evaluations": 2},
        "objective": [{"name": "slowdown"}],
    }
    assert run_campaign(campaign, out="striped", jobs=1).design.routing.paths == 4
    told = optnet("route", WORN, "--out", "o", "--time", 1, "--baseline", "striped").err
    assert "messages of 64 KiB" in told
