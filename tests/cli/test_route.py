import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from optnet import load_design
from tests.support import IRR32, ROOT, is_minimal, is_safe, shared


def route(optnet, fabric, *flags, out="o"):
    """A later --time overrides this one."""
    return optnet("route", fabric, "--out", out, "--time", 3, "--json", *flags).json


def test_fewest_lanes_and_what_verify_says_of_them(optnet):
    result = route(optnet, IRR32, "--minimal", "--time", 60)  # it ends at the proof
    assert (result["lanes"], result["max_load"], result["stretch"], result["status"]) == (
        2,
        31,
        1,
        "optimal",
    )
    assert is_minimal(load_design("o")) and "ask the subnet manager" in str(result["outputs"])
    verdict = optnet(
        "verify", IRR32, "--lfts", "o/lfts.dump", "--policy", "o/qos-policy.conf", "--json"
    )
    assert (verdict.status, verdict.json["lanes"], verdict.json["max_load"]) == (0, 2, 31)
    assert "Credit loop" in optnet("verify", IRR32, "--lfts", "o/lfts.dump").out


def test_an_independent_judge_accepts_the_export(optnet):
    judge, result = shared("tools/judge.py"), route(optnet, IRR32, "--minimal")
    verdict = json.loads(subprocess.check_output([sys.executable, judge, IRR32, "o"]))
    assert (verdict["lanes"], verdict["max_load"]) == (result["lanes"], result["max_load"])


def test_a_larger_budget_repeats_the_steps_of_a_smaller_one(optnet, monkeypatch):
    monkeypatch.setattr(
        "optnet.workflows.route.request.WORK_PER_SECOND", 1e5
    )  # far from any deadline
    keys, loads = [], []
    for lanes in (1, 3, 4):  # the manager takes the second
        result = route(
            optnet, "regular:switches=40,degree=4", "--lanes", lanes, "--time", 100, out=f"o{lanes}"
        )
        assert result["lanes"] <= lanes and is_safe(load_design(f"o{lanes}"))
        loads.append(result["max_load"])
        keys.append(
            [
                json.loads(line)["key"]
                for line in Path(f"o{lanes}/journal.jsonl").read_text().splitlines()
            ]
        )
    assert keys[2][: len(keys[1])] == keys[1] and keys[1][: len(keys[0])] == keys[0]
    assert (
        result["baselines"]["updown"]["max-load"]
        > loads[0]
        > loads[1]
        >= loads[2]
        >= result["bound"]
    )


def test_a_matrix_weights_the_load(optnet):
    """Two flows that share a link when both are minimal; one of them can go the long way."""
    Path("m.csv").write_text("source,destination,weight\n0,1,1\n0,2,1\n")
    minimal = route(optnet, "torus:6", "--traffic", "m.csv", "--minimal")
    free = route(optnet, "torus:6", "--traffic", "m.csv", "--lanes", 2, out="p")
    assert minimal["max_load"] == pytest.approx(2 * free["max_load"])


def test_a_dump_without_lids_is_refused_before_the_search(optnet):
    Path("f.topo").write_text(
        (ROOT / "tests/data/untidy.topo").read_text().replace("lid 10", "lid 0")
    )
    assert optnet("route", "f.topo", "--out", "o").refused("has no LID", "opensm -o")


@pytest.mark.slow
def test_ctrl_c_keeps_the_best_so_far(optnet, tmp_path):
    command = [
        sys.executable,
        "-m",
        "optnet",
        "route",
        "regular:switches=64,degree=4",
        "--out",
        "o",
        "--time",
        "600",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("o/best.npz").exists():
            time.sleep(0.1)
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate(timeout=30)[0] and process.returncode == 130
    assert (
        optnet(
            "verify", "o/fabric.net", "--lfts", "o/lfts.dump", "--policy", "o/qos-policy.conf"
        ).status
        == 0
    )


def test_a_message_names_the_flag(optnet):
    assert optnet("route", "torus:4", "--out", "o", "--from", "nowhere").refused("--from: nowhere")
