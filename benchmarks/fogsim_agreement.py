"""Repeat FOGSim's reference runs at saturation. Usage: FOGSIM.csv"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.common import measure_on_seeds, print_header, print_row, with_interval
from benchmarks.fogsim_rows import saturated_rows, simulate_row
from optnet import SimulationSettings, load_fabric, route_with

RIVALS = ("ofar", "ofar-l", "pb", "ugal", "valiant")


def main(table: str) -> None:
    rows = saturated_rows(csv.DictReader(Path(table).read_text().splitlines()))
    points = Parallel(-1, backend="threading")(map(delayed(simulate_row), rows))
    errors = defaultdict(list)
    for row, point in zip(rows, points, strict=True):
        errors[row["routing"], row["h"]].append(point.accepted / float(row["accepted"]) - 1)
    print_header("routing", "h", "rows", "lowest", "highest")
    for (routing, h), found in sorted(errors.items()):
        print_row([routing, h, len(found), f"{min(found):+.1%}", f"{max(found):+.1%}"])
    print()
    print_header("h = 4, adv+4", *RIVALS)
    fabric = load_fabric("dragonfly:a=8,h=4,p=4")
    settings = SimulationSettings(
        switch="fogsim", traffic="adv+4", router_delay=0, input_speedup=3, global_link_delay=100
    )
    peaks = (
        measure_on_seeds(route_with(fabric, name), "total-throughput", settings, 0)
        for name in RIVALS
    )
    print_row(["throughput", *map(with_interval, peaks)])


if __name__ == "__main__":
    main(*sys.argv[1:])
