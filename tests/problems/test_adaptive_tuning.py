import pytest

from optnet import load_design, run_campaign


def campaign(driver, **problem):
    return {
        "problem": {"kind": "adaptive-tuning", "fabric": "dragonfly:a=4,h=2,p=2", **problem},
        "search": {"driver": driver, "evaluations": 8, "population": 4},
        "objective": [{"name": "total-throughput", "traffic": ["uniform", "adv+2"]}],
        "simulation": {"warmup": 300, "cycles": 400, "switch": "fogsim"},
        "evaluator": {"fresh_seeds": 2},
    }


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
def test_tuning_beats_a_start_that_never_misroutes(tmp_path, driver):
    start = "ofar:threshold=fixed,minimum=100"
    result = run_campaign(
        campaign(driver, routing=start, tune=["minimum", "trigger"]), tmp_path, jobs=1
    )
    tuned, given = (
        one.objectives["mean total-throughput"]
        for one in (result.best, result.baselines["defaults"])
    )
    assert (
        tuned > 1.05 * given
        and load_design(tmp_path).routing.values == result.design.routing.values
    )
    assert (
        result.design.routing.values["threshold"] == "fixed"
        and "--routing ofar:" in result.outputs[0]
    )


def test_a_parameter_without_effect_is_not_tried():
    tables = campaign("exhaustive", tune=["congestion", "bubble"])
    assert run_campaign(tables, jobs=1).evaluations == 4  # none, escape, and base with two bubbles
