"""What a replay of jobs leaves: a picture of its partitions, and its tables."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from optnet.designs.archive import BEST, save_design
from optnet.helpers.arrays import occurrence
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import counted
from optnet.report.analysis import ANALYSIS, Analysis, Table
from optnet.report.fabric_map import link_curves, switch_places
from optnet.report.plot_files import WIDTH, drawing
from optnet.report.reproduction import Steps
from optnet.store.folders import Draft
from optnet.workflows.allocate.replay import Occupancy, Replay

IDLE, SHARED = "0.85", "black"
JOBS, ALLOCATIONS = "jobs.csv", "allocations.csv"
PLOT, DATA = "partitions.svg", "partitions.csv"
HEADINGS = {"waiting_time": "mean wait, s", "shared_links": "most shared links"}


def replay_files(methods: Iterable[str]) -> list[str]:
    """The names of all files that `write_replays` writes for these methods of allocation."""
    each = (f"{method}/{name}" for method in methods for name in (JOBS, ALLOCATIONS, BEST))
    return [ANALYSIS, PLOT, DATA, *each]


def write_replays(analysis: Analysis, replays: Mapping[str, Replay], draft: Draft) -> None:
    """Write each method's replay into a folder of its name, and beside them the picture of the
    partitions, its data, and `analysis`."""
    states = {method: replay.midway for method, replay in replays.items()}
    for method, replay in replays.items():
        _write_replay(replay, draft / method)
    draw_partitions(states, draft / PLOT)
    drawn = (
        (method, place, host)
        for method, state in states.items()
        for place, one in enumerate(state.running)
        for host in one.hosts
    )
    write_csv(draft / DATA, ("method", "partition", "host"), drawn)
    analysis.save(draft, {})


def analysis_of(fabric: str, figures: Mapping[str, dict[str, Any]], steps: Steps) -> Analysis:
    """Make the analysis of `optnet allocate`: a table with a row of `figures` for each method."""
    keys = [key for key in next(iter(figures.values())) if key != "intervals"]
    table = Table(
        ["method", *(HEADINGS.get(key, key.replace("_", " ")) for key in keys)],
        [
            [name, *((row[key], row["intervals"].get(key)) for key in keys)]
            for name, row in figures.items()
        ],
        "Utilisation is the share of the hosts that work. Slowdown is the load on a job's busiest "
        "link, beside the other jobs and alone. Each routing was checked for deadlock. The picture "
        "shows the partitions when the middle job starts.",
    )
    details = [f"{method}/{name}" for method in figures for name in (JOBS, ALLOCATIONS)]
    return Analysis(f"Jobs on {fabric}", [table], steps, (), [PLOT], [DATA], details)


def _write_replay(replay: Replay, folder: Path) -> None:
    """Write one method's jobs with their slowdowns, and the allocations and the routing that held
    when the middle job started."""
    state = replay.midway
    names = state.design.fabric.host_names
    header = "job", "submitted", "hosts", "duration", "started", "slowdown", "slowdown_alone"
    rows = ((*one.job, one.started, one.slowdown, one.slowdown_alone) for one in replay.jobs)
    write_csv(folder / JOBS, header, rows)
    held = ((one.job.name, names[host]) for one in state.running for host in one.hosts)
    write_csv(folder / ALLOCATIONS, ("job", "host"), held)
    save_design(state.design, folder)


def draw_partitions(states: Mapping[str, Occupancy], path: Path) -> None:
    """Draw the fabric once for each method. Each running job has a colour, on its hosts and on the
    links that it uses."""
    from matplotlib import colormaps  # slow to import
    from matplotlib.collections import LineCollection

    fabric = next(iter(states.values())).design.fabric
    channels = fabric.channels
    places = switch_places(fabric)
    links = np.flatnonzero(np.arange(len(channels.source)) < channels.reverse)
    # A switch's hosts hang below it.
    below = occurrence(fabric.host_switch) * np.ptp(places) * 0.03
    host_places = places[fabric.host_switch] - below[:, None] * [0, 1] / max(1, below.max() * 3)
    palette = [*colormaps["tab20"](range(0, 14, 2)), *colormaps["tab20b"](range(1, 20, 2))]
    size = np.clip(90 / np.sqrt(fabric.host_count), 1.5, 9)
    with drawing(path, (WIDTH, 0.4 + 4.4 * len(states))) as figure:
        for axes, (method, state) in zip(
            figure.subplots(len(states), squeeze=False)[:, 0], states.items(), strict=True
        ):
            link_colours = [IDLE] * len(channels.source)
            host_colours = [IDLE] * fabric.host_count
            for index, one in enumerate(state.running):
                for channel in np.union1d(one.channels, channels.reverse[one.channels]):
                    is_first = link_colours[channel] is IDLE
                    link_colours[channel] = palette[index % len(palette)] if is_first else SHARED
                for host in one.hosts:
                    host_colours[host] = palette[index % len(palette)]
            drawn = sorted(links, key=lambda link: link_colours[link] is not IDLE)
            curves = link_curves(fabric, places, np.array(drawn, int))
            colours = [link_colours[link] for link in drawn]
            widths = [size / (12 if colour is IDLE else 4) for colour in colours]
            axes.add_collection(LineCollection(curves, colors=colours, linewidths=widths))
            axes.scatter(*host_places.T, s=size**2, c=host_colours, linewidths=0, zorder=3)
            axes.set_title(f"{method}: {counted(len(state.running), 'job')}")
            axes.axis("off")
        figure.supxlabel("A colour is a job. Grey: idle. Black: a link that jobs share.", size=10)
