"""The wall time of `optnet report` on runs of `route`, start-up included.

The limits are 4 s on about 500 hosts, and 20 s on any larger fabric up to about 5,000.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import optnet, print_header, print_row
from optnet import load_fabric

SMALL = (
    "fattree:k=8,n=3",
    "fattree:k=8,n=3,failed=20,seed=1",
    "torus:8x8,hosts=8",
    "irregular:switches=128,links=384,hosts=4,seed=1",
)
MIDDLE = (
    "fattree:k=10,n=3,failed=40,seed=1",
    "fattree:k=13,n=3,failed=60,seed=1",
    "fattree:k=16,n=3,failed=100,seed=1",
)
LARGE = (
    "fattree:k=17,n=3",
    "fattree:k=17,n=3,failed=100,seed=1",
    "torus:8x8x10,hosts=8",
)
SMALL_LIMIT = 4
LARGE_LIMIT = 20
SIZES = {
    "small": (SMALL, SMALL_LIMIT),
    "middle": (MIDDLE, LARGE_LIMIT),
    "large": (LARGE, LARGE_LIMIT),
}
REPEATS = 3


def time_report(fabric: str, limit: float, route_seconds: float, scratch: Path) -> bool:
    """Route a fabric, print a row with the times of its report, and return whether the median
    keeps the limit. Each report is the first of its folder, so none gains from an earlier one."""
    run = scratch / "run"
    routed = optnet("route", fabric, "--time", route_seconds, "--out", run)
    if routed.status:
        raise SystemExit(f"optnet route {fabric} ended with status {routed.status}.")
    reports = []
    for _ in range(1 + REPEATS):
        reports.append(optnet("report", run))
        if reports[-1].status:
            raise SystemExit(f"optnet report on {fabric} ended with status {reports[-1].status}.")
        figures = len(list(run.glob("report/*.svg")))
        shutil.rmtree(run / "report")
        (run / "report.html").unlink()
    timed = reports[1:]  # The first may have to compile.
    seconds = median(one.seconds for one in timed)
    print_row(
        [
            f"`{fabric}`",
            f"{load_fabric(fabric).host_count:,}",
            len(routed.json["baselines"]),
            figures,
            seconds,
            limit,
            median(one.cpu_seconds for one in timed),
            max(one.megabytes for one in timed),
        ]
    )
    return seconds <= limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=60, help="seconds for each route")
    parser.add_argument("--only", choices=SIZES)
    asked = parser.parse_args()
    limits: dict[str, float] = {}
    for size, (fabrics, seconds) in SIZES.items():
        if asked.only in (None, size):
            limits |= dict.fromkeys(fabrics, seconds)
    print_header("fabric", "hosts", "baselines", "figures", "s", "limit, s", "CPU s", "MB")
    too_slow = []
    for fabric, limit in limits.items():
        with tempfile.TemporaryDirectory() as scratch:
            if not time_report(fabric, limit, asked.time, Path(scratch)):
                too_slow.append(fabric)
    if too_slow:
        raise SystemExit(f"Over the limit: {', '.join(too_slow)}")


if __name__ == "__main__":
    main()
