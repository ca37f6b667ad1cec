"""`optnet export`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    FabricOrRunArgument,
    FormatOption,
    ManagerOption,
    SiteOption,
    in_format,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_notes
from optnet.errors import located


def export(
    fabric: FabricOrRunArgument,
    out: Annotated[Path, typer.Option(help="The folder for the files.")],
    routing: Annotated[
        str | None,
        typer.Option(help="A name from `optnet list`, or a run folder.  [default: FABRIC's own]"),
    ] = None,
    lanes: Annotated[
        int | None,
        typer.Option(
            min=1, max=15, help="Use at most this many, with multicast's and the manager's."
        ),
    ] = None,
    manager: ManagerOption = None,
    site: SiteOption = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace an earlier export, all files or none.")
    ] = False,
    file_format: FormatOption = None,
) -> None:
    """Write the files for OpenSM and ibdmchk from a named routing or a run folder.

    Example: optnet export fabric.topo --routing d3r --out routing
    """
    from optnet.campaign.store.folder import check_free
    from optnet.designs.arguments import asked_design, fabric_for, own_routing, recabling_note
    from optnet.infiniband.export import EXPORTED_FILES, Deployment

    fabric = in_format(fabric, file_format)
    if not replace:
        check_free(out, EXPORTED_FILES, ", or give --replace")
    deployment = Deployment.of(lanes, manager, site)
    network, routing = fabric_for(fabric), routing or own_routing(fabric)
    with located("--routing"):
        design, notes = asked_design(network, routing)
    fault = design.fault()
    advice = [] if fault else design.export(out, deployment)
    print_notes([*network.notes, *notes, *recabling_note(routing, design, network)])
    if fault:
        print(f"Nothing is exported: {routing} on this fabric: {fault}.")
        raise typer.Exit(NEGATIVE_ANSWER)
    print(*advice, sep="\n")
