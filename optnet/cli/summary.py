"""The closing table of a campaign."""

from optnet.campaign.result import CampaignResult, Figures
from optnet.cli.common import INTERRUPTED, NEGATIVE_ANSWER, number, print_table

_VERDICTS = {
    "optimal": "proven optimal",
    "feasible": "the best found, not proven optimal",
    "infeasible": "proven: no design meets the limits",
    "unknown": "no design found within the limits",
}


def print_summary(result: CampaignResult) -> None:
    found = {"optnet": result.best, "optnet (over the limits)": result.nearest}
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
    if result.failed:
        print(f"{result.failed} evaluations failed, the first with {result.first_failure}")
    if result.outputs:
        print("", *result.outputs, sep="\n")
    print(
        f"\n{'Interrupted' if result.interrupted else 'Finished'} after {result.evaluations} "
        f"evaluations and {result.seconds:.0f} s: {_VERDICTS[result.status]}. See {result.folder}"
    )


def exit_status(result: CampaignResult) -> int:
    if result.interrupted:
        return INTERRUPTED
    return NEGATIVE_ANSWER if result.design is None else 0
