"""A comparison of drivers as figures, CSV files and a plot."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.driver_comparison import CONTROL, DriverTrials
from optnet.campaign.read.source import CampaignSource
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.files.writing import write_csv
from optnet.helpers.intervals import half_width
from optnet.report.analysis import ANALYSIS, Analysis, Table, results_of
from optnet.report.plot_files import WIDTH, drawing, legend_below, tidy
from optnet.report.reproduction import CAMPAIGN_FILE, steps_of_analysis
from optnet.store.folders import Draft

PLOTS, DATA = ("convergence.svg",), ("convergence.csv", "runs.csv", "summary.csv")
COMPARISON_FILES = (ANALYSIS, *PLOTS, *DATA)


def summary_of(comparison: DriverTrials, driver: str) -> dict[str, Any]:
    """One driver's mean figure, its gain over the control, and its mean costs. The figure's mean is
    over the runs that found a design within the limits."""
    results = [trial.result for trial in comparison.trials[driver]]
    mean, interval = _mean_of(comparison.values(driver))
    compared = comparison.against_control(driver)
    return {
        "found": sum(result.best is not None for result in results),
        "mean": mean,
        "interval": interval,
        "gain": compared.gain if compared else np.nan,
        "gain_interval": compared.interval if compared else np.nan,
        "evaluations": float(np.mean([result.evaluations for result in results])),
        "simulated_cycles": float(np.mean([result.simulated_cycles for result in results])),
        "seconds": float(np.mean([result.seconds for result in results])),
    }


def write_comparison(comparison: DriverTrials, source: CampaignSource, draft: Draft) -> Table:
    """Write the CSV files, the plot and the stored analysis of a comparison of drivers, and return
    its table."""
    summaries = {driver: summary_of(comparison, driver) for driver in comparison.trials}
    _write_tables(comparison, summaries, draft.path)
    _write_curves(comparison, draft.path)
    seeds = len(comparison.trials[CONTROL])
    flags = ["--drivers", ",".join(summaries), "--seeds", str(seeds)]
    runs = [trial.result.folder for trials in comparison.trials.values() for trial in trials]
    table = Table(
        ["driver", comparison.figure, "gain over random", "found", "evaluations", "seconds"],
        [
            [
                driver,
                (row["mean"], row["interval"]),
                (row["gain"], row["gain_interval"]),
                f"{row['found']} of {seeds}",
                round(row["evaluations"]),
                row["seconds"],
            ]
            for driver, row in summaries.items()
        ],
        "Means over the seeds, with 95% intervals.",
    )
    steps = steps_of_analysis(
        shlex.join(["compare", CAMPAIGN_FILE, *flags]), source.tables, draft.destination, runs
    )
    title = f"Drivers on {source.table('problem').get('fabric')}"
    Analysis(title, [table], steps, plots=PLOTS, data=DATA).save(draft, results_of(runs))
    return table


def _write_tables(comparison: DriverTrials, summaries: dict[str, Any], folder: Path) -> None:
    """Write `summary.csv` with a row for each driver, and `runs.csv` with one for each run."""
    rows = ([driver, *summary.values()] for driver, summary in summaries.items())
    write_csv(folder / "summary.csv", ["driver", *summaries[CONTROL]], rows)
    runs = (
        (driver, seed, value, result.evaluations, result.seconds, result.status)
        for driver, trials in comparison.trials.items()
        for seed, result, value, _ in trials
    )
    header = ("driver", "seed", comparison.figure, "evaluations", "seconds", "status")
    write_csv(folder / "runs.csv", header, runs)


def _write_curves(comparison: DriverTrials, folder: Path) -> None:
    """Write each driver's mean curve of convergence, as a CSV file and as a plot."""
    curves = {driver: _curve(comparison, driver) for driver in comparison.trials}
    points = (
        (driver, mark, *point)
        for driver, curve in curves.items()
        for mark, point in zip(comparison.marks, curve.tolist(), strict=True)
    )
    write_csv(folder / "convergence.csv", ("driver", comparison.axis, "mean", "interval"), points)
    with drawing(folder / "convergence.svg", (WIDTH, 4)) as figure:
        axes = tidy(figure.subplots())
        marks = comparison.marks
        lines = []
        for mean, interval in (curve.T for curve in curves.values()):
            lines += axes.plot(marks, mean, drawstyle="steps-post")
            axes.fill_between(marks, mean - interval, mean + interval, alpha=0.2, step="post")
        legend_below(figure, lines, curves)
        axes.set(xlabel=comparison.axis, ylabel=f"best {comparison.figure} so far")
        axes.set_title(f"mean of {len(comparison.trials[CONTROL])} seeds, with its 95% interval")


def _curve(comparison: DriverTrials, driver: str) -> Array:
    """A driver's best figure so far at each mark, as rows of the mean over the seeds and its
    interval.

    It is NaN until every run has a design, so that it never turns back.
    """
    by_mark = np.array([trial.curve for trial in comparison.trials[driver]]).T
    return np.array([(values.mean(), half_width(values)) for values in by_mark])


def _mean_of(values: Array) -> tuple[float, float]:
    """The mean of those values that are not NaN, and the half-width of its 95% interval."""
    known = values[~np.isnan(values)]
    return (float(known.mean()) if len(known) else np.nan), half_width(known)
