"""`optnet convert`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import FabricOrRunArgument
from optnet.cli.output import print_notes
from optnet.errors import InputError


def convert(
    fabric: FabricOrRunArgument,
    target: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Ends in .net or .topo for ibsim, or in .graphml."),
    ],
) -> None:
    """Write a fabric as an ibsim net file or as GraphML.

    Example: optnet convert torus:8x8 torus.net
    """
    from optnet.designs.arguments import fabric_for
    from optnet.infiniband.net_file import write_net_file
    from optnet.network.graphml import write_graphml

    writers = {".net": write_net_file, ".topo": write_net_file, ".graphml": write_graphml}
    if target.suffix.lower() not in writers:
        raise InputError(f"{target}: unknown kind of file. End its name in {', '.join(writers)}.")
    if target.exists():
        raise InputError(f"{target}: exists already. Choose another name, or remove it.")
    network = fabric_for(fabric)
    writers[target.suffix.lower()](network, target)
    print_notes(network.notes)
    print(f"{network}, written to {target}")
