"""`optnet reconfigure`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optnet.cli import simulation_flags as flags
from optnet.cli.options import (
    FabricArgument,
    FormatOption,
    JsonOption,
    ReplaceOption,
    SeedOption,
    in_format,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_first, print_json, print_notes, print_table
from optnet.cli.progress import progress_bar
from optnet.cli.simulation_flags import setting, settings_from
from optnet.helpers.errors import located
from optnet.helpers.quantities import number

if TYPE_CHECKING:
    from optnet.workflows.reconfigure.experiment import ReconfigurationOutcome

COMPARED = ("static", "provisional", "overlapping")
_COLUMNS = {
    "dropped": "dropped",
    "to valid routes": "cycles_to_valid_routes",
    "to final routes": "cycles_to_final_routes",
    "hosts stopped": "stopped_cycles",
    "lanes": "lanes",
}
MOST_LISTED = 20


def reconfigure(
    context: typer.Context,
    fabric: FabricArgument,
    method: Annotated[
        list[str] | None,
        setting(
            "static, provisional, overlapping, misrouting, intermediate, froots or careless; "
            "repeatable.",
            "the first three",
        ),
    ] = None,
    fail_links: Annotated[
        int | None, typer.Option(min=1, help="Random links.  [default: 1]")
    ] = None,
    fail_link: Annotated[
        list[str] | None,
        typer.Option(metavar="SWITCH:PORT[@CYCLE]", help="Or this link; repeatable."),
    ] = None,
    interval: Annotated[
        int, typer.Option(min=0, max=10**8, help="Cycles from one link's failure to the next.")
    ] = 0,
    fail_switch: Annotated[
        str | None, typer.Option(help="Or a switch: its name or GUID, or random.")
    ] = None,
    routing: Annotated[
        str | None,
        setting("Before the failure: a name or a run folder.", "the run's, or by method"),
    ] = None,
    final: Annotated[str, typer.Option(help="The engine afterwards: updown or lash.")] = "updown",
    load: Annotated[
        float | None, setting("Flits per host per cycle.", "30% of what the busiest link allows")
    ] = None,
    detection_cycles: Annotated[int | None, setting("Until the manager knows.", 1000)] = None,
    step_cycles: Annotated[float | None, setting("For a step of a routing engine.", 1)] = None,
    block_cycles: Annotated[int | None, setting("For an upload of 64 entries.", 100)] = None,
    switch_over_cycles: Annotated[int | None, setting("Until a neighbour knows.", 100)] = None,
    traffic: flags.Traffic = None,
    mapping: flags.Mapping = None,
    warmup: Annotated[int | None, setting("Cycles before the failure.", 3000)] = None,
    cycles: Annotated[int | None, setting("Cycles under the final routes.", 6000)] = None,
    switch: flags.Switch = None,
    packet_flits: flags.PacketFlits = None,
    buffer_flits: flags.BufferFlits = None,
    link_delay: flags.LinkDelay = None,
    global_link_delay: flags.GlobalLinkDelay = None,
    router_delay: flags.RouterDelay = None,
    csv: Annotated[Path | None, typer.Option(help="Write the loads over time.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Plot them.")] = None,
    replace: ReplaceOption = False,
    seed: SeedOption = 1,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fail links or a switch under load, and simulate the way to new routes.

    Example: optnet reconfigure torus:8x8 --fail-links 2 --method static --method overlapping
    """
    from optnet.designs.arguments import asked_design, place_of_routing, routing_of_run
    from optnet.designs.loading import load_fabric
    from optnet.designs.routings import design_for
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.report.headline import loop_in
    from optnet.report.load_history import plot_histories, write_histories
    from optnet.report.plot_files import check_plot_path
    from optnet.routing.repair.previous import PreviousRouting
    from optnet.simulator.settings import SimulationSettings
    from optnet.store.named_files import NamedFiles
    from optnet.workflows.reconfigure.costs import ManagerCosts
    from optnet.workflows.reconfigure.experiment import Experiment, check_method
    from optnet.workflows.reconfigure.failure import failure_of
    from optnet.workflows.reconfigure.local_methods import LOCAL_METHODS

    fabric = in_format(fabric, file_format)
    settings, costs = (
        settings_from(context, SimulationSettings),
        settings_from(context, ManagerCosts),
    )
    methods = list(dict.fromkeys(map(str.lower, method or COMPARED)))
    final = final.lower()
    routing_place = place_of_routing(fabric, routing is not None)
    if routing is None and Path(fabric).is_dir():
        routing = routing_of_run(fabric)
    if plot is not None:
        check_plot_path(plot)
    with noting_inputs() as inputs:
        network = load_fabric(fabric)
        for name in methods:
            check_method(name, network)
        usual = {"froots": "froots"} | {name: one.routing for name, one in LOCAL_METHODS.items()}
        own = next((usual[name] for name in methods if name in usual), None)
        with located(routing_place if routing else "--method" if own else "--final"):
            design, notes = (
                asked_design(network, routing)
                if routing
                else (design_for(network, own or final), [])
            )
            design = design.yielding_to(settings.model_dump(exclude_unset=True))
            before = design.tables
        failure = failure_of(
            design.fabric, fail_links, fail_switch, seed, fail_link or (), interval
        )
        experiment = Experiment(
            before, failure, final, settings.model_copy(update=design.hardware), costs, seed
        )
        for name in methods:
            experiment.check(name)
        experiment.traffic()  # so that its files count as inputs
        offered = experiment.usual_load() if load is None else load
    files = NamedFiles("reconfigure", csv, plot, inputs=inputs, replace=replace)
    outcomes = {}
    with progress_bar() as show:
        for done, name in enumerate(methods):

            def watch(cycle: int, done: int = done) -> None:
                show(f"{methods[done]}, cycle {cycle:,}", done / len(methods))

            outcomes[name] = experiment.run(name, offered, watch)
    print_first([loop_in(str(routing), before.described_cycle)] if design.cycle else [], as_json)
    print_notes([*network.notes, *notes])
    lost = PreviousRouting(before, failure.remains).differences()
    failed = lost["switches lost"] or lost["links lost"]
    rows = {n: _figures(o) for n, o in outcomes.items()}
    if as_json:
        print_json({**rows[methods[0]], "methods": rows, "failed": failed, "load": offered})
    else:
        print(f"Failed at load {offered:g}: {'; '.join(failed)}")
        cells = (
            [name, *(number(row[key]) for key in _COLUMNS.values())] for name, row in rows.items()
        )
        print_table(["method", *_COLUMNS], cells)
        print("Times are in cycles from the last failure.")
        for name in (name for name in methods if rows[name]["deadlock"]):
            ring = (member.describe(design.fabric) for member in outcomes[name].waiting_cycle)
            print(f"{name} deadlocked. Each buffer waits for the next:", *ring, sep="\n  ")
        for name in (name for name in methods if rows[name]["unreachable_pairs"]):
            pairs = (
                f"from {source} to {host}"
                for source, host in outcomes[name].unreachable[:MOST_LISTED]
            )
            print(
                f"{name} cannot reach {rows[name]['unreachable_pairs']:,} host pairs:",
                *pairs,
                sep="\n  ",
            )
    with files.writing():
        if csv is not None:
            write_histories(outcomes, csv)
        if plot is not None:
            plot_histories(outcomes, plot, f"{network.name}, load {offered:g}")
    raise typer.Exit(
        NEGATIVE_ANSWER
        if any(row["deadlock"] or row["unreachable_pairs"] for row in rows.values())
        else 0
    )


def _figures(outcome: "ReconfigurationOutcome") -> dict[str, Any]:
    """The fields of one method's outcome, as the table and the JSON give them."""
    counts = {
        key: getattr(outcome, key)
        for key in (*_COLUMNS.values(), "injected", "delivered", "unreachable_pairs", "unreachable")
    }
    return counts | {"deadlock": bool(outcome.waiting_cycle)}
