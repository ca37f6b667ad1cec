"""No command replaces or removes what it did not write, or what has changed since."""

import base64
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, export_opensm, load_fabric, route_with
from tests.report.pages import SHORT
from tests.support import ROOT, require_programs, write_campaign

OLD = ROOT / "tests/data"
FLOWS = "source,destination,weight\n0,1,1\n1,2,1\n"
BRIEF = "--warmup", 50, "--cycles", 100


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def export(optnet, routing="lash", *flags, out="o"):
    return optnet("export", "torus:5", "--routing", routing, "--out", out, *flags)


@pytest.mark.parametrize(
    "name", ["partitions.conf", "qos-policy.conf", "opensm.conf", "ibdmchk/paths.psl"]
)
@pytest.mark.parametrize("is_old", [False, True], ids=["listed", "format 3"])
def test_a_sites_file_is_refused_by_name_before_a_byte_is_written(optnet, name, is_old):
    shutil.copytree(OLD / "format-3/outputs/export", "o") if is_old else export(optnet)
    with Path("o", name).open("a") as file:
        file.write("# the site's\n")
    before = contents()
    assert export(optnet, "updown", "--replace").refused(name) and contents() == before
    with pytest.raises(InputError, match=name):
        export_opensm(route_with(load_fabric("torus:5"), "updown"), "o")
    Path("o", name).unlink()
    assert export(optnet, "updown", "--replace").status == 0


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("qos-policy.conf", "destination: g1", "destination: g0,g1"),
        ("opensm.conf", "qos TRUE", "qos FALSE"),
        ("opensm.conf", "qos_high_limit 0\n", ""),
        ("lfts.dump", "0x0002 002", "0x0002 003"),
    ],
)
def test_an_old_file_with_one_value_edited_is_kept(optnet, name, old, new):
    shutil.copytree(OLD / "format-3/outputs/export", "o")
    text = Path("o", name).read_text()
    assert old in text
    Path("o", name).write_text(text.replace(old, new, 1))
    assert export(optnet, "updown", "--replace").refused(name)


@pytest.mark.parametrize("folder", ["format-1/route/before", "format-3/outputs/export"])
def test_an_untouched_old_export_is_replaced_and_a_copy_kept(optnet, folder):
    shutil.copytree(OLD / folder, "o")
    assert export(optnet, "updown", "--replace").status == 0
    assert (
        Path("o/.optnet/replaced/lfts.dump").read_bytes()
        == (OLD / folder / "lfts.dump").read_bytes()
    )


def test_an_edited_output_of_an_old_run_stops_its_extension(optnet):
    shutil.copytree(OLD / "format-3/placed", ".", dirs_exist_ok=True)
    rankfile = Path("run/rankfile").read_text()
    Path("run/rankfile").write_text(rankfile.replace("slot=0", "slot=1", 1))
    before = contents()
    assert optnet("resume", "run", "--evaluations", 3).refused("rankfile") and contents() == before
    Path("run/rankfile").write_text(rankfile)
    assert optnet("resume", "run", "--evaluations", 3).status == 0


def test_old_studies_report_and_go_on(optnet):
    shutil.copytree(OLD / "format-3/outputs", ".", dirs_exist_ok=True)
    for study, figures in (("sweep", 1), ("jobs", 1), ("risks", 0)):
        Path(study, "payroll.csv").write_text("name,pay\r\n")
        page = Path(optnet("report", study, "--json").json["path"]).read_text()
        assert (
            page.count("<img") == figures and "payroll" not in page and "warning" not in body(page)
        )
    assert optnet("resume", "sweep").status == 0
    assert optnet("allocate", "torus:2x2", "--count", 5, "--out", "jobs").status == 0


def body(page):
    return page.partition("<body>")[2]


def test_the_sites_keys_stay_as_private_as_they_were(optnet):
    Path("site.conf").write_text("m_key 0x1234\n")
    Path("site.conf").chmod(0o600)
    export(optnet, "updown", "--site", "site.conf")
    assert "m_key" in Path("o/opensm.conf").read_text()
    assert Path("o/opensm.conf").stat().st_mode & 0o077 == 0


RACER = """
import sys
from optnet import export_opensm, load_fabric, route_with
design = route_with(load_fabric("torus:5x5"), sys.argv[1])
export_opensm(design, "warm-" + sys.argv[1])
print(flush=True)
input()
for _ in range(25):
    export_opensm(design, "o")
"""


@pytest.mark.slow
def test_two_exports_into_one_folder_leave_one_of_them_whole(optnet):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    routings = "lash", "updown"
    racers = [subprocess.Popen([sys.executable, "-c", RACER, name], **pipes) for name in routings]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [racer.wait() for racer in racers] == [0, 0]

    def files(folder):
        found = {str(path.relative_to(folder)): text for path, text in contents(folder).items()}
        return {name: text for name, text in found.items() if name[0] not in "o."}

    assert files("o") in [files(f"warm-{name}") for name in routings]


@pytest.mark.parametrize(
    "spelling", ["flows.csv", "./d/../flows.csv", "soft", "hard", "up/flows.csv"]
)
@pytest.mark.parametrize("command", ["simulate", "reconfigure"])
def test_an_input_is_never_overwritten(optnet, command, spelling):
    Path("flows.csv").write_text(FLOWS)
    Path("d").mkdir()
    Path("soft").symlink_to("flows.csv")
    Path("up").symlink_to(".")
    os.link("flows.csv", "hard")
    flags = "--routing", "updown", "--traffic", "flows.csv", "--load", 0.1, "--replace"
    assert optnet(command, "torus:4", *flags, "--csv", spelling).refused("an input")
    assert Path("flows.csv").read_text() == FLOWS


def test_nor_by_the_other_commands(optnet):
    export(optnet)
    before = contents()
    for flags in (["--routing", "o/lfts.dump"], ["--routing", "updown", "--site", "o/opensm.conf"]):
        assert optnet("export", "torus:5", *flags, "--out", "o", "--replace").status in (1, 2)
    assert optnet(
        "export", "o/fabric.net", "--routing", "updown", "--out", "o", "--replace"
    ).refused("an input")
    assert optnet("convert", "o/fabric.net", "o/../o/fabric.net", "--replace").refused("an input")
    assert contents() == before


def test_a_command_replaces_its_own_file_and_others_only_on_request(optnet):
    command = "simulate", "torus:4", "--routing", "dor", "--load", 0.1, *BRIEF, "--csv", "a.csv"
    assert [optnet(*command, "--seed", seed).status for seed in (1, 2)] == [0, 0]
    assert optnet("reconfigure", "torus:4", "--csv", "a.csv").refused("exists already")
    Path("a.csv").write_text("my notes\n")
    assert optnet(*command).refused("a.csv", "changed", "--replace")
    assert optnet(*command, "--links-csv", "a.csv", "--replace").refused("two outputs")
    assert Path("a.csv").read_text() == "my notes\n"
    assert optnet(*command, "--replace").status == 0 and "offered" in Path("a.csv").read_text()
    assert list(Path().iterdir()) == [Path("a.csv")]


WRITERS = {
    "run": ["run", "front.toml", "--out", "o"],
    "twin": ["run", "twin.toml", "--out", "o"],
    "sweep": ["run", "sweep.toml", "--out", "o"],
    "compare": ["compare", "twin.toml", "--drivers", "local", "--seeds", 2, "--out", "o"],
    "route": ["route", "torus:3x3", "--time", 1, "--out", "o"],
    "repair": ["route", "torus:5", "--from", "old/lfts.dump", "--time", 1, "--out", "o"],
    "place": ["place", "torus:3x3", "--traffic", "halo", "--time", 1, "--out", "o"],
    "allocate": ["allocate", "torus:3x3", "--count", 9, "--out", "o", "--plot", "o/plot.svg"],
    "what-if": ["what-if", "torus:4", "--add", 1, "--ports", 5, "--out", "o"],
    "export": ["export", "torus:5", "--routing", "lash", "--out", "o", "--replace"],
    "plugin": ["plugin", "--out", "o"],
    "convert": ["convert", "torus:4", "o/f.net"],
    "simulate": [
        *("simulate", "torus:4", "--routing", "dor", "--load", 0.1, *BRIEF, "--plot", "o/p.svg"),
        *(f"--{flag}=o/{flag}" for flag in ("csv", "sources-csv", "links-csv", "timeline-csv")),
    ],
    "reconfigure": ["reconfigure", "torus:4", *BRIEF, "--csv", "o/h.csv", "--plot", "o/h.svg"],
}
LATER = [["report", "o"], ["resume", "o", "--evaluations", 4], ["what-if", "o"], ["report", "o"]]
STRANGERS = [
    "payroll.csv",
    "chart.svg",
    "front/notes.txt",
    "report/mine.csv",
    "x/jobs.csv",
    ".lock",
]


def unpacked(page):
    embedded = re.findall(r'base64,([^"]*)"', page)
    return page + "".join(base64.b64decode(one).decode(errors="replace") for one in embedded)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.slow
def test_foreign_files_survive_every_command_and_stay_out_of_reports(optnet, monkeypatch, writer):
    """First under names that the command writes, before it and between its steps; then beside."""
    require_programs(*["gcc"] * (writer == "plugin"))
    monkeypatch.setattr("optnet.live.warm_up.compile_everything", lambda _: None)
    monkeypatch.setattr("optnet.report.plots.MOST_SIMULATED_HOSTS", 0)
    few = {"evaluations": 2, "improve": False}
    write_campaign(
        "front.toml", "torus:5", ["lanes", "max-load"], "export = true", pareto=True, **few
    )
    twin = "ndt:3x3", ["internal-crossings"], 'kind = "ndt-ports"'
    write_campaign("twin.toml", *twin, SHORT, **few)
    write_campaign("sweep.toml", *twin, "[sweep]\nseed = [1, 2]", **few)
    export(optnet, "updown", out="old")
    steps = [WRITERS[writer], *LATER, WRITERS[writer]]
    assert optnet(*steps[0]).status == 0
    for step in LATER:
        optnet(*step)
    outputs = sorted(str(p.relative_to("o")) for p in contents("o") if ".optnet" not in p.parts)
    # A run's journal and checkpoint are its working files, once it has begun.
    results = [name for name in outputs if not name.endswith(("journal.jsonl", "checkpoint.npz"))]
    rng = np.random.default_rng(list(WRITERS).index(writer))
    trials = [(0, outputs), (0, []), (0, rng.choice(outputs, 1)), (0, rng.choice(outputs, 2))]
    trials += [(int(step), rng.choice(results, 2)) for step in (1, 2, 5)]
    for planted_at, names in trials:
        shutil.rmtree("o")
        foreign = {Path("o", name): f"SECRET,{rng.random()}\r\n" for name in (*names, *STRANGERS)}
        for number, step in enumerate(steps):
            for path, text in foreign.items() if number == planted_at else ():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode())
            outcome = optnet(*step)
            if number == 0 and not len(names) and writer != "plugin":
                assert outcome.status == 0
            if step[0] == "report" and outcome.status == 0:
                assert "SECRET" not in unpacked(Path("o/report.html").read_text())
        assert {path: path.read_bytes().decode() for path in foreign} == foreign
