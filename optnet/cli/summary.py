"""The closing table of a campaign."""

import shlex
import sys

import typer

from optnet.campaign.store.result import CampaignResult
from optnet.cli.output import INTERRUPTED, NEGATIVE_ANSWER, print_json, print_notes, print_table
from optnet.quantities import counted
from optnet.report.result_table import describe_status, result_table
from optnet.report.twin_node import draw_node


def conclude(result: CampaignResult, as_json: bool) -> None:
    if nodes := result.design and result.design.twin_nodes:
        draw_node(nodes, result.folder / "node.svg")
    print_notes(result.notes)
    if result.all_failed:
        heading = f"Every evaluation failed ({result.failed}). The first:"
        print(heading, result.first_traceback + result.first_failure, sep="\n", file=sys.stderr)
    print_json(result.to_json()) if as_json else print_summary(result)
    raise typer.Exit(exit_status(result))


def print_summary(result: CampaignResult, has_folder: bool = True) -> None:
    table = result_table(result)
    print_table(["design", *table.columns], table.cells())
    for remark in table.remarks():
        print(remark)
    if result.failed:
        print(
            f"{counted(result.failed, 'evaluation')} failed, the first with {result.first_failure}"
        )
    if result.outputs:
        print("", *result.outputs, sep="\n")
    print(
        f"\n{'Interrupted' if result.interrupted else 'Finished'} after "
        f"{counted(result.evaluations, 'evaluation')} and {result.seconds:.0f} s: "
        f"{describe_status(result)}." + f" See {result.folder}" * has_folder
    )
    if result.interrupted and has_folder:
        print("Figures that need a simulation or a plug-in are filled in when the run ends.")
        print(f"Go on with: optnet resume {shlex.quote(str(result.folder))}")


def exit_status(result: CampaignResult) -> int:
    if result.interrupted:
        return INTERRUPTED
    return NEGATIVE_ANSWER if result.design is None else 0
