"""Check that everything which tells of one run says the same, and that it is true."""

import json
import re
from html import escape, unescape
from pathlib import Path

import pytest

from optnet import InputError, load_design
from optnet.routing.repair.drained_routes import on_whole_fabric
from tests.crossings.counting import (
    can_deadlock,
    figures_of_cabling,
    figures_of_routes,
    routes_by_path,
)
from tests.crossings.features import SITE_SETTING
from tests.crossings.refusals import assert_is_accepted_refusal

RUN = Path("run")


def assert_all_agree(optnet, ran, flows=None):
    """`ran` is the outcome of the command that made the run folder, without --json."""
    stored = json.loads((RUN / "result.json").read_text())
    assert ran.status == (0 if stored["best"] else 1), ran
    assert stored["failed"] == 0, stored["first_failure"]
    printed = _resume_repeats(optnet, ran, stored)
    page = Path(optnet("report", RUN, "--json").json["path"]).read_text()
    _table_is_the_same_everywhere(ran.out, page, stored)
    if stored["best"]:
        _comparisons_agree(ran.out, page, stored, printed["summary"])
        counted = _count_confirms(stored, flows)
        _verdicts_agree(ran.out, page, printed["verdict"], counted)
        _export_agrees(optnet, printed["verdict"], counted)


def assert_interrupted_run_agrees(optnet, ran):
    """`ran` is the outcome of a command that was stopped by Ctrl-C, without --json."""
    stored = json.loads((RUN / "result.json").read_text())
    assert (ran.status, stored["interrupted"]) == (130, True), ran
    page = Path(optnet("report", RUN, "--json").json["path"]).read_text()
    assert 'class="state interrupted"' in page and "optnet resume" in page
    _table_is_the_same_everywhere(ran.out, page, stored)
    if not stored["best"]:
        return
    summary = re.search(r'<p id="summary"[^>]*>(.*?)(?: The other members .*?)?</p>', page)
    _comparisons_agree(ran.out, page, stored, unescape(summary[1]) if summary else "")
    _verdicts_agree(ran.out, page, stored["verdict"], None)
    if (RUN / "opensm.conf").exists():
        with (RUN / "qos-policy.conf").open("a") as policy:
            policy.write("# edited\n")
        page = Path(optnet("report", RUN, "--json").json["path"]).read_text()
        assert 'id="answer" class="withdrawn"' in page and "Load it" not in page


def _resume_repeats(optnet, ran, stored):
    """Return what `resume --json` prints."""
    again = optnet("resume", RUN)
    assert (again.status, again.out) == (ran.status, ran.out)
    printed = optnet("resume", RUN, "--json").json
    differing = {key for key in stored if key != "format" and printed.get(key) != stored[key]}
    assert not differing
    return printed


def _table_is_the_same_everywhere(terminal, page, stored):
    on_page = _table_on_page(page)
    rows = dict(stored["baselines"])
    if stored["front"]:
        members = enumerate(stored["front"]["members"])
        rows |= {f"front/{number}": member["objectives"] for number, member in members}
    elif stored["best"] and not stored["winning_baseline"]:
        rows["optnet"] = stored["best"]["objectives"]
    for name, figures in rows.items():
        shown = [cell for cell in on_page[name] if re.search(r"\d", cell)]
        assert len(shown) == len(figures), name
        for value in figures.values():
            assert any(_shows(cell, value) for cell in shown), (name, value, shown)
    # A wide table is printed in parts, and a part leaves out the rows that have no figure in it.
    printed = list(map(_without_dashes, terminal.splitlines()))
    for name, cells in on_page.items():
        left = _without_dashes(" ".join(cells))
        for line in printed:
            part = line.removeprefix(f"{_plain(name)} ")
            if part != line and f"{left} ".startswith(f"{part} "):
                left = left.removeprefix(part).lstrip()
        assert not left, name


def _table_on_page(page):
    """The cells of each design's row."""
    section = page.partition('id="designs"')[2].partition("</table>")[0]
    rows = [re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL) for row in section.split("<tr")]
    return {unescape(row[0]): list(map(unescape, row[1:])) for row in rows if row}


def _shows(cell, value):
    """A figure is rounded to four digits, or to those of its interval."""
    mean, *interval = (float(part.replace(",", "")) for part in cell.split("±"))
    return mean == pytest.approx(value, abs=max([1e-3 * abs(value), 1e-3, *interval]))


def _comparisons_agree(terminal, page, stored, summary):
    assert _plain(summary) in _plain(terminal) and _plain(summary) in _text_of(page)
    for baseline, by_figure in stored["comparisons"].items():
        if baseline == stored["winning_baseline"] or not by_figure:
            continue
        listed = page.partition(f"Compared with <b>{escape(baseline)}</b>")[2].partition("</ul>")[0]
        said = dict(re.findall(r"<li><b>(\w+)</b> in (.*?)</li>", listed))
        for label, comparison in by_figure.items():
            assert re.search(rf"(^|; ){re.escape(label)} [\d-]", said[comparison["outcome"]])
            assert comparison["ours"] == pytest.approx(stored["best"]["objectives"][label])
            assert comparison["theirs"] == pytest.approx(stored["baselines"][baseline][label])
            if abs(comparison["gain"]) <= (comparison["interval"] or 0):
                assert comparison["outcome"] == "level"
    if gain := stored["gain"]:
        outcome = stored["comparisons"][gain["baseline"]][gain["objective"]]["outcome"]
        assert gain["significant"] == (outcome == "better")


def _plain(text):
    return " ".join(text.replace("+/-", "±").split())


def _without_dashes(text):
    return " ".join(word for word in _plain(text).split() if word != "-")


def _text_of(page):
    return _plain(unescape(re.sub(r"<[^>]*>", " ", page)))


def _count_confirms(stored, flows):
    """Return the figures of the winner for all pairs, or None if it has no forwarding tables."""
    members = stored["front"]["members"] if stored["front"] else []
    found = [(RUN / "front" / str(number), member) for number, member in enumerate(members)]
    for folder, figures in [*found, (RUN, stored["best"])]:
        design, for_all_pairs = load_design(folder), None
        counted = figures_of_cabling(design.fabric)
        if paths := _routes_of(design):
            # A placement is measured on the routing that it was given, even on one with a loop.
            assert design.placement is not None or not can_deadlock(paths)
            counted |= figures_of_routes(design, paths, flows)
            # `verify` holds the routes against the shortest ways with nothing drained.
            whole = design.routed_by(on_whole_fabric(design.tables))
            for_all_pairs = figures_of_routes(whole, paths) | {"deadlocks": can_deadlock(paths)}
        claimed = {name: value for name, value in figures["objectives"].items() if name in counted}
        assert claimed == pytest.approx({name: counted[name] for name in claimed})
    return for_all_pairs


def _routes_of(design):
    try:
        return routes_by_path(design)
    except InputError:
        return None


def _verdicts_agree(terminal, page, verdict, counted):
    assert f'id="answer" class="{verdict["answer"]}"' in page
    assert _plain(verdict["text"]) in _text_of(page) and _plain(verdict["text"]) in _plain(terminal)
    if counted:
        assert (verdict["answer"] in ("safe", "conditional")) != counted["deadlocks"]


def _export_agrees(optnet, verdict, counted):
    exported = optnet("export", RUN, "--out", "exported", "--json")
    if exported.status != 0:
        assert not (RUN / "opensm.conf").exists()
        assert_is_accepted_refusal(optnet("export", RUN, "--out", "exported"))
        return
    if (RUN / "opensm.conf").exists():
        assert exported.json["verdict"]["text"] == verdict["text"]
    for folder in (Path("exported"), RUN):
        if (folder / "opensm.conf").exists():
            _verify_confirms(optnet, folder, counted)


def _verify_confirms(optnet, folder, counted):
    files = "--lfts", folder / "lfts.dump", "--policy", folder / "qos-policy.conf"
    verified = optnet("verify", RUN, *files, "--json")
    assert verified.status == 0, verified
    assert verified.json["verdict"]["answer"] in ("safe", "conditional")
    assert (verified.json["deadlock_free"], verified.json["unrouted_pairs"]) == (True, 0)
    assert verified.json["max_load"] == pytest.approx(counted["max-load"], abs=0.5)
    assert verified.json["stretch"] == pytest.approx(counted["stretch"])
    was_given_a_site = "site.conf" in (RUN / "campaign.json").read_text()
    assert (SITE_SETTING in (folder / "opensm.conf").read_text()) == was_given_a_site
