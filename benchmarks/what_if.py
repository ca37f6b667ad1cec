"""`what-if`'s worst cables against full repairs by `route --from`, on the dumps given.

Beside its five worst, some of the others are repaired in full, to see that none is worse.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import optnet, print_header, print_row
from optnet import load_design, load_fabric
from optnet.evaluators.builtin import SLOWDOWN
from optnet.evaluators.objective import Conditions
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.traffic.workload import Workload
from optnet.workflows.what_if.losses import all_to_all

WORST, OTHERS = 5, (5, 6, 20, 60, 150)


def compare(dump: Path, folder: Path, seconds: float) -> None:
    fabric, conditions = (
        load_fabric(dump),
        Conditions(workload=Workload(all_to_all(load_fabric(dump)))),
    )
    optnet("route", dump, "--out", folder / "now", "--time", 10)
    run = optnet("what-if", dump, "--routing", folder / "now")
    names = [fabric.describe_channel(fabric.channels.at[tuple(link[:2])]) for link in fabric.links]
    chosen, repaired = [run.json["links"][place] for place in (*range(WORST), *OTHERS)], []
    for number, loss in enumerate(chosen):
        write_net_file(
            fabric.without_links(np.array([names.index(loss["name"])])), folder / "f.net"
        )
        flags = "--from", folder / "now", "--time", seconds, "--out", folder / str(number)
        optnet("route", folder / "f.net", *flags)
        repaired.append(SLOWDOWN.measure(load_design(folder / str(number)), conditions))
    errors = [
        loss["slowdown"] / full - 1 for loss, full in zip(chosen[:WORST], repaired, strict=False)
    ]
    spans = (f"{min(some):.3f} to {max(some):.3f}" for some in (repaired[:WORST], repaired[WORST:]))
    print_row([dump.stem, run.seconds, f"{min(errors):+.1%} to {max(errors):+.1%}", *spans])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--time", type=float, default=5)
    asked = parser.parse_args()
    print_header(
        "fabric", "s", "error of its five worst", "their full repairs", "those of the others"
    )
    for dump in asked.dumps:
        with tempfile.TemporaryDirectory() as scratch:
            compare(dump, Path(scratch), asked.time)


if __name__ == "__main__":
    main()
