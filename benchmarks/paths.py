"""Several paths to each host, beside OpenSM's engines and adaptive routing, on the dumps given.

The all-to-all has messages of 128 KiB. Its time is a multiple of that on the hosts' own
links. Without dumps, a tree of 10,648 hosts is routed on four paths.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.clusters import bandwidth, slowdown
from benchmarks.common import measure_on_seeds, optnet, print_header, print_row, with_interval
from benchmarks.large_tree import TREE, figures
from benchmarks.opensm_engines import run_engine
from optnet import Design, SimulationSettings, load_design, load_fabric, route_with
from optnet.opensm.addresses import with_lids_for

FLITS = 2048
ENGINES = {"`ftree`": ("ftree", 1), "`dfsssp`, 4 LIDs": ("dfsssp", 4)}


def all_to_all(design: Design, every: int) -> str:
    ranks = int(design.fabric.computes.sum())
    phases = min(ranks - 1, ranks // every)
    traffic = f"shift:rails=no,flits={FLITS},phases={phases}"
    settings = SimulationSettings(traffic=traffic, every_packet=True)
    cycles = measure_on_seeds(design, "completion-time", settings, 0, redraws=True)
    return with_interval([one / phases / FLITS for one in cycles])


def compare(dump: Path, folder: Path, path_counts: list[int], seconds: float, every: int) -> None:
    fabric, designs = load_fabric(dump), {}
    for name, (engine, lids) in ENGINES.items():
        if run_engine(dump, engine, folder / engine, engine == "ftree", lids.bit_length() - 1):
            tables = folder / engine / "opensm-lfts.dump"
            designs[name] = route_with(with_lids_for(fabric, lids), str(tables))
    for paths in path_counts:
        out = folder / f"paths-{paths}"
        assert optnet("route", dump, "--paths", paths, "--time", seconds, "--out", out).status == 0
        designs[f"`--paths {paths}`"] = load_design(out)
    for name, design in designs.items():
        if not design.routing.incompleteness():
            base = slowdown(Design.of(design.routing.on_base_lids()))
            counted = (f"{one:.3f}" for one in (slowdown(design), base, bandwidth(design)))
            print_row([dump.stem, name, *counted, all_to_all(design, every)])
    print_row(
        [dump.stem, "`adaptive`", "", "", "", all_to_all(route_with(fabric, "adaptive"), every)]
    )


def at_scale(folder: Path) -> None:
    optnet("route", "fattree:k=4,n=2,failed=1", "--paths", 4, "--out", folder / "compile")
    run = optnet("route", TREE, "--paths", 4, "--time", 120, "--out", folder / "large")
    design = load_design(folder / "large")
    base = figures(Design.of(design.routing.on_base_lids()))[0]
    print_header("s", "peak MB", "shift", "bandwidth", "base shift")
    print_row([run.seconds, run.megabytes, *figures(design), base])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="*", type=Path)
    parser.add_argument("--paths", nargs="+", type=int, default=[1, 2, 4, 8])
    parser.add_argument("--time", type=float, default=60)
    parser.add_argument("--every", type=int, default=1, help="simulate one phase in so many")
    parser.add_argument("--keep", type=Path, help="a folder for the tables")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not asked.dumps:
            return at_scale(Path(scratch))
        print_header("fabric", "tables", "shift", "base shift", "bandwidth", "all-to-all")
        for dump in asked.dumps:
            compare(
                dump,
                (asked.keep or Path(scratch)) / dump.stem,
                asked.paths,
                asked.time,
                asked.every,
            )


if __name__ == "__main__":
    main()
