"""Nothing of a user's program outlives it: no process, temporary folder or spooled output."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import is_running, journal, require_programs, wait_until

CAMPAIGN = """
[problem]
kind = "parameters"
parameters = { n = %s }
[[objective]]
name = "%s"
%s
"""
COMMAND = 'command = ["sh", "wrap.sh", "{design}"]\n'
# It notes SIGTERM and stays, so only SIGKILL ends it.
STUBBORN = """trap 'echo $$ >> warned' TERM
echo $$ >> pids
for second in $(seq 100); do sleep 1 & wait; done
"""
WRAPPER = """echo $PPID >> workers
timeout 100 sh stubborn.sh &
(setsid sh stubborn.sh &)
env -i sh stubborn.sh &
until [ "$(cat pids | wc -l)" -ge 3 ]; do sleep 0.05; done 2> /dev/null
"""


@pytest.fixture(autouse=True)
def temporary(optnet, monkeypatch):
    Path("tmp").mkdir()
    Path("stubborn.sh").write_text(STUBBORN)
    monkeypatch.setenv("TMPDIR", str(Path("tmp").resolve()))
    monkeypatch.setattr("tempfile.tempdir", None)


def write(wrapper, rest="", values="[1]"):
    Path("wrap.sh").write_text(wrapper)
    Path("c.toml").write_text(CAMPAIGN % (values, "cost", COMMAND + rest))
    return "c.toml"


def numbers_in(name):
    return set(map(int, Path(name).read_text().split())) if Path(name).exists() else set()


def is_tidy():
    return not any(map(is_running, numbers_in("pids"))) and not [*Path("tmp").glob("optnet*")]


@pytest.mark.parametrize(("last", "failed"), [("echo 1", 0), ("sleep 100", 1)])
def test_after_its_end_or_its_timeout(optnet, last, failed):
    found = optnet("run", write(WRAPPER + last, "[evaluator]\ntimeout = 2"), "--json").json
    assert found["failed"] == failed and is_tidy()
    assert numbers_in("warned") == numbers_in("pids") and len(numbers_in("pids")) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "jobs", "stop"),
    [
        ("run", 1, signal.SIGINT),
        ("run", 2, signal.SIGTERM),
        ("run", 2, signal.SIGKILL),
        ("check", 1, signal.SIGTERM),
    ],
)
def test_after_optnet_is_stopped(command, jobs, stop):
    campaign = write(WRAPPER + "sleep 100", values="[1, 2, 3]")
    words = (
        [campaign, "--jobs", str(jobs)] if command == "run" else ["cost", "--campaign", campaign]
    )
    with subprocess.Popen([sys.executable, "-m", "optnet", command, *words]) as run:
        wait_until(lambda: len(numbers_in("pids")) == 3 * jobs)
        started = numbers_in("pids")
        run.send_signal(stop)
    if run.returncode != 130:  # it had no chance to wait for them
        wait_until(is_tidy, 20)
    assert is_tidy() and numbers_in("warned") == started == numbers_in("pids")


@pytest.mark.slow
def test_after_its_worker_is_killed(optnet):
    wrapper = f"[ -e workers ] && {{ echo 1; exit; }}\n{WRAPPER}kill -9 $PPID; sleep 100"
    assert optnet("run", write(wrapper), "--json").json["failed"] == 0
    assert is_tidy() and numbers_in("warned") == numbers_in("pids") != set()


@pytest.mark.slow
def test_the_ranks_of_mpirun(optnet):
    require_programs("mpirun")
    mpirun = "mpirun --allow-run-as-root --oversubscribe -n 2 sh stubborn.sh"
    assert optnet("run", write(mpirun, "[evaluator]\ntimeout = 4"), "--json").json["failed"] == 1
    assert len(numbers_in("pids")) == 2 and is_tidy()


@pytest.mark.slow
def test_what_a_function_started_ends_at_its_timeout(optnet):
    Path("m.py").write_text(
        "import psutil, subprocess\n"
        "def cost(design):\n"
        "    if design.parameters['n'] == 1:\n"
        "        subprocess.run('setsid sh stubborn.sh; true', shell=True)\n"
        "    pid = int(open('pids').read())\n"
        "    return int(psutil.pid_exists(pid) and psutil.Process(pid).status() != 'zombie')\n"
    )
    rest = "[evaluator]\ntimeout = 1\n[search]\ndriver = 'exhaustive'"
    Path("c.toml").write_text(CAMPAIGN % ("[1, 2]", "m.py:cost", rest))
    found = optnet("run", "c.toml", "--json").json
    assert (found["failed"], found["best"]["objectives"]["m.py:cost"]) == (1, 0)


def test_a_chatty_program_fills_neither_disk_nor_memory(optnet):
    """Under this limit, a program whose output goes into a file is ended by SIGXFSZ."""
    chatter = "yes some progress | head -c 400000000"
    memory = "$(awk '/VmRSS/ { print $2 }' /proc/$PPID/status)"  # of its worker, in KiB
    steps = "ulimit -f 1000", f"before={memory}", chatter, f"{chatter} >&2", "echo"
    campaign = write("\n".join([*steps, f"echo $(({memory} - before))"]))
    found = optnet("run", campaign, "--out", "run", "--json").json
    assert found["failed"] == 0 and journal("run")[0]["values"]["cost"] < 50_000
