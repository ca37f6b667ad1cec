"""`optnet export`"""

from dataclasses import replace as replaced
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    FabricArgument,
    FormatOption,
    JsonOption,
    ManagerOption,
    OneWayOption,
    ReplaceAdaptiveOption,
    SiteOption,
    in_format,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes
from optnet.helpers.errors import UnsafeError, located

if TYPE_CHECKING:
    from optnet.opensm.check.verdict import Verdict


def export(
    fabric: FabricArgument,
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
    as_json: JsonOption = False,
) -> None:
    """Write the files for OpenSM and ibdmchk from a named routing or a run folder.

    A run keeps the --site, --manager, --lanes and --replace-adaptive that it was given.

    Example: optnet export fabric.topo --routing d3r --out routing
    """
    from optnet.designs.arguments import asked_design, recabling_note, routing_of_run
    from optnet.designs.draining import drained_as_in_run
    from optnet.designs.export_settings import load_export_settings
    from optnet.designs.exporting import deployment_for, export_into, withdrawal_for_fabric_of
    from optnet.designs.loading import load_fabric, run_folder_named
    from optnet.designs.plugin_facts import load_plugin_facts
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.opensm.check.verdict import Safety, Verdict

    fabric = in_format(fabric, file_format)
    run = run_folder_named(fabric)
    if withdrawal := withdrawal_for_fabric_of(run):
        _refuse(withdrawal, [], as_json)
    with noting_inputs() as inputs:
        network = load_fabric(fabric, compute_nodes=compute_nodes)
        routing = routing or routing_of_run(fabric)
        with located("--routing"):
            # What a plug-in has drained may be pulled at any time, whichever routing is exported.
            network = drained_as_in_run(network, fabric if load_plugin_facts(run) else routing)
            design, routing_notes = asked_design(network, routing)
        if run and not design.export_settings and (of_run := load_export_settings(run)):
            # The site goes with the fabric, but the lanes were a limit for another routing.
            design = design.with_export_settings(replaced(of_run, lanes=None))
        deployment, kept = deployment_for(
            design, lanes, manager, site, one_way=one_way, replace_adaptive=replace_adaptive
        )
    try:
        if fault := design.fault():
            raise UnsafeError(f"{routing} on this fabric: {design.routing.described(fault)}.")
        written = export_into(design, out, deployment, replace, inputs)
    except UnsafeError as refusal:
        _refuse(Verdict(answer=Safety.UNSAFE, reason=str(refusal)), kept, as_json)
    notes = [*network.notes, *routing_notes, *recabling_note(routing, design, network), *kept]
    print_notes(notes)
    if as_json:
        lines = written.lines(out)
        print_json({"verdict": written.verdict.as_json(), "outputs": lines, "notes": notes})
    else:
        print(*written.lines(out), sep="\n")


def _refuse(verdict: "Verdict", notes: list[str], as_json: bool) -> NoReturn:
    """Say that nothing is written because of this verdict, and exit with 1."""
    verdict = verdict.model_copy(update={"reason": f"Nothing is written: {verdict.reason}"})
    if as_json:
        print_json({"verdict": verdict.as_json(), "outputs": verdict.lines(), "notes": notes})
    else:
        print(verdict.reason)
    raise typer.Exit(NEGATIVE_ANSWER)
