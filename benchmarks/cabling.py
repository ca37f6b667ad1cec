"""The problem `cabling` against Graph Golf's records of 2016, and against a torus."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import tomli_w

from benchmarks.common import measure_on_seeds, optnet, print_header, print_row, with_interval
from optnet import SimulationSettings, load_design, load_fabric, route_with
from optnet.evaluators.builtin import THROUGHPUT
from optnet.routing.base import RoutingAbility

RECORDS = {(36, 3): 3.067, (64, 8): 1.927, (96, 3): 4.272, (256, 8): 2.736, (1024, 3): 7.679}
TORUS = "torus:8x8,hosts=2"


def run(folder: Path, search: dict[str, float], **problem: object) -> tuple[dict, float]:
    campaign = {"problem": {"kind": "cabling", **problem}, "search": search}
    (path := folder.with_suffix(".toml")).write_text(tomli_w.dumps(campaign))
    done = optnet("run", path, "--out", folder)
    return done.json, done.seconds


def against_records(scratch: Path, seconds: float) -> None:
    print_header("switches", "degree", "Moore bound", "record", "optnet", "ratio", "random", "s")
    for (switches, degree), record in RECORDS.items():
        fabric = f"regular:switches={switches},degree={degree}"
        result, took = run(scratch / str(switches), {"seconds": seconds}, fabric=fabric)
        ours = result["best"]["objectives"]["mean-distance"]
        figures = result["bound"], record, ours, ours / record
        random = result["baselines"]["random"]["mean-distance"]
        print_row([switches, degree, *(f"{one:.3f}" for one in (*figures, random)), took])


def against_torus(scratch: Path) -> None:
    run(scratch / "cabled", {}, fabric=TORUS, lanes=2)
    # The third lane is the subnet manager's.
    optnet("route", TORUS, "--lanes", 3, "--time", 10, "--out", scratch / "routed")
    designs = {
        "torus, `dor`": route_with(load_fabric(TORUS), "dor"),
        "torus, `route`": load_design(scratch / "routed"),
        "torus, `adaptive`": route_with(load_fabric(TORUS), "adaptive"),
        "torus, `ugal`": route_with(load_fabric(TORUS), "ugal"),
        "`cabling`": (cabled := load_design(scratch / "cabled")),
        "`cabling`, `adaptive`": route_with(cabled.fabric, "adaptive"),
    }
    found = {
        name: measure_on_seeds(one, "throughput", SimulationSettings(), 0)
        for name, one in designs.items()
    }
    best = max(fmean(values) for name, values in found.items() if name.startswith("torus"))
    print_header("design", "lanes", "max load", "throughput", "over the torus")
    for name, design in designs.items():
        figures = with_interval(found[name], THROUGHPUT), fmean(found[name]) / best
        load = design.peak_load() if design.routing.can(RoutingAbility.LOADS) else ""
        print_row([name, design.lanes, load, *figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=110)
    with tempfile.TemporaryDirectory() as scratch:
        against_records(Path(scratch), parser.parse_args().time)
        against_torus(Path(scratch))


if __name__ == "__main__":
    main()
