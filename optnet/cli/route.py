"""The command `optnet route`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    DrainedOption,
    FabricArgument,
    FormatOption,
    JobsOption,
    JsonOption,
    ManagerOption,
    PathsOption,
    ReplaceAdaptiveOption,
    SeedOption,
    SiteOption,
    SoftwareOption,
    in_format,
    job_count,
    software_named,
    typed_command,
)
from optnet.cli.progress import progress_bar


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
        typer.Option(
            min=1,
            max=15,
            help="Use at most this many, with multicast's and the manager's.  [default: 1]",
        ),
    ] = None,
    paths: PathsOption = None,
    software: SoftwareOption = None,
    minimal: Annotated[
        bool,
        typer.Option("--minimal", help="Keep routes minimal, on as few lanes as can be found."),
    ] = False,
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
    drained: DrainedOption = None,
    manager: ManagerOption = None,
    site: SiteOption = None,
    replace_adaptive: ReplaceAdaptiveOption = False,
    jobs: JobsOption = None,
    seed: SeedOption = 1,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Route a fabric, and write files that OpenSM loads.

    A fat tree or dragonfly+ gets the fastest collectives, and other fabrics the lowest max load.
    Routes may detour, and take one lane, which is safe with any host software. More lanes are
    safe only if that software asks the subnet manager for its SL.

    Example: optnet route fabric.topo --out routing --baseline opensm-lfts.dump
    """
    started = time.time()
    from optnet.cli.summary import conclude
    from optnet.workflows.route.request import RouteRequest
    from optnet.workflows.route.run import route_fabric

    fabric = in_format(fabric, file_format)
    request = RouteRequest(
        fabric,
        lanes=lanes,
        seconds=seconds,
        traffic=traffic,
        mapping=mapping,
        seed=seed,
        previous=previous,
        goal=goal,
        allocations=allocations,
        baselines=tuple(baseline or ()),
        command=typed_command(),
        managers=tuple(manager or ()),
        site=site,
        minimal=minimal,
        compute_nodes=compute_nodes,
        paths=paths,
        replace_adaptive=replace_adaptive,
        drained=drained,
        software=software_named(software),
    )
    with progress_bar() as show:
        result = route_fabric(request, out, job_count(jobs), show, started)
    conclude(result, as_json)
