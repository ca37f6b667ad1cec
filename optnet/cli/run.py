"""`optnet run`"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.common import (
    JobsOption,
    JsonOption,
    job_count,
    print_json,
    print_notes,
    progress_bar,
)


def run(
    campaign: Annotated[Path, typer.Argument(metavar="CAMPAIGN", help="A TOML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The run folder.  [default: out/NAME-TIME beside CAMPAIGN]")
    ] = None,
    jobs: JobsOption = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Overrides the file's seed.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a campaign, and put its best design beside the baselines.

    Example: optnet run runs/demo.toml --out results
    """
    from optnet.campaign.folder import check_free
    from optnet.campaign.plan import make_plan
    from optnet.campaign.run import run_plan
    from optnet.campaign.source import read_campaign
    from optnet.cli.summary import exit_status, print_summary
    from optnet.report.pictures import draw_result

    source = read_campaign(campaign)
    if seed is not None:
        source = replace(source, tables={**source.tables, "seed": seed})
    plan = make_plan(source)
    out = out or campaign.parent / "out" / f"{campaign.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    check_free(out)
    with progress_bar() as show:
        result = run_plan(plan, out, job_count(jobs), show)
    draw_result(result)
    print_notes(result.notes)
    if as_json:
        print_json(result.to_json())
    else:
        print_summary(result)
    raise typer.Exit(exit_status(result))
