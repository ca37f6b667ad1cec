import shutil
from pathlib import Path

import pytest

from optnet import InputError, load_design, route_with, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.campaign.run_folder.campaign import load_campaign
from optnet.evaluators.evaluator import genome_key
from tests.support import ROOT, journal


def campaign(driver, **problem):
    return {
        "problem": {"kind": "adaptive-tuning", "fabric": "dragonfly:a=4,h=2,p=2", **problem},
        "search": {"driver": driver, "evaluations": 8, "population": 4},
        "objective": [{"name": "total-throughput", "traffic": ["uniform", "adv+2"]}],
        "simulation": {"warmup": 300, "cycles": 400, "switch": "fogsim"},
        "evaluator": {"fresh_seeds": 2},
    }


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat", "bayesian"])
def test_tuning_beats_a_start_that_never_misroutes(tmp_path, driver):
    start = "ofar:threshold=fixed,minimum=100"
    result = run_campaign(
        campaign(driver, routing=start, tune=["minimum", "trigger"]), tmp_path, jobs=1
    )
    tuned, given = (
        one.objectives["mean total-throughput"] for one in (result.best, result.baselines[start])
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


def test_the_result_names_its_parameters_and_a_routing_that_has_them():
    result = run_campaign(campaign("random", routing="ofar:local=50", tune=["global"]), jobs=1)
    spec = result.outputs[0].removeprefix("Use it as: --routing ")
    values = route_with(result.design.fabric, spec).routing.values
    assert result.best.parameters == {"global": values["global"]} and values["local"] == 50
    assert result.baselines.keys() == {"ofar:local=50", "ugal"}


@pytest.mark.parametrize(
    ("start", "names"),
    [
        ("ugal:offset=3", ["ugal:offset=3", "ugal"]),
        ("ugal", ["ugal"]),
        ("pb", ["defaults", "ugal"]),
    ],
)
def test_the_start_and_plain_ugal_are_the_baselines(start, names):
    problem = make_plan(source_of(campaign("random", routing=start))).problem
    built = {name: build().routing.values for name, build in problem.baselines().items()}
    assert list(built) == names
    assert built[names[0]] == route_with(problem.fabric, start).routing.values
    assert built["ugal"] == route_with(problem.fabric, "ugal").routing.values


def test_a_routing_without_parameters_is_refused():
    with pytest.raises(InputError, match=r"problem\.routing: 'adaptive' has no parameters to tune"):
        run_campaign(campaign("local", routing="adaptive"), jobs=1)


@pytest.mark.parametrize("stored", ["format-1/adaptive-tuning", "format-4/tuning"])
def test_an_old_runs_genomes_keep_their_keys_and_it_is_extended_and_reported(optnet, stored):
    shutil.copytree(ROOT / "tests/data" / stored, ".", dirs_exist_ok=True)
    plan = make_plan(load_campaign(Path("run")).source(Path("run"), {}))
    before = journal("run")
    for line in before:
        assert genome_key(plan.problem.validated_genome(line["genome"])) == line["key"]
    assert optnet("resume", "run", "--evaluations", len(before) + 2, "--json").json["best"]
    page = Path(optnet("report", "run", "--json").json["path"]).read_text()
    assert "Objectives by parameter" in page and "Not drawn" not in page
