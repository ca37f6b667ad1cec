"""The course of a search, and its Pareto front."""

from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import moocore
import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.report.plot_files import WIDTH, drawing, legend_below, tidy
from optnet.report.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 2000
MOST_PANELS = 3
MOST_LABELS = 30


def plot_convergence(run: StoredRun, path: Path) -> None:
    from matplotlib.lines import Line2D

    names = run.names[:MOST_PANELS]
    table = run.table
    count = len(run.values)
    with drawing(path, (WIDTH, 1.8 + 2.2 * len(names))) as figure:
        panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        shown = _dots(run)
        keys: dict[str, Any] = {}
        for column, (axes, name) in enumerate(zip(panels, names, strict=True)):
            keys["evaluation"] = tidy(axes).scatter(shown + 1, run.values[shown, column], 9, "0.7")
            steps = np.append(run.leaders, run.leaders[-1])
            (keys["best so far"],) = axes.step(
                [*run.leaders + 1, count], run.values[steps, column], where="post", linewidth=2
            )
            for index, (label, figures) in enumerate(run.table.baselines.items()):
                # The dashes of baselines that tie fall into each other's gaps.
                dashes = (3 * index, (3, 3 * len(table.baselines)))
                if name in figures.objectives:
                    colour = f"C{index + 1}"
                    axes.axhline(figures.objectives[name], c=colour, linestyle=dashes, zorder=3)
                    keys[label] = Line2D([], [], c=colour, linestyle="--")  # with no gap to fall in
            if name in table.bounds:
                keys["lower bound"] = axes.axhline(table.bounds[name], color="black", linestyle=":")
            axes.set_ylabel(with_unit(name, run))
            rivals = [one.objectives.get(name, 0) for one in table.baselines.values()]
            _whole_ticks(axes, "y", np.append(run.values[shown, column], rivals))
        panels[-1].set_xlabel("evaluations")
        _whole_ticks(panels[-1], "x", shown)
        legend_below(figure, keys.values(), keys)


def front_of(run: StoredRun) -> dict[str, list[float]]:
    """The rows of the result's table; until there is one, the evaluations that none dominates."""
    if run.result and run.result.front:
        members = run.table.found.items()
        return {label: [one.objectives[name] for name in run.names] for label, one in members}
    usable = np.flatnonzero(run.usable)
    front = usable[moocore.is_nondominated(run.values[usable] * run.signs)]
    front = front[np.argsort(run.values[front, 0])]
    return {f"evaluation {n + 1}": run.values[n].tolist() for n in front}


def plot_front(run: StoredRun, path: Path) -> None:
    """The first two objectives."""
    with drawing(path, (WIDTH, 4.6)) as figure:
        axes = tidy(figure.subplots())
        names = run.names[:2]
        dots = run.values[_dots(run), :2].T
        members = front_of(run)
        front = np.array(list(members.values()))[:, :2].T
        for label, place in list(zip(members, front.T, strict=True))[
            :: 1 + len(members) // MOST_LABELS
        ]:
            axes.annotate(
                label.split("/")[-1].split()[-1], place, (5, 5), textcoords="offset points"
            )
        keys = {
            "evaluation": axes.plot(*dots, ".", c="0.7")[0],
            "front/N": axes.plot(*front, "o", c="C0", zorder=3)[0],
        }
        for index, (label, figures) in enumerate(run.table.baselines.items()):
            if figures.objectives.keys() >= set(names):
                where = (figures.objectives[name] for name in names)
                keys[label] = axes.plot(
                    *where, "D", c=f"C{index + 1}", mfc="none", ms=9 + 3 * index
                )[0]
        across, up = (with_unit(name, run) for name in names)
        axes.set(xlabel=across, ylabel=up)
        _whole_ticks(axes, "x", dots[0])
        legend_below(figure, keys.values(), keys)


def with_unit(label: str, run: StoredRun) -> str:
    return f"{label}\n{fill(f'({unit})', 30)}" if (unit := run.unit_of(label)) else label


def _dots(run: StoredRun) -> Array:
    usable = np.flatnonzero(run.usable)
    return usable[:: 1 + len(usable) // MOST_DOTS]


def _whole_ticks(axes: "Axes", axis: str, values: Array) -> None:
    if (values % 1 == 0).all():
        axes.locator_params(axis, integer=True, min_n_ticks=1)  # type: ignore[arg-type]
