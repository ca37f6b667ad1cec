"""A worn tree of 10,648 hosts under OpenSM's ftree and under optnet, on one path and on four.

OpenSM's time is that of its routing engine alone, and optnet's is the whole command's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.clusters import bandwidth, slowdown
from benchmarks.common import measure, optnet, print_header, print_row
from benchmarks.opensm_engines import run_engine
from optnet import Design, load_design, load_fabric, route_with
from optnet.routing.search.floor import floor_of
from optnet.traffic.software import AT_ONCE, SHIFT, WINDOW

TREE = "fattree:k=22,n=3,failed=200"
FRESH_PHASES = "phases=997"  # not those that the search is scored on


def figures(design: Design) -> list[str]:
    traffic = SHIFT.traffic(FRESH_PHASES), WINDOW.traffic(FRESH_PHASES), AT_ONCE.traffic()
    found = *(slowdown(design, traffic=one) for one in traffic), bandwidth(design)
    return [f"{one:.3f}" for one in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=120)
    parser.add_argument("--paths", nargs="+", type=int, default=[1, 4])
    asked = parser.parse_args()
    print_header("tables", "s", "peak MB", "shift", "window", "at_once", "bandwidth")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dump = folder / "tree.net"
        measure(sys.executable, "-m", "optnet", "convert", TREE, dump)
        optnet("route", "fattree:k=4,n=2,failed=1", "--paths", 4, "--out", folder / "compile")
        # These come first, since a child's peak memory starts at that of this process.
        runs = {}
        for paths in asked.paths:
            flags = "--paths", paths, "--time", asked.time, "--out", folder / str(paths)
            runs[paths] = optnet("route", dump, *flags)
        for paths, run in runs.items():
            design = load_design(folder / str(paths))
            print_row([f"`--paths {paths}`", run.seconds, run.megabytes, *figures(design)])
        fabric, theirs = load_fabric(dump), run_engine(dump, "ftree", folder / "ftree", roots=True)
        assert theirs is not None
        tables = route_with(fabric, str(folder / "ftree/opensm-lfts.dump"))
        print_row(["OpenSM's `ftree`", theirs.seconds, "", *figures(tables)])
        print(f"\nThe floor is {floor_of(fabric):.3f}.")


if __name__ == "__main__":
    main()
