"""No design that a race left out beats one that is handed out."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.fronts import check
from optnet import resume_campaign, run_campaign
from tests.support import journal

SIZES = 24
MERITS = np.random.default_rng(5).uniform(0, 6, SIZES) + np.arange(SIZES) / 2
ERRORS = np.random.default_rng(6).normal(0, 2, SIZES)

pytestmark = pytest.mark.usefixtures("unguarded")


def misjudged(design, seed, fidelity):
    """Each design has an error of its own in a short run."""
    size = design.parameters["size"]
    return MERITS[size] + (ERRORS[size] if fidelity < 1 else 0)


def slow_to_start(design, seed, fidelity):
    """Short runs are exact, but for a kind of design that they rank last."""
    size = design.parameters["size"]
    return 0 if size % 4 == 1 and fidelity < 1 else MERITS[size]


def unlucky(design, seed):
    """The best design has bad luck on the campaign's own seed."""
    size = design.parameters["size"]
    noise = np.random.default_rng(seed).normal()
    return noise + (0.5 if size == 3 else 0) - (1 if (size, seed) == (3, 1) else 0)


def tables(merit, seed=1, pareto=True):
    objectives = [{"name": merit, "label": "merit", "direction": "max"}]
    return {
        "seed": seed,
        "problem": {"kind": "parameters", "parameters": {"size": {"from": 0, "to": SIZES - 1}}},
        "search": {"driver": "exhaustive", "pareto": pareto, "batch": 8},
        "objective": [*objectives, {"formula": "size"}] if pareto else objectives,
    }


def sizes_on(front):
    return sorted(member.parameters["size"] for member in front.members)


@pytest.mark.parametrize("merit", [misjudged, slow_to_start])
def test_the_front_is_that_of_the_full_runs(merit):
    true_front = [size for size in range(SIZES) if MERITS[size] > MERITS[:size].max(initial=0)]
    assert sizes_on(run_campaign(tables(merit), jobs=1).front) == true_front


def test_the_winner_may_have_left_its_race_early():
    def underrated(design, seed, fidelity):
        """Short runs rank the best design below two others, which take the places in the race."""
        size = design.parameters["size"]
        short, full = {21: (30, 30), 22: (29.9, 29), 23: (29.8, 33)}.get(size, (size, size))
        return short + ERRORS[size] / 100 if fidelity < 1 else full

    campaign = tables(underrated, pareto=False)
    campaign["search"]["batch"] = SIZES
    result = run_campaign(campaign, jobs=1)
    assert (result.best.parameters, result.best.objectives) == ({"size": 23}, {"merit": 33})
    assert any("left their race early" in note for note in result.notes)


def test_a_design_that_was_unlucky_in_the_search_takes_its_place_on_fresh_seeds():
    campaign = tables(unlucky) | {"evaluator": {"race": False}}
    campaign["problem"]["parameters"] = {"size": [3, 4, 5]}
    campaign["objective"][1] = {"formula": "size // 5"}
    assert sizes_on(run_campaign(campaign, jobs=1).front) == [3]


def test_neither_a_stop_nor_a_larger_budget_changes_the_front(tmp_path):
    campaign = tables(misjudged)
    whole = run_campaign(campaign, tmp_path / "whole", jobs=1)
    folder, given = tmp_path / "parts", [misjudged]
    campaign["search"] |= {"evaluations": 16}
    run_campaign(campaign, folder, jobs=1)
    assert resume_campaign(folder, evaluations=100, given=given, jobs=1).front == whole.front
    lines = Path(folder, "journal.jsonl").read_text().splitlines(keepends=True)
    for kept in (SIZES, 11):
        Path(folder, "journal.jsonl").write_text("".join(lines[:kept]))
        Path(folder, "result.json").unlink()
        assert resume_campaign(folder, given=given, jobs=1).front == whole.front
        assert journal(folder) == journal(tmp_path / "whole")


@pytest.mark.slow
def test_no_evaluated_dragonfly_beats_a_member_of_its_front():
    row = check(1)
    assert row.pairs > row.members and row.faults == []
