"""A worn tree of 10,648 hosts under OpenSM's ftree and under optnet. Usage: [SECONDS]

OpenSM's time is that of its routing engine alone, and optnet's is the whole command's.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.clusters import bandwidth
from benchmarks.common import measure, optnet, print_header, print_row
from benchmarks.opensm_engines import run_engine
from optnet import Design, load_design, load_fabric, route_with
from optnet.evaluators.builtin import SLOWDOWN
from optnet.evaluators.objective import Conditions
from optnet.traffic.workload import Workload

TREE = "fattree:k=22,n=3,failed=200"
FRESH_PHASES = Workload("shift:phases=997")  # not those that the search is scored on


def figures(design: Design) -> list[float]:
    return [SLOWDOWN.measure(design, Conditions(workload=FRESH_PHASES)), bandwidth(design)]


def main(seconds: str = "120") -> None:
    print_header("tables", "s", "peak MB", "shift", "bandwidth")
    with tempfile.TemporaryDirectory() as scratch:
        dump, folder = Path(scratch, "tree.net"), Path(scratch, "opensm")
        measure(sys.executable, "-m", "optnet", "convert", TREE, dump)
        optnet("route", "fattree:k=4,n=2,failed=1", "--out", Path(scratch, "compile"))
        # First, since a child's peak memory starts at that of this process.
        runs = {
            time: optnet("route", dump, "--out", Path(scratch, time), "--time", time)
            for time in ("1", seconds)
        }
        theirs = run_engine(dump, "ftree", folder, roots=True)
        assert theirs is not None
        tables = route_with(load_fabric(dump), str(folder / "opensm-lfts.dump"))
        print_row(["OpenSM's `ftree`", theirs.seconds, "", *figures(tables)])
        for time, run in runs.items():
            design = load_design(Path(scratch, time))
            print_row([f"`--time {time}`", run.seconds, run.megabytes, *figures(design)])


if __name__ == "__main__":
    main(*sys.argv[1:])
