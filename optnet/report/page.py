"""The report of a campaign or a study: one HTML page that needs nothing else."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from optnet.files.writing import write_csv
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
from optnet.report.what_if import CSV_FILES, OF_A_RUN

FILES = "report"
MOST_REASONS = 10
USUAL_FIGURES = 7
OPENSM_ENGINES = ("ftree", "lash", "minhop", "updown")
TITLES = {
    "added-cables": "New cables",
    "adaptive-tuning": "Adaptive routing",
    "dragonfly-lanes": "Routes and lanes",
    "froots-layers": "Fault-tolerant layers",
    "intermediate-nodes": "Detours around faults",
    "lash-layers": "Routing tables",
    "ndt-ports": "The ports of a twin node",
    "rank-placement": "A placement of ranks",
}


def write_report(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    return _study_page(folder) if (folder / STUDY).is_file() else _run_page(folder, jobs, watch)


def _study_page(folder: Path) -> Path:
    def named(*patterns: str) -> list[Path]:
        return [one.relative_to(folder) for p in patterns for one in sorted(folder.glob(p))]

    tables = named("*.csv") + sorted(named(f"*/{JOBS}", f"*/{ALLOCATIONS}"))
    study = load_study(folder / STUDY)
    return write_page("study.html", folder, study=study, figures=named("*.svg"), tables=tables)


def _run_page(folder: Path, jobs: int, watch: Callable[[str, float], None]) -> Path:
    run, figures = StoredRun(folder), []
    _write_table(run.table, folder / FILES / "designs.csv")
    for figure in ReportFigures(run, folder / FILES, jobs):
        figures.append(figure)
        watch("Drawing the figures", min(1, len(figures) / USUAL_FIGURES))
    problem = run.campaign.tables["problem"]
    return write_page(
        "page.html",
        folder,
        run=run,
        tables=run.campaign.tables,
        status=describe_status(run.result) if run.result else "",
        figures=figures,
        title=f"{TITLES.get(problem['kind'], problem['kind'])} for {problem['fabric']}",
        changed=run.changed_inputs,
        what_if=load_study(folder / OF_A_RUN) if (folder / OF_A_RUN).is_file() else None,
        losses=[name for name in CSV_FILES.values() if (folder / name).is_file()],
        safety=safety_of(run),
        advice=advice_for(folder) if run.result else [],
        comparisons=comparisons(run),
        imitated=[name for name in run.table.baselines if name in OPENSM_ENGINES],
        unit=partial(unit_of, tables=run.campaign.tables),
        reasons=run.reasons.most_common(MOST_REASONS),
        resume=shlex.join(["optnet", "resume", str(folder)]),
        steps=steps_of_run(run.campaign),
    )


def _write_table(table: ResultTable, path: Path) -> None:
    rows = (
        (label, name, value, figures.intervals.get(name, ""))
        for label, figures in table.rows
        for name, value in figures.objectives.items()
    )
    write_csv(path, ("design", "objective", "value", "interval"), rows)
