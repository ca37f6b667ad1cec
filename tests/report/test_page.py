import csv
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from optnet.campaign.store.folder import locked
from tests.support import require_programs, write_campaign

SHORT = "[simulation]\nwarmup = 200\ncycles = 400\n[evaluator]\nfresh_seeds = 2"
COMMON = {"convergence", "fabric", "latency"}
HOSTILE = "=1+1<script>alert(1)</script>$\\frac$"


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, path):
    """The page, moved away from its folder, on a narrow screen."""
    alone = Path(shutil.copy(path, "alone.html")).resolve()
    page, heard = browser.new_page(viewport={"width": 380, "height": 800}, offline=True), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda one: heard.append(one))
    page.goto(alone.as_uri())
    assert [getattr(one, "url", one) for one in heard] == [alone.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    return page


def figures_of(page):
    drawn = (
        "[...document.images].filter(one => one.naturalWidth).map(one => one.closest('figure').id)"
    )
    return set(page.evaluate(drawn))


@pytest.mark.parametrize(
    ("kind", "fabric", "objectives", "own"),
    [
        ("lash-layers", "torus:4x4", ["lanes", "max-load"], {"lanes", "loads", "front"}),
        ("ndt-ports", "ndt:3x3x3", ["internal-crossings"], {"node", "loads"}),
        ("dragonfly-lanes", "dragonfly:a=4,h=2,p=2", ["throughput"], {"lanes", "loads"}),
        ("adaptive-tuning", "dragonfly:a=4,h=2,p=2", ["throughput"], set()),
        ("froots-layers", "fattree:k=2,n=3", ["lanes"], {"lanes", "loads"}),
    ],
)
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
    Path("again.toml").write_text(page.text_content("details pre"))
    first, again = (
        optnet(*command, "--json").json["best"]
        for command in (("resume", "o"), ("run", "again.toml"))
    )
    assert first == again


@pytest.mark.usefixtures("unguarded")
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
    with locked(Path("o")):
        assert (
            opened(browser, optnet("report", "o", "--json").json["path"]).inner_text(".state")
            == "running"
        )
    page = opened(browser, optnet("report", "o", "--json").json["path"])
    assert page.inner_text(".state") == "interrupted" and figures_of(page) > COMMON
    assert HOSTILE in page.inner_text("#designs") and HOSTILE in page.inner_text("#failures")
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
