"""The shortcut for long messages against simulating every packet, and its time at scale.

The ranks lie at random on a worn tree, so that their flows meet.
"""

import argparse
import tempfile
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.common import optnet, print_header, print_row
from benchmarks.random_traces import FAMILIES, PACKET_FLITS, write_trace
from optnet import Design, SimulationSettings, load_fabric, route_with, simulate

WORN = "leafspine:leaves=6,spines=4,hosts=5,failed=3"
ROUTINGS = ("ftree", "adaptive")
AT_SCALE = {
    "leafspine:leaves=32,spines=16,hosts=32,failed=10": "all-reduce:bytes=1gb",
    "fattree:k=16,n=3,rails=8,failed=100": (
        "training:pipeline=8,expert=8,parameters=175b,sequence=1000"
    ),
}


def traces(folder: Path, seed: int, hosts: int, packets: float) -> dict[str, str]:
    """Each sends about so many packets."""
    flits = int(PACKET_FLITS * packets / hosts)
    return {
        family: str(write_trace(folder / f"{family}-{seed}.csv", family, seed, hosts, packets))
        for family in FAMILIES
    } | {
        "16 shifts": f"shift:ranks=mapping,flits={flits // 16},phases=16",
        "rings of 6": f"all-reduce:flits={flits * 6 // 10},group=6",
    }


def error_of(design: Design, traffic: str, seed: int) -> str:
    def run(every_packet: bool) -> tuple[int, float]:
        mapping = f"random:seed={seed}"
        settings = SimulationSettings(traffic=traffic, mapping=mapping, every_packet=every_packet)
        (point,) = simulate(design, (), settings)
        return point.cycles, point.shortcut

    cycles, factor = run(every_packet=False)
    if factor == 1:
        return "not taken"
    true_cycles, _ = run(every_packet=True)
    return f"{cycles / true_cycles - 1:+.1%} at a factor of {factor:,.0f}"


def accuracy(packets: float, seeds: int) -> None:
    fabric = load_fabric(WORN)
    designs = [route_with(fabric, routing) for routing in ROUTINGS]
    print_header("trace", "seed", *ROUTINGS)
    with tempfile.TemporaryDirectory() as folder, Parallel(2, backend="threading") as pool:
        for seed in range(1, seeds + 1):
            for name, traffic in traces(Path(folder), seed, fabric.host_count, packets).items():
                errors = pool(delayed(error_of)(design, traffic, seed) for design in designs)
                print_row([name, seed, *errors])


def speed(routings: list[str]) -> None:
    print_header("fabric", "traffic", "routing", "simulated s", "factor", "s", "peak MB")
    for fabric, traffic in AT_SCALE.items():
        for routing in routings:
            run = optnet("simulate", fabric, "--routing", routing, "--traffic", traffic)
            (point,) = run.json["points"]
            figures = point["completion_seconds"], point["shortcut"], run.seconds, run.megabytes
            print_row([fabric, traffic, routing, *figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packets", type=float, default=5e7)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--at-scale", nargs="*", default=["ftree"], metavar="ROUTING")
    asked = parser.parse_args()
    accuracy(asked.packets, asked.seeds)
    speed(asked.at_scale)


if __name__ == "__main__":
    main()
