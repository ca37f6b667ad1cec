"""OpenSM's engines beside `optnet route`, on the cluster dumps given.

Jobs in DUMP.jobs.csv are routed for too. `--simulate` adds an all-to-all of 512 flits a message,
as a multiple of its time on the hosts' own links alone.
"""

import argparse
import re
import tempfile
from pathlib import Path
from statistics import geometric_mean

from joblib import Parallel, delayed

from benchmarks.common import optnet, print_header, print_row, with_interval
from benchmarks.opensm_engines import run_engine
from optnet import Design, load_design, load_fabric, route_with
from optnet.evaluators.builtin import BANDWIDTH, COMPLETION_TIME, SLOWDOWN
from optnet.evaluators.objective import Conditions
from optnet.helpers.quantities import number
from optnet.traffic.workload import Workload

ENGINES = ("ftree", "updn", "minhop", "dfsssp")
FLITS = (496, 504, 512, 520, 528)  # a trace draws no random numbers, so these stand in for seeds


def engine_tables(dump: Path, folder: Path) -> list[Design]:
    """Those of the engines that route every pair, whether or not they are safe on one lane."""
    fabric, found = load_fabric(dump), {}
    for engine in ENGINES:
        if run_engine(dump, engine, folder / engine, roots=engine in ("ftree", "updn")):
            found[engine] = route_with(fabric, str(folder / engine / "opensm-lfts.dump"))
    return [design for design in found.values() if not design.routing.incompleteness()]


def route(dump: Path, folder: Path, *flags: object) -> Design:
    assert optnet("route", dump, "--out", folder, *flags).status == 0
    return route_with(load_fabric(dump), str(folder / "lfts.dump"))


def slowdown(design: Design, jobs: Path | None = None) -> float:
    workload = Workload("shift:rails=no", allocations=str(jobs.resolve()) if jobs else "")
    return SLOWDOWN.measure(design, Conditions(workload=workload))


def bandwidth(design: Design) -> float:
    return BANDWIDTH.measure(design, Conditions())


def all_to_all(design: Design, waits: str) -> list[float]:
    def once(flits: int) -> float:
        workload = Workload(f"shift:rails=no,flits={flits},wait={waits}")
        cycles = COMPLETION_TIME.measure(design, Conditions(workload=workload))
        return cycles / (design.fabric.computes.sum() - 1) / flits

    return Parallel(-1, backend="threading")(map(delayed(once), FLITS))


def compare(dump: Path, folder: Path, engines: list[Design]) -> list[tuple[float, float]]:
    """For each figure, optnet's and the best engine's."""
    ours, widest = route(dump, folder / "ours"), max(map(bandwidth, engines))
    assert ours.fault() is None
    figures = [
        (slowdown(ours), min(map(slowdown, engines))),
        (bandwidth(ours), widest),
        (ours.peak_load(), min(design.peak_load() for design in engines)),
    ]
    if (jobs := dump.with_suffix(".jobs.csv")).exists():
        tuned = route(dump, folder / "jobs", "--allocations", jobs)
        assert tuned.fault() is None
        figures += [(slowdown(tuned, jobs), min(slowdown(design, jobs) for design in engines))]
        figures += [(bandwidth(tuned), widest)]
    return figures


def simulate(dump: Path, folder: Path, rival: Design) -> list[str]:
    route(dump, folder / "lanes", "--lanes", 4)
    ours, on_lanes = load_design(folder / "ours"), load_design(folder / "lanes")
    adaptive = route_with(ours.fabric, "adaptive")
    runs = (rival, "yes"), (ours, "yes"), (adaptive, "yes"), (ours, "no"), (on_lanes, "no")
    return [with_interval(all_to_all(*run)) for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--simulate", metavar="PATTERN", help="for the dumps whose names match it")
    asked, ratios, simulated = parser.parse_args(), [], []
    print_header("fabric", "shift", "bandwidth", "max load", "job shift", "bandwidth with jobs")
    for dump in asked.dumps:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            engines = engine_tables(dump, folder)
            figures = compare(dump, folder, engines)
            print_row([dump.stem, *(f"{number(a)} / {number(b)}" for a, b in figures)])
            ratios.append([ours / best for ours, best in figures])
            if asked.simulate and re.search(asked.simulate, dump.stem):
                simulated.append([dump.stem, *simulate(dump, folder, min(engines, key=slowdown))])
    print_row(["ratio, geometric mean", *map(geometric_mean, zip(*ratios, strict=False))])
    if simulated:
        print()
        print_header(
            "fabric", "lockstep: OpenSM", "optnet", "adaptive", "free: optnet", "on 4 lanes"
        )
    for row in simulated:
        print_row(row)


if __name__ == "__main__":
    main()
