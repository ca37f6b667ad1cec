"""Programs as objectives and figures."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from distributed import LocalCluster

from optnet import SimulationSettings, load_fabric, route_with, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import read_campaign
from optnet.campaign.run import resources_for, run_plan
from optnet.designs.for_programs import write_design_files
from tests.support import ROOT, is_running, journal, wait_until

CAMPAIGN = """
[problem]
kind = "parameters"
fabric = "torus:3x{n}"
[problem.parameters]
n = { from = 3, to = 14 }
[search]
driver = "%s"
"""
PLAIN = 'command = ["./model", "{n}"]'


def write(script, *tables, driver="exhaustive"):
    Path("model").write_text(f"#!/bin/sh\n{script}\n")
    Path("model").chmod(0o755)
    Path("c.toml").write_text("\n".join([CAMPAIGN % driver, *tables]))
    return "c.toml"


def objective(name, command=PLAIN, heading="objective"):
    return f"[[{heading}]]\nname = '{name}'\n{command}"


def test_objectives_share_one_run_and_no_shell_reads_the_words(optnet):
    command = 'command = ["./model", "{n}", "$(touch made); *"]'
    script = 'echo "$2" >> calls; echo working; echo "{\\"area\\": $1, \\"lanes\\": $((20 - $1))}"'
    limit = objective("area", command + "\nat_most = 9", "constraint")
    found = optnet("run", write(script, objective("lanes", command), limit), "--json").json
    assert found["best"]["objectives"] == {"lanes": 11, "area": 9}
    assert Path("calls").read_text() == "$(touch made); *\n" * 12 and not Path("made").exists()


def test_a_function_s_dictionary_is_shared_too():
    def model(design, scale):
        return {"size": design.parameters["n"] * scale, "process": float(os.urandom(1)[0])}

    asked = [("size", "a"), ("process", "b"), ("process", "c")]
    rows = [{"name": model, "field": f, "label": n, "params": {"scale": "{n}"}} for f, n in asked]
    problem = {"kind": "parameters", "parameters": {"n": range(3, 9)}}
    history = run_campaign({"problem": problem, "objective": rows}, jobs=1).history
    assert all(row["a"] == row["n"] ** 2 and row["b"] == row["c"] for row in history)


def test_each_fault_fails_one_evaluation_and_keeps_its_errors(optnet):
    script = """echo "said $1" >&2
case $1 in
  3) exit 4;; 4) kill -SEGV $$;; 5) echo 1 2;; 6) echo NaN;; 7) ;; 8) echo '{"other": 1}';;
  9) sleep 60 & echo $! > child; wait;; 10) printf '\\377\\376';; *) echo "$1";;
esac"""
    campaign = write(script, objective("cost"), "[evaluator]\ntimeout = 1")
    found = optnet("run", campaign, "--out", "run", "--json").json
    assert (found["failed"], found["best"]["parameters"]) == (8, {"n": 11})
    failures = {
        one["parameters"]["n"]: one
        for one in map(json.loads, Path("run/journal.jsonl").read_text().splitlines())
    }
    reasons = (
        "status 4",
        "Segmentation",
        "'1 2'",
        "nan",
        "nothing",
        "no 'cost'",
        "within 1 s",
        "not a number",
    )
    for n, reason in enumerate(reasons, 3):
        assert reason in failures[n]["reason"] and failures[n]["traceback"] == f"said {n}\n"
    wait_until(lambda: not is_running(int(Path("child").read_text())), 5)


def test_it_gets_the_design_s_files_and_passes_the_check(optnet):
    script = 'grep -c ^Switch "$1/fabric.net"; rm -rf seen; cp -r "$1" seen'
    campaign = write(script, objective("switches", 'command = "./model {design}"'))
    assert optnet("run", campaign, "--json").json["best"]["objectives"] == {"switches": 9}
    facts = json.loads(Path("seen/design.json").read_text())
    assert len(facts["switches"]) == len(facts["hosts"]) == 3 * facts["parameters"]["n"]
    ports = route_with(load_fabric("seen/fabric.net"), "seen/lfts.dump").routing.ports
    assert [",".join(map(str, row)) for row in ports] == Path("seen/ports.csv").read_text().split()
    assert optnet("check", "switches", "--campaign", campaign, "--json").json["passed"]
    write("echo $$", objective("cost"))
    assert (
        "repeatable"
        in optnet("check", "cost", "--campaign", campaign, "--json").json["problems"][0]
    )


def test_a_figure_s_failure_and_note_are_told_and_cost_no_other_figure(optnet):
    script = (
        """[ "$1" = 5 ] && { echo too large >&2; exit 1; }; echo '{"peer": 2, "note": "roughly"}'"""
    )
    second = objective("peer", 'command = ["./model", "{n}", "{seed}"]', "figure")
    text = Path(
        write(script, objective("latency", ""), second, "[simulation]\ncycles = 300")
    ).read_text()
    Path("c.toml").write_text(text.replace("[problem.p", "start = { n = 5 }\n[problem.p"))
    found = optnet("run", "c.toml", "--json").json
    assert found["best"]["objectives"]["peer"] == 2 and "For the result: roughly" in found["notes"]
    assert (
        "too large" in found["refused"]["start"]["peer"] and found["baselines"]["start"]["latency"]
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ('["./missing"]', ["no program"]),
        ('["model"]', ["./model"]),
        ('["./c.toml"]', ["chmod"]),
        ('["./model", "{sed}"]', ["Did you mean 'seed'"]),
        ('"./model | sort"', ["without a shell"]),
    ],
)
def test_a_command_that_cannot_work_is_refused(optnet, command, words):
    campaign = write("echo 1", objective("cost", f"command = {command}"))
    assert optnet("run", campaign).refused("line 12", *words)


NOISY = objective("cost", 'command = ["./model", "{n}", "{seed}"]')
NOISE = "echo $((($1 - 8) * ($1 - 8) + $2 % 3))"


@pytest.mark.slow
def test_a_killed_campaign_leaves_no_program_and_resumes_to_the_same_result(optnet):
    hang = (
        "if [ -e trap ] && [ -s broken/journal.jsonl ]; then echo $$ > hanging; exec sleep 99; fi"
    )
    campaign = write(f"{hang}\n{NOISE}", NOISY, driver="bayesian")
    whole = optnet("run", campaign, "--out", "whole", "--json").json
    assert {len(one["stages"]) for one in journal("whole")} >= {1, 4}
    Path("trap").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "optnet", "run", campaign, "--out", "broken"]
    ) as run:
        wait_until(lambda: Path("hanging").exists() and Path("hanging").read_text())
        run.kill()
    wait_until(lambda: not is_running(int(Path("hanging").read_text())), 10)
    Path("trap").unlink()
    assert optnet("resume", "broken", "--json").json["best"] == whole["best"]
    assert journal("broken") == journal("whole")
    write("echo 1", NOISY)
    assert optnet("resume", "whole", "--evaluations", 200).refused("model", "changed")


@pytest.mark.slow
def test_a_program_travels_to_workers_that_lack_it(optnet):
    Path("here").mkdir()
    with chdir("here"):
        whole = run_campaign(write(NOISE, NOISY), jobs=1)
    plan = make_plan(read_campaign(Path("here/c.toml")))
    shutil.rmtree("here")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as local,
        resources_for(1, local) as far,
    ):
        assert run_plan(plan, Path("far"), far).best == whole.best


@pytest.mark.parametrize(
    ("fabric", "routing", "topology", "has_own_routes"),
    [
        ("mesh:3x3", "dor", "mesh", True),
        ("torus:4x4", "dor", "torus", True),
        ("slimfly:q=5", "lash", "anynet", True),  # its shortest paths are unique
        ("torus:5x5", "updown", "anynet", False),
        ("fattree:k=2,n=2", "adaptive", "anynet", False),
    ],
)
def test_the_booksim_recipe_says_whose_routes_it_takes(
    tmp_path, fabric, routing, topology, has_own_routes
):
    recipe, folder = runpy.run_path(str(ROOT / "runs/booksim/booksim.py")), tmp_path / "design"
    write_design_files(route_with(load_fabric(fabric), routing), SimulationSettings(), {}, folder)
    keys, note = recipe["network_of"](json.loads((folder / "design.json").read_text()), folder)
    assert (keys["topology"], "cannot take" not in note) == (topology, has_own_routes)
