"""BookSim's reference results, and the same experiments in optnet."""

from collections.abc import Iterable
from dataclasses import dataclass

from optnet import Point, SimulationSettings, load_fabric, route_with, simulate

ROUTINGS = {"dest_tag": "minhop", "dim_order": "dor", "min": "min"}


@dataclass(frozen=True, order=True)
class Row:
    curve: tuple[str, str, str, int]  # fabric, routing, traffic, packet flits
    offered: float
    accepted: float
    latency: float
    buffer_flits: int
    warmup: int
    cycles: int
    seed: int

    @property
    def steady(self) -> bool:
        return self.accepted >= 0.96 * self.offered and self.latency < 500


def usable_rows(table: Iterable[dict[str, str]]) -> list[Row]:
    """The rows of BookSim's two-cycle router under table routing, sorted by curve and load."""
    rows = []
    for row in table:
        if row["speculative"] != "1" or row["routing"] not in ROUTINGS:
            continue
        k, warmup = int(row["k"]), int(row["warmup_cycles"])
        fabric = {
            "switch": f"switch:{k}",
            "torus": "torus:" + "x".join([str(k)] * int(row["n"])),
            "dragonfly": f"dragonfly:a={2 * k},h={k},p={k},wiring=absolute",
        }[row["topology"]]
        rows.append(
            Row(
                curve=(fabric, ROUTINGS[row["routing"]], row["traffic"], int(row["packet_flits"])),
                offered=float(row["offered"]),
                accepted=float(row["accepted"]),
                latency=float(row["latency"]),
                buffer_flits=int(row["vc_buffer_flits"]),
                warmup=warmup,
                cycles=int(row["cycles"]) - warmup,
                seed=int(row["seed"]),
            )
        )
    return sorted(rows)


def simulate_row(row: Row) -> Point:
    fabric, routing, traffic, packet_flits = row.curve
    settings = SimulationSettings(
        switch="fifo",
        traffic=traffic,
        packet_flits=packet_flits,
        buffer_flits=row.buffer_flits,
        global_buffer_flits=row.buffer_flits,
        link_delay=10 if fabric.startswith("dragonfly") else 1,
        global_link_delay=100 if fabric.startswith("dragonfly") else None,
        warmup=row.warmup,
        cycles=row.cycles,
    )
    return simulate(route_with(load_fabric(fabric), routing), row.offered, settings, seed=row.seed)[
        0
    ]
