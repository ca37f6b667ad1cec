"""The simulated all-to-all in three patterns, on the dumps given: `route`, OpenSM and `adaptive`.

A time is a multiple of that on the hosts' own links. OpenSM's entry is that of its engine with the
least counted slowdown in that pattern: on one LID, or `dfsssp` striped over four.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.clusters import engine_tables, routed_folder, slowdown
from benchmarks.common import measure_on_seeds, print_header, print_row, with_interval
from benchmarks.opensm_engines import run_engine
from optnet import Design, SimulationSettings, load_design, load_fabric, route_with
from optnet.opensm.addresses import with_lids_for
from optnet.traffic.software import PATTERNS, AllToAllPattern

SEEDS = range(101, 105)
PATHS = 4
COLUMNS = ("OpenSM", "optnet", "striped OpenSM", "optnet, 4 paths", "adaptive")


def times(design: Design, pattern: AllToAllPattern, flits: int) -> list[float]:
    """The time of the whole all-to-all on each of the fresh seeds, with every packet simulated."""
    partners = int(design.fabric.computes.sum()) - 1
    traffic = f"{pattern.on_whole_machine},flits={flits}"
    settings = SimulationSettings(traffic=traffic, every_packet=True)
    cycles = measure_on_seeds(design, "completion-time", settings, 0, SEEDS, redraws=True)
    return [one / partners / flits for one in cycles]


def candidates(column: str, dump: Path, folder: Path) -> list[Design]:
    """The designs of which the best stands in that column."""
    fabric = load_fabric(dump)
    match column:
        case "OpenSM":
            return engine_tables(dump, folder)
        case "striped OpenSM":
            assert run_engine(dump, "dfsssp", folder / "striped", False, PATHS.bit_length() - 1)
            tables = folder / "striped/opensm-lfts.dump"
            return [route_with(with_lids_for(fabric, PATHS), str(tables))]
        case "adaptive":
            return [route_with(fabric, "adaptive")]
    paths = 1 if column == "optnet" else PATHS
    flags = ("--paths", paths) if paths > 1 else ()
    return [load_design(routed_folder(dump, folder / f"paths-{paths}", *flags))]


def best_for(designs: list[Design], pattern: AllToAllPattern) -> Design:
    if len(designs) == 1:
        return designs[0]
    return min(designs, key=lambda design: slowdown(design, traffic=pattern.on_whole_machine))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--flits", type=int, default=1024, help="of a message; a flit has 64 bytes")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--keep", type=Path, help="a folder for the tables, which are used again")
    asked = parser.parse_args()
    means: dict[str, list[list[float]]] = {pattern.name: [] for pattern in PATTERNS}
    print_header("fabric", "pattern", *asked.columns)
    with tempfile.TemporaryDirectory() as scratch:
        for dump in asked.dumps:
            folder = (asked.keep or Path(scratch)) / dump.stem
            rivals = [candidates(column, dump, folder) for column in asked.columns]
            for pattern in PATTERNS:
                row = [times(best_for(one, pattern), pattern, asked.flits) for one in rivals]
                print_row([dump.stem, pattern.name, *map(with_interval, row)])
                means[pattern.name].append(list(map(fmean, row)))
    for name, rows in means.items():
        columns = map(geometric_mean, zip(*rows, strict=True))
        print_row(["geometric mean", name, *(f"{one:.3f}" for one in columns)])


if __name__ == "__main__":
    main()
