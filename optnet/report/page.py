"""The report of a campaign: one HTML page that needs nothing else."""

import base64
import shlex
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import tomli_w

from optnet.files.rows import find_table
from optnet.files.text import read_text
from optnet.files.writing import replacing, write_csv
from optnet.report.figures import ReportFigures
from optnet.report.numbers import number
from optnet.report.result_table import ResultTable, describe_status
from optnet.report.stored_run import StoredRun
from optnet.workflows.what_if import TABLES, Loss

FILES = "report"
MOST_REASONS = MOST_LOSSES = 10


def write_report(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    run = StoredRun(folder)
    files = folder / FILES
    figures = []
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
        # As images, so that nothing inside a figure can act on the page.
        embedded=lambda name: base64.b64encode((files / f"{name}.svg").read_bytes()).decode(),
        saved=lambda name: [path.name for path in sorted(files.glob(f"{name}.*"))],
        reasons=run.reasons.most_common(MOST_REASONS),
        resume=shlex.join(["optnet", "resume", str(folder)]),
        campaign=tomli_w.dumps(_without_unset(run.campaign.tables)),
    )
    with replacing(path := folder / "report.html") as file:
        file.write(page)
    return path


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


def _without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_unset(item) for key, item in value.items() if item not in (None, {}, [])
        }
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
