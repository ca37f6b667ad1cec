"""The switch `voq` against Mellanox's ib_flit_sim, and its time and memory against `fifo`'s.

Usage: ib_flit_sim.csv
"""

import csv
import sys
import tracemalloc
from pathlib import Path

from benchmarks.common import print_header, print_row
from benchmarks.switch_rows import accepted, own_rows
from optnet import Design, SimulationSettings, load_fabric, route_with, simulate

TIMED = (
    ("torus:16x16", "dor", 0.2),
    ("fattree:k=8,n=3", "ftree", 0.5),
    ("dragonfly:a=8,h=4,p=4", "min", 0.4),
    ("switch:200", "minhop", 0.5),
)


def seconds(design: Design, load: float, switch: str) -> float:
    """Both switches keep up with these loads, so they make the same hops."""
    settings = SimulationSettings.model_validate({"switch": switch, "cycles": 6000})
    return min(simulate(design, load, settings)[0].seconds for _ in range(5))


def bytes_per_port(ports: int) -> float:
    design = route_with(load_fabric(f"switch:{ports}"), "minhop")
    settings = SimulationSettings(buffer_flits=4096, cycles=1000)
    tracemalloc.start()
    simulate(design, 1, settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / ports


def main(path: str) -> None:
    table = list(csv.DictReader(Path(path).read_text().splitlines()))
    shown = "case", "topology", "hosts", "buffer_packets", "lanes", "flow", "accepted"
    print_header(*shown, "optnet")
    for row in own_rows(table):
        print_row([*(row[key] for key in shown), accepted(row, table)])
    print_header("fabric", "load", "time of voq over fifo's")
    for spec, routing, load in TIMED:
        design = route_with(load_fabric(spec), routing)
        print_row([spec, load, seconds(design, load, "voq") / seconds(design, load, "fifo")])
    print_header("ports", "bytes a port")
    for ports in (32, 64, 128, 250):
        print_row([ports, bytes_per_port(ports)])


if __name__ == "__main__":
    main(*sys.argv[1:])
