"""A proof is checked before it is claimed."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.proofs import check
from optnet import resume_campaign, run_campaign
from optnet.campaign.run_folder.record import RunRecord
from optnet.problems.ndt_ports.problem import NdtPorts
from optnet.problems.parameters.problem import Parameters
from tests.problems.parameters.test_parameters import campaign

TWIN_TORUS = {
    "problem": {"kind": "ndt-ports", "fabric": "ndt:4x4x4"},
    "search": {"driver": "random", "evaluations": 2},
}


@pytest.mark.slow
def test_seeded_models_agree_with_enumeration():
    outcomes = list(map(check, range(300)))
    assert [fault for one in outcomes for fault in one.faults] == []
    solved = [one.status for one in outcomes if one.driver == "cpsat"]
    assert solved.count("optimal") > 100 and solved.count("infeasible") > 10


@pytest.mark.parametrize("pareto", [False, True])
@pytest.mark.parametrize("driver", ["exhaustive", "bayesian", "cpsat"])
def test_a_failed_objective_might_have_won(driver, pareto, tmp_path):
    tables = campaign({"n": [0, 1, 2]}, "n + 1 / n", "-n", driver=driver, pareto=pareto)
    result = run_campaign(tables, tmp_path, jobs=1)
    assert (result.status, result.evaluations, result.failed) == ("feasible", 3, 1)
    assert any("1 could not be scored" in note for note in result.notes)
    assert resume_campaign(tmp_path, evaluations=200, jobs=1).status == "feasible"


def test_a_failed_objective_might_have_been_feasible():
    problem = {"fabric": "{net}"}
    tables = campaign({"net": ["mesh:2x2", "mesh:4x4"]}, problem=problem, driver="exhaustive")
    tables["objective"] = [{"formula": "1 / (net != 'mesh:2x2')"}]
    tables["constraint"] = [{"name": "diameter", "at_most": 2}]
    assert run_campaign(tables, jobs=1).status == "unknown"


def test_a_combination_that_is_no_design_does_not_block_a_proof():
    problem = {"fabric": "torus:4x4", "routing": "dor:lanes={n}"}
    result = run_campaign(campaign({"n": [1, 2, 4]}, "n", problem=problem), jobs=1)
    assert (result.status, result.failed, result.best.parameters) == ("optimal", 1, {"n": 2})


def test_an_interrupted_last_round_proves_nothing(tmp_path, monkeypatch):
    enter = RunRecord.enter

    def enter_until_interrupted(record, *arguments):
        if record.outcomes.total() == 2:
            raise KeyboardInterrupt
        enter(record, *arguments)

    tables = campaign({"n": {"from": 0, "to": 9}}, "-n", driver="exhaustive")
    with monkeypatch.context() as patch:
        patch.setattr(RunRecord, "enter", enter_until_interrupted)
        result = run_campaign(tables, tmp_path, jobs=1)
    assert (result.interrupted, result.status) == (True, "feasible")
    result = resume_campaign(tmp_path, jobs=1)
    assert (result.status, result.best.parameters) == ("optimal", {"n": 9})


def test_a_false_bound_of_the_solver_is_withdrawn_and_the_search_goes_on(monkeypatch):
    model = Parameters.model

    def faulty(problem, rng):
        found = model(problem, rng)
        found.cp_model.add_bool_or(found.decisions[:1])  # It loses the lower half of the range.
        return found

    monkeypatch.setattr(Parameters, "model", faulty)
    tables = campaign({"n": {"from": 0, "to": 15}}, "n", problem={"start": {"n": 3}})
    result = run_campaign(tables | {"search": {"driver": "cpsat", "evaluations": 4}}, jobs=1)
    assert (result.status, result.bounds) == ("feasible", {})
    assert any("withdrawn" in note for note in result.notes)
    result = run_campaign(tables | {"search": {"driver": "cpsat"}}, jobs=1)
    assert (result.status, result.best.parameters) == ("optimal", {"n": 0})


def test_a_false_proof_that_nothing_is_feasible_yields_to_the_baseline(monkeypatch):
    model = Parameters.model

    def faulty(problem, rng):
        found = model(problem, rng)
        found.cp_model.add_bool_or([])
        return replace(found, proves=None)

    monkeypatch.setattr(Parameters, "model", faulty)
    tables = campaign({"n": [1, 2, 3]}, "n", problem={"start": {"n": 3}}, driver="cpsat")
    result = run_campaign(tables, jobs=1)
    assert (result.status, result.best.parameters) == ("optimal", {"n": 1})


def test_a_false_bound_of_a_problem_is_withdrawn(monkeypatch):
    monkeypatch.setattr(NdtPorts, "bound_on", lambda problem, goal: 10**6)
    result = run_campaign(TWIN_TORUS, jobs=1)
    assert (result.status, result.bounds) == ("feasible", {})


def test_a_baseline_that_the_listing_missed_refutes_it(monkeypatch):
    every_genome = Parameters.every_genome
    monkeypatch.setattr(
        Parameters, "every_genome", lambda problem: (g for g in every_genome(problem) if g[0])
    )
    tables = campaign({"n": [1, 2, 3]}, "n", problem={"start": {"n": 1}})
    tables["search"] = {"driver": "exhaustive", "start": "random"}
    assert run_campaign(tables, jobs=1).status == "feasible"


def test_scores_that_a_resumed_run_cannot_repeat_prove_nothing(tmp_path):
    data = tmp_path / "weight.txt"
    data.write_text("1")
    Path(tmp_path, "mine.py").write_text(
        f"def cost(design):\n    return design.parameters['n'] * int(open({str(data)!r}).read())\n"
    )
    tables = campaign({"n": [1, 2, 3]}, driver="exhaustive")
    tables["objective"] = [{"name": f"{tmp_path}/mine.py:cost"}]
    assert run_campaign(tables, tmp_path / "run", jobs=1).status == "optimal"
    data.write_text("-1")
    assert resume_campaign(tmp_path / "run", evaluations=200, jobs=1).status == "feasible"


def test_a_limit_that_would_be_rounded_is_refused():
    problem = {"kind": "parameters", "parameters": {"x": [0, 1], "y": [0, 1]}}
    tables = {"problem": problem, "objective": [{"formula": "x + y"}]}
    with pytest.raises(ValueError, match="Write it into the formula"):
        run_campaign(tables | {"constraint": [{"formula": "10**17*x + y", "at_least": 10**17 + 1}]})
    exact = [{"formula": f"10**17*x + y >= {10**17 + 1}"}]
    assert run_campaign(tables | {"constraint": exact}, jobs=1).best.parameters == {"x": 1, "y": 1}
