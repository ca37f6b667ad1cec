"""A fault of the machine stops a run, and a fault of the design fails one evaluation."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

from tests.support import journal

CAMPAIGN = """
[problem]
kind = "parameters"
parameters = { n = { from = 1, to = 6 } }
[search]
driver = "exhaustive"
[[objective]]
name = "%s"
%s
"""
# The fourth call and all later ones meet the fault, for as long as the file `broken` exists.
PROGRAM = """echo >> calls
if [ -e broken ] && [ $(wc -l < calls) -gt 3 ]; then %s; fi
echo $((($1 - 5) * ($1 - 5)))
"""
FUNCTION = """import errno, os, subprocess
def cost(design):
    n = design.parameters["n"]
    with open("calls", "a") as calls:
        calls.write("x")
    if os.path.exists("broken") and os.path.getsize("calls") > 3:
        %s
    return (n - 5) ** 2
"""
RIGHT = {n: (n - 5) ** 2 for n in range(1, 7)}


def with_program(script, command='["sh", "m.sh", "{n}"]', rest=""):
    Path("m.sh").write_text(script)
    Path("c.toml").write_text(CAMPAIGN % ("cost", f"command = {command}\n{rest}"))
    return "c.toml"


def with_function(text):
    Path("m.py").write_text(text)
    Path("c.toml").write_text(CAMPAIGN % ("m.py:cost", 'label = "cost"'))
    return "c.toml"


def scores(folder):
    return {one["parameters"]["n"]: one["values"].get("cost") for one in journal(folder)}


def assert_stopped(outcome, words, folder="run"):
    (message,) = [line for line in outcome.err.splitlines() if line.startswith("optnet:")]
    assert outcome.status == 2 and words in message and "Traceback" not in outcome.err
    assert {one["outcome"] for one in journal(folder)} <= {"ok"}


def assert_stops_and_resumes(optnet, campaign, words, *flags):
    Path("broken").touch()
    assert_stopped(optnet("run", campaign, "--out", "run", *flags), words)
    Path("broken").unlink()
    found = optnet("resume", "run", "--json", *flags).json
    assert (found["status"], found["failed"], scores("run")) == ("optimal", 0, RIGHT)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("echo 1 | cat > /dev/full; exit", "No space left"),
        slow("echo 'm: Disk quota exceeded'; exit 1", "quota"),
        slow("ulimit -f 0; echo 1 > file", "file's size"),
        slow("exec no-such-simulator", "no-such-simulator"),
        slow("exec ./c.toml", "Permission denied"),
        slow("no-such-simulator | tail -1; exit", "not a number"),
        slow("echo 'sh: Cannot fork' >&2; exit 2", "Cannot fork"),
        slow("kill -9 $$", "Other designs fail too"),
    ],
)
def test_a_program_that_the_machine_fails(optnet, fault, words):
    assert_stops_and_resumes(optnet, with_program(PROGRAM % fault), words)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("open('/dev/full', 'wb', 0).write(b'1')", "No space left"),
        slow("raise MemoryError", "MemoryError"),
        slow("raise BlockingIOError(errno.EAGAIN, 'no processes')", "no processes"),
        slow("raise ValueError('wrapped') from OSError(errno.EDQUOT, 'over')", "Make room"),
        slow("subprocess.run(['no-such-simulator'])", "no-such-simulator"),
        slow("subprocess.run('no-such-simulator', shell=True, check=True)", "status 127"),
        slow("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
def test_a_function_that_the_machine_fails(optnet, fault, words):
    assert_stops_and_resumes(optnet, with_function(FUNCTION % fault), words)


@pytest.mark.parametrize(
    "campaign",
    [
        lambda: with_program(
            "case $1 in 1) kill -9 $$;; 2) cat no-result; exit;; 3) echo Out of memory; exit 1;;"
            "esac; echo $((($1 - 5) * ($1 - 5)))"
        ),
        slow(
            lambda: with_function(
                "def cost(design):\n    n = design.parameters['n']\n"
                "    return len(bytearray(2**60)) if n < 4 else (n - 5) ** 2"
            )
        ),
    ],
)
def test_a_design_that_alone_runs_out_of_memory_just_fails(optnet, campaign):
    found = optnet("run", campaign(), "--out", "run", "--json").json
    assert found["failed"] == 3 and scores("run") == RIGHT | dict.fromkeys([1, 2, 3])


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ('["sh", "m.sh", "{n}"]', "mv m.sh away"),
        slow('["sh", "m.sh", "{n}"]', "cp m.sh away; echo \\# >> m.sh"),
        slow('["sh", "-c", "sh m.sh {n}"]', "mv m.sh away"),
    ],
)
def test_a_script_that_goes_or_changes_during_the_run(optnet, command, step):
    campaign = with_program(PROGRAM % step, command)
    Path("broken").touch()
    assert_stopped(optnet("run", campaign, "--out", "run"), "m.sh")
    Path("broken").unlink()
    Path("away").replace("m.sh")
    assert optnet("resume", "run").status == 0 and scores("run") == RIGHT


def test_a_script_that_is_missing_from_the_start(optnet):
    assert optnet("run", with_program("", '["python3", "-u", "n.py"]')).refused("no script 'n.py'")


@pytest.mark.slow
def test_a_fault_on_fresh_seeds(optnet):
    script = (
        '[ -e broken ] && [ -e "last-$2" ] && exit 127; echo $2 >> seeds; echo $(($1 + $2 % 2))'
    )
    campaign = with_program(script, '["sh", "m.sh", "{n}", "{seed}"]')
    whole = optnet("run", campaign, "--out", "whole", "--json").json
    Path("last-" + Path("seeds").read_text().split()[-1]).touch()
    Path("broken").touch()
    assert_stopped(optnet("run", campaign, "--out", "run"), "status 127")
    assert journal("run") == journal("whole") and not Path("run/result.json").exists()
    Path("broken").unlink()
    assert optnet("resume", "run", "--json").json["best"] == whole["best"]


@pytest.mark.slow
def test_a_sweep_stops_and_names_its_own_folder(optnet):
    campaign = with_program(PROGRAM % "exit 127", rest="[sweep]\nseed = [1, 2]")
    Path("broken").touch()
    assert_stopped(stopped := optnet("run", campaign, "--out", "all"), "127", "all/seed=1")
    assert stopped.err.endswith("PATH. Then: optnet resume all\n")
    Path("broken").unlink()
    assert optnet("resume", "all").status == 0
    assert scores("all/seed=1") == scores("all/seed=2") == RIGHT


@pytest.mark.slow
def test_a_fault_on_a_dask_worker(optnet):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        flags = "--scheduler", cluster.scheduler_address
        assert_stops_and_resumes(optnet, with_program(PROGRAM % "exit 127"), "127", *flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argument", "then"),
    [("{design}", "true"), ("-", 'echo $1 2> /dev/null > "$TMPDIR/$1" || exit 1')],
)
def test_a_temporary_folder_that_really_fills(optnet, argument, then):
    """In the second case the program fails without a word."""
    Path("small").mkdir()
    mount = "mount -t tmpfs -o size=256k tmpfs small"
    private = ["unshare", "-rm", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("needs a file system of its own")
    fill = 'find "$TMPDIR" -type f -delete; cat /dev/zero > "$TMPDIR/filler" 2> /dev/null'
    script = PROGRAM % f"[ -e $TMPDIR/filler ] || {{ {fill}; }}" + then
    campaign = with_program(script, f'["sh", "m.sh", "{{n}}", "{argument}"]')
    Path("broken").touch()
    run = f"{mount} && TMPDIR=$PWD/small {sys.executable} -m optnet run {campaign} --out run"
    stopped = subprocess.run([*private, run], capture_output=True, text=True)
    assert stopped.returncode == 2 and "No space left" in stopped.stderr.splitlines()[-1]
    assert {one["outcome"] for one in journal("run")} == {"ok"}
    Path("broken").unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(Path("small").resolve()))
        assert optnet("resume", "run").status == 0 and scores("run") == RIGHT
