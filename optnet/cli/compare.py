"""`optnet compare`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    CampaignArgument,
    JobsOption,
    JsonOption,
    PlainTcpOption,
    SchedulerOption,
    default_folder,
)
from optnet.cli.output import print_json, print_table
from optnet.cli.progress import progress_bar


def compare(
    campaign: CampaignArgument,
    drivers: Annotated[
        str, typer.Option(help="With commas between; random is added.")
    ] = "genetic,local",
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="Runs of each driver.")] = 5,
    out: Annotated[
        Path | None, typer.Option(help="Runs that are in it go on.  [default: as for run]")
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    plain_tcp: PlainTcpOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compare drivers over seeds at the campaign's budget, with random as the control.

    Example: optnet compare campaign.toml --drivers genetic,local --seeds 10
    """
    from optnet.campaign.driver_comparison import compare_drivers, planned_runs
    from optnet.campaign.read.source import read_campaign
    from optnet.campaign.run import resources_for
    from optnet.report.analysis import check_holds_no_other_analysis
    from optnet.report.driver_comparison import COMPARISON_FILES, summary_of, write_comparison
    from optnet.store.folders import OutputFolder

    source = read_campaign(campaign)
    out = out or default_folder(campaign)
    names = [name.strip() for name in drivers.split(",") if name.strip()]
    with resources_for(jobs, scheduler, plain_tcp) as resources, progress_bar() as show:
        runs = planned_runs(source, names, seeds, out)
        folder = OutputFolder(out, inputs=runs.plan.inputs)
        check_holds_no_other_analysis(folder, "runs.csv")
        with folder.claimed(ours=COMPARISON_FILES):
            comparison = compare_drivers(runs, resources, show)
            with folder.writing() as draft:
                table = write_comparison(comparison, source, draft)
    if as_json:
        summaries = {driver: summary_of(comparison, driver) for driver in comparison.trials}
        print_json({"figure": comparison.figure, "drivers": summaries, "folder": str(out)})
        return
    print_table(table.header, table.cells())
    print(f"{table.remark} Curves and CSV files are in {out}")
