import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import read_campaign
from tests.support import journal, wait_until, write_campaign

FAULTY = """
import ctypes, os, time, zlib

def fault_of(cards):
    mark = zlib.crc32(bytes(cards.ravel().tolist())) % 60
    return {0: 0, 5: 0, 6: 0, 7: 1, 8: 1, 10: 1, 3: 2, 1: 3, 2: 3}.get(mark, 4 + mark)

def cost(design):
    fault = fault_of(design.routing.layout.cards)
    if fault == 0:
        raise KeyError("planted")
    if fault == 2:
        time.sleep(60)
    if fault == 3:
        os._exit(3)
    return float("nan") if fault == 1 else fault
"""
REASONS = [
    "KeyError: 'planted'",
    "not a finite number",
    "no result within 0.3 s",
    "ended its worker",
]


def ndt(objective="mine.py:cost", evaluations=50, timeout=0.3):
    rest = f"[evaluator]\ntimeout = {timeout}\nbaselines = false"
    return write_campaign(
        "c.toml",
        "ndt:3x4x5x6x7",
        [objective],
        'kind = "ndt-ports"',
        rest,
        driver="random",
        evaluations=evaluations,
    )


@pytest.mark.slow
def test_a_fifth_of_faulty_evaluations_harms_no_other(optnet):
    Path("mine.py").write_text(FAULTY)
    one, two = (optnet("run", ndt(), "--out", jobs, "--jobs", jobs, "--json") for jobs in (1, 2))
    assert one.status == two.status == 0 and journal("1") == journal("2")
    exec(FAULTY, planted := {})
    problem, seen = make_plan(read_campaign(Path("c.toml"))).problem, Counter()
    problem.prepare()
    for entry in journal("1"):
        fault = planted["fault_of"](problem.decode(np.array(entry["genome"])).routing.layout.cards)
        seen[min(fault, 4)] += 1
        assert (
            REASONS[fault] in entry["reason"]
            if fault < 4
            else entry["values"] == {"mine.py:cost": fault}
        )
    assert len(seen) == 5 and one.json["failed"] == 50 - seen[4] >= 8


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("10 ** 10 ** 10", "no result within"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("sys.exit()", "SystemExit"),
    ],
)
def test_native_hangs_and_crashes_fail_alone(optnet, body, reason):
    Path("mine.py").write_text(f"import ctypes, sys\ndef cost(design):\n    return {body}\n")
    outcome = optnet("run", ndt(evaluations=1), "--jobs", 1)
    assert outcome.status == 1 and reason in outcome.err and "mine.py" in outcome.err


def test_when_all_fail_it_stops_with_the_users_traceback(optnet):
    Path("mine.py").write_text("def cost(design):\n    return design.no_such_thing\n")
    outcome = optnet("run", ndt(), "--json")
    assert (outcome.status, outcome.json["evaluations"]) == (1, 8)
    assert 'mine.py", line 2' in outcome.err and "no_such_thing" in outcome.err
    assert "scoring.py" not in outcome.err
    assert "every evaluation failed" in optnet("resume", outcome.json["folder"]).out


@pytest.mark.slow
def test_what_an_objective_prints_stays_out_of_the_json(optnet):
    Path("mine.py").write_text("print('hello')\ndef cost(design):\n    print('x')\n    return 1\n")
    command = [sys.executable, "-m", "optnet", "run", ndt(evaluations=2), "--json"]
    assert json.loads(subprocess.check_output(command))["evaluations"] == 2


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local


@pytest.mark.slow
def test_dask_gives_the_local_result_when_a_worker_is_killed(optnet, cluster):
    Path("mine.py").write_text(
        FAULTY.replace("    if fault == 0", "    time.sleep(0.05)\n    if fault == 0")
    )
    local = optnet("run", ndt(evaluations=24), "--out", "local", "--jobs", 1, "--json").json
    with Client(cluster) as client:
        victim = min(client.run(os.getpid).values())

    def kill():
        wait_until(lambda: Path("far/journal.jsonl").exists() and len(journal("far")) > 3)
        done_before.append(len(journal("far")))
        os.kill(victim, signal.SIGKILL)

    killer, done_before = threading.Thread(target=kill), []
    killer.start()
    far = optnet(
        "run", "c.toml", "--out", "far", "--scheduler", cluster.scheduler_address, "--json"
    ).json
    killer.join()
    assert (
        done_before[0] < 24 and journal("far") == journal("local") and far["best"] == local["best"]
    )


@pytest.mark.slow
def test_dask_workers_need_not_see_the_plug_in(optnet, cluster, monkeypatch):
    Path("far_helper.py").write_text("WEIGHT = 3\n")
    Path("mine.py").write_text(
        "import far_helper\ndef cost(design):\n    return far_helper.WEIGHT\n"
    )

    def hide_files(*arguments, make=Plan.evaluator):
        Path("mine.py").unlink()
        Path("far_helper.py").unlink()
        return make(*arguments)

    monkeypatch.setattr(Plan, "evaluator", hide_files)
    result = optnet(
        "run", ndt(evaluations=4), "--scheduler", cluster.scheduler_address, "--json"
    ).json
    assert (result["failed"], result["best"]["objectives"]["mine.py:cost"]) == (0, 3)


def test_a_scheduler_that_does_not_answer(optnet, monkeypatch):
    monkeypatch.setattr("optnet.helpers.parallel.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        assert optnet("run", ndt("internal-crossings"), "--scheduler", address).refused(address)
