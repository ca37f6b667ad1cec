"""`optnet route`"""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    FabricArgument,
    JobsOption,
    JsonOption,
    SeedOption,
    job_count,
    typed_command,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes, progress_bar


def route(
    fabric: FabricArgument,
    out: Annotated[Path, typer.Option(help="The folder for the files.")],
    lanes: Annotated[
        int | None,
        typer.Option(min=1, max=15, help="Use at most this many, detour, and lower the peak load."),
    ] = None,
    seconds: Annotated[
        float, typer.Option("--time", min=1, max=10**6, help="Seconds to take at most.")
    ] = 60,
    traffic: Annotated[
        str | None, typer.Option(help="A traffic matrix, trace or pattern that weights the load.")
    ] = None,
    mapping: Annotated[
        str, typer.Option(help="Ranks to hosts: linear, random or a CSV file.")
    ] = "linear",
    previous: Annotated[
        str | None,
        typer.Option("--from", metavar="OLD_RUN", help="Repair this routing, changing little."),
    ] = None,
    jobs: JobsOption = None,
    seed: SeedOption = 1,
    as_json: JsonOption = False,
) -> None:
    """Route a fabric, and write files that OpenSM loads.

    Without --lanes, routes are minimal and well balanced, on as few lanes as can be found.

    Example: optnet route fabric.topo --out routing --lanes 1
    """
    started = time.time()
    from optnet.cli.summary import exit_status, print_summary
    from optnet.problems.lash_layers.repair_summary import CHANGES
    from optnet.workflows.route import RouteRequest, route_fabric

    request = RouteRequest(
        fabric, lanes, seconds, traffic, mapping, seed, previous, typed_command()
    )
    with progress_bar() as show:
        result = route_fabric(request, out, job_count(jobs), show, started)
    print_notes(result.notes)
    exported = (out / "lfts.dump").exists()
    if as_json:
        figures = result.best.objectives if result.best else {}
        headline = {
            key.replace("-", "_"): figures.get(key) for key in ("lanes", "max-load", "stretch")
        }
        changes = json.loads((out / CHANGES).read_text()) if previous and result.best else None
        print_json({**headline, "exported": exported, "changes": changes, **result.to_json()})
    else:
        print_summary(result)
    raise typer.Exit(exit_status(result) or (0 if exported else NEGATIVE_ANSWER))
