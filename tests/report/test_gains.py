"""The summary leads with the first objective against a fair rival, and hides no loss."""

from pathlib import Path
from types import SimpleNamespace

import tomli_w

from optnet.helpers.comparison import compare
from optnet.report.gains import opening_sentence

STRONGEST = "(the strongest baseline that keeps the same rules)"
TIME = "all-to-all cycles"


def summary_for(ours, baselines, ranked, **fields):
    """Sum up made-up figures, of which less is better."""
    goals = {
        label: SimpleNamespace(
            objective="completion-time" if label == TIME else label,
            direction="min",
            traffic=["shift"],
        )
        for label in ours
    }
    comparisons = {
        name: {
            label: compare(ours[label], value, higher_is_better=False)
            for label, value in zip(ours, values, strict=False)
        }
        for name, values in baselines.items()
    }
    usual = {"in_use": [], "outside_the_limits": [], "given_loops": {}, "front": None}
    usual |= {"is_in_use": False, "winning_baseline": None, "comparisons": comparisons}
    return opening_sentence(
        SimpleNamespace(**usual | fields), SimpleNamespace(goals=goals, ranked=ranked)
    )


def summary_of_run(optnet, name, campaign):
    Path("c.toml").write_text(tomli_w.dumps(campaign))
    return optnet("run", "c.toml", "--out", name, "--json").json


def test_a_level_objective_is_followed_by_the_next():
    baselines = {"lash": [3, 28], "updown": [1, 58], "worse": [1, 70]}
    assert summary_for({"lanes": 1, "max-load": 24}, baselines, ["lanes", "max-load"]) == (
        f"Against updown {STRONGEST}, the result is level in lanes (1), and 59% better in "
        "max-load (24 against 58)."
    )


def test_the_goal_comes_first_and_then_the_time_and_each_loss():
    ours = {"job shift": 8, "shift": 11, TIME: 108}
    baselines = {"old": [10, 10, 100], "ftree": [9, 12, 90], "other": [1, 1, 1]}
    fields = {"in_use": ["old"], "outside_the_limits": ["other"]}
    assert summary_for(ours, baselines, ["job shift", "shift"], **fields) == (
        "Against old (in use), the result is 20% better in job shift (8 against 10). A simulated "
        "all-to-all takes 8% more time than with old, and 20% more than with ftree. Against old, "
        "it is 10% worse in shift (11 against 10)."
    )


def test_a_gain_on_tables_in_use_does_not_hide_a_baseline_that_is_better_still():
    said = summary_for({"load": 8}, {"old": [10], "ftree": [4]}, ["load"], in_use=["old"])
    assert said.endswith(f"Against ftree {STRONGEST}, it is 100% worse in load (8 against 4).")


def test_a_baseline_that_wins_is_compared_only_with_what_is_in_use():
    arguments = {"load": 4}, {"old": [10], "ftree": [4]}, ["load"]
    assert summary_for(*arguments, winning_baseline="ftree") == ""
    assert summary_for(*arguments, winning_baseline="ftree", in_use=["old"]) == (
        "Against old (in use), the result is 60% better in load (4 against 10)."
    )


def test_a_baseline_with_other_rules_is_no_rival():
    said = summary_for({"lanes": 3}, {"updown": [1]}, ["lanes"], outside_the_limits=["updown"])
    assert said == "No baseline keeps the same rules as the result."


def test_figures_and_idle_constraints_leave_the_first_sentence_alone(optnet):
    fabric = "irregular:switches=12,links=20,hosts=2"
    plain = {
        "problem": {"kind": "lash-layers", "fabric": fabric, "effort": 0.1},
        "search": {"evaluations": 2},
        "objective": [{"name": "max-load"}],
    }
    more = {
        "constraint": [{"name": "slowdown", "at_most": 1000}],
        "figure": [{"name": "completion-time", "traffic": "all-to-all"}],
    }
    results = [summary_of_run(optnet, "a", plain), summary_of_run(optnet, "b", plain | more)]
    first, second = (one["summary"].partition(").")[0] for one in results)
    ours, theirs = results[0]["best"]["objectives"], results[0]["baselines"]["dfsssp"]
    assert first == second
    assert first.endswith(f"better in max-load ({ours['max-load']} against {theirs['max-load']}")
    assert "A simulated all-to-all takes" in results[1]["summary"]


def test_tables_that_can_deadlock_are_called_that_and_detours_are_no_rival(optnet):
    minimal = optnet("route", "torus:5x5", "--minimal", "--time", 1, "--out", "a", "--json").json
    assert "updown" in minimal["outside_the_limits"] and "updown" not in minimal["summary"]
    flags = "--baseline", "a/lfts.dump", "--time", 1, "--out", "b", "--json"
    result = optnet("route", "torus:5x5", *flags).json
    assert result["in_use"] == ["a/lfts.dump"] and "a/lfts.dump" in result["outside_the_limits"]
    assert result["summary"].startswith("Against a/lfts.dump (in use, but it can deadlock)")
    assert f"Against updown {STRONGEST}" in result["summary"]


def test_a_repair_is_held_against_the_tables_that_it_mends(optnet):
    fabric = "leafspine:leaves=4,spines=3,hosts=4"
    optnet("route", fabric, "--time", 1, "--out", "a")
    flags = "--from", "a", "--time", 1, "--out", "b", "--json"
    result = optnet("route", f"{fabric},failed=1", *flags).json
    assert result["in_use"] == ["previous, mended"]
    lead = result["summary"].partition(").")[0]
    assert lead.startswith("Against previous, mended (in use), the result is")
    assert f" in {result['ranked_by'][0]} (" in lead
