import os
import resource
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from optnet import load_design, resume_campaign, run_campaign
from tests.support import all_routes, is_running, journal, wait_until, write_campaign

DRIVERS = ["genetic", "local", "cpsat", "random", "exhaustive"]
OPTNET = [sys.executable, "-m", "optnet"]
# A fresh interpreter for each of a hundred kills would take minutes, so one forks them all.
KILLER = """
import os, random, signal, sys, time
import gc
gc.disable()  # or every child would copy all of its parent's pages
import optnet, optnet.searches.cpsat, optnet.searches.genetic
from optnet.campaign.run_folder.journal import JournalWriter

rng, record = random.Random(1), JournalWriter.record

def die_soon(writer, *arguments):
    if writer.length >= kills[0]:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, delay)
        time.sleep(0.002)
    record(writer, *arguments)

for folder in sys.argv[1:]:
    os.chdir(folder)
    kills = sorted(rng.sample(range(75), 20))
    JournalWriter.record = record
    optnet.run_campaign("c.toml", "whole", jobs=1)
    JournalWriter.record = die_soon
    while kills:
        delay = rng.uniform(0.0001, 0.006)
        if (child := os.fork()) == 0:
            if os.path.exists("broken"):
                optnet.resume_campaign("broken", jobs=1)
            else:
                optnet.run_campaign("c.toml", "broken", jobs=1)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGALRM
        kills.pop(0)
"""


def small(driver="genetic", evaluations=60, objectives=("latency",)):
    """No bound is met here, so that a search spends its whole budget."""
    rest = "[simulation]\nwarmup = 50\ncycles = 300\n[evaluator]\nbaselines = false"
    search = {"driver": driver, "evaluations": evaluations, "improve": False, "population": 6}
    return write_campaign("c.toml", "torus:3x3", objectives, "lanes = 2", rest, **search)


@pytest.mark.slow
def test_twenty_kills_change_nothing(optnet, tmp_path, subtests):
    """SIGALRM's default action ends a process as `kill -9` does, with no cleaning up."""
    for driver in DRIVERS:
        Path(driver).mkdir()
        with chdir(driver):
            small(driver, 100)
    subprocess.run([sys.executable, "-c", KILLER, *(tmp_path / d for d in DRIVERS)], check=True)
    for driver in DRIVERS:
        with subtests.test(driver), chdir(driver):
            check_that_both_end_alike(optnet)


def check_that_both_end_alike(optnet):
    broken, whole = (optnet("resume", folder, "--json").json for folder in ("broken", "whole"))
    assert (
        journal("broken") == journal("whole")
        and broken["evaluations"] == whole["evaluations"] == 100
    )
    assert broken["best"] == whole["best"]
    assert all_routes(load_design("broken")) == all_routes(load_design("whole"))


def slow_campaign(body="time.sleep(0.02)"):
    Path("mine.py").write_text(
        "import os, time, pathlib\ndef cost(design):\n"
        f"    pathlib.Path(f'{{os.getpid()}}.pid').touch()\n    {body}\n"
        "    return design.channel_loads.std()\n"
    )
    return small(objectives=["mine.py:cost"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("unbroken")):
        run_campaign(slow_campaign(), "whole")
        return journal("whole")


def start_slow_campaign(*body):
    arguments = "run", slow_campaign(*body), "--out", "o", "--jobs", "2"
    return subprocess.Popen([*OPTNET, *arguments], stdout=subprocess.PIPE, text=True)


def workers():
    return [int(path.stem) for path in Path().glob("*.pid")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_campaign_goes_on_and_leaves_no_worker(optnet, unbroken, stop):
    process = start_slow_campaign()
    wait_until(lambda: Path("o/journal.jsonl").exists() and len(journal("o")) > 8)
    assert optnet("resume", "o").refused("another optnet is running")
    process.send_signal(stop)
    said = process.communicate()[0]
    assert stop == signal.SIGKILL or (process.returncode == 130 and "optnet resume o" in said)
    wait_until(lambda: not any(map(is_running, workers())), 5)
    assert len(journal("o")) < 60 == optnet("resume", "o", "--json").json["evaluations"]
    assert journal("o") == unbroken


@pytest.mark.slow
def test_a_worker_in_native_code_dies_with_its_campaign(optnet):
    process = start_slow_campaign("10 ** 10 ** 10")
    wait_until(workers)
    process.kill()
    process.communicate()
    wait_until(lambda: not any(map(is_running, workers())), 5)


@pytest.mark.slow
def test_a_full_disk_loses_nothing(optnet):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    whole = optnet("run", small(evaluations=200), "--out", "whole", "--json").json
    full = subprocess.run(
        [*OPTNET, "run", "c.toml", "--out", "o"],
        preexec_fn=limit_files,
        capture_output=True,
        text=True,
    )
    assert (
        full.returncode == 2 and "optnet resume o" in full.stderr and "Traceback" not in full.stderr
    )
    assert not Path("o/journal.jsonl").read_bytes().endswith(b"\n"), "the last line is torn"
    assert optnet("resume", "o", "--json").json["best"] == whole["best"]
    assert journal("o") == journal("whole")


@pytest.mark.parametrize("lost", ["checkpoint", "torn checkpoint", "half the journal"])
@pytest.mark.slow
def test_what_a_power_cut_takes_is_done_again(optnet, lost):
    whole = optnet("run", small(), "--out", "o", "--json").json
    before, checkpoint = journal("o"), Path("o/checkpoint.npz")
    Path("o/result.json").unlink()
    if lost == "checkpoint":
        checkpoint.unlink()
    else:
        path = checkpoint if lost == "torn checkpoint" else Path("o/journal.jsonl")
        os.truncate(path, path.stat().st_size // 2)
    assert optnet("resume", "o", "--json").json["best"] == whole["best"] and journal("o") == before


def test_a_damaged_line_in_the_middle_is_named(optnet):
    optnet("run", small(), "--out", "o")
    path = Path("o/journal.jsonl")
    path.write_text(path.read_text().replace('"number": 4,', "oops"))
    assert optnet("resume", "o").refused("journal.jsonl, line 5", "Delete")


def test_a_finished_run_prints_its_result_or_is_extended(optnet):
    first = optnet("run", small(), "--out", "o", "--json").json
    assert optnet("resume", "o", "--json").json == first
    before = journal("o")
    assert optnet("resume", "o", "--evaluations", 90, "--json").json["evaluations"] == 90
    assert journal("o")[:60] == before and len({line["key"] for line in journal("o")}) == 90
    assert optnet("resume", "o", "--evaluations", 70).refused("90 already")


@pytest.mark.parametrize("changed", ["mine.py", "helper.py", "ring.txt"])
@pytest.mark.usefixtures("unguarded")
def test_a_changed_input_is_noticed(optnet, monkeypatch, changed):
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if "pytest-" not in path])
    Path("helper.py").write_text("def spread(loads): return loads.std()\n")
    Path("mine.py").write_text(
        "import helper\ndef cost(d): return helper.spread(d.channel_loads)\n"
    )
    Path("ring.txt").write_text("a b\nb c\nc d\nd a\n")
    optnet(
        "run",
        write_campaign("c.toml", "ring.txt", ["mine.py:cost"], evaluations=2),
        "--out",
        "o",
        "--jobs",
        1,
    )
    Path(changed).write_text(Path(changed).read_text() + "# edited\n")
    assert optnet("resume", "o", "--evaluations", 4).refused(changed, "changed or gone")


def test_a_project_can_move_with_its_runs(optnet):
    Path("here").mkdir()
    Path("here/ring.txt").write_text("a b\nb c\nc d\nd a\n")
    campaign = write_campaign(
        "here/c.toml", "ring.txt", ["latency"], evaluations=2, driver="random"
    )
    run_campaign(campaign, "here/o", jobs=1)
    Path("here").rename("there")
    assert resume_campaign("there/o", evaluations=4, jobs=1).evaluations == 4


@pytest.mark.usefixtures("unguarded")
def test_a_change_in_an_objectives_own_data_is_noticed(optnet):
    Path("mine.py").write_text("def cost(design):\n    return float(open('weight').read())\n")
    Path("weight").write_text("1")
    optnet("run", small(evaluations=2, objectives=["mine.py:cost"]), "--out", "o")
    Path("weight").write_text("2")
    result = optnet("resume", "o", "--evaluations", 3, "--json").json
    assert result["best"]["objectives"]["mine.py:cost"] == 2 and "has changed" in result["notes"][0]
