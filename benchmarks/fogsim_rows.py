"""FOGSim's results at saturation, and the same experiments in optnet."""

from collections.abc import Iterable

from optnet import Point, SimulationSettings, load_fabric, route_with, simulate

Row = dict[str, str]
ROUTINGS = {"MIN": "min", "VAL": "valiant", "PB": "pb", "OFAR": "ofar", "OFAR-L": "ofar-l"}
ESCAPES = {"embedded_ring": "embedded", "physical_ring": "physical", "tree": "tree"}
CONGESTION = {"none": "none", "BCM2": "base", "ECM20": "escape"}


def saturated_rows(table: Iterable[Row]) -> list[Row]:
    """PB is taken from the 2021 release alone: the earlier one miscounts the length of a route."""
    return [
        row
        for row in table
        if float(row["offered"]) == 1
        and row["routing"] in ROUTINGS
        and (row["routing"], row["release"]) != ("PB", "2014")
    ]


def routing_of(row: Row) -> str:
    name = ROUTINGS[row["routing"]]
    if name.startswith("ofar"):
        escape, congestion = ESCAPES[row["escape"]], CONGESTION[row["congestion_mgmt"]]
        return f"{name}:escape={escape},congestion={congestion},bubble=2"
    return "valiant:inside=minimal" if (name, row["release"]) == ("valiant", "2021") else name


def simulate_row(row: Row) -> Point:
    h, warmup = int(row["h"]), int(row["warmup_cycles"])
    speedup = row["crossbar_inputs_per_port"]
    settings = SimulationSettings(
        traffic="uniform:self=no" if row["traffic"] == "UN" else row["traffic"].lower(),
        switch="fogsim",
        router_delay=0,
        global_link_delay=100,
        input_speedup=3 if speedup == "per_vc" else int(speedup),
        warmup=warmup,
        cycles=int(row["cycles"]) - warmup,
    )
    design = route_with(load_fabric(f"dragonfly:a={2 * h},h={h},p={h}"), routing_of(row))
    return simulate(design, float(row["offered"]), settings, seed=int(row["seed"]))[0]
