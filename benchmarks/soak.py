"""A long seeded soak of the plug-in on ibsim, with its C under AddressSanitizer and UBSan."""

import argparse
import tempfile
from itertools import groupby

from benchmarks.common import print_header, print_row
from optnet import load_fabric
from tests.live.soak import Soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabric", nargs="?", default="fattree:k=8,n=2")
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--search", type=float, default=5)
    asked = parser.parse_args()
    scratch = tempfile.mkdtemp()
    found = Soak(load_fabric(asked.fabric), scratch, asked.search).run(asked.events, asked.seed)
    print(f"The logs are in {scratch}.")
    print(
        dict(found.events), f"Multicast was pruned {found.pruned} times.", *found.faults, sep="\n"
    )
    life = max((list(one) for _, one in groupby(found.megabytes, lambda row: row[0])), key=len)
    middle, last = life[len(life) // 2], life[-1]
    print_header(
        "faults", "over fresh", "longest life, events", "OpenSM MB, halfway and last", "engine"
    )
    sizes = (f"{middle[n]:.0f}, {last[n]:.0f}" for n in (1, 2))
    print_row([len(found.faults), f"{found.over_fresh:.3f}", len(life), *sizes])


if __name__ == "__main__":
    main()
