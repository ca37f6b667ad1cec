import hashlib
import shlex
from pathlib import Path

import pytest

from tests.report.pages import downloaded, figures_of, report_of, rows_of
from tests.support import write_campaign

STUDIES = {
    "sweep": (["run", "sweep.toml"], "sweep", "sweep.csv"),
    "compare": (["compare", "c.toml", "--seeds", 2], "convergence", "convergence.csv"),
    "allocate": (["allocate", "torus:4x4", "--count", 30], "partitions", "jobs.csv"),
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
