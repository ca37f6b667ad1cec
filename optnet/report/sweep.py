"""A sweep as one table and one plot."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optnet.campaign.ending import ProgressCallback
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import campaign_in, resources_for, unwatched
from optnet.campaign.run_folder.campaign import load_campaign
from optnet.campaign.search.measuring import Figures
from optnet.campaign.sweep import SWEEP, SweptRun, described, sweep_campaign, sweep_folder
from optnet.helpers.files.writing import write_csv
from optnet.helpers.parallel.pool import Resources
from optnet.report.analysis import ANALYSIS, Analysis, Cell, Table, results_of
from optnet.report.headline import headline_of
from optnet.report.plot_files import WIDTH, drawing, legend_below, line_style, tidy
from optnet.report.reproduction import CAMPAIGN_FILE, steps_of_analysis
from optnet.report.short_paths import ShortPaths
from optnet.store.folders import Draft

PLOT, DATA = "sweep.svg", "sweep.csv"


def _csv_rows(runs: Sequence[SweptRun]) -> Iterator[dict[str, Any]]:
    """Yield a row for each design of each run, with a column for each figure and for its
    interval."""
    for values, result in runs:
        for name, figures in {"optnet": result.best, **result.baselines}.items():
            row = values | {"design": name, "status": result.status if name == "optnet" else ""}
            if figures:
                row |= figures.objectives | {
                    f"{key} interval": one for key, one in figures.intervals.items()
                }
            yield row


def sweep_into(
    source: CampaignSource, out: Path, resources: Resources, watch: ProgressCallback
) -> tuple[list[SweptRun], Analysis]:
    """Run or resume a sweep in `out`, and write its table, plot and CSV file. Return the runs, and
    their analysis."""
    with sweep_folder(source, out, (ANALYSIS, PLOT, DATA)) as folder:
        runs = sweep_campaign(source, out, resources, watch)
        with folder.writing() as draft:
            return runs, _write_sweep(runs, source, draft)


def _write_sweep(runs: Sequence[SweptRun], source: CampaignSource, draft: Draft) -> Analysis:
    """Write a sweep's CSV file, plot and stored analysis, and return that analysis."""
    rows = list(_csv_rows(runs))
    folders = [run.result.folder for run in runs]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(draft / DATA, columns, ([row.get(key, "") for key in columns] for row in rows))
    goals = load_campaign(folders[0]).goals
    ranked = (label for run in runs for label in run.result.ranked_by)
    named = (label for label, goal in goals.items() if goal.is_asked_for and label in columns)
    figures = list(dict.fromkeys([*ranked, *named]))
    steps = steps_of_analysis(f"run {CAMPAIGN_FILE}", source.tables, draft.destination, folders)
    shown = ShortPaths(steps.folder, steps.inputs).of(rows)
    _plot_sweep(shown, list(runs[0].values), figures, draft / PLOT)
    table = Table(
        [*runs[0].values, *figures, "status"],
        [_table_row(run, figures) for run in runs],
        "The best design of each run. sweep.csv has the baselines too, and each run has a folder.",
    )
    title = f"A sweep of {', '.join(runs[0].values)}"
    analysis = Analysis(title, [table], steps, plots=[PLOT], data=[DATA], notes=_notes_of(runs))
    analysis.save(draft, results_of(folders, draft.destination / SWEEP))
    return analysis


def _notes_of(runs: Sequence[SweptRun]) -> list[str]:
    """The notes that all runs share, and then each run's own headline and notes."""
    shared = [note for note in runs[0].result.notes if all(note in r.result.notes for r in runs)]
    own = [
        f"With {described(values)}: {note}"
        for values, result in runs
        for note in (*headline_of(result), *result.notes)
        if note not in shared
    ]
    return shared + own


def _table_row(run: SweptRun, labels: Sequence[str]) -> list[Cell]:
    """One run's row of the table: its swept values, its best design's figures, and its status."""
    best = run.result.best or Figures()
    figures = ((best.objectives.get(one), best.intervals.get(one)) for one in labels)
    return [*map(str, run.values.values()), *figures, run.result.status]


def _plot_sweep(
    rows: list[dict[str, Any]], keys: list[str], figures: list[str], path: Path
) -> None:
    """Draw a panel for each of `figures` against the first swept key, with a curve for each design
    and each value of the other keys."""
    along, *others = keys
    is_numeric = all(type(row[along]) in (int, float) for row in rows)
    curves: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        name = ", ".join([row["design"], *(f"{key} = {row[key]}" for key in others)])
        curves.setdefault(name, []).append(row)
    with drawing(path, (WIDTH, 1 + 3 * len(figures) + len(curves) / 8)) as figure:
        panels = list(map(tidy, figure.subplots(len(figures), sharex=True, squeeze=False)[:, 0]))
        drawn = {}
        for axes, label in zip(panels, figures, strict=True):
            for index, (name, points) in enumerate(curves.items()):
                if known := [row for row in points if label in row]:
                    known.sort(key=lambda row: row[along] if is_numeric else 0)
                    places = [row[along] if is_numeric else str(row[along]) for row in known]
                    spread = [row.get(f"{label} interval", 0) for row in known]
                    style: dict[str, Any] = line_style(index) | {"marker": "o", "capsize": 3}
                    if not is_numeric:
                        style["linestyle"] = "none"
                    drawn[name] = axes.errorbar(
                        places, [row[label] for row in known], spread, **style
                    )
            axes.set_ylabel(label)
        panels[-1].set_xlabel(along)
        legend_below(figure, drawn.values(), drawn)
        if is_numeric:
            panels[-1].locator_params("x", integer=all(type(row[along]) is int for row in rows))
        else:
            figure.autofmt_xdate(rotation=20)


def run_sweep(
    campaign: Mapping[str, Any] | str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    plain_tcp: bool = False,
) -> list[SweptRun]:
    """Run a campaign that has a `sweep` table, with the arguments of `run_campaign`. Call it again
    to resume."""
    with (
        campaign_in(campaign, out) as (source, folder),
        resources_for(jobs, scheduler, plain_tcp) as resources,
    ):
        runs = sweep_into(source, folder, resources, unwatched)[0]
        if out is None:
            return [run._replace(result=run.result.detached()) for run in runs]
        return runs
