"""Simulated points as JSON and as CSV files."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.designs.simulating import SimulationSetup
from optnet.helpers.files.writing import write_csv
from optnet.simulator.point import JobTime, Point, Timeline

PERCENTILES = (50, 90, 99)


class Simulated(NamedTuple):
    """One simulated point, with the routing that it belongs to and how it was simulated."""

    routing: str
    design: Design
    point: Point
    method: Mapping[str, Any]  # all that the point depends on, besides its routing and load
    job_names: Sequence[str] = ()


def method_of(setup: SimulationSetup, seed: int, seeds: int = 1) -> dict[str, Any]:
    """All that a point depends on besides its routing and load: the fabric, the resolved settings,
    the seeds and optnet's version."""
    run = {"seed": seed, "seeds": seeds, "optnet": version("optnet-hpc")}
    design = setup.design
    resolved = setup.router.resolved_settings(design.fabric)
    resolved["measured_cycles"] = resolved.pop("cycles")  # A point's `cycles` include warm-up.
    return {"fabric": design.fabric.name, **resolved, **run}


def figures(row: Simulated) -> dict[str, Any]:
    """The routing's name, and every figure of a point that is a single value, by name."""
    point = row.point
    names = "offered accepted accepted_interval latency latency_interval hops longest_path"
    flags = (
        "misrouted globally_misrouted escape_hops steady deadlock completion_time cycles seconds "
        "completion_seconds completion_interval bus_bandwidth network_share sent_bytes shortcut"
    )
    return (
        {"routing": row.routing}
        | {name: getattr(point, name) for name in names.split()}
        | {f"latency_p{percent}": point.latency_percentile(percent) for percent in PERCENTILES}
        | {
            "worst_source": float(np.fmin.reduce(point.accepted_by_source)),
            "best_source": float(np.fmax.reduce(point.accepted_by_source)),
            "busiest_link": float(point.lane_use.sum(axis=1).max(initial=0)),
        }
        | {name: getattr(point, name) for name in flags.split()}
    )


def jobs_of(row: Simulated) -> dict[str, JobTime]:
    """The time of each job of a simulated list of jobs, by the job's name. It is empty for other
    traffic."""
    return dict(zip(row.job_names, row.point.jobs, strict=False))


def to_json(row: Simulated) -> dict[str, Any]:
    """A point as `--json` prints it: its figures, its method, its jobs, the use of each lane, and
    any deadlock's cycle."""
    use = row.point.lane_use
    return figures(row) | {
        "method": _method_as_run(row),
        "jobs": {name: job._asdict() for name, job in jobs_of(row).items()},
        "lane_use": (use.sum(axis=0) / max(1, len(use))).tolist(),
        "waiting_cycle": [member.describe(row.design.fabric) for member in row.point.waiting_cycle],
    }


def write_tables(
    rows: Sequence[Simulated],
    by_load: Path | None,
    by_source: Path | None,
    by_link: Path | None,
    by_time: Path | None,
) -> None:
    """Write each CSV file that has a path: with a row for each point, for each source, for each
    lane of each link, or for each span of time."""

    def write(
        path: Path | None, header: Sequence[str], lines: Callable[[Simulated], Iterable]
    ) -> None:
        """Write the `lines` of every point to `path`, if there is one, each behind the point's
        routing and load."""
        if path is not None:
            cells = ((row.routing, row.point.offered, *line) for row in rows for line in lines(row))
            write_csv(path, ("routing", "offered", *header), cells)

    write(by_load, list(_csv_fields(rows[0])), lambda row: [_csv_fields(row).values()])
    write(by_source, ("host", "name", "accepted"), _source_rows)
    write(by_link, ("switch", "port", "to", "lane", "use"), _link_rows)
    write(by_time, Timeline._fields, lambda row: zip(*row.point.timeline, strict=True))


def _method_as_run(row: Simulated) -> dict[str, Any]:
    """The method of a point, with the warm-up and cycles that it had in fact, since a run may have
    been lengthened."""
    times = row.point.measured_cycles // row.method["measured_cycles"] if row.point.offered else 0
    longer = {key: row.method[key] * max(1, times) for key in ("warmup", "measured_cycles")}
    return {**row.method, **longer}


def _csv_fields(row: Simulated) -> dict[str, Any]:
    """A point's figures and method, without the routing and the load, which begin every table."""
    return dict([*figures(row).items(), *_method_as_run(row).items()][2:])


def _source_rows(row: Simulated) -> Iterable[tuple[Any, ...]]:
    """Yield the number, name and accepted load of each host that sends."""
    names = row.design.fabric.host_names
    accepted = row.point.accepted_by_source
    return ((host, names[host], load) for host, load in enumerate(accepted) if not math.isnan(load))


def _link_rows(row: Simulated) -> Iterable[tuple[Any, ...]]:
    """Yield the switch, port, far switch, lane and use for each lane of each channel."""
    channels = row.design.fabric.channels
    names = row.design.fabric.switch_names
    return (
        (names[channels.source[c]], channels.port[c], names[channels.target[c]], lane, use)
        for (c, lane), use in np.ndenumerate(row.point.lane_use)
    )
