"""A user's problem or driver that goes wrong fails one evaluation, as an objective does."""

import subprocess
import sys
from pathlib import Path

import pytest

from optnet import Driver, InputError, Proposal, run_campaign
from tests.support import is_running, journal, wait_until, write_campaign

PROBLEM = """
import ctypes, os, time
import numpy as np
import optnet

def trip(method, number):
    if method in {methods}:
        if number == 0:
            raise KeyError("planted")
        if number == 1:
            time.sleep(60)
        if number == 2 and method in ("decode", "improve", "baseline"):
            ctypes.string_at(0)
    return method in {methods} and number == 3

class Mine(optnet.Problem):
    can_improve = True

    def starts(self):
        return [np.array([number]) for number in range(6)]

    def sample(self, rng):
        return rng.integers(8, size=1)

    def mutate(self, genome, rng):
        return "text" if trip("mutate", rng.integers(6)) else genome + rng.integers(1, 99)

    def cross(self, mother, father, rng):
        return mother

    def improve(self, genome, rng, step):
        return None if trip("improve", genome[0]) else genome

    def decode(self, genome):
        return None if trip("decode", genome[0]) else optnet.route_with(self.fabric, "lash")

    def baselines(self):
        return {{str(n): lambda n=n: trip("baseline", n) or self.decode([9]) for n in range(5)}}

class Counter(optnet.Driver):
    def propose(self, step, limit, rng):
        return [optnet.Proposal(np.array([number]), True) for number in range(6) if not step.round]
"""
REASONS = ["KeyError: 'planted'", "no result within 0.3 s", "SIGSEGV"]


def run(optnet, methods, **search):
    Path("mine.py").write_text(PROBLEM.format(methods=methods))
    problem, rest = 'kind = "mine.py:Mine"', "[evaluator]\ntimeout = 0.3"
    campaign = write_campaign("c.toml", "torus:4", ["max-load"], problem, rest, **search)
    outcome = optnet("run", campaign, "--out", "o", "--json")
    assert outcome.status == 0
    return outcome.json


@pytest.mark.parametrize(("method", "wrong"), [("decode", "not a Design"), ("improve", "genome")])
@pytest.mark.slow
def test_raising_hanging_and_crashing_fail_one_evaluation(optnet, method, wrong):
    result = run(optnet, [method], driver="mine.py:Counter")
    lines = journal("o")
    assert [line["outcome"] for line in lines] == ["failed"] * 4 + ["ok"] * 2
    assert all(why in line["reason"] for why, line in zip([*REASONS, wrong], lines, strict=False))
    assert 'mine.py", line 9' in result["first_traceback"] and method in result["first_failure"]


@pytest.mark.slow
def test_a_baseline_that_goes_wrong_is_left_out(optnet):
    result = run(optnet, ["baseline"], evaluations=1)
    reasons = result["unusable_baselines"].values()
    assert all(why in said for why, said in zip([*REASONS, "not a Design"], reasons, strict=True))
    assert list(result["baselines"]) == ["4"]


@pytest.mark.slow
def test_a_mutation_that_goes_wrong_fails_one_evaluation_also_after_a_resume(optnet):
    result = run(optnet, ["mutate"], evaluations=24, improve=False)
    before = journal("o")
    reasons = " ".join(line["reason"] for line in before)
    assert all(why in reasons for why in [*REASONS[:2], "a genome"])
    assert result["evaluations"] == 24 > result["failed"] + 10
    for name in ("checkpoint.npz", "result.json"):
        Path("o", name).unlink()
    assert optnet("resume", "o", "--json").json["failed"] == result["failed"]
    assert journal("o") == before


def test_a_problem_that_cannot_be_set_up_gets_one_message(optnet):
    broken = "\n    def __init__(self, *_):\n        1 / 0\n"
    Path("mine.py").write_text(PROBLEM.format(methods=[]).replace("= True\n", "= True" + broken))
    campaign = write_campaign("c.toml", "torus:4", problem='kind = "mine.py:Mine"')
    assert optnet("run", campaign).refused("ZeroDivisionError", "mine.py, line 19")


class Vandal(Driver):
    """It damages genomes in every way, and sends them through each method that takes one."""

    def propose(self, step, limit, rng):
        good = self.space.sample(rng)
        noise = rng.integers(rng.choice([3, 40, 256]), size=len(good))
        bad = [good[1:], good + 0.5, good.astype(int) - 300, noise, good, good][step.round % 6]
        if step.round % 12 >= 6:
            bad = self.space.cross(good, self.space.mutate(bad, rng), rng)
        return [Proposal(bad, improve=self.space.can_improve)]

    def learn(self, step, scored, rng):
        if step.round == 4:
            raise RuntimeError("planted")


@pytest.mark.parametrize(
    "problem",
    [
        {"kind": "lash-layers", "fabric": "torus:5x3", "effort": 0.001},
        {"kind": "dragonfly-lanes", "fabric": "dragonfly:a=3,h=1"},
        {"kind": "ndt-ports", "fabric": "ndt:3x3x3"},
        {"kind": "froots-layers", "fabric": "torus:4x3"},
        {"kind": "adaptive-tuning", "fabric": "dragonfly:a=3,h=1"},
    ],
    ids=lambda problem: problem["kind"],
)
def test_a_drivers_genomes_are_checked_before_compiled_code_sees_them(tmp_path, problem):
    search = {"driver": Vandal, "rounds": 24}
    tables = {
        "problem": problem,
        "search": search,
        "objective": [{"name": "lanes", "direction": "max"}],
    }
    result = run_campaign(tables, tmp_path, jobs=1)
    reasons = [line["reason"] for line in journal(tmp_path) if line["outcome"] == "failed"]
    assert sum("genome" in reason for reason in reasons) >= 12 and result.design.fault() is None
    assert "learn: RuntimeError: planted" in reasons


def test_a_driver_that_always_raises_ends_the_run():
    class Broken(Driver):
        def propose(self, step, limit, rng):
            return [Proposal(self.space.sample(rng))] if step.round == 0 else 1 / 0

    problem = {"kind": "ndt-ports", "fabric": "ndt:3x4x5"}
    result = run_campaign({"problem": problem, "search": {"driver": Broken, "seconds": 100}})
    assert (result.failed, result.status) == (20, "feasible")


@pytest.mark.parametrize(
    ("problem", "driver", "words"),
    [
        ({"lanes": 2, "detours": True}, "cpsat", "CP-SAT model.*genetic, local, random"),
        ({"kind": "froots-layers"}, "exhaustive", "list of all.*genetic, local, cpsat, random"),
    ],
)
def test_a_driver_is_refused_an_ability_before_any_file_is_written(
    tmp_path, problem, driver, words
):
    problem = {"kind": "lash-layers", "fabric": "torus:4"} | problem
    with pytest.raises(InputError, match=words):
        run_campaign({"problem": problem, "search": {"driver": driver}}, tmp_path / "o")
    assert not (tmp_path / "o").exists()


OWN_POOLS = """
import multiprocessing, os, pathlib, time
from concurrent.futures import ProcessPoolExecutor
import joblib

def square(load):
    return float(load) ** 2

def cost(design):
    with multiprocessing.Pool(2) as pool:
        return sum(pool.map(square, design.channel_loads))

def spawned(design):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return sum(pool.map(square, design.channel_loads))

def by_joblib(design):
    return sum(joblib.Parallel(2)(map(joblib.delayed(square), design.channel_loads)))

def orphans(design):
    if not os.fork():
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    time.sleep(0.2)
    os._exit(1)
"""


@pytest.mark.slow
def test_an_objective_may_start_processes(optnet):
    Path("mine.py").write_text(OWN_POOLS)
    names = [f"mine.py:{name}" for name in ("cost", "spawned", "by_joblib")]
    campaign = write_campaign("c.toml", "torus:5", names, evaluations=1)
    values = optnet("run", campaign, "--json").json["best"]["objectives"]
    assert [values[name] for name in names] == [10 * 3**2] * 3


@pytest.mark.slow
def test_so_may_one_in_the_users_script(tmp_path):
    tables = (
        '{"problem": {"kind": "lash-layers", "fabric": "torus:5"}, "objective": [{"name": cost}]'
    )
    script = f'import optnet\nresult = optnet.run_campaign({tables}, "search": {{"rounds": 1}}}})'
    (tmp_path / "s.py").write_text(f"{OWN_POOLS}\n{script}\nprint(result.best.objectives['cost'])")
    assert subprocess.check_output([sys.executable, tmp_path / "s.py"], timeout=150) == b"90\n"


@pytest.mark.slow
def test_the_children_of_a_dead_worker_neither_hide_its_death_nor_outlive_it(optnet):
    Path("mine.py").write_text(OWN_POOLS)
    campaign = write_campaign("c.toml", "torus:5", ["mine.py:orphans"], evaluations=1)
    assert "ended its worker" in optnet("run", campaign, "--json").json["first_failure"]
    children = [int(path.stem) for path in Path().glob("*.pid")]
    assert len(children) == 2
    wait_until(lambda: not any(map(is_running, children)), 5)
