"""`optnet simulate`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from optnet.cli.common import (
    NEGATIVE_ANSWER,
    FabricArgument,
    JobsOption,
    JsonOption,
    RoutingOption,
    SeedOption,
    flag_place,
    job_count,
    print_json,
    print_notes,
    progress_bar,
)
from optnet.errors import InputError, located

DEFAULT_LOADS = "0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1"


def _setting(text: str, default: object) -> Any:
    """The defaults themselves live in SimulationSettings."""
    return typer.Option(help=f"{text}  [default: {default}]")


def simulate(
    context: typer.Context,
    fabric: FabricArgument,
    routing: RoutingOption,
    traffic: Annotated[
        str | None, _setting("A name from `optnet list`, or a CSV file.", "uniform")
    ] = None,
    load: Annotated[
        str | None, _setting("Flits per host per cycle, as X[,Y...]; none for a trace.", "0.1 to 1")
    ] = None,
    mapping: Annotated[
        str | None, _setting("Ranks to hosts: linear, random or a CSV file.", "linear")
    ] = None,
    warmup: Annotated[int | None, _setting("Cycles before measuring.", 3000)] = None,
    cycles: Annotated[int | None, _setting("Cycles measured.", 6000)] = None,
    packet_flits: Annotated[int | None, _setting("Packet length.", 8)] = None,
    buffer_flits: Annotated[int | None, _setting("Buffer per lane.", "128 / lanes")] = None,
    global_buffer_flits: Annotated[
        int | None, _setting("The same on global links.", "512 / lanes")
    ] = None,
    link_delay: Annotated[int | None, _setting("Cycles on a link.", 10)] = None,
    global_link_delay: Annotated[int | None, _setting("Cycles on a global link.", 100)] = None,
    router_delay: Annotated[int | None, _setting("Cycles in a switch.", 2)] = None,
    input_speedup: Annotated[
        int | None, _setting("Lanes of an input that send at once.", 1)
    ] = None,
    dragonfly: Annotated[
        bool, typer.Option("--dragonfly", help="Find the groups in a file, whatever the routing.")
    ] = False,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each load.")] = None,
    sources_csv: Annotated[
        Path | None, typer.Option(help="Write each source's throughput.")
    ] = None,
    links_csv: Annotated[
        Path | None, typer.Option(help="Write the use of each link and lane.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Plot latency against load: .svg, .png or .pdf.")
    ] = None,
    seed: SeedOption = 1,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a routing under synthetic traffic, a matrix or a trace.

    Example: optnet simulate torus:8x8 --routing dor --traffic uniform --load 0.1,0.3,0.5
    """
    from optnet.campaign.design_file import design_for
    from optnet.campaign.source import validated
    from optnet.cli.points import print_points
    from optnet.evaluators.simulator.settings import SimulationSettings
    from optnet.evaluators.simulator.sweeps import sweep
    from optnet.loading import load_fabric
    from optnet.network.groups import as_dragonfly
    from optnet.network.traffic.loading import load_traffic
    from optnet.network.traffic.model import Trace
    from optnet.report import point_tables
    from optnet.report.figure_files import check_figure_path

    given = {key: context.params.get(key) for key in SimulationSettings.model_fields}
    settings = validated(
        SimulationSettings, {k: v for k, v in given.items() if v is not None}, flag_place
    )
    if plot is not None:
        check_figure_path(plot)
    network = load_fabric(fabric)
    with located("--routing"):
        design = design_for(as_dragonfly(network) if dragonfly else network, routing)
    network = design.fabric
    sent = load_traffic(network, settings.traffic, settings.mapping)
    loads = _parse_loads(load if load is not None or isinstance(sent, Trace) else DEFAULT_LOADS)
    running, points = sweep(design, sent, loads, settings, seed, job_count(jobs)), []
    with progress_bar() as show:
        show("Simulating", 0)
        for point in running:
            points.append(point)
            show("Simulating", len(points) / max(1, len(loads)))
    notes = list(network.notes)
    if design.cycle:
        notes.append("This routing has a dependency cycle, so it can deadlock.")
    print_notes(notes)
    if as_json:
        print_json(
            {"points": [point_tables.to_json(point, network) for point in points], "notes": notes}
        )
    else:
        print_points(points, network)
    point_tables.write_tables(points, network, csv, sources_csv, links_csv)
    if plot is not None:
        from optnet.report.curves import plot_latency

        plot_latency({routing: points}, plot, f"{network.name}, {settings.traffic}")
    raise typer.Exit(NEGATIVE_ANSWER if any(point.deadlock for point in points) else 0)


def _parse_loads(text: str | None) -> list[float]:
    try:
        return [float(word) for word in (text or "").replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--load: cannot read '{text}'. Write it like 0.1,0.25,0.5") from None
