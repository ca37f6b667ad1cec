"""The wait for compiling, against that of another checkout. Usage: CHECKOUT

Each command runs with an empty cache, and again with a full one. The wait is the difference,
and its median of three is shown.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import print_header, print_row

ROOT = Path(__file__).parent.parent
COMMANDS = {
    "the demo": ["run", ROOT / "runs/demo.toml", "--out"],
    "`route`": ["route", "fattree:k=6,n=2,failed=3", "--time", "5", "--out"],
    "`simulate`": ["simulate", "torus:8x8", "--routing", "dor", "--load", "0.1", "--csv"],
}


def wait_for_compiling(checkout: Path, arguments: list[object]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": scratch}

        def seconds(out: str) -> float:
            command = [sys.executable, "-m", "optnet", *map(str, arguments), out]
            started = time.perf_counter()
            subprocess.run(command, cwd=scratch, env=environment, capture_output=True, check=True)
            return time.perf_counter() - started

        return seconds("cold") - seconds("warm")


def main(checkout: str) -> None:
    print_header("command", "the other: s", "this: s", "ratio")
    for name, arguments in COMMANDS.items():
        both = Path(checkout).resolve(), ROOT.resolve()
        waits = [[wait_for_compiling(one, arguments) for one in both] for _ in range(3)]
        other, this = map(median, zip(*waits, strict=True))
        print_row([name, other, this, this / other])


if __name__ == "__main__":
    main(*sys.argv[1:])
