"""`optnet route`"""

import json
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    FabricArgument,
    FormatOption,
    JobsOption,
    JsonOption,
    ManagerOption,
    SeedOption,
    SiteOption,
    in_format,
    job_count,
    typed_command,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes
from optnet.cli.progress import progress_bar

HEADLINE = ("lanes", "max-load", "stretch", "shift", "bandwidth", "job shift")


def route(
    fabric: FabricArgument,
    out: Annotated[Path, typer.Option(help="The folder for the files.")],
    goal: Annotated[
        str | None,
        typer.Option(
            help="collectives or max-load.  [default: collectives on a tree or dragonfly+]"
        ),
    ] = None,
    lanes: Annotated[
        int | None,
        typer.Option(min=1, max=15, help="Use at most this many, and detour where that helps."),
    ] = None,
    seconds: Annotated[
        float, typer.Option("--time", min=1, max=10**6, help="Seconds to take at most.")
    ] = 60,
    traffic: Annotated[
        str | None,
        typer.Option(help="What weights the load; with --goal collectives, their phases."),
    ] = None,
    mapping: Annotated[
        str, typer.Option(help="Ranks to hosts: linear, random or a CSV file.")
    ] = "linear",
    previous: Annotated[
        str | None,
        typer.Option("--from", metavar="OLD", help="Change little of this run, or these tables."),
    ] = None,
    allocations: Annotated[
        str | None, typer.Option(metavar="FILE", help="Tune for these jobs: squeue, sacct or CSV.")
    ] = None,
    baseline: Annotated[
        list[str] | None, typer.Option(help="Compare with these tables, this run or this routing.")
    ] = None,
    manager: ManagerOption = None,
    site: SiteOption = None,
    jobs: JobsOption = None,
    seed: SeedOption = 1,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Route a fabric, and write files that OpenSM loads.

    A fat tree or dragonfly+ gets the fastest collectives, on one lane. Other fabrics get minimal,
    well balanced routes on as few lanes as can be found; with --lanes, the lowest peak load.

    Example: optnet route fabric.topo --out routing --baseline opensm-lfts.dump
    """
    started = time.time()
    from optnet.cli.summary import exit_status, print_summary
    from optnet.problems.lash_layers.repair_summary import CHANGES
    from optnet.workflows.route.request import RouteRequest
    from optnet.workflows.route.run import route_fabric

    fabric = in_format(fabric, file_format)
    request = RouteRequest(
        fabric,
        lanes,
        seconds,
        traffic,
        mapping,
        seed,
        previous,
        goal,
        allocations,
        tuple(baseline or ()),
        typed_command(),
        tuple(manager or ()),
        site,
    )
    with progress_bar() as show:
        result = route_fabric(request, out, job_count(jobs), show, started)
    print_notes(result.notes)
    exported = (out / "lfts.dump").exists()
    if as_json:
        figures = result.best.objectives if result.best else {}
        headline = {re.sub("[- ]", "_", key): figures.get(key) for key in HEADLINE}
        changes = json.loads((out / CHANGES).read_text()) if previous and result.best else None
        print_json({**headline, "exported": exported, "changes": changes, **result.to_json()})
    else:
        print_summary(result)
    raise typer.Exit(exit_status(result) or (0 if exported else NEGATIVE_ANSWER))
