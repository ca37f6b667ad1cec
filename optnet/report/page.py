"""The report of a campaign: one HTML page that needs nothing else."""

import base64
import gzip
import shlex
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import jinja2

from optnet.files.rows import find_table
from optnet.files.text import read_text
from optnet.files.writing import replacing, write_csv
from optnet.quantities import counted, number
from optnet.report import reproduction
from optnet.report.advice import advice_for
from optnet.report.figures import ReportFigures
from optnet.report.result_table import ResultTable, describe_status
from optnet.report.stored_run import StoredRun
from optnet.report.units import unit_of
from optnet.report.verdict import comparisons, safety_of
from optnet.workflows.what_if import TABLES, Loss

FILES = "report"
MOST_REASONS = MOST_LOSSES = 10
MOST_EMBEDDED_BYTES = 2**20  # of one file, so that the page can be mailed


def write_report(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    run = StoredRun(folder)
    files = folder / FILES
    figures, campaign = [], reproduction.first_campaign(run.campaign)
    _write_table(run.table, files / "designs.csv")
    for figure in ReportFigures(run, files, jobs):
        figures.append(figure)
        watch(f"Drawn: {figure.title}", len(figures) / 7)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("optnet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("page.html").render(
        run=run,
        tables=run.campaign.tables,
        status=describe_status(run.result) if run.result else "",
        figures=figures,
        losses={
            noun: _worst_losses(folder / name)
            for noun, name in TABLES.items()
            if (folder / name).is_file()
        },
        safety=safety_of(run),
        advice=advice_for(folder) if run.result else [],
        comparisons=comparisons(run),
        counted=counted,
        unit=partial(unit_of, tables=run.campaign.tables),
        # As images, so that nothing inside a figure can act on the page.
        picture=lambda name: _embedded((files / f"{name}.svg").read_bytes(), "image/svg+xml"),
        data=lambda name: _download(files / f"{name}.csv"),
        reasons=run.reasons.most_common(MOST_REASONS),
        resume=shlex.join(["optnet", "resume", str(folder)]),
        campaign=campaign,
        campaign_file=reproduction.CAMPAIGN_FILE,
        campaign_link=_embedded(campaign.encode(), "text/plain"),
        commands=reproduction.commands(run.campaign),
        is_timed=reproduction.depends_on_the_clock(run.campaign),
    )
    with replacing(path := folder / "report.html") as file:
        file.write(page)
    return path


def _embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _download(path: Path) -> tuple[str, str]:
    """A file's name and its link, which is empty if the file is too large even when compressed."""
    content = path.read_bytes()
    if len(content) <= MOST_EMBEDDED_BYTES:
        return path.name, _embedded(content, "text/csv")
    if len(content := gzip.compress(content, 6, mtime=0)) <= MOST_EMBEDDED_BYTES:
        return f"{path.name}.gz", _embedded(content, "application/gzip")
    return path.name, ""


def _worst_losses(path: Path) -> list[list[str]]:
    rows = islice(find_table(read_text(path), Loss._fields, path) or (), MOST_LOSSES)
    return [[row["name"], *(number(row.number(key)) for key in Loss._fields[1:4])] for row in rows]


def _write_table(table: ResultTable, path: Path) -> None:
    rows = (
        (label, name, value, figures.intervals.get(name, ""))
        for label, figures in table.rows
        for name, value in figures.objectives.items()
    )
    write_csv(path, ("design", "objective", "value", "interval"), rows)
