"""The shortcut for long messages against simulating every packet, and its time at scale.

Give dumps of worn fabrics. The ranks of the all-reduces lie at random, so that their flows meet.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.common import optnet, print_header, print_row
from optnet import SimulationSettings, load_fabric, route_with, simulate

ROUTINGS = ("ftree", "minhop", "adaptive")
LARGE = "fattree:k=16,n=3,rails=8,failed=100"
AT_SCALE = {
    "leafspine:leaves=32,spines=16,hosts=32,failed=10": "all-reduce:bytes={}gb",
    LARGE: "training:pipeline=8,expert=8,parameters=175b,sequence={}000",
}


def collectives(hosts: int, packets: int) -> dict[str, str]:
    """Each sends about so many packets, in messages of a few thousand or more."""
    flits = 8 * packets // hosts
    return {
        "all-to-all": f"shift:rails=no,flits={flits // 16},phases=16",
        "rings of 8": f"all-reduce:flits={flits * 4 // 7},group=8",
        "doubling": f"all-reduce:algorithm=doubling,flits={flits // hosts.bit_length()}",
    }


def ranked_alike(true: np.ndarray, short: np.ndarray) -> bool:
    """Routings within 3% of each other count as level."""
    return bool((short[:, None] < short)[true[:, None] * 1.03 < true].all())


def accuracy(dumps: list[Path], packets: int, seeds: int) -> None:
    print_header("fabric", "collective", "factor", *ROUTINGS, "ranked alike")
    for dump in dumps:
        fabric = load_fabric(dump)
        ranks = fabric.computes.nonzero()[0].size // 8 * 8
        mapping = np.random.default_rng(1).permutation(fabric.computes.sum())[:ranks]
        for name, traffic in collectives(ranks, packets).items():
            times = {}
            for every_packet in (True, False):
                settings = SimulationSettings(
                    traffic=traffic, mapping=mapping, every_packet=every_packet
                )
                designs = (route_with(fabric, one) for one in ROUTINGS)
                points = [simulate(one, (), settings, seeds=seeds, jobs=None)[0] for one in designs]
                times[every_packet] = np.array([point.completion_time for point in points])
            ratios = (f"{ratio:.3f}" for ratio in times[False] / times[True])
            is_alike = ranked_alike(times[True], times[False])
            print_row([dump.stem, name, points[0].shortcut, *ratios, is_alike])


def speed() -> None:
    print_header("fabric", "traffic", "simulated s", "s", "peak MB")
    for fabric, traffic in AT_SCALE.items():
        for size in (1, 10):
            run = optnet(
                "simulate", fabric, "--routing", "ftree", "--traffic", traffic.format(size)
            )
            simulated = run.json["points"][0]["completion_seconds"]
            print_row([fabric, traffic.format(size), simulated, run.seconds, run.megabytes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="*", type=Path)
    parser.add_argument("--packets", type=float, default=1.2e7)
    parser.add_argument("--seeds", type=int, default=4)
    asked = parser.parse_args()
    accuracy(asked.dumps, int(asked.packets), asked.seeds)
    speed()


if __name__ == "__main__":
    main()
