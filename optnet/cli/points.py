"""The table that `optnet simulate` prints."""

from collections.abc import Sequence
from itertools import groupby

from optnet.cli.output import print_table
from optnet.helpers.quantities import duration, number
from optnet.report.point_tables import Simulated, figures, jobs_of
from optnet.routing.base import RoutingAbility
from optnet.simulator.point import Point

_COLUMNS = {"p99": "latency_p99", "worst source": "worst_source", "busiest link": "busiest_link"}
_ADAPTIVE = {"misrouted": "misrouted", "escape hops": "escape_hops", "longest": "longest_path"}


def print_points(rows: Sequence[Simulated]) -> None:
    """Print a table of simulated loads for each routing."""
    for index, (routing, group) in enumerate(groupby(rows, key=lambda row: row.routing)):
        if index:
            print()
        _print_sweep(routing, list(group))


def _print_sweep(routing: str, rows: Sequence[Simulated]) -> None:
    """Print one routing's settings, its table of loads, and any times, jobs or deadlock."""
    design = rows[0].design
    points = [row.point for row in rows]
    columns = _COLUMNS if design.routing.can(RoutingAbility.TABLES) else _COLUMNS | _ADAPTIVE
    method = rows[0].method
    print(f"{routing} on {design.fabric}; {method['traffic']}")
    outer = method["outer_lanes"]
    lanes = (
        f"{method['lanes']} inside a node, and between nodes {outer}" if outer else method["lanes"]
    )
    print(f"Switch: {method['switch']}. Lanes: {lanes} of {method['buffer_flits']} flits.")
    header = ["offered", "accepted", "latency", *columns, "state"]
    print_table(header, (_cells(row, list(columns.values())) for row in rows))
    for point in points:
        if (seconds := point.completion_seconds) is not None:
            spread = f" +/- {point.completion_interval:,.0f}" if method["seeds"] > 1 else ""
            print(
                f"Completion time: {point.completion_time:,}{spread} cycles, or {duration(seconds)}"
            )
        if point.bus_bandwidth > 0:
            lowest = ", in the slowest group" if len(point.jobs) > 1 else ""
            print(f"Bus bandwidth: {number(point.bus_bandwidth)} GB/s{lowest}")
        if point.network_share >= 0:
            print(f"Share of the step that waits for the network: {point.network_share:.1%}")
    if jobs := jobs_of(rows[0]):
        is_training = points[0].network_share >= 0
        print()
        print_table(
            ["job", "time", "waits for the network" if is_training else "bus GB/s"],
            (
                [
                    name,
                    duration(job.seconds),
                    f"{job.network_share:.1%}" if is_training else number(job.bus_bandwidth),
                ]
                for name, job in jobs.items()
            ),
        )
    if stuck := next((point for point in points if point.deadlock), None):
        print(f"\nDeadlock within {stuck.cycles:,} cycles. Each buffer waits for the next:")
        print("\n".join(f"  {member.describe(design.fabric)}" for member in stuck.waiting_cycle))


def _cells(row: Simulated, keys: Sequence[str]) -> list[str]:
    """Format one simulated point as a row. `keys` name the figures of the optional columns."""
    point, known = row.point, figures(row)
    return [
        "trace" if point.offered is None else f"{point.offered:g}",
        number(point.accepted, point.accepted_interval),
        number(point.latency, point.latency_interval),
        *(number(known[key]) for key in keys),
        _state(point),
    ]


def _state(point: Point) -> str:
    """Say in a word or two how a simulation ended."""
    if point.deadlock:
        return "DEADLOCK"
    if point.offered is None:
        return "complete"
    return "steady" if point.steady else "not steady"
