"""What a newcomer sees first, and can read on a phone."""

import re
import shlex
import shutil
from pathlib import Path

import networkx as nx
import pytest

from optnet import load_fabric
from optnet.helpers.quantities import number
from optnet.network.formats.ibnetdiscover import write_net_file
from tests.report.pages import SHORT, downloaded, report_of, rows_of
from tests.support import ROOT, write_campaign

WORN = "fattree:k=9,n=2,failed=6"
# For each text of a figure: its words, its size in pixels, and whether it is cut off
TEXTS = """[...document.querySelectorAll('text')].map(text => {
    const box = text.getBoundingClientRect(), all = text.ownerSVGElement.getBoundingClientRect();
    const size = parseFloat(getComputedStyle(text).fontSize) * all.width
        / text.ownerSVGElement.viewBox.baseVal.width;
    return [text.textContent, size, box.left < all.left - 2 || box.right > all.right + 2];
})"""


def texts_of(browser, page, name):
    """As wide as the page shows the figure."""
    width = page.evaluate(f"document.querySelector('#{name} img').clientWidth")
    alone = browser.new_page()
    svg = downloaded(page, f"{name}.svg")
    alone.set_content(
        f"<style>svg {{ width: {width}px; height: auto }}</style>{svg[svg.index('<svg') :]}"
    )
    return alone.evaluate(TEXTS)


def top_of(page, selector):
    return page.locator(selector).first.bounding_box()["y"]


def test_only_the_digits_that_count():
    assert number(151328953, 5563215) == "151300000 +/- 5600000"
    assert [number(18953, 121), number(22229, 63)] == ["18950 +/- 120", "22229 +/- 63"]
    assert number(0.86861, 0.00941) == "0.8686 +/- 0.0094"


@pytest.mark.slow
def test_a_routings_page_opens_with_one_sentence_and_its_figures_can_be_read(optnet, browser):
    old = "a-folder-with-a-very-long-name/and-another-one-below-it"
    optnet("export", WORN, "--routing", "minhop", "--out", old)
    names = load_fabric(WORN).host_names
    Path("jobs.csv").write_text(
        "job,host\n" + "".join(f"job{n % 18},{h}\n" for n, h in enumerate(names))
    )
    flags = "--baseline", f"{old}/lfts.dump", "--time", 2, "--allocations", "jobs.csv"
    optnet("route", WORN, "--out", "o", *flags)
    page = report_of(optnet, browser, "o")
    times = {
        row["design"]: float(row["value"])
        for row in rows_of(page, "designs.csv")
        if row["objective"] == "all-to-all cycles" and row["design"] != "adaptive"
    }
    in_use = next(name for name in times if name.endswith("lfts.dump"))
    said, share = page.inner_text("#summary"), f"{abs(times['optnet'] / times[in_use] - 1):.0%}"
    assert said.startswith(f"Against {in_use} (in use), the result is")
    assert "in job all-to-all" in said.partition(". ")[0]
    assert re.search(f"A simulated all-to-all takes ({share}|under 1%|about as much)", said)
    assert top_of(page, "#summary") < top_of(page, "#answer")
    shown = {
        name: texts_of(browser, page, name)
        for name in page.eval_on_selector_all("figure", "all => all.map(f => f.id)")
    }
    for name, texts in shown.items():
        assert not [text for text in texts if text[1] < 8 or text[2]], name
    words = {name: [text[0] for text in texts] for name, texts in shown.items()}
    assert {f"job{n}" for n in range(18)} <= set(words["job-slowdowns"])
    assert "optnet" in words["latency"]
    panels = [text for text in words["collectives"] if "in the mean" in text]
    assert len(panels) == len(times)


@pytest.mark.slow
def test_the_hottest_link_has_its_load_its_ties_and_a_mark(optnet, browser):
    optnet("route", "fattree:k=4,n=2", "--out", "o", "--time", 1)
    page = report_of(optnet, browser, "o")
    assert "highest load is 12. 16 links tie" in page.inner_text("#fabric figcaption")
    assert 'id="hottest"' in downloaded(page, "fabric.svg")
    assert "slower" not in page.inner_text("#designs")


@pytest.mark.slow
def test_on_mixed_speeds_the_heading_says_what_is_counted(optnet, browser):
    graph = nx.cycle_graph(4)
    nx.set_edge_attributes(
        graph, dict.fromkeys(graph.edges, "4xHDR") | {(0, 1): "4xEDR"}, "ib_speed"
    )
    write_net_file(load_fabric(graph), Path("f.net"))
    optnet("route", "f.net", "--out", "o", "--time", 1)
    page = report_of(optnet, browser, "o")
    label = page.get_attribute("#designs td[data-label^=max-load]", "data-label")
    assert "n times if it is n times slower" in label


@pytest.mark.slow
def test_any_member_of_a_front_can_be_picked(optnet, browser):
    own = "lanes = 3\ndetours = true\neffort = 0.05"
    campaign = write_campaign(
        "c.toml", "torus:6x6", ["lanes", "max-load"], own, SHORT, pareto=True, evaluations=30
    )
    optnet("run", campaign, "--out", "my run")
    page = report_of(optnet, browser, "my run")
    members = page.locator("#members details")
    assert members.count() == len(list(Path("my run/front").glob("*/"))) > 1
    assert "is a folder" in page.inner_text("#members")
    assert {str(n) for n in range(members.count())} <= {
        t[0] for t in texts_of(browser, page, "front")
    }
    members.last.locator("summary").click()
    assert re.search(r"Against \w+, it is .* in max-load \(\d+", members.last.inner_text())
    simulate, _ = members.last.locator("pre").inner_text().splitlines()
    assert optnet(*shlex.split(simulate)[1:], "--load", 0.1).status == 0


@pytest.mark.slow
def test_the_answer_comes_first_and_the_bookkeeping_folds_away(optnet, browser):
    optnet(
        "place",
        "fattree:k=4,n=3",
        "--traffic",
        ROOT / "runs/lammps/melt.0.prof",
        "--out",
        "p",
        "--time",
        1,
    )
    page = report_of(optnet, browser, "p")
    assert page.inner_text("#listing pre").count("rank") == 54
    assert top_of(page, "#listing") < top_of(page, "#designs") and not page.is_visible("#inputs")
    optnet("what-if", "torus:4x3,failed=2", "--add", 1, "--time", 2, "--out", "w")
    page = report_of(optnet, browser, "w")
    assert page.inner_text(".lead").startswith("Add ") and top_of(page, ".lead") < top_of(
        page, "table"
    )


COMMANDS = {
    "route": "route {0}/f.net --baseline {0}/old/lfts.dump --time 1",
    "place": "place {0}/f.net --traffic {0}/m.csv --time 1",
    "what-if": "what-if {0}/f.net --routing {0}/old/lfts.dump --add 1 --ports 9 --time 1",
    "allocate": "allocate {0}/f.net --workload {0}/jobs.csv",
    "run": "run {0}/c.toml",
    "compare": "compare {0}/c.toml --drivers local,random --seeds 2",
}


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.slow
def test_a_page_repeats_its_run_where_the_inputs_had_absolute_paths(
    optnet, browser, monkeypatch, kind
):
    for name in ("dumps", "work", "elsewhere"):
        Path(name).mkdir()
    dumps, elsewhere = Path("dumps").resolve(), Path("elsewhere").resolve()
    optnet("convert", "fattree:k=3,n=2,failed=1", dumps / "f.net")
    optnet("export", dumps / "f.net", "--routing", "minhop", "--out", dumps / "old")
    (dumps / "m.csv").write_text("source,destination\n0,5\n5,7\n")
    (dumps / "jobs.csv").write_text("hosts,duration\n4,10\n6,10\n")
    write_campaign(dumps / "c.toml", str(dumps / "f.net"), ["max-load"], "", SHORT, evaluations=2)
    monkeypatch.chdir("work")
    assert optnet(*COMMANDS[kind].format(dumps).split(), "--out", "o").status == 0
    page = report_of(optnet, browser, "o", "--attach", "inputs")
    monkeypatch.chdir(elsewhere)
    for name in page.text_content("#inputs").split()[1::2]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(downloaded(page, Path(name).name))
    if page.locator("a[download='campaign.toml']").count():
        Path("campaign.toml").write_text(downloaded(page, "campaign.toml"))
    shutil.rmtree(dumps)
    for line in page.inner_text("#commands").splitlines():
        assert (outcome := optnet(*shlex.split(line)[1:])).status == 0, outcome
