import csv
import hashlib
import re
import shlex
from pathlib import Path

import pytest

from optnet import load_design
from optnet.campaign.run_folder.campaign import load_campaign
from optnet.report.plot_files import short_names
from optnet.store.folders import OutputFolder
from tests.report.pages import SHORT, downloaded, figures_of, opened, report_of, rows_of
from tests.support import write_campaign

COMMON = {"result", "convergence", "fabric", "latency"}
HOSTILE = "=1+1<script>alert(1)</script>$\\frac$"


@pytest.mark.parametrize(
    ("kind", "fabric", "objectives", "own"),
    [
        ("lash-layers", "torus:5x5", ["lanes", "max-load"], {"lanes", "loads", "front"}),
        ("ndt-ports", "ndt:3x3x3", ["internal-crossings"], {"node", "loads"}),
        ("dragonfly-lanes", "dragonfly:a=4,h=2,p=2", ["throughput"], {"lanes", "loads"}),
        ("adaptive-tuning", "dragonfly:a=4,h=2,p=2", ["throughput"], {"parameters"}),
        ("froots-layers", "fattree:k=2,n=3", ["lanes"], {"lanes", "loads"}),
    ],
)
@pytest.mark.slow
def test_the_report_of_each_problem(optnet, browser, kind, fabric, objectives, own):
    search = {"evaluations": 5, "improve": False, "pareto": "front" in own}
    campaign = write_campaign("c.toml", fabric, objectives, f'kind = "{kind}"', SHORT, **search)
    baselines = optnet("run", campaign, "--out", "o", "--json").json["baselines"]
    page = opened(browser, optnet("report", "o", "--json").json["path"])
    assert (
        figures_of(page) == COMMON | own == {path.stem for path in Path("o/report").glob("*.svg")}
    )
    assert all(Path(f"o/report/{name}.csv").read_text().count("\n") > 1 for name in COMMON | own)
    assert all(name in page.inner_text("#designs") for name in baselines)
    assert "optnet run c.toml --out o" in page.inner_text("#reproduce")
    Path("again.toml").write_text(page.text_content("#campaign"))
    first, again = (
        optnet(*command, "--json").json["best"]
        for command in (("resume", "o"), ("run", "again.toml"))
    )
    assert first == again


@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_names_stay_text_in_an_unfinished_run(optnet, browser):
    Path("net.txt").write_text(f"{HOSTILE} b\nb c\nc d\nd {HOSTILE}\n")
    Path("mine.py").write_text(
        f"def cost(design):\n    assert design.peak_load() < 3, {HOSTILE!r}\n    return 1\n"
    )
    rest = f"label = '{HOSTILE}'\n{SHORT}"
    optnet(
        "run",
        write_campaign(
            "c.toml", "net.txt", ["mine.py:cost"], rest=rest, driver="random", evaluations=20
        ),
        "--out",
        "o",
        "--jobs",
        1,
    )
    for gone in ("o/result.json", "mine.py", "net.txt"):
        Path(gone).unlink()
    with OutputFolder(Path("o")).claimed():
        assert (
            opened(browser, optnet("report", "o", "--json").json["path"]).inner_text(".state")
            == "running"
        )
    page = opened(browser, optnet("report", "o", "--json").json["path"])
    assert page.inner_text(".state") == "interrupted" and figures_of(page) > COMMON - {"result"}
    assert HOSTILE in page.text_content("#designs") and HOSTILE in page.inner_text("#failures")
    assert "lash" in page.inner_text("#designs") and not page.locator("script").count()
    cells = {
        cell
        for path in Path("o/report").glob("*.csv")
        for row in csv.reader(path.read_text().splitlines())
        for cell in row
    }
    assert "'" + HOSTILE in cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.usefixtures("unguarded")
def test_a_run_with_no_design_and_a_folder_with_no_run(optnet):
    Path("mine.py").write_text("def cost(design):\n    return 1 / 0\n")
    optnet(
        "run", write_campaign("c.toml", "torus:4", ["mine.py:cost"], evaluations=1), "--out", "o"
    )
    assert "ZeroDivisionError" in Path(optnet("report", "o", "--json").json["path"]).read_text()
    assert optnet("report", ".").refused("campaign.json")


@pytest.mark.slow
def test_the_page_alone_repeats_a_resumed_run(optnet, browser, monkeypatch):
    fabric = "irregular:switches=14,links=24"
    search = {"evaluations": 1, "improve": False, "driver": "genetic"}
    optnet("run", write_campaign("c.toml", fabric, ["max-load"], "", SHORT, **search), "--out", "o")
    assert "1 evaluation by" in report_of(optnet, browser, "o").inner_text("main")
    for budget in (7, 45):
        optnet("resume", "o", "--evaluations", budget)
    page, design = report_of(optnet, browser, "o"), load_design("o")
    assert "host pairs" in downloaded(page, "convergence.svg")
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    Path("campaign.toml").write_text(downloaded(page, "campaign.toml"))
    for line in page.inner_text("#commands").splitlines():
        assert optnet(*shlex.split(line)[1:]).status == 0
    assert (load_design("again").routing.ports == design.routing.ports).all()
    optnet("report", "again")
    assert Path("again/report/convergence.csv").read_text() == downloaded(page, "convergence.csv")


@pytest.mark.slow
def test_advice_comes_from_the_files_as_they_are(optnet, browser):
    optnet("convert", "fattree:k=3,n=2", "tree.net")
    optnet("route", "tree.net", "--out", "first", "--time", 1, "--baseline", "minhop")
    Path("first").rename("second one")
    page = report_of(optnet, browser, "second one", "--attach", "design")
    answer = page.inner_text("#answer.safe")
    assert "cd 'second one' && opensm" in answer
    assert "First correct opensm.conf" in answer and not re.search(r"cd \S*first", answer)
    assert "level in all-to-all 1 against 1" in answer and "collectives" in figures_of(page)
    assert re.search("own versions of OpenSM's engines.*ftree", answer)
    digest = hashlib.sha256(Path("tree.net").read_bytes()).hexdigest()
    assert page.text_content("#inputs").split() == [digest, "tree.net"]
    assert f"cd '{Path('second one').resolve()}' && opensm" in optnet("resume", "second one").out
    with page.expect_download() as download:
        page.click("a[download='best.npz']")
    download.value.save_as("sent/best.npz")
    assert optnet("export", "sent", "--out", "exported").status == 0
    assert Path("exported/lfts.dump").read_text() == Path("second one/lfts.dump").read_text()
    dump = Path("tree.net").read_text()
    Path("tree.net").write_text(dump + "# dumped again\n")
    page = report_of(optnet, browser, "second one")
    assert "tree.net has changed" in page.inner_text(".warning")
    answer = page.inner_text("#answer:not(.safe)")
    assert "on the fabric as it was" in answer and "opensm -F" not in answer
    assert "tree.net has changed" in optnet("what-if", "second one").err
    Path("tree.net").write_text(dump)
    tables = Path("second one/guid-lfts.dump")
    tables.write_text(re.sub(r"(?m)^(0x\w+) 001", r"\1 002", tables.read_text()))
    answer = report_of(optnet, browser, "second one").inner_text("#answer:not(.safe)")
    assert "guid-lfts.dump has changed" in answer and "opensm -F" not in answer


@pytest.mark.slow
def test_figures_follow_the_traffic_and_the_front(optnet, browser):
    rest, search = f'traffic = "tornado"\n{SHORT}', {"evaluations": 8, "pareto": True}
    campaign = write_campaign("c.toml", "torus:5x5", ["lanes", "max-load"], "", rest, **search)
    front = optnet("run", campaign, "--out", "o", "--json").json["front"]["members"]
    page = report_of(optnet, browser, "o")
    hottest = max(float(row["load"]) for row in rows_of(page, "fabric.csv"))
    assert hottest == pytest.approx(front[0]["objectives"]["mean max-load"])
    assert {row["traffic"] for row in rows_of(page, "latency.csv")} == {"tornado"}
    assert "front/0, the first" in page.inner_text("#answer")
    assert "from the reference point lanes" in page.inner_text("#designs")
    for row, member in zip(rows_of(page, "front.csv"), front, strict=True):
        assert float(row["mean max-load"]) == pytest.approx(member["objectives"]["mean max-load"])
        assert row["design"] in page.inner_text("#designs") and Path("o", row["design"]).is_dir()


@pytest.mark.slow
def test_the_page_holds_the_objective_and_names_a_run_that_it_read(optnet, browser):
    code = b"# \xc3\xa9\r\ndef cost(design):\r\n    return design.peak_load()\r\n"
    Path("mine.py").write_bytes(code)
    optnet("run", write_campaign("a.toml", "torus:3x3", evaluations=1), "--out", "a")
    rest = f'{SHORT}\nagainst = ["a/"]'
    campaign = write_campaign("c.toml", "torus:3x3", ["mine.py:cost"], "", rest, evaluations=2)
    optnet("run", campaign, "--out", "o")
    page = report_of(optnet, browser, "o", "--attach", "sources")
    assert set(page.text_content("#inputs").split()[1::2]) == {"mine.py", "a/best.npz"}
    assert "fair" not in downloaded(page, "campaign.toml")
    with page.expect_download() as download:
        page.click("a[download='mine.py']")
    assert Path(download.value.path()).read_bytes() == code
    Path("mine.py").write_text("# another\n")
    page = report_of(optnet, browser, "o", "--attach", "sources")
    assert not page.locator("a[download='mine.py']").count()


@pytest.mark.parametrize(
    ("problem", "rest", "weighted"),
    [
        ("", "", [False]),
        ('traffic = "tornado"', "", [True]),
        ("", '[simulation]\ntraffic = "tornado"', [True]),
        ("", 'traffic = "tornado"', [True, False]),  # A goal's own traffic is no other column's.
    ],
)
def test_the_unit_of_a_load_says_what_was_counted(optnet, problem, rest, weighted):
    campaign = write_campaign("c.toml", "torus:5", ["max-load"], problem, rest, evaluations=1)
    figures = optnet("run", campaign, "--out", "o", "--json").json["best"]["objectives"]
    pairs, goals = load_design("o").peak_load(), load_campaign(Path("o")).goals
    labels = [label for label in figures if label.endswith("max-load")]
    for label, is_weighted in zip(labels, weighted, strict=True):
        assert (figures[label] != pairs) == is_weighted
        assert goals[label].unit.startswith("traffic" if is_weighted else "host pairs")


def test_names_are_shortened_by_what_they_share():
    names = [f"MF0;ibswitch-{n}:SX6036/U1" for n in (1, 2, 13)]
    assert short_names(names) == ["ibswitch-1", "ibswitch-2", "ibswitch-13"]
    names = [f"Infiniscale-IV Mellanox Technologies 0x0002c90200{n:06x}" for n in (10, 11, 255)]
    assert len(set(short_names(names))) == 3 and max(map(len, short_names(names))) <= 6
