"""How quickly input past a limit is refused."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import measure, print_header, print_row

SPECS = [
    "torus:100000x100000",
    "ndt:99x99x99x99x99",
    "dragonfly:a=9999,h=9999,p=9999",
    "fattree:k=99,n=99999999",
    "irregular:switches=64,links=999999999",
    "regular:switches=16000,degree=15000",
    "switch:999999999",
]


def main() -> None:
    print_header("input", "s", "peak MB", "refused")
    with tempfile.TemporaryDirectory() as folder:
        huge = Path(folder, "huge.topo")
        with huge.open("wb") as file:
            file.truncate(8 * 2**30)
        cases = {spec: [spec] for spec in SPECS} | {"a dump of 8 GiB": [huge]}
        cases["buffers of 10^6 packets"] = [
            "torus:32x32",
            "--buffer-flits",
            10**6,
            "--packet-flits",
            1,
        ]
        cases["all-to-all on 49,000 hosts"] = ["torus:14x14,hosts=250", "--traffic", "all-to-all"]
        for name, arguments in cases.items():
            run = measure(
                sys.executable, "-m", "optnet", "simulate", "--routing", "dor", *arguments
            )
            print_row([name, run.seconds, run.megabytes, run.status == 2])


if __name__ == "__main__":
    main()
