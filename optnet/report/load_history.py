"""Throughput and drops over the course of a reconfiguration."""

from collections.abc import Mapping
from pathlib import Path

from optnet.helpers.files.writing import write_csv
from optnet.report.plot_files import drawing, line_style, tidy
from optnet.workflows.reconfigure.experiment import LoadHistory, ReconfigurationOutcome


def write_histories(outcomes: Mapping[str, ReconfigurationOutcome], path: Path) -> None:
    """Write each method's delivered and dropped load over time as one CSV file."""
    rows = (
        (method, *row) for method, one in outcomes.items() for row in zip(*one.history, strict=True)
    )
    write_csv(path, ("method", *LoadHistory._fields), rows)


def plot_histories(outcomes: Mapping[str, ReconfigurationOutcome], path: Path, title: str) -> None:
    """Draw each method's delivered and dropped load against the cycles since the failure."""
    with drawing(path, (8, 5)) as figure:
        panels = list(map(tidy, figure.subplots(2, sharex=True, height_ratios=(2, 1))))
        for axes, field in zip(panels, ("delivered", "dropped"), strict=True):
            for index, outcome in enumerate(outcomes.values()):
                axes.plot(
                    outcome.history.cycle,
                    getattr(outcome.history, field),
                    linewidth=1.2,
                    **line_style(index),
                )
            axes.axvline(0, color="grey", linestyle=":")
            axes.set(ylabel=f"{field} load", ylim=(0, None))
        panels[0].legend(panels[0].lines[: len(outcomes)], list(outcomes), frameon=False)
        panels[1].set_xlabel("cycles since the failure")
        figure.suptitle(title)
