import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from tests.report.pages import SHORT, downloaded, figures_of, report_of, rows_of
from tests.support import write_campaign

pytestmark = pytest.mark.slow
TEXTS = """[...document.querySelectorAll('text')].map(one => {
    const box = one.getBoundingClientRect();
    return {text: one.textContent, left: box.left, right: box.right, top: box.top, end: box.bottom};
})"""


def drawn(browser, page, name):
    figure = browser.new_page()
    figure.set_content(downloaded(page, name))
    return figure


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["end"] and b["top"] < a["end"]


def test_a_tree_with_long_names_is_drawn_by_level_with_a_readable_log_axis(optnet, browser):
    optnet("convert", "leafspine:leaves=14,spines=4,hosts=4", "tree.net")
    dump, name = Path("tree.net"), r'"MF0;ibswitch\1:IS5030/U1 Mellanox Technologies"'
    dump.write_text(re.sub(r'"S(\d+)"', name, dump.read_text()))
    campaign = write_campaign("c.toml", dump, ["slowdown"], rest=SHORT, evaluations=1)
    optnet("run", campaign, "--out", "o")
    page = report_of(optnet, browser, "o")
    texts = drawn(browser, page, "fabric.svg").evaluate(TEXTS)
    labels = {one["text"]: one for one in texts if "ibswitch" in one["text"]}
    assert set(labels) == {f"ibswitch{n}" for n in range(18)}
    assert not any(overlap(a, b) for a, b in combinations(labels.values(), 2))
    leaves, spines = ([labels[f"ibswitch{n}"] for n in r] for r in (range(14), range(14, 18)))
    assert max(one["end"] for one in spines) + 100 < min(one["top"] for one in leaves)
    assert max(one["top"] for one in leaves) - min(one["top"] for one in leaves) < 10

    texts = drawn(browser, page, "latency.svg").evaluate(TEXTS)
    ticks = Counter(round(one["right"]) for one in texts if re.fullmatch(r"[\d,]+", one["text"]))
    assert max(ticks.values()) >= 3


def test_baselines_that_tie_do_not_hide_each_other(optnet, browser):
    campaign = write_campaign("c.toml", "mesh:5", ["lanes"], rest=SHORT, evaluations=1)
    baselines = optnet("run", campaign, "--out", "o", "--json").json["baselines"]
    assert [one["lanes"] for one in baselines.values()] == [1] * 4
    page = report_of(optnet, browser, "o")
    assert page.inner_text("#answer").count("level in lanes 1 against 1") == 4
    dashes = """[...document.querySelectorAll('#axes_1 path')].map(one => getComputedStyle(one))
        .filter(one => one.strokeDasharray != 'none' && one.stroke != 'rgb(0, 0, 0)')
        .map(one => [one.strokeDashoffset, ...one.strokeDasharray.split(',')].map(parseFloat))"""
    lines = drawn(browser, page, "convergence.svg").evaluate(dashes)
    assert len(lines) == 4
    for (start, dash, gap), (other, _, _) in combinations(lines, 2):
        assert dash <= (other - start) % (dash + gap) <= gap


def test_the_figure_of_jobs_agrees_with_the_table(optnet, browser):
    hosts = [f"H{leaf}_{port}" for port in range(4) for leaf in range(4)]
    jobs = zip("aaaaabbbbbbbbccc", hosts, strict=True)
    Path("jobs.csv").write_text("job,host\n" + "".join(f"{job},{host}\n" for job, host in jobs))
    flags = "--allocations", "jobs.csv", "--time", 3, "--out", "o", "--json"
    result = optnet("route", "fattree:k=4,n=2,failed=2", *flags).json
    rows = rows_of(report_of(optnet, browser, "o"), "job-slowdowns.csv")
    assert [(row["job"], row["hosts"]) for row in rows] == [("b", "8"), ("a", "5"), ("c", "3")]
    del result["baselines"]["adaptive"]  # it has no tables to count on
    for name, figures in {"optnet": result["best"]["objectives"], **result["baselines"]}.items():
        mean = sum(float(row[name]) * int(row["hosts"]) for row in rows) / 16
        assert mean == pytest.approx(figures["job shift"])
    optnet("route", "fattree:k=4,n=2,failed=2", "--from", "o", "--time", 1, "--out", "repair")
    assert "give --allocations again" in report_of(optnet, browser, "repair").inner_text("main")

    Path("jobs.csv").write_text("job,host\na,H0_0\na,H1_0\n")
    page = report_of(optnet, browser, "o")
    assert "job-slowdowns" not in figures_of(page)
    assert "jobs.csv has changed" in page.inner_text("#job-slowdowns")


def test_the_figure_of_a_placement_agrees_with_its_hop_bytes(optnet, browser):
    Path("m.csv").write_text("source,destination,weight\n0,5,30\n1,4,10\n2,3,60\n")
    result = optnet("place", "mesh:8", "--traffic", "m.csv", "--time", 2, "--out", "o", "--json")
    page = report_of(optnet, browser, "o")
    rows = rows_of(page, "placement.csv")
    assert [float(row["linear"]) for row in rows] == pytest.approx([0, 60, 0, 10, 0, 30])
    assert [float(row["optnet"]) for row in rows] == pytest.approx([0, 100, 0, 0, 0, 0])
    assert result.json["hop_bytes"] == 100 and "rings mark" in page.inner_text("#fabric")


def test_parameters_are_plotted_and_cables_listed(optnet, browser):
    keys = "kind = 'parameters'\nrouting = '{way}'\n[problem.parameters]\nway = ['dor', 'updown']"
    keys += "\nflits = { from = 8, to = 64, log = true }\nn = [3, 4]"
    rest = "[simulation]\nbuffer_flits = '{flits}'\ncycles = 300\nwarmup = 100"
    optnet(
        "run",
        write_campaign("c.toml", "torus:3x{n}", ["latency"], keys, rest, evaluations=9),
        "--out",
        "a",
    )
    page = report_of(optnet, browser, "a")
    assert {"parameters", "latency", "fabric"} <= figures_of(page) and "{n}" not in page.title()
    assert {row["way"] for row in rows_of(page, "parameters.csv")} == {"dor", "updown"}
    keys = "kind = 'cabling'\neffort = 0.05"
    optnet("run", write_campaign("c.toml", "torus:4x4", [], keys, evaluations=3), "--out", "b")
    page = report_of(optnet, browser, "b")
    assert "fabric" in figures_of(page) and page.inner_text("#cables").count(" port ") == 64
    assert len(rows_of(page, "cables.csv")) == 32
