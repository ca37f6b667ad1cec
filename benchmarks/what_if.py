"""The time that `what-if` takes for every cable and switch, on about 500 and 5,000 hosts.

Each fabric is given bare, and then as a folder that `route` has written. The limits are 10 s for
the small fabrics and 120 s for the large ones, on two cores.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import Measured, optnet, print_header, print_row
from optnet import load_fabric

SMALL = (
    "leafspine:leaves=28,spines=18,hosts=18",
    "leafspine:leaves=28,spines=18,hosts=18,failed=12",
    "fattree:k=8,n=3",
    "fattree:k=8,n=3,failed=20",
    "dragonfly+:groups=8,leaves=8,hosts=8",
    "torus:8x8,hosts=8",
    "torus:8x8x8",
)
LARGE = (
    "leafspine:leaves=160,spines=32,hosts=32",
    "leafspine:leaves=160,spines=32,hosts=32,failed=60",
    "fattree:k=17,n=3",
    "fattree:k=17,n=3,failed=100",
    "dragonfly+:groups=16,leaves=18,hosts=18",
    "torus:8x8x8,hosts=10",
)
WARM_UPS = ("fattree:k=4,n=2,failed=2", "torus:4x4", "torus:6x5")  # They compile what is timed.


def seconds_of(run: Measured) -> float | str:
    return run.seconds if run.status == 0 else f"exit status {run.status}"


def time_fabric(spec: str, routing_seconds: float) -> None:
    """Print a row with the times for this fabric."""
    fabric = load_fabric(spec)
    bare = optnet("what-if", spec, "--jobs", 2)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        optnet("route", spec, "--out", folder, "--time", routing_seconds)
        of_run = optnet("what-if", folder, "--jobs", 2)
    failures = len(fabric.links) + fabric.switch_count
    megabytes = max(bare.megabytes, of_run.megabytes)
    print_row([spec, fabric.host_count, failures, seconds_of(bare), seconds_of(of_run), megabytes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", help="specs or files, in place of the usual ones")
    parser.add_argument("--small", action="store_true", help="leave out the large fabrics")
    parser.add_argument("--time", type=float, default=10, help="seconds for each `route`")
    asked = parser.parse_args()
    for spec in WARM_UPS:
        optnet("what-if", spec, "--effort", 0.01)
    print_header("fabric", "hosts", "failures", "bare, s", "run folder, s", "MB")
    for spec in asked.fabrics or (SMALL if asked.small else SMALL + LARGE):
        time_fabric(spec, asked.time)


if __name__ == "__main__":
    main()
