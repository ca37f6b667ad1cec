"""The time of a sweep after one failed cable, under the plug-in's defaults and under ftree.

It runs from SIGHUP to SUBNET UP, without dumps. Each cable returns before the next one fails.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import print_header, print_row
from benchmarks.live_sweeps import settings_for
from optnet import Fabric, load_fabric
from tests.opensm import running as live

FABRICS = "fattree:k=18,n=2", "fattree:k=17,n=3"
NO_DUMPS = "-D", "0x03"
QUIET_SECONDS = 3


def sweeps(engine: str, fabric: Fabric, cables: int, scratch: Path) -> list[float]:
    folder, seconds = settings_for(engine, fabric, scratch / engine), []
    with live.running(fabric, folder, options=NO_DUMPS) as subnet:

        def rest() -> None:
            if engine == "optnet":
                live.settle(subnet, folder)
            time.sleep(QUIET_SECONDS)

        for link in np.random.default_rng(1).choice(fabric.links, cables, replace=False):
            rest()
            subnet.console(f"Unlink {live.port_id(fabric, *link[:2])}")
            started = time.perf_counter()
            subnet.sweep()
            seconds.append(time.perf_counter() - started)
            assert engine in subnet.said("tables configured")[-1]
            assert engine != "optnet" or "repaired" in live.last_word(subnet)
            rest()
            subnet.console(f"ReLink {live.port_id(fabric, *link[:2])}")
            subnet.sweep()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", default=FABRICS)
    parser.add_argument("--cables", type=int, default=5)
    asked = parser.parse_args()
    print_header("hosts", "optnet: median s", "longest", "`ftree`: median s", "longest", "ratio")
    for fabric in map(load_fabric, asked.fabrics):
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = (
                sweeps(engine, fabric, asked.cables, Path(scratch))
                for engine in ("optnet", "ftree")
            )
        figures = median(ours), max(ours), median(theirs), max(theirs)
        print_row([fabric.host_count, *figures, median(ours) / median(theirs)])


if __name__ == "__main__":
    main()
