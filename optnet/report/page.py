"""The report of a campaign or a study: one HTML page that needs nothing else."""

import shlex
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from optnet.files.rows import find_table
from optnet.files.text import read_text
from optnet.files.writing import write_csv
from optnet.quantities import number
from optnet.report.advice import advice_for
from optnet.report.figures import ReportFigures
from optnet.report.html import write_page
from optnet.report.partitions import ALLOCATIONS, JOBS
from optnet.report.reproduction import steps_of_run
from optnet.report.result_table import ResultTable, describe_status
from optnet.report.stored_run import StoredRun
from optnet.report.study import STUDY, load_study
from optnet.report.units import unit_of
from optnet.report.verdict import comparisons, safety_of
from optnet.workflows.what_if import TABLES, Loss

FILES = "report"
MOST_REASONS = MOST_LOSSES = 10
USUAL_FIGURES = 7


def write_report(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    return _study_page(folder) if (folder / STUDY).is_file() else _run_page(folder, jobs, watch)


def _study_page(folder: Path) -> Path:
    def named(*patterns: str) -> list[Path]:
        return [one.relative_to(folder) for p in patterns for one in sorted(folder.glob(p))]

    tables = named("*.csv") + sorted(named(f"*/{JOBS}", f"*/{ALLOCATIONS}"))
    study = load_study(folder)
    return write_page("study.html", folder, study=study, figures=named("*.svg"), tables=tables)


def _run_page(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    run, figures = StoredRun(folder), []
    _write_table(run.table, folder / FILES / "designs.csv")
    for figure in ReportFigures(run, folder / FILES, jobs):
        figures.append(figure)
        watch(f"Drawn: {figure.title}", min(1, len(figures) / USUAL_FIGURES))
    return write_page(
        "page.html",
        folder,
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
        unit=partial(unit_of, tables=run.campaign.tables),
        reasons=run.reasons.most_common(MOST_REASONS),
        resume=shlex.join(["optnet", "resume", str(folder)]),
        steps=steps_of_run(run.campaign),
    )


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
