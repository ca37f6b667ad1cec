"""What `run` and `resume` do with a campaign that has a [sweep] table."""

from contextlib import AbstractContextManager
from pathlib import Path

import typer

from optnet.campaign.read.source import CampaignSource
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes, print_table
from optnet.cli.progress import progress_bar
from optnet.helpers.parallel.pool import Resources
from optnet.report.sweep import sweep_into


def run_sweep(
    source: CampaignSource, out: Path, computing: AbstractContextManager[Resources], as_json: bool
) -> None:
    """Run or resume a sweep in `out`, print its table or JSON, and end the command.

    Entering `computing` provides the jobs or the cluster.
    """
    with computing as resources, progress_bar() as show:
        runs, analysis = sweep_into(source, out, resources, show)
    print_notes(analysis.notes)
    if as_json:
        listed = [{"values": values, **result.to_json()} for values, result in runs]
        print_json({"runs": listed, "folder": str(out)})
    else:
        (table,) = analysis.tables
        print_table(table.header, table.cells())
        print(f"The baselines are in {out / 'sweep.csv'}, and the plot is sweep.svg beside it.")
    raise typer.Exit(0 if any(run.result.design for run in runs) else NEGATIVE_ANSWER)
