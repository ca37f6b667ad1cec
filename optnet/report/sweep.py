"""A sweep as one table and one plot."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optnet.campaign.run import campaign_in, resources_for, unwatched
from optnet.files.writing import write_csv
from optnet.report.figure_files import drawing, line_style, tidy
from optnet.workflows.sweep import SweptRun, sweep_campaign


def sweep_rows(runs: Sequence[SweptRun]) -> Iterator[dict[str, Any]]:
    """A row for each design of each run, with a column for each figure and for its interval."""
    for values, result in runs:
        for name, figures in {"optnet": result.best, **result.baselines}.items():
            row = values | {"design": name, "status": result.status if name == "optnet" else ""}
            if figures:
                row |= figures.objectives | {
                    f"{key} interval": one for key, one in figures.intervals.items()
                }
            yield row


def write_sweep(runs: Sequence[SweptRun], folder: Path) -> None:
    rows = list(sweep_rows(runs))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(
        folder / "sweep.csv", columns, ([row.get(key, "") for key in columns] for row in rows)
    )
    along, *others = runs[0].values
    figures = list(dict.fromkeys(label for run in runs for label in run.result.ranked_by))
    is_numeric = all(type(row[along]) in (int, float) for row in rows)
    curves: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        name = ", ".join([row["design"], *(f"{key} = {row[key]}" for key in others)])
        curves.setdefault(name, []).append(row)
    with drawing(folder / "sweep.svg", (6.5, 1 + 3 * len(figures))) as figure:
        panels = list(map(tidy, figure.subplots(len(figures), sharex=True, squeeze=False)[:, 0]))
        for axes, label in zip(panels, figures, strict=True):
            drawn = {}
            for number, (name, points) in enumerate(curves.items()):
                if known := [row for row in points if label in row]:
                    known.sort(key=lambda row: row[along] if is_numeric else 0)
                    places = [row[along] if is_numeric else str(row[along]) for row in known]
                    spread = [row.get(f"{label} interval", 0) for row in known]
                    style: dict[str, Any] = line_style(number) | {"marker": "o", "capsize": 3}
                    drawn[name] = axes.errorbar(
                        places, [row[label] for row in known], spread, **style
                    )
            axes.legend(list(drawn.values()), list(drawn), frameon=False, fontsize=8)
            axes.set_ylabel(label)
        panels[-1].set_xlabel(along)
        if is_numeric:
            panels[-1].locator_params("x", integer=all(type(row[along]) is int for row in rows))
        else:
            figure.autofmt_xdate(rotation=20)


def run_sweep(
    campaign: Mapping[str, Any] | str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[SweptRun]:
    """As `run_campaign`, for a campaign with a `sweep` table. Call it again to resume."""
    with (
        campaign_in(campaign, out) as (source, folder),
        resources_for(jobs, scheduler) as resources,
    ):
        runs = sweep_campaign(source, folder, resources, unwatched)
        write_sweep(runs, folder)
        return runs
