"""What `run` and `resume` do with a campaign that has a [sweep] table."""

from pathlib import Path

import typer

from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import resources_for
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes, print_table
from optnet.cli.progress import progress_bar
from optnet.report.sweep import write_sweep
from optnet.workflows.sweep import described, sweep_campaign


def run_sweep(
    source: CampaignSource, out: Path, jobs: int | None, scheduler: str | None, as_json: bool
) -> None:
    with resources_for(jobs, scheduler) as resources, progress_bar() as show:
        runs = sweep_campaign(source, out, resources, show)
    table = write_sweep(runs, source, out)
    shared = [note for note in runs[0].result.notes if all(note in r.result.notes for r in runs)]
    print_notes(shared)
    for values, result in runs:
        print_notes(f"With {described(values)}: {one}" for one in result.notes if one not in shared)
    if as_json:
        listed = [{"values": values, **result.to_json()} for values, result in runs]
        print_json({"runs": listed, "folder": str(out)})
    else:
        print_table(table.header, table.rows)
        print(f"The baselines are in {out / 'sweep.csv'}, and the plot is sweep.svg beside it.")
    raise typer.Exit(0 if any(run.result.design for run in runs) else NEGATIVE_ANSWER)
