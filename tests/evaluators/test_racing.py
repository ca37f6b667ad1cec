"""Racing: who gets which runs, what they cost, and that nothing depends on workers or stops."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import resume_campaign, run_campaign
from optnet.evaluators.builtin import LATENCY
from optnet.evaluators.goal import Goal
from optnet.evaluators.racing import Race, Rules, Standings, stages_for
from optnet.evaluators.scoring import Score
from tests.support import journal

WEIGHTS = np.random.default_rng(1).normal(size=16)
GOAL = Goal("latency", LATENCY)
SIMULATED = {
    "problem": {"kind": "dragonfly-lanes", "fabric": "dragonfly:a=3,h=1,p=2", "lanes": 3},
    "search": {"driver": "genetic", "evaluations": 40, "population": 8},
    "objective": [{"name": "latency"}],
    "simulation": {"warmup": 2000, "cycles": 10_000, "load": 0.3},
    "evaluator": {"baselines": False, "fresh_seeds": 2},
}


def truth(design):
    return float(design.routing.layout.cards[0] @ WEIGHTS)


def noisy(design, seed):
    return (
        truth(design)
        + 1.5 * np.random.default_rng([seed, *design.routing.layout.cards[0]]).normal()
    )


def toy(objective, seed=1, race=True, **search):
    return {
        "seed": seed,
        "problem": {"kind": "ndt-ports", "fabric": "ndt:" + "x".join("4" * 8)},
        "search": {"driver": "random", "evaluations": 96} | search,
        "objective": [{"name": objective}],
        "evaluator": {"baselines": False, "fresh_seeds": 2, "race": race},
    }


@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_more_seeds_tell_merit_from_luck():
    raced, once = (
        np.mean([truth(run_campaign(toy(noisy, seed, race), jobs=1).design) for seed in range(6)])
        for race in (True, False)
    )
    assert raced < once - 0.3


@pytest.mark.usefixtures("unguarded")
def test_all_meet_the_same_seeds_and_few_the_long_runs():
    calls = []

    def recording(design, seed, fidelity, settings):
        calls.append((seed, fidelity, settings.warmup + settings.cycles))
        return truth(design)

    result = run_campaign(toy(recording), jobs=1)
    counts = Counter(calls)  # the closing measurements run in a worker
    assert counts[1, 1 / 6, 1500] == result.evaluations == 96
    assert {run[1:] for run in counts} == {(1 / 6, 1500), (1 / 3, 3000), (1, 9000)}
    assert len({run[0] for run in counts}) == 2 and counts[1, 1, 9000] <= 6
    assert truth(result.design) == truth(run_campaign(toy(truth), jobs=1).design)


def test_cycles_are_counted_and_can_be_the_budget(optnet):
    result = run_campaign(SIMULATED | {"search": {"simulated_cycles": 200_000}}, "a", jobs=1)
    lines, by_stages = journal("a"), {1: 2000, 2: 2000 + 2 * 4000, 3: 2000 + 2 * 4000 + 2 * 12_000}
    assert [line["cycles"] for line in lines] == [by_stages[len(one["stages"])] for one in lines]
    assert 200_000 <= result.simulated_cycles == sum(line["cycles"] for line in lines) < 240_000
    more = optnet("resume", "a", "--simulated-cycles", 300_000, "--json").json
    assert 300_000 <= more["simulated_cycles"] < 340_000
    with pytest.raises(ValueError, match="simulates nothing"):
        run_campaign(toy(truth, simulated_cycles=5))


@pytest.mark.parametrize("driver", ["genetic", "local"])
@pytest.mark.slow
def test_neither_jobs_nor_a_stop_within_a_race_change_anything(tmp_path, monkeypatch, driver):
    campaign = SIMULATED | {"search": SIMULATED["search"] | {"driver": driver}}
    whole = run_campaign(campaign, tmp_path / "a", jobs=1)
    monkeypatch.setattr("optnet.helpers.parallel.pool.WORTH_STARTING", 0)
    folder = tmp_path / "b"
    assert run_campaign(campaign, folder, jobs=3).best == whole.best
    assert journal(folder) == journal(tmp_path / "a")
    lines = Path(folder, "journal.jsonl").read_text().splitlines(keepends=True)
    for kept in (3, 21, 30):
        Path(folder, "journal.jsonl").write_text("".join(lines[:kept]))
        Path(folder, "result.json").unlink()
        assert resume_campaign(folder, jobs=1).best == whole.best
        assert journal(folder) == journal(tmp_path / "a")
    assert json.loads(Path(folder, "result.json").read_text())["simulated_cycles"]


@given(st.lists(st.integers(0, 50), min_size=1, max_size=20), st.integers(0, 40))
def test_idle_workers_take_later_runs_which_change_no_score(merits, slots):
    def value(run):
        return merits[run.entrant] + np.random.default_rng([run.entrant, run.seed_number]).normal()

    def race(workers):
        waves = []

        def measure(wanted, later):
            runs = [*wanted, *later[: max(0, workers - len(wanted))]] if wanted else []
            waves.extend([runs] if runs else [])
            return ((run, Score(values={"latency": value(run)}, cycles=7)) for run in runs)

        runs = (SimpleNamespace(entrant=n, seed_number=0) for n in range(len(merits)))
        firsts = [Score(values={"latency": value(run)}, cycles=7) for run in runs]
        standings = Standings(Rules(stages_for([GOAL], []), [GOAL], [], pareto=False))
        return Race(standings, firsts, measure).run(), waves

    (alone, waves), (spread, fewer_waves) = race(1), race(slots)
    assert alone == spread and len(fewer_waves) <= len(waves) == 2
    assert len(fewer_waves) == 1 or slots < 2 * len(waves[0])
    winner = min((one for one in alone if not one.estimated), key=lambda one: one.values["latency"])
    assert merits[alone.index(winner)] <= min(merits) + 5
