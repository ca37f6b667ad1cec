"""The table of a campaign: its best design, or its front, beside the baselines and the bounds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optnet.campaign.run_folder.result import CampaignResult, Front
from optnet.campaign.search.measuring import Figures
from optnet.helpers.comparison import ROUNDING
from optnet.helpers.quantities import number
from optnet.parameters.texts import described
from optnet.report.analysis import Cell, Table

STATUSES = {
    "optimal": "proven optimal",
    "feasible": "the best found, not proven optimal",
    "infeasible": "proven: no design meets the limits",
    "unknown": "no design found within the limits",
}
INTERVALS = "Figures with +/- are means, over fresh seeds or random designs, with 95% intervals."
BOUNDS = "The lower bound is for the designs that were searched. A baseline may lie outside them."


class ResultTable(NamedTuple):
    """A run's designs, baselines and bounds as rows, with a column for each figure."""

    ranked_by: Sequence[str]
    found: Mapping[str, Figures]
    baselines: Mapping[str, Figures]
    bounds: Mapping[str, float]
    measured_under: Mapping[str, str]  # the traffic of each column that depends on any
    front: Front | None = None
    of_outputs: Mapping[str, Mapping[str, float]] = {}  # more rows, from the result's outputs

    @property
    def rows(self) -> list[tuple[str, Figures]]:
        """The name and figures of each row that has any figure. The designs come first."""
        rows = [*self.found.items(), *self.baselines.items()]
        others = {"lower bound": self.bounds, **self.of_outputs}
        rows += [(name, Figures(dict(values))) for name, values in others.items()]
        return [row for row in rows if row[1].objectives]

    @property
    def columns(self) -> list[str]:
        """The labels of the figures, with the objectives first."""
        measured = (name for _, figures in self.rows for name in figures.objectives)
        return list(dict.fromkeys([*self.ranked_by, *measured]))

    @property
    def traffic_row(self) -> list[str]:
        """The second line of the headings, which names the traffic of each column that has any."""
        traffic = (self.measured_under.get(label) for label in self.columns)
        return ["", *(f"({text})" if text else "" for text in traffic)]

    def values(self) -> list[list[Cell]]:
        """Each row as its name, and then a pair of value and interval for each column."""
        return [
            [label, *((row.objectives.get(n), row.intervals.get(n)) for n in self.columns)]
            for label, row in self.rows
        ]

    def cells(self) -> list[list[str]]:
        """The rows with each cell written as text."""
        return Table(self.columns, self.values(), "").cells()

    def remarks(self) -> list[str]:
        """The sentences below the table: on parameters, missing figures, intervals, bounds and the
        hypervolume."""
        rows = [*self.found.items(), *self.baselines.items()]
        said = [f"{name} has {described(one.parameters)}." for name, one in rows if one.parameters]
        said += [f"{name}: {figures.problem}" for name, figures in rows if figures.problem]
        for name, figures in rows:
            for reason in dict.fromkeys(figures.refused.values()):
                labels = [label for label, why in figures.refused.items() if why == reason]
                said.append(f"{name} is not measured on {', '.join(labels)}: {reason}.")
        if any(figures.intervals for _, figures in rows):
            said.append(INTERVALS)
        if any(
            figures.objectives.get(name, bound) < bound * (1 - ROUNDING)
            for figures in self.baselines.values()
            for name, bound in self.bounds.items()
        ):
            said.append(BOUNDS)
        if front := self.front:
            corner = ", ".join(f"{name} {number(at)}" for name, at in front.reference.items())
            said.append(
                f"Hypervolume: {number(front.hypervolume)}, from the reference point {corner}"
            )
        return said


def describe_status(result: CampaignResult) -> str:
    """Put a result's status into words, such as "proven optimal in lanes"."""
    if result.all_failed:
        return "every evaluation failed"
    if result.status == "optimal":
        return f"{STATUSES['optimal']} in {' and '.join(result.ranked_by)}"
    return STATUSES[result.status]


def result_table(result: CampaignResult) -> ResultTable:
    """The table of a finished run: its best design or its front, its baselines and its bounds."""
    found = {"optnet": result.best, "optnet (over the limits)": result.nearest}
    if result.winning_baseline:  # That baseline has a row of its own.
        found = {"optnet's search": result.beaten}
    if result.front:
        found = {f"front/{n}": member for n, member in enumerate(result.front.members)}
    known = {name: figures for name, figures in found.items() if figures}
    return ResultTable(
        result.ranked_by,
        known,
        result.baselines,
        result.bounds,
        result.measured_under,
        result.front,
        {name: row for output in result.facts for name, row in output.table_rows().items()},
    )
