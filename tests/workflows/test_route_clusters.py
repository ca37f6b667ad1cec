"""`optnet route` on clusters, and anyone's tables in place of a routing."""

import json
import subprocess
import sys

import pytest

from optnet import load_design, load_fabric, route_with
from optnet.routing.repair.previous import NEW, PreviousRouting
from tests.support import IRR32, is_safe, shared
from tests.trees import write_tree

OVER_THE_LIMITS = "optnet.problems.lash_layers.layered.LayeredProblem.over_the_limits"
WORN = {"leaves": 6, "spines": 4, "hosts": 4, "missing": [(0, 0), (3, 2)]}


def route(optnet, fabric, out, *flags):
    return optnet("route", fabric, "--out", out, "--time", 20, "--json", *flags).json


def test_a_perfect_tree_ends_at_once_and_says_in_what_it_is_optimal(optnet):
    text = optnet("route", "fattree:k=4,n=3", "--out", "o").out
    assert "after 1 evaluation and" in text and "proven optimal in all-to-all" in text


def test_anyones_tables_serve_as_a_baseline_a_start_and_a_routing(optnet):
    write_tree("f.topo", **WORN)
    optnet("export", "f.topo", "--routing", "minhop", "--out", "old")
    before = optnet("verify", "f.topo", "--lfts", "old/lfts.dump", "--json").json
    result = route(optnet, "f.topo", "o", "--baseline", "old/lfts.dump")
    shown = result["baselines"]["old/lfts.dump"]
    assert [shown[key] for key in ("shift", "bandwidth", "max-load")] == [
        before[key] for key in ("shift", "bandwidth", "max_load")
    ]
    assert result["shift"] < before["shift"] and result["lanes"] == 1
    assert route(optnet, "f.topo", "p", "--from", "old/lfts.dump")["shift"] < before["shift"]
    routings = "--routing", "old/lfts.dump", "--routing", "minhop"
    points = optnet("simulate", "f.topo", *routings, "--traffic", "shift", "--json").json["points"]
    assert points[0]["completion_time"] == points[1]["completion_time"]


def test_tables_with_a_loop_are_compared_as_they_are_and_can_be_repaired(optnet):
    optnet("export", IRR32, "--routing", "lash", "--out", "old")
    result = route(optnet, IRR32, "o", "--baseline", "old/lfts.dump")
    shown = result["baselines"]["old/lfts.dump"]
    assert shown["lanes"] == 1 and shown["shift"] == result["baselines"]["lash"]["shift"]
    assert route(optnet, IRR32, "p", "--from", "old/lfts.dump")["exported"]
    assert is_safe(load_design("p"))


@pytest.mark.parametrize("fabric", ["clusters/mixed_speeds.topo", "real/topograph_example.topo"])
@pytest.mark.slow
def test_an_independent_judge_finds_the_same_figures(optnet, fabric):
    dump, tools = shared(f"fabrics/{fabric}"), shared("tools")
    result = route(optnet, dump, "o", "--time", 2)
    judged, safety = (
        json.loads(subprocess.check_output([sys.executable, tools / tool, dump, files]))
        for tool, files in (("congestion.py", "o/lfts.dump"), ("judge.py", "o"))
    )
    for figure in ("shift", "window", "at_once", "bandwidth", "max_load"):
        assert result[figure] == pytest.approx(judged[figure], abs=2e-3)
    assert safety["lanes"] == 1


def test_spare_lanes_are_used_kept_by_a_repair_and_not_needed_for_safety(optnet):
    write_tree("f.topo", **WORN)
    write_tree("g.topo", **WORN | {"missing": [(0, 0), (3, 2), (5, 1)]})
    result = route(optnet, "f.topo", "o", "--lanes", 3)
    assert result["lanes"] == 3 and result["verdict"]["answer"] == "safe"
    assert optnet("verify", "f.topo", "--lfts", "o/lfts.dump").status == 0
    repaired = route(optnet, "g.topo", "p", "--from", "o")
    assert (repaired["lanes"], repaired["changes"]["levels"]) == (3, 0)
    assert 0 < repaired["changes"]["entries"] < 0.15 * repaired["changes"]["of_entries"]


@pytest.mark.parametrize("goal", ["collectives", "max-load"])
@pytest.mark.parametrize("whole", ["fattree:k=4,n=3", "fattree:k=6,n=2", "torus:5x4"])
def test_a_cable_that_returns_is_used_again(optnet, whole, goal):
    route(optnet, f"{whole},failed=1", "worn", "--goal", goal, "--time", 2)
    result = route(optnet, whole, "o", "--from", "worn", "--time", 3)
    design = load_design("o")
    returned = PreviousRouting(load_design("worn").tables, load_fabric(whole)).old_channel == NEW
    assert returned.sum() == 2 and design.channel_loads[returned].all() and is_safe(design)
    assert result["lanes"] <= result["changes"]["lanes_before"]
    assert result["ranked_by"][0] == ("all-to-all" if goal == "collectives" else "lanes")


def test_a_baseline_is_exported_when_the_search_has_nothing(optnet, monkeypatch):
    monkeypatch.setattr(OVER_THE_LIMITS, lambda *_: 1)
    result = route(optnet, "torus:5x5", "o", "--minimal", "--time", 1)
    lash = route_with(load_fabric("torus:5x5"), "lash")
    assert result["exported"] and (result["lanes"], result["stretch"]) == (lash.lanes, 1)
    assert (load_design("o").routing.ports == lash.routing.ports).all()


def test_no_baseline_stands_in_for_a_repair_that_fails(optnet, monkeypatch):
    route(optnet, "torus:5x5", "old", "--minimal", "--time", 1)
    monkeypatch.setattr(OVER_THE_LIMITS, lambda *_: 1)
    result = route(optnet, "torus:5x5,failed=1", "o", "--from", "old", "--lanes", 2, "--time", 1)
    assert not result["exported"] and result["changes"] is None


def test_too_little_time_for_minimal_routes_gives_one_lane(optnet, monkeypatch):
    monkeypatch.setattr("optnet.workflows.route.for_load.FIRST_FIT_SECONDS", 1)
    said = optnet("route", IRR32, "--out", "o", "--minimal", "--time", 2).err
    assert load_design("o").lanes == 1 and "too short for minimal routes" in said


def test_flags_that_do_not_go_together(optnet):
    command = "route", "fattree:k=2,n=2", "--out", "o", "--goal"
    assert optnet(*command, "colectives").refused("Did you mean 'collectives'")
    assert optnet(*command, "max-load", "--allocations", "jobs").refused("--allocations")
    assert optnet(*command, "collectives", "--baseline", "a/b").refused("--baseline", "a/b")
