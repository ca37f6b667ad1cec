"""Each objective against each parameter."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optnet.helpers.user_code.registry import plain_name
from optnet.parameters.texts import written
from optnet.report.plot_files import WIDTH, drawing, tidy
from optnet.report.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = 2
MOST_DOTS, MOST_LABELS, LONGEST_LABEL = 2000, 24, 28


def plot_parameters(run: StoredRun, path: Path) -> None:
    names = list({name: None for values in run.parameters for name in values})
    shown = np.flatnonzero(run.within_limits & [bool(values) for values in run.parameters])
    shown = shown[:: 1 + len(shown) // MOST_DOTS]
    best = run.result.best if run.result else None
    columns = min(COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    with drawing(path, (WIDTH, 0.5 + 2.5 * rows * len(run.names))) as figure:
        panels = figure.subplots(rows * len(run.names), columns, squeeze=False)
        for number, (label, block) in enumerate(
            zip(run.names, np.split(panels, len(run.names)), strict=True)
        ):
            for axes, name in zip(block.flat, names, strict=False):
                tried = [run.parameters[n].get(name) for n in shown]
                has_best = best and name in best.parameters and label in best.objectives
                places = _places(
                    tidy(axes),
                    run,
                    name,
                    tried + ([best.parameters[name]] if best and has_best else []),
                )
                dots = axes.scatter(
                    places[: len(shown)], run.values[shown, number], 12, "0.55", alpha=0.6
                )
                keys: dict[str, Any] = {"evaluation": dots}
                if best and has_best:
                    keys["result"] = axes.scatter(
                        places[-1], best.objectives[label], 110, "C0", marker="*"
                    )
                axes.set_xlabel(name)
            for axes in block.flat[len(names) :]:
                axes.remove()
            for axes in block[:, 0]:
                axes.set_ylabel(label)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=2, frameon=False)


def _places(axes: "Axes", run: StoredRun, name: str, values: list[Any]) -> list[float]:
    """Along the axis, which this sets up."""
    if not any(isinstance(value, str | bool) for value in values):
        problem = run.campaign.tables["problem"]
        asked = problem["parameters"][name] if plain_name(problem["kind"]) == "parameters" else None
        if isinstance(asked, dict) and asked.get("log"):
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        elif len(set(values)) <= 8:
            axes.set_xticks(sorted(set(values)))
        return values
    texts = list(map(written, values))
    if len(set(texts)) > MOST_LABELS:  # they were filled with other parameters
        texts = [text.partition(":")[0] for text in texts]
    choices = sorted(set(texts))
    labels = [one if len(one) <= LONGEST_LABEL else f"…{one[-LONGEST_LABEL:]}" for one in choices]
    axes.set_xticks(range(len(choices)), labels, rotation=35, ha="right")
    axes.set_xlim(-0.5, len(choices) - 0.5)
    return list(map(choices.index, texts))
