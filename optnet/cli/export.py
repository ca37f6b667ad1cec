"""`optnet export`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import FabricArgument, RoutingOption
from optnet.cli.output import NEGATIVE_ANSWER, print_notes
from optnet.errors import located


def export(
    fabric: FabricArgument,
    routing: RoutingOption,
    out: Annotated[Path, typer.Option(help="The folder for the files.")],
) -> None:
    """Write the files for OpenSM and ibdmchk from a named routing or a run folder.

    Example: optnet export fabric.topo --routing d3r --out routing
    """
    from optnet.campaign.folder import check_free
    from optnet.infiniband.export import EXPORTED_FILES, export_opensm
    from optnet.loading import load_fabric
    from optnet.problems.routing_argument import design_for

    check_free(out, EXPORTED_FILES)
    network = load_fabric(fabric)
    with located("--routing"):
        design = design_for(network, routing)
    print_notes(network.notes)
    if fault := design.fault():
        print(f"Nothing is exported: {routing} on this fabric: {fault}.")
        raise typer.Exit(NEGATIVE_ANSWER)
    print(*export_opensm(design, out), sep="\n")
