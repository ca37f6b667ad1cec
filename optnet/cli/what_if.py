"""`optnet what-if`"""

import tempfile
from contextlib import nullcontext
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
    SeedOption,
    in_format,
    job_count,
    typed_command,
)
from optnet.cli.output import print_first, print_json, print_notes, print_table
from optnet.cli.progress import progress_bar
from optnet.cli.simulation_flags import setting
from optnet.helpers.errors import InputError, located


def what_if(
    fabric: FabricArgument,
    routing: Annotated[
        str | None, setting("In use: a name, a run folder or a file of tables.", "a balanced one")
    ] = None,
    drained: DrainedOption = None,
    add: Annotated[
        int, typer.Option(min=0, metavar="N", help="Find the N cables that help most.")
    ] = 0,
    ports: Annotated[int | None, setting("The ports of a switch.", "the highest in use")] = None,
    among: Annotated[
        str | None, typer.Option(metavar="FABRIC", help="Add only cables that this one still had.")
    ] = None,
    seconds: Annotated[
        float, typer.Option("--time", help="Seconds for the search for cables.")
    ] = 30,
    effort: Annotated[
        str,
        typer.Option(
            metavar="NUMBER|plugin",
            help="Work to spend on a search after each failure; plugin is what the plug-in spends.",
        ),
    ] = "0",
    top: Annotated[int, typer.Option(min=1, help="Rows to print.")] = 10,
    out: Annotated[Path | None, typer.Option(help="A folder for the tables, to report on.")] = None,
    jobs: JobsOption = None,
    seed: SeedOption = 1,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank every cable and switch by what its loss would cost, once the routes are repaired.

    Example: optnet what-if fabric.topo --routing opensm-lfts.dump --add 2 --out risks
    """
    from optnet.campaign.run import run_plan
    from optnet.campaign.run_folder.campaign import CAMPAIGN, load_campaign
    from optnet.cli.summary import exit_status, print_summary
    from optnet.designs.arguments import asked_design, place_of_routing, routing_of_run
    from optnet.designs.draining import checked_drain
    from optnet.designs.earlier_run import EarlierRun
    from optnet.designs.loading import load_fabric, run_folder_named
    from optnet.designs.plugin_facts import load_plugin_facts
    from optnet.designs.usual import balanced_design
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.helpers.parallel.pool import Resources
    from optnet.report import what_if as tables
    from optnet.report.analysis import ANALYSIS, check_holds_no_other_analysis, results_of
    from optnet.report.reproduction import steps_of_command
    from optnet.routing.repair.repairer import checked_effort
    from optnet.store.folders import OutputFolder
    from optnet.workflows.what_if.cables import cable_plan
    from optnet.workflows.what_if.draining import ranked_losses_when_drained
    from optnet.workflows.what_if.losses import (
        check_size,
        complete_tables,
        notes_on_slowdown,
        ranked_losses,
    )
    from optnet.workflows.what_if.rerouting import Rerouting

    fabric = in_format(fabric, file_format)
    is_run = Path(fabric).is_dir()
    cores = job_count(jobs)
    # With one of these flags, the question is no longer one about the run alone. A plug-in's
    # state/current has no report to add to, and only the plug-in writes there.
    adds_to_run = is_run and not (add or out or routing or drained)
    adds_to_run = adds_to_run and not load_plugin_facts(Path(fabric))
    if not add and (ports or among):
        raise InputError("--ports and --among go with --add. Give it a number of cables.")
    with located("--effort"):
        repair_effort = checked_effort(effort)
    plan = result = None
    with noting_inputs() as inputs:
        network = load_fabric(fabric, compute_nodes=compute_nodes)
        check_size(network)
        if add:
            problem = {"fabric": fabric, "cables": add, "ports": ports, "among": among}
            problem["compute_nodes"] = compute_nodes
            plan = cable_plan(problem, network, seconds, seed, typed_command())
            inputs |= plan.inputs
        with located(place_of_routing(fabric, bool(routing))):
            named = routing_of_run(fabric) if is_run and not routing else routing
            design, notes = (
                asked_design(network, named) if named else (balanced_design(network), [])
            )
            complete_tables(design)
        rerouting = Rerouting(load_plugin_facts(run_folder_named(named)))
        earlier = EarlierRun.among(Path(), fabric, routing)
        done = None
        if drained is not None or earlier.plugin:
            file = None if drained is None else Path(drained)
            with located("--drained") if file else nullcontext():
                done, on_drain = checked_drain(design.fabric, file, earlier)
            notes += on_drain
    if is_run and Path(fabric, CAMPAIGN).is_file():
        changed = load_campaign(Path(fabric)).changed_inputs()
        notes += [f"{path} has changed or gone since this run." for path in changed]
    place = Path(fabric) if adds_to_run else out
    folder = OutputFolder(place, "analysis", inputs) if place else None
    document = tables.OF_A_RUN if adds_to_run else ANALYSIS
    if folder and not adds_to_run:
        check_holds_no_other_analysis(folder, tables.CSV_FILES["links"])
        folder.check_free(plan.problem.output_files if plan else ())
    if folder:
        folder.check_ours([document, *tables.CSV_FILES.values()])
    with progress_bar() as show:
        if done and any(part.is_drained for part in done.parts):
            losses = ranked_losses_when_drained(design, done, repair_effort, cores, show, rerouting)
        else:
            losses = ranked_losses(design, repair_effort, cores, show, rerouting)
    if plan and losses.drain:
        notes.append(tables.ADDS_TO_WHOLE)
    if plan:
        with (
            nullcontext(out) if out else tempfile.TemporaryDirectory() as scratch,
            progress_bar() as show,
        ):
            result = run_plan(plan, Path(scratch), Resources(cores), show)
    is_timed = result is not None and result.status != "optimal"
    steps = steps_of_command(typed_command(), inputs, is_timed)
    analysis = tables.analysis_of(
        design, named or "the default routing", losses, top, result, steps
    )
    notes = [*network.notes, *notes, *(result.notes if result else ())]
    warnings = [*analysis.warnings, *rerouting.caveats(design.fabric)]
    analysis = analysis._replace(notes=list(dict.fromkeys(notes)), warnings=warnings)
    if folder:
        with folder.claimed(), folder.writing() as draft:
            tables.write_losses(losses, draft.path)
            analysis.save(draft, results_of([folder.path] if result else []), document)
    print_first(analysis.warnings, as_json)
    print_notes([*analysis.notes, *notes_on_slowdown(design.fabric)])
    if as_json:
        fields = losses.to_json()
        if result:
            fields |= result.to_json()
        print_json(fields)
    else:
        if losses.drain:
            print_first([*tables.sentences_on_drain(losses.drain), ""], as_json)
        for table in tables.loss_tables(losses, top):
            print(f"{table.title}:")
            print_table(table.header, table.cells())
            print()
        if result:
            print(tables.AFRESH)
            print_summary(result, has_folder=out is not None)
    raise typer.Exit(exit_status(result) if result else 0)
