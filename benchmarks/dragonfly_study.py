"""Searched dragonfly lanes against the best scheme on as many, and against adaptive routings.

Usage: [FABRIC] [EVALUATIONS]. Gains are taken seed by seed, over ten seeds that no search has
seen, each with a hot host of its own. The intervals are at 95%.
"""

import sys
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from benchmarks.common import measure_on_seeds, print_header, print_row, with_interval
from optnet import SimulationSettings, route_with, run_campaign
from optnet.evaluators.registry import OBJECTIVES
from optnet.helpers.intervals import half_width

SCHEMES = ("d3r", "dla", "min")
ADAPTIVE = ("adaptive", "ugal")  # each on the lanes that it needs, if those are more
SEEDS = range(101, 111)
# Under a hot host `throughput` is that host's limit, whatever the lanes. The others' share counts.
CASES = (
    ("uniform", "throughput"),
    ("incast", "total-throughput"),
    ("hotspot", "total-throughput"),
    ("hotspot:percent=25", "total-throughput"),
)


def row(fabric: str, lanes: int, traffic: str, objective: str, evaluations: int) -> list[object]:
    result = run_campaign(
        {
            "problem": {
                "kind": "dragonfly-lanes",
                "fabric": fabric,
                "lanes": lanes,
                "traffic": traffic,
            },
            "search": {"driver": "genetic", "evaluations": evaluations},
            "objective": [{"name": objective}],
        }
    )
    assert result.design is not None
    rivals = {name: route_with(result.design.fabric, f"{name}:lanes={lanes}") for name in SCHEMES}
    for name in ADAPTIVE:
        needed = route_with(result.design.fabric, name).lanes
        rivals[name] = route_with(result.design.fabric, f"{name}:lanes={max(lanes, needed)}")
    seeded = traffic + ("," if ":" in traffic else ":") + "seed={seed}"
    drawn = traffic if traffic == "uniform" else seeded
    values = {
        name: measure_on_seeds(design, objective, SimulationSettings(traffic=drawn), 0, SEEDS)
        for name, design in (rivals | {"searched": result.design}).items()
    }

    def gain_over(names: Iterable[str]) -> str:
        best = max(names, key=lambda name: fmean(values[name]))
        gains = 100 * (np.array(values["searched"]) - values[best]) / fmean(values[best])
        interval = half_width(gains) + 100 * OBJECTIVES[objective].resolution
        return f"{gains.mean():+.1f}% +/- {interval:.1f} ({best})"

    figures = (with_interval(one, OBJECTIVES[objective]) for one in values.values())
    return [traffic, lanes, *figures, gain_over(SCHEMES), gain_over(rivals), result.seconds]


def main(fabric: str = "dragonfly:a=6,h=3,p=3", evaluations: str = "200") -> None:
    print_header("traffic", "lanes", *SCHEMES, *ADAPTIVE, "searched", "gain", "gain over all", "s")
    for traffic, objective in CASES:
        for lanes in (2, 4):
            print_row(row(fabric, lanes, traffic, objective, int(evaluations)))


if __name__ == "__main__":
    main(*sys.argv[1:])
