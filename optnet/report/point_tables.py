"""Simulated points as JSON and as CSV files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from optnet.evaluators.simulator.point import Point
from optnet.files import write_csv
from optnet.network.fabric import Fabric

PERCENTILES = (50, 90, 99)


def figures(point: Point) -> dict[str, Any]:
    names = "offered accepted accepted_interval latency latency_interval hops"
    flags = "steady deadlock completion_time cycles seconds"
    return (
        {name: getattr(point, name) for name in names.split()}
        | {f"latency_p{percent}": point.latency_percentile(percent) for percent in PERCENTILES}
        | {
            "worst_source": float(np.fmin.reduce(point.accepted_by_source)),
            "best_source": float(np.fmax.reduce(point.accepted_by_source)),
            "busiest_link": float(point.lane_use.sum(axis=1).max(initial=0)),
        }
        | {name: getattr(point, name) for name in flags.split()}
    )


def to_json(point: Point, fabric: Fabric) -> dict[str, Any]:
    use = point.lane_use
    return figures(point) | {
        "lane_use": (use.sum(axis=0) / max(1, len(use))).tolist(),
        "waiting_cycle": [member.describe(fabric) for member in point.waiting_cycle],
    }


def write_tables(
    points: Sequence[Point],
    fabric: Fabric,
    by_load: Path | None,
    by_source: Path | None,
    by_link: Path | None,
) -> None:
    channels, names = fabric.channels, fabric.switch_names
    if by_load is not None:
        rows = [figures(point) for point in points]
        write_csv(by_load, list(rows[0]), (list(row.values()) for row in rows))
    if by_source is not None:
        sources = (
            (point.offered, host, name, accepted)
            for point in points
            for host, (name, accepted) in enumerate(
                zip(fabric.host_names, point.accepted_by_source, strict=True)
            )
            if not math.isnan(accepted)
        )
        write_csv(by_source, ("offered", "host", "name", "accepted"), sources)
    if by_link is not None:
        links = (
            (
                point.offered,
                names[channels.source[c]],
                channels.port[c],
                names[channels.target[c]],
                lane,
                use,
            )
            for point in points
            for (c, lane), use in np.ndenumerate(point.lane_use)
        )
        write_csv(by_link, ("offered", "switch", "port", "to", "lane", "use"), links)
