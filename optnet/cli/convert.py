"""`optnet convert`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli import simulation_flags as flags
from optnet.cli.options import FabricArgument, FormatOption, ReplaceOption, in_format
from optnet.cli.output import print_notes
from optnet.helpers.errors import InputError


def convert(
    context: typer.Context,
    fabric: FabricArgument,
    target: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Its ending, from `optnet list`, picks the format."),
    ],
    link_delay: flags.LinkDelay = None,
    global_link_delay: flags.GlobalLinkDelay = None,
    replace: ReplaceOption = False,
    file_format: FormatOption = None,
) -> None:
    """Write a fabric for ibsim, as GraphML, for BookSim, or as Slurm's topology.conf.

    Example: optnet convert torus:8x8 torus.net
    """
    from optnet.designs.archive import load_design
    from optnet.designs.loading import load_fabric
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.network.formats.registry import writer_for
    from optnet.simulator.link_model import link_delays
    from optnet.simulator.settings import SimulationSettings
    from optnet.store.named_files import NamedFiles

    settings = flags.settings_from(context, SimulationSettings)
    if Path(fabric).is_dir():
        hardware = load_design(fabric).yielding_to(settings.model_dump(exclude_unset=True)).hardware
        settings = settings.model_copy(update=hardware)
    writer = writer_for(target)
    with noting_inputs() as inputs:
        network = load_fabric(in_format(fabric, file_format))
    notes = [*network.notes]
    if (link_delay or global_link_delay) and not writer.holds_delays:
        raise InputError(f"{target}: this kind of file holds no delays. Write .graphml.")
    if writer.needs_cycles:
        network = network.with_cycle_delays(link_delays(network, settings)[network.link_channels])
    elif settings.global_link_delay or not settings.fabric_delays:
        network = network.with_delays(link_delays(network, settings)[network.link_channels])
    if network.port_delays is not None and not writer.holds_delays:
        notes.append(f"{target} cannot hold the links' delays. GraphML and anynet can.")
    with NamedFiles("convert", target, inputs=inputs, replace=replace).writing():
        writer.write(network, target)
    print_notes(notes)
    print(f"{network}, written to {target}")
