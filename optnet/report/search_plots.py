"""Plots of a search: its course, its Pareto front, and each objective against each parameter."""

import math
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import moocore
import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.parameters.texts import written
from optnet.report.plot_files import WIDTH, drawing, legend_below, tidy
from optnet.report.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 2000
MOST_PANELS = 3
MOST_LABELS = 30
PARAMETER_COLUMNS = 2
MOST_CHOICES = 24
LONGEST_LABEL = 28


def plot_convergence(run: StoredRun, path: Path) -> None:
    """Draw the first objectives of each evaluation in order, with the best so far, the baselines
    and the bounds."""
    from matplotlib.lines import Line2D

    names = run.names[:MOST_PANELS]
    table = run.table
    count = len(run.values)
    with drawing(path, (WIDTH, 1.8 + 2.2 * len(names))) as figure:
        panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        shown = _evaluations_to_draw(run)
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
                    keys[label] = Line2D([], [], c=colour, linestyle="--")  # The key has no gaps.
            if name in table.bounds:
                keys["lower bound"] = axes.axhline(table.bounds[name], color="black", linestyle=":")
            axes.set_ylabel(with_unit(name, run))
            rivals = [one.objectives.get(name, 0) for one in table.baselines.values()]
            _whole_ticks(axes, "y", np.append(run.values[shown, column], rivals))
        panels[-1].set_xlabel("evaluations")
        _whole_ticks(panels[-1], "x", shown)
        legend_below(figure, keys.values(), keys)


def front_of(run: StoredRun) -> dict[str, list[float]]:
    """The objectives of each member of the front, by its name. Until the members have all been
    measured afresh, they are the evaluations that no other dominates."""
    members = run.table.found.items()
    are_measured = all(one.objectives.keys() >= set(run.names) for _, one in members)
    if run.result and run.result.front and are_measured:
        return {label: [one.objectives[name] for name in run.names] for label, one in members}
    usable = np.flatnonzero(run.usable)
    front = usable[moocore.is_nondominated(run.values[usable] * run.signs)]
    front = front[np.argsort(run.values[front, 0])]
    return {f"evaluation {n + 1}": run.values[n].tolist() for n in front}


def plot_front(run: StoredRun, path: Path) -> None:
    """Draw the front, the other evaluations and the baselines, by their first two objectives."""
    with drawing(path, (WIDTH, 4.6)) as figure:
        axes = tidy(figure.subplots())
        names = run.names[:2]
        dots = run.values[_evaluations_to_draw(run), :2].T
        members = front_of(run)
        front = np.array(list(members.values()))[:, :2].T
        labelled = list(zip(members, front.T, strict=True))
        for label, place in labelled[:: 1 + len(members) // MOST_LABELS]:
            number = label.split("/")[-1].split()[-1]  # of "front/3", or of "evaluation 3"
            axes.annotate(number, place, (5, 5), textcoords="offset points")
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
    """The label of a figure for an axis, with its unit on the lines below."""
    return f"{label}\n{fill(f'({unit})', 30)}" if (unit := run.unit_of(label)) else label


def _evaluations_to_draw(run: StoredRun) -> Array:
    """The numbers of the usable evaluations, thinned evenly to at most `MOST_DOTS`."""
    usable = np.flatnonzero(run.usable)
    return usable[:: 1 + len(usable) // MOST_DOTS]


def _whole_ticks(axes: "Axes", axis: str, values: Array) -> None:
    """Put the ticks of one axis at whole numbers, if all `values` are whole."""
    if (values % 1 == 0).all():
        axes.locator_params(axis, integer=True, min_n_ticks=1)  # type: ignore[arg-type]


def plotted_parameters(run: StoredRun) -> list[str]:
    """The names of the parameters whose values fit on an axis, which lists do not."""
    named = (item for values in run.parameters for item in values.items())
    return list({name: None for name, value in named if not isinstance(value, list)})


def plot_parameters(run: StoredRun, path: Path) -> None:
    """Draw a panel for each objective and parameter, with a dot for each evaluation."""
    names = plotted_parameters(run)
    shown = np.flatnonzero(run.within_limits)
    shown = shown[:: 1 + len(shown) // MOST_DOTS]
    columns = min(PARAMETER_COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    with drawing(path, (WIDTH, 0.5 + 2.5 * rows * len(run.names))) as figure:
        panels = figure.subplots(rows * len(run.names), columns, squeeze=False)
        for label, block in zip(run.names, np.split(panels, len(run.names)), strict=True):
            for axes, name in zip(block.flat, names, strict=False):
                keys = _draw_parameter(tidy(axes), run, shown, name, label)
            for axes in block.flat[len(names) :]:
                axes.remove()
            for axes in block[:, 0]:
                axes.set_ylabel(label)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=2, frameon=False)


def _draw_parameter(
    axes: "Axes", run: StoredRun, shown: Array, name: str, label: str
) -> dict[str, Any]:
    """Draw the objective `label` against the parameter `name`, for the evaluations `shown` and for
    the result. Return the keys for a legend."""
    best = run.result.best if run.result else None
    if best and not (name in best.parameters and label in best.objectives):
        best = None
    # The journal of an old run of `adaptive-tuning` has no values for its evaluations.
    shown = shown[[name in run.parameters[number] for number in shown]]
    tried = [run.parameters[number][name] for number in shown]
    if best:
        tried.append(best.parameters[name])
    places = _places_on_axis(axes, run, name, tried)
    values = run.values[shown, run.names.index(label)]
    keys = {"evaluation": axes.scatter(places[: len(shown)], values, 12, "0.55", alpha=0.6)}
    if best:
        keys["result"] = axes.scatter(places[-1], best.objectives[label], 110, "C0", marker="*")
    axes.set_xlabel(name)
    return keys


def _places_on_axis(axes: "Axes", run: StoredRun, name: str, values: list[Any]) -> list[float]:
    """Set up the horizontal axis for the parameter `name`, and return where each of `values` lies
    on it. Texts are spaced evenly."""
    if not any(isinstance(value, str | bool) for value in values):
        ranges = run.campaign.tables["problem"].get("parameters")
        asked = ranges.get(name) if isinstance(ranges, dict) else None
        if isinstance(asked, dict) and asked.get("log"):
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        elif len(set(values)) <= 8:
            axes.set_xticks(sorted(set(values)))
        return values
    texts = list(map(written, values))
    if len(set(texts)) > MOST_CHOICES:  # They were filled in with other parameters.
        texts = [text.partition(":")[0] for text in texts]
    choices = sorted(set(texts))
    labels = [one if len(one) <= LONGEST_LABEL else f"…{one[-LONGEST_LABEL:]}" for one in choices]
    axes.set_xticks(range(len(choices)), labels, rotation=35, ha="right")
    axes.set_xlim(-0.5, len(choices) - 0.5)
    return list(map(choices.index, texts))
