"""The closing table of a campaign."""

import shlex
import sys

import typer

from optnet.campaign.result import CampaignResult, Figures
from optnet.cli.common import (
    INTERRUPTED,
    NEGATIVE_ANSWER,
    number,
    print_json,
    print_notes,
    print_table,
)
from optnet.report.pictures import draw_result

_VERDICTS = {
    "optimal": "proven optimal",
    "feasible": "the best found, not proven optimal",
    "infeasible": "proven: no design meets the limits",
    "unknown": "no design found within the limits",
}


def conclude(result: CampaignResult, as_json: bool) -> None:
    draw_result(result)
    print_notes(result.notes)
    if result.failed and not (result.best or result.nearest):
        heading = f"Every evaluation failed ({result.failed}). The first:"
        print(heading, result.first_traceback + result.first_failure, sep="\n", file=sys.stderr)
    print_json(result.to_json()) if as_json else print_summary(result)
    raise typer.Exit(exit_status(result))


def print_summary(result: CampaignResult) -> None:
    found = {"optnet": result.best, "optnet (over the limits)": result.nearest}
    if result.front:
        found = {f"front/{n}": member for n, member in enumerate(result.front.members)}
    rows = {name: figures for name, figures in found.items() if figures} | result.baselines
    names = [*result.ranked_by, *(name for figures in rows.values() for name in figures.objectives)]
    names = list(dict.fromkeys(names))
    shown = {name: figures for name, figures in rows.items() if figures.objectives}
    if result.bounds:
        shown["lower bound"] = Figures(result.bounds)
    print_table(
        ["design", *names],
        [
            [label, *(number(row.objectives.get(name), row.intervals.get(name)) for name in names)]
            for label, row in shown.items()
        ],
    )
    for name, figures in rows.items():
        if figures.problem:
            print(f"{name}: {figures.problem}")
    if any(figures.intervals for figures in rows.values()):
        print("Figures with +/- are means, over fresh seeds or random designs, with 95% intervals.")
    if result.front:
        corner = ", ".join(f"{name} {number(at)}" for name, at in result.front.reference.items())
        print(f"Hypervolume: {number(result.front.hypervolume)}, from {corner}")
    if result.failed:
        print(f"{result.failed} evaluations failed, the first with {result.first_failure}")
    if result.outputs:
        print("", *result.outputs, sep="\n")
    print(
        f"\n{'Interrupted' if result.interrupted else 'Finished'} after {result.evaluations} "
        f"evaluations and {result.seconds:.0f} s: {_VERDICTS[result.status]}. See {result.folder}"
    )
    if result.interrupted:
        print(f"Go on with: optnet resume {shlex.quote(str(result.folder))}")


def exit_status(result: CampaignResult) -> int:
    if result.interrupted:
        return INTERRUPTED
    return NEGATIVE_ANSWER if result.design is None else 0
