"""Open a report in Chromium, as someone who was sent the page alone."""

import csv
import shutil
from pathlib import Path

SHORT = "[simulation]\nwarmup = 200\ncycles = 400\n[evaluator]\nfresh_seeds = 2"
# Of the cells that hold figures, those whose text takes more than one line
BROKEN = """[...document.querySelectorAll('.scrolls td:not(:first-child)')].filter(cell => {
    const text = document.createRange();
    text.selectNodeContents(cell);
    return text.getClientRects().length > 1;
}).map(cell => cell.textContent)"""


def opened(browser, path):
    """The page, moved away from its folder, on a narrow screen."""
    alone = Path(shutil.copy(path, "alone.html")).resolve()
    page, heard = browser.new_page(viewport={"width": 380, "height": 800}, offline=True), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda one: heard.append(one))
    page.goto(alone.as_uri())
    assert [getattr(one, "url", one) for one in heard] == [alone.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    cut = (
        "[...document.querySelectorAll('.scrolls')].some(one => one.scrollWidth > one.clientWidth)"
    )
    assert not page.evaluate(cut) and page.evaluate(BROKEN) == []
    assert page.evaluate("[...document.links].every(one => one.protocol == 'data:')")
    return page


def downloaded(page, name):
    with page.expect_download() as download:
        page.click(f"a[download='{name}']")
    return Path(download.value.path()).read_text()


def report_of(optnet, browser, folder, *flags):
    return opened(browser, optnet("report", folder, *flags, "--json").json["path"])


def figures_of(page):
    drawn = (
        "[...document.images].filter(one => one.naturalWidth).map(one => one.closest('figure').id)"
    )
    return set(page.evaluate(drawn))


def rows_of(page, name):
    return list(csv.DictReader(downloaded(page, name).splitlines()))
