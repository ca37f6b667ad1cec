"""`optnet run`"""

from dataclasses import replace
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
    typed_command,
)
from optnet.cli.progress import progress_bar


def run(
    campaign: CampaignArgument,
    out: Annotated[
        Path | None, typer.Option(help="The run folder.  [default: out/NAME-TIME beside CAMPAIGN]")
    ] = None,
    jobs: JobsOption = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Overrides the file's seed.")] = None,
    scheduler: SchedulerOption = None,
    plain_tcp: PlainTcpOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a campaign, and put its best design beside the baselines.

    Example: optnet run runs/demo.toml --out results
    """
    from optnet.campaign.read.plan import make_plan
    from optnet.campaign.read.source import read_campaign
    from optnet.campaign.run import resources_for, run_plan
    from optnet.cli.summary import conclude

    source = replace(read_campaign(campaign), command=typed_command())
    if seed is not None:
        source = replace(source, tables={**source.tables, "seed": seed})
    if "sweep" in source.tables:
        from optnet.cli.sweep import run_sweep

        run_sweep(
            source,
            out or default_folder(campaign),
            resources_for(jobs, scheduler, plain_tcp),
            as_json,
        )
    plan = make_plan(source)
    with resources_for(jobs, scheduler, plain_tcp) as resources, progress_bar() as show:
        result = run_plan(plan, out or default_folder(campaign), resources, show)
    conclude(result, as_json)
