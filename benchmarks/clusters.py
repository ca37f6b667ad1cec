"""OpenSM's engines beside `optnet route`, counted on the cluster dumps given.

The first table has the three patterns of all-to-all that the tables are searched for. The second
has patterns that the search never sees. Jobs in DUMP.jobs.csv get tables of their own.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.common import optnet, print_header, print_row
from benchmarks.opensm_engines import run_engine
from optnet import Design, load_fabric, route_with
from optnet.evaluators.builtin import BANDWIDTH, SLOWDOWN
from optnet.evaluators.objective import Conditions
from optnet.network.fabric import Fabric
from optnet.network.nodes import ranked_hosts
from optnet.routing.search.floor import floor_of
from optnet.traffic.software import PATTERNS, SHIFT, WINDOW
from optnet.traffic.workload import Workload

ENGINES = ("ftree", "updn", "minhop", "dfsssp")
OTHER_WINDOWS = (4, 16, 32)
Pair = tuple[float, float]  # optnet's figure, and the best engine's


def engine_tables(dump: Path, folder: Path) -> list[Design]:
    """Those of the engines that route every pair, whether or not they are safe on one lane."""
    fabric, found = load_fabric(dump), {}
    for engine in ENGINES:
        if run_engine(dump, engine, folder / engine, roots=engine in ("ftree", "updn")):
            found[engine] = route_with(fabric, str(folder / engine / "opensm-lfts.dump"))
    return [design for design in found.values() if not design.routing.incompleteness()]


def routed_folder(dump: Path, folder: Path, *flags: object) -> Path:
    """Run `route` into that folder, unless an earlier benchmark has left its tables there."""
    if not (folder / "lfts.dump").exists():
        run = optnet("route", dump, "--out", folder, *flags)
        assert run.status == 0 and run.json["verdict"]["answer"] != "unsafe"
    return folder


def route(dump: Path, folder: Path, *flags: object) -> Design:
    """The tables that `route` exports, as OpenSM would load them."""
    return route_with(load_fabric(dump), str(routed_folder(dump, folder, *flags) / "lfts.dump"))


def slowdown(
    design: Design, jobs: Path | None = None, traffic: str = SHIFT.on_whole_machine
) -> float:
    workload = Workload(traffic, allocations=str(jobs.resolve()) if jobs else "")
    return SLOWDOWN.measure(design, Conditions(workload=workload))


def mean_slowdown(design: Design, *options: str, jobs: Path | None = None) -> float:
    """The mean over the three patterns, with those options of the traffic."""
    return fmean(slowdown(design, jobs, pattern.traffic(*options)) for pattern in PATTERNS)


def bandwidth(design: Design) -> float:
    return BANDWIDTH.measure(design, Conditions())


def half_as_a_job(fabric: Fabric, path: Path) -> Path:
    """Write a list with one job, on a random half of the hosts in the order of their leaves."""
    hosts = ranked_hosts(fabric)
    is_taken = np.random.default_rng(1).permutation(len(hosts)) < len(hosts) // 2
    guids = fabric.host_addresses["port_guid"][hosts[is_taken]]
    path.write_text("job,host\n" + "".join(f"half,0x{guid:016x}\n" for guid in guids.tolist()))
    return path


def compare(dump: Path, folder: Path) -> tuple[dict[str, Pair], dict[str, Pair]]:
    """Return the figures that the search serves, and those that it does not see."""
    engines, ours = engine_tables(dump, folder), route(dump, folder / "paths-1")

    def beside_best(figure: Callable[[Design], float], design: Design = ours) -> Pair:
        return figure(design), min(map(figure, engines))

    def under(traffic: str) -> Pair:
        return beside_best(lambda design: slowdown(design, traffic=traffic))

    served = {pattern.name: under(pattern.on_whole_machine) for pattern in PATTERNS}
    served["bandwidth"] = bandwidth(ours), max(map(bandwidth, engines))
    if (jobs := dump.with_suffix(".jobs.csv")).exists():
        tuned = route(dump, folder / "jobs", "--allocations", jobs)
        served["jobs"] = beside_best(lambda design: mean_slowdown(design, jobs=jobs), tuned)
    others = {
        f"window of {size}": under(f"{WINDOW.on_whole_machine},window={size}")
        for size in OTHER_WINDOWS
    }
    half = half_as_a_job(ours.fabric, folder / "half.csv")
    others["by name"] = beside_best(lambda design: mean_slowdown(design, "ranks=names"))
    others["half of the hosts"] = beside_best(lambda design: mean_slowdown(design, jobs=half))
    return served, others


def print_pairs(rows: dict[str, dict[str, Pair]], floors: dict[str, float] | None = None) -> None:
    """Print a table of pairs, and under it the geometric mean of each column's ratios."""
    columns = list(max(rows.values(), key=len))
    print_header("fabric", *columns, *(["floor"] if floors else []))
    for name, row in rows.items():
        cells = ["{:.3f} / {:.3f}".format(*row[key]) if key in row else "" for key in columns]
        print_row([name, *cells, *([f"{floors[name]:.3f}"] if floors else [])])
    ratios = (_mean_ratio(row[key] for row in rows.values() if key in row) for key in columns)
    print_row(["ratio, geometric mean", *ratios])
    print()


def _mean_ratio(pairs: Iterable[Pair]) -> float:
    return geometric_mean(ours / theirs for ours, theirs in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the tables, which are used again")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.keep or Path(scratch)
        found = {dump.stem: compare(dump, folder / dump.stem) for dump in asked.dumps}
    floors = {dump.stem: floor_of(load_fabric(dump)) for dump in asked.dumps}
    print_pairs({name: served for name, (served, _) in found.items()}, floors)
    print_pairs({name: others for name, (_, others) in found.items()})


if __name__ == "__main__":
    main()
