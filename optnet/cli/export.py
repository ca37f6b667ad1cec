"""`optnet export`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    FabricOrRunArgument,
    FormatOption,
    ManagerOption,
    OneWayOption,
    ReplaceAdaptiveOption,
    SiteOption,
    in_format,
)
from optnet.cli.output import print_notes
from optnet.helpers.errors import UnsafeError, located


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
        bool, typer.Option("--replace", help="Replace an unchanged export, all files or none.")
    ] = False,
    one_way: OneWayOption = False,
    replace_adaptive: ReplaceAdaptiveOption = False,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
) -> None:
    """Write the files for OpenSM and ibdmchk from a named routing or a run folder.

    Example: optnet export fabric.topo --routing d3r --out routing
    """
    from optnet.designs.arguments import asked_design, fabric_for, recabling_note, routing_of_run
    from optnet.designs.exporting import export_into
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.opensm.export.deployment import Deployment

    fabric = in_format(fabric, file_format)
    with noting_inputs() as inputs:
        deployment = Deployment.of(lanes, manager, site, one_way)
        if not replace_adaptive:
            deployment.site.check_not_adaptive()
        network, routing = fabric_for(fabric, compute_nodes), routing or routing_of_run(fabric)
        with located("--routing"):
            design, notes = asked_design(network, routing)
    if fault := design.fault():
        raise UnsafeError(f"{routing} on this fabric: {design.routing.described(fault)}.")
    written = export_into(design, out, deployment, replace, inputs)
    print_notes([*network.notes, *notes, *recabling_note(routing, design, network)])
    print(*written.lines(out), sep="\n")
