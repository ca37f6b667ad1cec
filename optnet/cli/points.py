"""The table that `optnet simulate` prints."""

from collections.abc import Sequence

import numpy as np

from optnet.cli.common import number, print_table
from optnet.evaluators.simulator.point import Point
from optnet.network.fabric import Fabric


def print_points(points: Sequence[Point], fabric: Fabric) -> None:
    print(fabric)
    header = ["offered", "accepted", "latency", "p99", "worst source", "busiest link", "state"]
    print_table(header, map(_row, points))
    for point in points:
        if point.completion_time is not None:
            print(f"Completion time: {point.completion_time:,} cycles")
    if stuck := next((point for point in points if point.deadlock), None):
        print(f"\nDeadlock within {stuck.cycles:,} cycles. Each buffer waits for the next:")
        print("\n".join(f"  {member.describe(fabric)}" for member in stuck.waiting_cycle))


def _row(point: Point) -> list[str]:
    if point.deadlock:
        state = "DEADLOCK"
    elif point.offered is None:
        state = "complete"
    else:
        state = "steady" if point.steady else "not steady"
    return [
        "trace" if point.offered is None else f"{point.offered:g}",
        number(point.accepted, point.accepted_interval),
        number(point.latency, point.latency_interval),
        number(point.latency_percentile(99)),
        number(np.fmin.reduce(point.accepted_by_source)),
        number(point.lane_use.sum(axis=1).max(initial=0)),
        state,
    ]
