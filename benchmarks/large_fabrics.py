"""`optnet route` on the largest fabrics that it is meant for. Usage: [SECONDS]"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import optnet, print_header, print_row


def main(seconds: str = "60") -> None:
    print_header("fabric", "--lanes", "max load", "up*/down*", "bound", "s", "peak MB", "verified")
    for spec, lanes in (("irregular:switches=1024,links=2048", 8), ("fattree:k=22,n=3", 1)):
        with tempfile.TemporaryDirectory() as folder:
            run = optnet(
                "route",
                spec,
                "--out",
                folder,
                "--goal",
                "max-load",
                "--lanes",
                lanes,
                "--time",
                seconds,
            )
            files = "--lfts", Path(folder, "lfts.dump"), "--policy", Path(folder, "qos-policy.conf")
            result = run.json
            verdict = optnet("verify", spec, *files).json
        verified = verdict["deadlock_free"] and not verdict["unrouted_pairs"]
        rival = result["baselines"]["updown"]["max-load"]
        print_row(
            [
                spec,
                lanes,
                verdict["max_load"],
                rival,
                result["bound"],
                run.seconds,
                run.megabytes,
                verified,
            ]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
