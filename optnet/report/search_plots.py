"""The course of a search, and its Pareto front."""

from pathlib import Path
from typing import TYPE_CHECKING

import moocore
import numpy as np

from optnet.compiled import Array
from optnet.report.figure_files import drawing, tidy
from optnet.report.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 2000
MOST_PANELS = 3


def plot_convergence(run: StoredRun, path: Path) -> None:
    names = run.names[:MOST_PANELS]
    table = run.table
    count = len(run.values)
    with drawing(path, (6, 1.6 + 2 * len(names))) as figure:
        panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        shown = _dots(run)
        keys = {}
        for column, (axes, name) in enumerate(zip(panels, names, strict=True)):
            keys["evaluation"] = tidy(axes).scatter(shown + 1, run.values[shown, column], 9, "0.7")
            steps = np.append(run.leaders, run.leaders[-1])
            (keys["best so far"],) = axes.step(
                [*run.leaders + 1, count], run.values[steps, column], where="post", linewidth=2
            )
            for index, (label, figures) in enumerate(table.baselines.items()):
                if name in figures.objectives:
                    keys[label] = axes.axhline(
                        figures.objectives[name], color=f"C{index + 1}", linestyle="--", linewidth=1
                    )
            if name in table.bounds:
                keys["lower bound"] = axes.axhline(table.bounds[name], color="black", linestyle=":")
            axes.set_ylabel(name)
            _whole_ticks(axes, "y", run.values[shown, column])
        panels[-1].set_xlabel("evaluations")
        _whole_ticks(panels[-1], "x", shown)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, frameon=False)


def front_of(run: StoredRun) -> Array:
    """The numbers of the evaluations that no other dominates."""
    usable = np.flatnonzero(run.usable)
    front = usable[moocore.is_nondominated(run.values[usable] * run.signs)]
    return front[np.argsort(run.values[front, 0])]


def plot_front(run: StoredRun, path: Path) -> None:
    """The first two objectives."""
    with drawing(path, (6, 4.2)) as figure:
        axes = tidy(figure.subplots())
        names = run.names[:2]
        dots = run.values[_dots(run), :2].T
        front = run.values[front_of(run), :2].T
        keys = {
            "evaluation": axes.plot(*dots, ".", c="0.7")[0],
            "front": axes.plot(*front, "o", c="C0", zorder=3)[0],
        }
        for index, (label, figures) in enumerate(run.table.baselines.items()):
            if figures.objectives.keys() >= set(names):
                place = (figures.objectives[name] for name in names)
                keys[label] = axes.plot(*place, "D", c=f"C{index + 1}")[0]
        axes.set(xlabel=names[0], ylabel=names[1])
        _whole_ticks(axes, "x", dots[0])
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, frameon=False)


def _dots(run: StoredRun) -> Array:
    usable = np.flatnonzero(run.usable)
    return usable[:: 1 + len(usable) // MOST_DOTS]


def _whole_ticks(axes: "Axes", axis: str, values: Array) -> None:
    if (values % 1 == 0).all():
        axes.locator_params(axis, integer=True, min_n_ticks=1)  # type: ignore[arg-type]
