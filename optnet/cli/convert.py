"""`optnet convert`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import FabricOrRunArgument, FormatOption, ReplaceOption, in_format
from optnet.cli.output import print_notes
from optnet.errors import InputError


def convert(
    fabric: FabricOrRunArgument,
    target: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Ends in .net or .topo, .graphml, .anynet or .conf."),
    ],
    link_delay: Annotated[int, typer.Option(min=1, help="Cycles on a link, for anynet.")] = 10,
    global_link_delay: Annotated[int, typer.Option(min=1, help="The same on a global link.")] = 100,
    replace: ReplaceOption = False,
    file_format: FormatOption = None,
) -> None:
    """Write a fabric for ibsim, as GraphML, for BookSim, or as Slurm's topology.conf.

    Example: optnet convert torus:8x8 torus.net
    """
    from optnet.designs.arguments import fabric_for
    from optnet.files.inputs import noting_inputs
    from optnet.infiniband.net_file import write_net_file
    from optnet.network.formats.anynet import write_anynet
    from optnet.network.formats.by_networkx import write_graphml
    from optnet.network.formats.slurm import write_topology_conf
    from optnet.store.named_files import NamedFiles

    writers: dict[str, Callable[..., None]] = {
        ".net": write_net_file,
        ".topo": write_net_file,
        ".graphml": write_graphml,
        ".anynet": partial(
            write_anynet, link_delay=link_delay, global_link_delay=global_link_delay
        ),
        ".conf": write_topology_conf,
    }
    if target.suffix.lower() not in writers:
        raise InputError(f"{target}: unknown kind of file. End its name in {', '.join(writers)}.")
    with noting_inputs() as inputs:
        network = fabric_for(in_format(fabric, file_format))
    with NamedFiles("convert", target, inputs=inputs, replace=replace).writing():
        writers[target.suffix.lower()](network, target)
    print_notes(network.notes)
    print(f"{network}, written to {target}")
