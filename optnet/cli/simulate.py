"""`optnet simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli import simulation_flags as flags
from optnet.cli.options import (
    ComputeNodesOption,
    FabricArgument,
    FormatOption,
    JobsOption,
    JsonOption,
    ReplaceOption,
    SeedOption,
    in_format,
    job_count,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_first, print_json, print_notes
from optnet.cli.progress import progress_bar
from optnet.cli.simulation_flags import setting, settings_from
from optnet.helpers.errors import located

TRANSIENT_LOAD = "0.15"
DEFAULT_LOADS = "0.1:1:0.1"


def simulate(
    context: typer.Context,
    fabric: FabricArgument,
    routing: Annotated[
        list[str] | None,
        setting(
            "A name from `optnet list`, a run folder or FILE.py:NAME. Repeat it to compare.",
            "FABRIC's own",
        ),
    ] = None,
    traffic: flags.Traffic = None,
    load: Annotated[
        list[str] | None,
        setting("Flits per host per cycle: X[,Y...] or FROM:TO:STEP.", DEFAULT_LOADS),
    ] = None,
    mapping: flags.Mapping = None,
    allocations: Annotated[
        str | None, typer.Option(help="A file of jobs, each of which runs the collective.")
    ] = None,
    warmup: Annotated[int | None, setting("Cycles before measuring.", 3000)] = None,
    cycles: Annotated[
        int | None, setting("Cycles measured.", "6000, or more until the intervals hold")
    ] = None,
    packet_flits: flags.PacketFlits = None,
    buffer_flits: flags.BufferFlits = None,
    global_buffer_flits: Annotated[
        int | None, setting("The same on links between groups.", "by their delay")
    ] = None,
    injection_buffer_flits: Annotated[
        int | None, setting("The same on links from hosts.", "--buffer-flits")
    ] = None,
    link_delay: flags.LinkDelay = None,
    global_link_delay: flags.GlobalLinkDelay = None,
    fabric_delays: Annotated[
        bool | None, setting("Use the fabric's own delays.", "unless --link-delay is given")
    ] = None,
    router_delay: flags.RouterDelay = None,
    input_speedup: Annotated[
        int | None, setting("Packets that an input sends at once.", "3; fifo and fogsim 1")
    ] = None,
    arbitration: Annotated[
        str | None,
        setting("Not for voq: longest-wait, first-come, age or transit-first.", "by switch"),
    ] = None,
    allocator_rounds: Annotated[int | None, setting("Rounds in a cycle.", "1; fogsim 3")] = None,
    switch: flags.Switch = None,
    eager_bytes: flags.EagerBytes = None,
    rendezvous: Annotated[
        bool | None, setting("Without it, every message is sent at once.", "rendezvous")
    ] = None,
    flit_bytes: flags.FlitBytes = None,
    cycle_ns: flags.CycleNs = None,
    compute_scale: flags.ComputeScale = None,
    tflops: flags.Tflops = None,
    node_rate: flags.NodeRate = None,
    stripe: Annotated[
        bool | None, setting("Without it, large messages too go to the base LID alone.", "stripe")
    ] = None,
    every_packet: Annotated[
        bool | None, typer.Option("--every-packet", help="Take no shortcut for long messages.")
    ] = None,
    next_traffic: Annotated[
        str | None, typer.Option(help="A pattern that takes over in mid-run.")
    ] = None,
    change_at: Annotated[
        int | None, setting("The cycle of that, from the end of the warm-up.", "cycles / 4")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each load.")] = None,
    sources_csv: Annotated[
        Path | None, typer.Option(help="Write each source's throughput.")
    ] = None,
    links_csv: Annotated[
        Path | None, typer.Option(help="Write the use of each link and lane.")
    ] = None,
    timeline_csv: Annotated[
        Path | None, typer.Option(help="Write latency and throughput over time.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(help="Plot latency against load, or over time with --next-traffic."),
    ] = None,
    replace: ReplaceOption = False,
    seed: SeedOption = 1,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="Runs to pool; intervals are then over them.")
    ] = 1,
    jobs: JobsOption = None,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a routing under synthetic traffic, a matrix or a trace.

    Example: optnet simulate torus:8x8 --routing dor --traffic uniform --load 0.1,0.3,0.5
    """
    from optnet.cli.caveats import caveats, shortcuts
    from optnet.cli.points import print_points
    from optnet.designs.arguments import (
        asked_design,
        place_of_routing,
        recabling_note,
        routing_of_run,
    )
    from optnet.designs.loading import load_fabric
    from optnet.designs.routings import Source, parsed
    from optnet.designs.simulating import plan_change, set_up, sweep
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.report import point_tables
    from optnet.report.curves import plot_latency, plot_timelines
    from optnet.report.headline import loop_in
    from optnet.report.plot_files import check_plot_path
    from optnet.simulator.settings import SimulationSettings
    from optnet.store.named_files import NamedFiles
    from optnet.traffic.model import Trace
    from optnet.traffic.workload import Workload

    fabric = in_format(fabric, file_format)
    settings = settings_from(context, SimulationSettings)
    if plot is not None:
        check_plot_path(plot)
    with noting_inputs() as inputs:
        network = load_fabric(fabric, compute_nodes=compute_nodes)
        routing_place = place_of_routing(fabric, bool(routing))
        routing = routing or [routing_of_run(fabric)]
        workload = Workload(settings.traffic, settings.mapping, allocations=allocations or "")
        with located(routing_place):
            asked = {name: asked_design(network, name) for name in routing}
        given = settings.model_dump(exclude_unset=True)
        designs = {name: design.yielding_to(given) for name, (design, _) in asked.items()}
        notes = [*network.notes]
        sweeps, methods, jobs_of = {}, {}, {}  # each by the routing's name
        for name, design in designs.items():
            _, remarks = asked[name]
            notes += remarks + recabling_note(name, design, network)
            if (placed := design.placing(workload)) is not workload:
                notes.append(f"{name} brings its own mapping of ranks.")
            elif settings.mapping != "linear" and (unused := placed.unused_mapping(design.fabric)):
                note = f"--mapping does not count, since {unused.reason}."
                if note not in notes:
                    notes.append(note)
            if own_keys := [key for key in design.hardware if key != "fabric_delays"]:
                notes.append(f"{name} brings its own {', '.join(own_keys)}.")
            sent = placed.traffic_on(design.fabric, settings.units, bool(load or next_traffic))
            setup = set_up(design, settings)
            change = plan_change(setup, next_traffic, change_at)
            default = TRANSIENT_LOAD if change else DEFAULT_LOADS
            if isinstance(sent, Trace):
                default = ""  # A trace sets its own pace.
            loads = flags.parse_loads(",".join(load or [default]))
            sweeps[name] = sweep(setup, sent, loads, seed, job_count(jobs), change, seeds)
            methods[name] = point_tables.method_of(setup, seed, seeds)
            jobs_of[name] = list(placed.jobs_on(design.fabric))
            if change:
                methods[name] |= {"next_traffic": next_traffic, "change_at": change.after}
    paths = csv, sources_csv, links_csv, timeline_csv
    files = NamedFiles("simulate", *paths, plot, inputs=inputs, replace=replace)
    rows: list[point_tables.Simulated] = []
    with progress_bar() as show:
        show("Simulating", 0)
        for name, points in sweeps.items():
            for point in points:
                rows.append(
                    point_tables.Simulated(name, designs[name], point, methods[name], jobs_of[name])
                )
                show("Simulating", len(rows) / max(1, len(loads)) / len(designs))
    notes += workload.notes_on(network)
    notes += caveats(designs, settings, methods.values())
    notes += shortcuts(rows)
    loops = [
        loop_in(name, one.routing.described_cycle) for name, one in designs.items() if one.cycle
    ]
    print_first(loops, as_json)
    print_notes(notes)
    if as_json:
        print_json({"points": list(map(point_tables.to_json, rows)), "notes": loops + notes})
    else:
        print_points(rows)
    curves = {name: [row.point for row in rows if row.routing == name] for name in designs}
    title = f"{network.name}, {settings.traffic}"
    with files.writing():
        point_tables.write_tables(rows, *paths)
        if plot is not None and change is not None:
            plot_timelines(curves, plot, f"{title}, then {next_traffic}", change.after)
        elif plot is not None:
            plot_latency(curves, plot, title)
    own = (one for name, one in designs.items() if parsed(name).source is Source.CODE)
    has_failed = any(row.point.deadlock for row in rows) or any(one.cycle for one in own)
    raise typer.Exit(NEGATIVE_ANSWER if has_failed else 0)
