"""Print a campaign's stored result, as a table or as JSON."""

import shlex
import sys

import typer

from optnet.campaign.run_folder.campaign import StoredCampaign, load_campaign
from optnet.campaign.run_folder.result import CampaignResult
from optnet.cli.output import (
    INTERRUPTED,
    NEGATIVE_ANSWER,
    print_first,
    print_json,
    print_notes,
    print_wide_table,
)
from optnet.helpers.quantities import counted
from optnet.opensm.check.verdict import Safety
from optnet.report.exhibits import draw_missing_pictures
from optnet.report.gains import opening_sentence
from optnet.report.headline import headline_of
from optnet.report.result_table import describe_status, result_table
from optnet.report.safety import PresentClaims


def conclude(result: CampaignResult, as_json: bool) -> None:
    """Print a result, as a table or as JSON, and end the command with its exit status."""
    if result.design:
        draw_missing_pictures(result.folder, result.design)
    headline = headline_of(result)
    campaign = load_campaign(result.folder)
    # The folder may have moved or changed since the run ended.
    claims = PresentClaims(result.folder, campaign, result, result.design)
    summary = _sentence_on_gain(result, campaign, claims)
    print_first(headline, as_json)
    print_notes(result.notes)
    if result.all_failed:
        heading = f"Every evaluation failed ({result.failed}). The first:"
        print(heading, result.first_traceback + result.first_failure, sep="\n", file=sys.stderr)
    if as_json:
        if result.design and claims.verdict.answer in (Safety.UNSAFE, Safety.WITHDRAWN):
            headline.append(claims.verdict.reason)
        present = {"verdict": claims.verdict.as_json(), "headline": headline, "summary": summary}
        print_json(result.to_json() | present)
    else:
        result.outputs = [*claims.verdict.lines(), *claims.instructions]
        print_summary(result, summary=summary)
    raise typer.Exit(exit_status(result))


def _sentence_on_gain(
    result: CampaignResult, campaign: StoredCampaign, claims: PresentClaims
) -> str:
    """The sentence that the report opens with, or else why it claims no gain."""
    if claims.withdrawal_of_gains:
        return f"No gain is claimed: {claims.withdrawal_of_gains}"
    if claims.verdict.answer is Safety.UNSAFE:
        return ""
    return opening_sentence(result, campaign)


def print_summary(result: CampaignResult, has_folder: bool = True, summary: str = "") -> None:
    """Print the table of a result, the sentence `summary`, its outputs, and how the run ended."""
    table = result_table(result)
    rows = table.cells()
    if any(table.traffic_row):
        rows.insert(0, table.traffic_row)
    print_wide_table(["design", *table.columns], rows)
    for remark in table.remarks():
        print(remark)
    if summary:
        print(summary)
    if result.failed:
        print(f"{counted(result.failed, 'evaluation')} failed. The first: {result.first_failure}")
    if result.rejected:
        print(f"{counted(result.rejected, 'design')} could deadlock or left a pair unrouted.")
    if result.outputs:
        print("", *result.outputs, sep="\n")
    ending = (
        f"{'Interrupted' if result.interrupted else 'Finished'} after "
        f"{counted(result.evaluations, 'evaluation')} and {result.seconds:.0f} s: "
        f"{describe_status(result)}."
    )
    if not has_folder:
        print(f"\n{ending}")
        return
    print(f"\n{ending} See {result.folder}")
    resume = f"optnet resume {shlex.quote(str(result.folder))}"
    if result.interrupted:
        print("Figures that need a simulation or a plug-in are filled in when the run ends.")
        print(f"Go on with: {resume}")
    elif result.unmeasured:
        print(f"Measure again with: {resume}")


def exit_status(result: CampaignResult) -> int:
    """The exit status for a result: 130 if interrupted, 1 if it has nothing of use, and else 0."""
    if result.interrupted:
        return INTERRUPTED
    return NEGATIVE_ANSWER if result.is_negative else 0
