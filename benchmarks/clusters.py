"""OpenSM's engines beside `optnet route`, on the cluster dumps given.

Jobs in DUMP.jobs.csv are routed for too. `--simulate` adds an all-to-all of 512 flits a message,
as a multiple of its time on the hosts' own links alone.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.common import optnet, print_header, print_row, with_interval
from benchmarks.opensm_engines import run_engine
from optnet import Design, load_design, load_fabric, route_with
from optnet.evaluators.builtin import BANDWIDTH, COMPLETION_TIME, SLOWDOWN
from optnet.evaluators.objective import Conditions
from optnet.network.traffic.workload import Workload
from optnet.routing.routed import DEADLOCK

ENGINES = ("ftree", "updn", "minhop", "dfsssp")
FLITS = (496, 504, 512, 520, 528)  # a trace draws no random numbers, so these stand in for seeds


def engine_tables(dump: Path, folder: Path) -> dict[str, Design]:
    """Those of the engines that route every pair, whether or not they are safe on one lane."""
    fabric, found = load_fabric(dump), {}
    for engine in ENGINES:
        if run_engine(dump, engine, folder / engine, roots=engine in ("ftree", "updn")):
            found[engine] = route_with(fabric, str(folder / engine / "opensm-lfts.dump"))
    return {name: design for name, design in found.items() if design.fault() in (None, DEADLOCK)}


def route(dump: Path, folder: Path, *flags: object) -> Design:
    assert optnet("route", dump, "--out", folder, *flags).status == 0
    return route_with(load_fabric(dump), str(folder / "lfts.dump"))


def slowdown(design: Design, jobs: Path | None = None) -> float:
    workload = Workload("shift:rails=no", allocations=str(jobs.resolve()) if jobs else "")
    return SLOWDOWN.measure(design, Conditions(workload=workload))


def bandwidth(design: Design) -> float:
    return BANDWIDTH.measure(design, Conditions())


def all_to_all(design: Design, waits: str) -> list[float]:
    phases = int(design.fabric.computes.sum()) - 1
    workloads = {n: Workload(f"shift:rails=no,flits={n},wait={waits}") for n in FLITS}
    return [
        COMPLETION_TIME.measure(design, Conditions(workload=workload)) / phases / flits
        for flits, workload in workloads.items()
    ]


def compare(dump: Path, folder: Path, seconds: float) -> list[tuple[float, float]]:
    """For each figure, optnet's and the best engine's."""
    engines, jobs = engine_tables(dump, folder).values(), dump.with_suffix(".jobs.csv")
    ours, widest = route(dump, folder / "ours", "--time", seconds), max(map(bandwidth, engines))
    assert ours.fault() is None
    figures = [
        (slowdown(ours), min(map(slowdown, engines))),
        (bandwidth(ours), widest),
        (ours.peak_load(), min(design.peak_load() for design in engines)),
    ]
    if jobs.exists():
        tuned = route(dump, folder / "jobs", "--time", seconds, "--allocations", jobs)
        figures += [(slowdown(tuned, jobs), min(slowdown(design, jobs) for design in engines))]
        figures += [(bandwidth(tuned), widest)]
    return figures


def simulate(dump: Path, folder: Path, seconds: float) -> list[str]:
    rival = min(engine_tables(dump, folder).values(), key=slowdown)
    ours = route(dump, folder / "ours", "--time", seconds)
    route(dump, folder / "lanes", "--time", seconds, "--lanes", 4)
    runs = (rival, "yes"), (ours, "yes"), (ours, "no"), (load_design(folder / "lanes"), "no")
    times = [all_to_all(*run) for run in runs]
    gains = fmean(times[1]) / fmean(times[0]), fmean(times[3]) / fmean(times[2])
    return [*map(with_interval, times), *(f"{gain:.2f}" for gain in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--time", type=float, default=60)
    parser.add_argument("--simulate", action="store_true")
    asked, ratios = parser.parse_args(), []
    if asked.simulate:
        simulated = "lockstep: OpenSM", "optnet", "free: 1 lane", "4 lanes"
        print_header("fabric", *simulated, "lockstep ratio", "lanes ratio")
    else:
        print_header("fabric", "shift", "bandwidth", "peak load", "job shift", "its bandwidth")
    for dump in asked.dumps:
        with tempfile.TemporaryDirectory() as folder:
            if asked.simulate:
                print_row([dump.stem, *simulate(dump, Path(folder), asked.time)])
                continue
            figures = compare(dump, Path(folder), asked.time)
        print_row([dump.stem, *(f"{ours:.3g} / {best:.3g}" for ours, best in figures)])
        ratios.append([ours / best for ours, best in figures])
    if len({len(row) for row in ratios}) == 1:
        print_row(["ratio, geometric mean", *map(geometric_mean, np.transpose(ratios))])


if __name__ == "__main__":
    main()
