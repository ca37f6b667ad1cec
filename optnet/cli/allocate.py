"""`optnet allocate`"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    FabricArgument,
    FormatOption,
    JsonOption,
    ReplaceOption,
    SeedOption,
    in_format,
    typed_command,
)
from optnet.cli.output import print_json, print_notes, print_table
from optnet.cli.progress import progress_bar
from optnet.cli.simulation_flags import setting
from optnet.helpers.errors import InputError

if TYPE_CHECKING:
    from optnet.workflows.allocate.replay import Occupancy, Replay


def allocate(
    fabric: FabricArgument,
    method: Annotated[
        list[str] | None, setting("udflex, contiguous or scattered. Repeat it to compare.", "all")
    ] = None,
    workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The jobs: CSV, SWF, or sacct --json.")
    ] = None,
    ranks_per_host: Annotated[
        int, typer.Option(min=1, help="The processors of a log that one host has.")
    ] = 1,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Jobs to draw.")] = 1000,
    largest: Annotated[
        int | None, typer.Option(min=1, help="The most hosts of those.  [default: a quarter]")
    ] = None,
    load: Annotated[
        float | None, setting("The share of the machine that they ask for.", "a full queue")
    ] = None,
    seed: SeedOption = 1,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Streams to draw.")] = 1,
    plot: Annotated[Path | None, typer.Option(help="Draw the partitions in mid-stream.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the picture, the jobs and the routings.")
    ] = None,
    replace: ReplaceOption = False,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay a stream of jobs, and compare ways to give them hosts.

    Example: optnet allocate torus:16x16 --method udflex --method contiguous --plot jobs.svg
    """
    from optnet.designs.loading import load_fabric
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.helpers.user_code.registry import plain_name
    from optnet.network.nodes import nodes_of
    from optnet.report.analysis import check_holds_no_other_analysis
    from optnet.report.partitions import (
        PLOT,
        analysis_of,
        draw_partitions,
        replay_files,
        write_replays,
    )
    from optnet.report.plot_files import check_plot_path
    from optnet.report.reproduction import steps_of_command
    from optnet.store.folders import OutputFolder
    from optnet.store.named_files import NamedFiles
    from optnet.workflows.allocate.allocators import METHODS, find_method, offered_hosts
    from optnet.workflows.allocate.jobs import drawn_jobs, read_jobs
    from optnet.workflows.allocate.replay import mean_figures, over_one_window, replay, states_of

    fabric = in_format(fabric, file_format)
    names = [plain_name(name) for text in method or METHODS for name in text.split(",")]
    methods = {name: find_method(name) for name in names}
    if load is not None and not 0 < load < math.inf:
        raise InputError("--load: give a share above 0, such as 0.8.")
    if workload and (load or largest or seeds > 1):
        raise InputError(
            "--load, --largest and --seeds are for drawn jobs. Drop them, or --workload."
        )
    if plot:
        check_plot_path(plot)
    with noting_inputs() as inputs:
        network = load_fabric(fabric, compute_nodes=compute_nodes)
        hosts, node_size = len(offered_hosts(network)), nodes_of(network).usual_size
        listed, notes = (
            read_jobs(workload, hosts, ranks_per_host, node_size) if workload else ([], [])
        )
    files = NamedFiles("allocate", plot, inputs=inputs, replace=replace)
    folder = OutputFolder(out, "analysis", inputs) if out else None
    if folder:
        check_holds_no_other_analysis(folder, PLOT)
        folder.check_ours(replay_files(methods))
    replays: dict[str, list[Replay]] = {name: [] for name in methods}
    with progress_bar() as show:
        for number in range(seeds):
            jobs = listed or drawn_jobs(
                hosts, count, largest or max(1, hosts // 4), load, seed + number, node_size
            )
            for name, allocator in methods.items():
                done, runs = sum(map(len, replays.values())), seeds * len(methods)
                states = _with_progress(
                    states_of(allocator(network), jobs), len(jobs), done, runs, show
                )
                replays[name].append(replay(states, jobs))
            latest = over_one_window([runs[-1] for runs in replays.values()])
            for so_far, measured in zip(replays.values(), latest, strict=True):
                so_far[-1] = measured
    figures = {name: mean_figures(runs) for name, runs in replays.items()}
    analysis = analysis_of(network.name, figures, steps_of_command(typed_command(), inputs))
    analysis = analysis._replace(notes=[*network.notes, *notes])
    print_notes(analysis.notes)
    if as_json:
        print_json(next(iter(figures.values())) | {"methods": figures})
    else:
        print_table(analysis.tables[0].header, analysis.tables[0].cells())
    firsts = {name: runs[0] for name, runs in replays.items()}
    if folder:
        with folder.claimed(), folder.writing(replay_files(METHODS)) as draft:
            write_replays(analysis, firsts, draft)
    if plot:
        with files.writing():
            draw_partitions({name: first.midway for name, first in firsts.items()}, plot)


def _with_progress(
    states: Iterator["Occupancy"],
    jobs: int,
    done: int,
    runs: int,
    show: Callable[[str, float], None],
) -> Iterator["Occupancy"]:
    """Pass the states of a replay on, and show the progress meanwhile.

    `done` of all the `runs` are finished, and each of this run's `jobs` ends one state.
    """
    for number, state in enumerate(states):
        show("Replaying the jobs", (done + min(1, number / jobs)) / runs)
        yield state
