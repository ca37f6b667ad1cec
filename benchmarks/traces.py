"""GOAL schedules against LogGOPSim, and the time to read a million messages. Usage: [LOGGOPSIM]

LOGGOPSIM is a checkout in which `src/LogGOPSim` and `src/Schedgen` have been built. Both simulators
have a latency of 1,000 ns and no other cost, but that our hosts need 0.1 ns for a message.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_header, print_row
from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.traffic.workload import Workload

ONLY_LATENCY = {"packet_flits": 1, "flit_bytes": 2**40, "router_delay": 9997, "cycle_ns": 0.1}
# All of its generator's that LogGOPSim gives a time for
PATTERNS = """binomialtreereduce binarytreebcast binomialtreebcast nwaydissemination pipelinedring
    pipelinedringdep doublering gather scatter linbarrier dissemination random_bisect
    linear_alltoall allreduce_recdoub resnet"""
OVERLAPPING = "dissemination --nb 20000", "dissemination --nb 20000 --nb-poll 3000"
RANKS, STEPS = 1000, 1000


def against_loggopsim(checkout: Path, folder: Path) -> None:
    def run(program: str, flags: str) -> str:
        command = [checkout.resolve() / "src" / program, *flags.split()]
        return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)

    print_header("pattern", "ranks", "bytes", "LogGOPSim, ns", "ours", "ratio")
    for pattern in (*PATTERNS.split(), *OVERLAPPING):
        for ranks, size in ((16, 64), (16, 2**22), (128, 64)):
            run("Schedgen/schedgen", f"-p {pattern} -s {ranks} -d {size} --segmentsize {size // 4}")
            run("LogGOPSim/txt2bin", "-i schedule.goal -o schedule.bin")
            said = run("LogGOPSim/LogGOPSim", "-f schedule.bin -b -L 1000 -o 0 -g 0 -G 0")
            (theirs,) = map(int, re.findall(r"finishing time at host \d+: (\d+)", said))
            settings = SimulationSettings(
                rendezvous=False,  # LogGOPSim holds only the sender of a large message
                traffic=str(folder / "schedule.goal"),
                buffer_flits=16_384,
                **ONLY_LATENCY,
            )
            design = route_with(load_fabric(f"switch:{ranks}"), "minhop")
            ours = round(simulate(design, settings=settings)[0].cycles * settings.cycle_ns)
            print_row([pattern, ranks, size, theirs, ours, f"{ours / theirs:.3f}"])


def write_ring(folder: Path, steps: int) -> None:
    """Each rank passes a message on when it has received the last."""
    with (folder / "ring.goal").open("w") as goal, (folder / "ring.csv").open("w") as csv:
        print("num_ranks", RANKS, file=goal)
        print("id,source,destination,flits,after", file=csv)
        for rank in range(RANKS):
            before, after = (rank - 1) % RANKS, (rank + 1) % RANKS
            print(f"rank {rank} {{", file=goal)
            for n in range(steps):
                goal.write(
                    f"s{n}: send 4096b to {after} tag {n}\nr{n}: recv 4096b from {before} tag {n}\n"
                )
                goal.write(f"s{n} requires r{n - 1}\nr{n} requires r{n - 1}\n" if n else "")
                csv.write(f"m{rank}_{n},{rank},{after},64,{f'm{before}_{n - 1}' if n else ''}\n")
            print("}", file=goal)


def reading_times(folder: Path) -> None:
    fabric = load_fabric(f"torus:10x10,hosts={RANKS // 100}")
    write_ring(folder, 2)
    Workload("ring.goal", folder=folder).traffic_on(fabric)  # so that compiling is off the clock
    write_ring(folder, STEPS)
    print_header("a million messages", "MB", "s", "times as long as splitting it into words")
    for path in folder.glob("ring.*"):
        started = time.time()
        re.split(r"[\s,]", path.read_text())
        split = time.time()
        Workload(str(path)).traffic_on(fabric)
        took = time.time() - split
        print_row([path.suffix, path.stat().st_size / 1e6, took, took / (split - started)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for built in sys.argv[1:]:
            against_loggopsim(Path(built), Path(scratch))
        reading_times(Path(scratch))
