import hashlib
import shlex
from pathlib import Path

import pytest

from tests.report.pages import downloaded, figures_of, report_of, rows_of
from tests.support import write_campaign

STUDIES = {
    "sweep": (["run", "sweep.toml"], "sweep", "sweep.csv"),
    "compare": (["compare", "c.toml", "--seeds", 2], "convergence", "convergence.csv"),
    "allocate": (["allocate", "torus:4x4", "--count", 30], "partitions", "partitions.csv"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STUDIES)
def test_the_page_alone_repeats_a_study(optnet, browser, monkeypatch, kind):
    command, figure, table = STUDIES[kind]
    for name, rest in (("c.toml", ""), ("sweep.toml", "[sweep]\nseed = [3, 4]")):
        fabric = "irregular:switches=12,links=20"
        write_campaign(name, fabric, ["max-load"], "", rest, evaluations=6, improve=False)
    printed = optnet(*command, "--out", "o").out
    page = report_of(optnet, browser, "o")
    assert figures_of(page) == {figure}
    cells = page.locator("#designs td").all_text_contents()
    assert len(cells) >= 6 and all(cell.replace("±", "+/-") in printed for cell in cells)
    first = rows_of(page, table)
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    if kind != "allocate":
        Path("campaign.toml").write_text(downloaded(page, "campaign.toml"))
    _, *again = shlex.split(page.inner_text("#commands"))
    assert optnet(*again).status == 0
    assert rows_of(report_of(optnet, browser, again[-1]), table) == first != []


def test_a_study_names_its_inputs_and_keeps_names_as_text(optnet):
    Path("<b>.csv").write_text("job,hosts,duration\n<script>,2,5\n")
    optnet("allocate", "torus:4", "--workload", "<b>.csv", "--out", "o")
    page = Path(optnet("report", "o", "--json").json["path"]).read_text()
    digest = hashlib.sha256(Path("<b>.csv").read_bytes()).hexdigest()
    assert f"{digest}  &lt;b&gt;.csv" in page and "<b>" not in page and "<script>" not in page
    Path("o/study.json").write_text('{"format": 3, "title": 1}')
    assert optnet("report", "o").refused("study.json", "damaged")


@pytest.mark.slow
def test_what_if_reports_on_the_tables_in_use(optnet, browser):
    optnet("convert", "torus:5x5", "ring.net")
    optnet("export", "torus:5x5", "--routing", "dor", "--out", "site", "--one-way")
    flags = "--routing", "site/lfts.dump", "--ports", 8, "--add", 1, "--top", 2, "--out", "o"
    found = optnet("what-if", "ring.net", *flags, "--json").json
    page = report_of(optnet, browser, "o", "--attach", "design")
    assert "credit loop" in page.inner_text(".warning") and not page.locator(".safe").count()
    now, worst, _ = page.locator("#designs table").nth(1).locator("tr:has(td)").all()
    for row, loss in ((now, found["now"]), (worst, found["links"][0])):
        name, _, load, _, fits, _ = row.locator("td").all_text_contents()
        assert (name, float(load), fits) == (loss["name"], loss["max_load"], "no")
    assert not found["added"] and page.inner_text(".lead").startswith("No new cable helps")
    assert page.text_content("#inputs").split()[1::2] == ["ring.net", "site/lfts.dump"]
    assert len(rows_of(page, "what-if-links.csv")) == 50
    Path("ring.net").write_text("")
    assert "ring.net has changed" in report_of(optnet, browser, "o").inner_text("main")


def test_spines_are_listed_apart_from_leaves(optnet):
    tables = optnet("what-if", "fattree:k=3,n=2", "--top", 1).out.strip().split("\n\n")
    assert [table.splitlines()[-1].split()[-5] for table in tables[:3]] == ["0", "3", "0"]
    assert "plug-in's search" in tables[3] and tables[3].endswith("yes")


@pytest.mark.slow
def test_a_sweep_follows_a_run_that_was_extended(optnet, browser):
    rest = '[[figure]]\nname = "stretch"\nlabel = "detours"\n[sweep]\nseed = [3, 4]'
    campaign = write_campaign("c.toml", "torus:3x3", ["max-load"], "", rest, evaluations=1)
    assert "detours" in optnet("run", campaign, "--out", "o").out
    optnet("resume", "o/seed=3", "--evaluations", 2)
    assert "seed=3/result.json has changed" in report_of(optnet, browser, "o").inner_text("main")
    assert optnet("resume", "o").status == 0
    page = report_of(optnet, browser, "o")
    assert not page.locator(".warning").count()
    assert "optnet resume again/seed=3 --evaluations 2" in page.inner_text("#commands")
