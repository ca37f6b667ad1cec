"""The experiments behind ib_flit_sim's results, in optnet."""

import numpy as np

from optnet import Design, SimulationSettings, load_fabric, route_with, simulate
from optnet.network.cabling import cable

Row = dict[str, str]
OUTPUT_PACKETS = 2.4  # which that model buffers at each output, and optnet at the input
TREE = "leafspine:leaves=8,spines=8,hosts=8"


def own_rows(table: list[Row]) -> list[Row]:
    """Those with the model's own speed-ups."""
    return [row for row in table if (row["input_speedup"], row["crossbar_speed"]) == ("3", "1.5")]


def _design(row: Row) -> Design:
    if row["topology"] == "switch":
        return route_with(load_fabric(f"switch:{row['hosts']}"), "minhop")
    if row["topology"] == "line":
        return route_with(cable("line", [2, 2, 2, 3], [(0, 1), (1, 2), (2, 3)]), "minhop")
    fabric = load_fabric(TREE)
    ports = route_with(fabric, "minhop").routing.ports.copy()
    for leaf in fabric.edge_switches:  # host d is reached through spine d mod 8
        ups = np.array([port for port, _ in fabric.neighbours[leaf]])
        away = np.flatnonzero(fabric.host_switch != leaf)
        ports[away, leaf] = ups[away % 8]
    layers = np.zeros((64, 64))
    layers[9, 56] = int(row["lanes"]) - 1
    return Design.from_tables(fabric, ports, layers)


def accepted(row: Row, table: list[Row], cycles: int = 40_000) -> float:
    """The mean under uniform traffic, and else the share of the row's flow."""
    design, packets = _design(row), int(float(row["buffer_packets"]) + OUTPUT_PACKETS)
    traffic: str | np.ndarray = "uniform"
    if row["case"] != "uniform":
        traffic = np.zeros((design.fabric.host_count,) * 2)
        for other in (one for one in table if one["case"] == row["case"]):
            traffic[_ends(other)] = 1
    settings = SimulationSettings(
        traffic=traffic, buffer_flits=8 * packets, warmup=cycles // 2, cycles=cycles
    )
    if isinstance(traffic, str):
        return simulate(design, 1, settings)[0].accepted
    return simulate(design, 1, settings)[0].accepted_by_source[_ends(row)[0]]


def _ends(row: Row) -> tuple[int, int]:
    source, destination = row["flow"].removeprefix("victim_").split("_to_")
    return int(source), int(destination)
