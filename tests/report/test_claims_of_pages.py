"""A page holds what it shows, and claims only what the files bear out as they are."""

import hashlib
import re
import shlex
import shutil
from html import unescape
from pathlib import Path

import pytest

from optnet import load_fabric
from tests.report.pages import SHORT
from tests.store.test_files import body, unpacked
from tests.support import write_campaign

CODE = "def cost(design):\n    return design.peak_load()  # PRIVATE\n"


@pytest.fixture(autouse=True)
def _no_latency_curves(monkeypatch, request):
    if "absolute" not in request.node.name:
        monkeypatch.setattr("optnet.report.plots.MOST_SIMULATED_HOSTS", 0)


def page_of(optnet, folder, *flags):
    return Path(optnet("report", folder, *flags, "--json").json["path"]).read_text()


def first_line(page):
    return re.sub("<[^>]*>", "", unescape(body(page))).strip().splitlines()[0]


def is_green(page):
    return 'class="safe"' in page


def test_a_study_shows_its_own_files_as_it_wrote_them(optnet):
    optnet("allocate", "torus:3x3", "--count", 9, "--out", "o")
    Path("o/payroll.csv").write_text("name,pay\nSECRET,1\n")
    shutil.copy("o/partitions.svg", "o/chart.svg")
    page = page_of(optnet, "o")
    assert "SECRET" not in unpacked(page) and "payroll" not in page and page.count("<img") == 1
    assert "H0_0" not in unpacked(page) and "H0_0" in unpacked(
        page_of(optnet, "o", "--attach", "design")
    )
    Path("o/partitions.csv").write_text("SECRET")
    assert "SECRET" not in unpacked(page := page_of(optnet, "o")) and "is left out" in page


@pytest.mark.usefixtures("unguarded")
@pytest.mark.slow
def test_no_source_input_design_or_absolute_path_goes_in_unasked(optnet, tmp_path, monkeypatch):
    hidden = tmp_path / "my secret project"
    (hidden / "dumps").mkdir(parents=True)
    fabric, code, old = hidden / "dumps/f.net", hidden / "mine.py", hidden / "in use"
    optnet("convert", "torus:7x6", fabric)
    optnet("export", fabric, "--routing", "updown", "--out", old)
    code.write_text(CODE)
    (hidden / "m.csv").write_text("source,destination\n0,1\n1,9\n")
    rest = f"{SHORT}\nagainst = ['{old}/lfts.dump']"
    problem = f"traffic = '{hidden}/m.csv'\nexport = true"
    Path("work").mkdir()
    campaign = write_campaign(
        tmp_path / "work/c.toml", fabric, [f"{code}:cost"], problem, rest, evaluations=2
    )
    optnet("run", campaign, "--out", hidden / "o")
    page = page_of(optnet, hidden / "o")
    network, whole = load_fabric(fabric), unpacked(page)
    guid = f"{network.host_addresses['port_guid'][7]:x}"
    for private in (tmp_path.name, "secret", "PRIVATE", "header.npy", guid, network.host_names[7]):
        assert private not in whole
    for path in (fabric, code, hidden / "o/best.npz"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in page
    for word, sign in (("sources", "PRIVATE"), ("inputs", guid), ("design", "header.npy")):
        assert sign in unpacked(page_of(optnet, hidden / "o", "--attach", word))
    assert optnet("report", hidden / "o", "--attach", "all").refused("--attach", "sources")

    (elsewhere := tmp_path / "elsewhere").mkdir()
    listed = unescape(re.search('id="inputs">([^<]*)', page)[1]).splitlines()
    originals = {
        hashlib.sha256(p.read_bytes()).hexdigest(): p for p in hidden.rglob("*.*") if p.is_file()
    }
    for digest, name in (line.split("  ") for line in listed):
        shutil.copy(originals[digest], elsewhere / name)
    (elsewhere / "campaign.toml").write_text(unescape(re.search('id="campaign">([^<]*)', page)[1]))
    shutil.rmtree(hidden)
    monkeypatch.chdir(elsewhere)
    assert optnet(*shlex.split(re.search('id="commands">([^<]*)', page)[1])[1:]).status == 0


def allows_loading(page):
    return is_green(page) or 'class="conditional"' in page


def routed(optnet, *flags):
    optnet("route", "torus:5x5", "--out", "o", "--time", 1, *flags)
    page = page_of(optnet, "o")
    assert allows_loading(page) and "<b>better</b>" in page and "opensm -F" in page


def is_withdrawn(optnet):
    page = page_of(optnet, "o")
    said = page + optnet("resume", "o").out
    assert "Do not load" in optnet("resume", "o", "--json").json["headline"][0]
    return not allows_loading(page) and "<b>better</b>" not in page and "opensm -F" not in said


def test_a_changed_setting_withdraws_the_claims(optnet):
    routed(optnet, "--minimal")
    settings = Path("o/opensm.conf").read_text()
    Path("o/opensm.conf").write_text(settings.replace("qos TRUE", "qos FALSE"))
    assert is_withdrawn(optnet) and "opensm.conf has changed" in page_of(optnet, "o")
    Path("o/opensm.conf").write_text(settings)
    assert allows_loading(page_of(optnet, "o"))


@pytest.mark.parametrize("names", [["lfts.dump", "guid-lfts.dump"], ["guid-lfts.dump"]])
def test_other_tables_withdraw_them_though_they_are_safe(optnet, names):
    routed(optnet)
    optnet("export", "torus:5x5", "--routing", "updown", "--out", "other")
    for name in names:
        shutil.copy(Path("other", name), "o")
    assert is_withdrawn(optnet)


def test_so_do_another_export_another_design_and_another_baseline(optnet):
    optnet("export", "torus:5x5", "--routing", "updown", "--out", "old")
    routed(optnet, "--baseline", "old/lfts.dump")
    optnet("export", "torus:5x5", "--routing", "updown", "--out", "o", "--replace")
    assert (
        "No gain is claimed" in page_of(optnet, "o") and "Load it" not in optnet("resume", "o").out
    )
    optnet("export", "o", "--out", "o", "--replace")
    assert "<b>better</b>" in page_of(optnet, "o")
    for path, other in (("o/best.npz", "o/baselines/0/best.npz"), ("old/lfts.dump", "o/lfts.dump")):
        before = Path(path).read_bytes()
        shutil.copy(other, path)
        assert "No gain is claimed" in page_of(optnet, "o")
        Path(path).write_bytes(before)


def test_a_moved_folder_stays_safe_when_its_paths_are_corrected(optnet):
    routed(optnet)
    Path("o").rename("p")
    settings = Path("p/opensm.conf")
    settings.write_text(settings.read_text().replace("/o/", "/p/"))
    assert is_green(page := page_of(optnet, "p")) and "First correct" not in page
