"""Search a dragonfly's lanes with each driver, then compare the winners with the schemes.

Usage: [EVALUATIONS]. All figures are means over five seeds that no search has seen, with 95%
intervals; a gain is taken seed by seed, over the best scheme on as many lanes.
"""

import sys
import tomllib
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import measure_on_seeds, print_header, print_row, with_interval
from optnet import CampaignResult, Design, SimulationSettings, load_fabric, route_with, run_campaign
from optnet.intervals import half_width

RUNS = Path(__file__).parent.parent / "runs"
FABRIC = "dragonfly:a=6,h=3,p=3"
SEARCHES = {
    "dragonfly-2-lanes": (("genetic", "local", "random"), ("d3r", "dla", "min")),
    "dragonfly-4-lanes": (
        ("genetic", "local", "random"),
        ("d3r:lanes=4", "dla:lanes=4", "min:lanes=4"),
    ),
    "dragonfly-end-to-end": (("genetic",), ("d3r:lanes=4",)),
}
FIGURES = [
    ("throughput", "uniform"),
    ("throughput", "adv+1"),
    ("throughput", "hotspot"),
    ("latency", "uniform"),
]
LATENCY_LOAD = 0.4


def search(campaign: str, driver: str, evaluations: int) -> CampaignResult:
    tables = tomllib.loads((RUNS / f"{campaign}.toml").read_text())
    # The winner is measured below, on seeds of its own, so the campaign's measuring is kept short.
    changed = {
        "search": {"driver": driver, "evaluations": evaluations},
        "evaluator": {"fresh_seeds": 2},
    }
    return run_campaign(tables | changed)


def measured(
    design: Design, objective: str = "throughput", traffic: str = "uniform"
) -> list[float]:
    return measure_on_seeds(design, objective, SimulationSettings(traffic=traffic), LATENCY_LOAD)


def main(evaluations: str = "300") -> None:
    fabric, rules = load_fabric(FABRIC), []
    designs = {"lash": route_with(fabric, "lash")}
    print_header("campaign", "driver", "s", "throughput", "best scheme", "gain")
    for campaign, (drivers, schemes) in SEARCHES.items():
        designs |= {name: route_with(fabric, name) for name in schemes}
        rivals = {name: measured(designs[name]) for name in schemes}
        rival = max(rivals, key=lambda name: fmean(rivals[name]))
        for driver in drivers:
            result = search(campaign, driver, int(evaluations))
            assert result.design is not None
            values = measured(result.design)
            gains = 100 * (np.divide(values, rivals[rival]) - 1)
            gain = f"{gains.mean():+.1f}% +/- {half_width(gains):.1f}"
            print_row([campaign, driver, result.seconds, with_interval(values), rival, gain])
            if driver == "genetic":
                designs[campaign] = result.design
                rules += [
                    campaign,
                    *(line for line in result.outputs if ": " in line[:17] and " it:" not in line),
                ]
    print("", *rules, "", sep="\n")
    print_header("design", "lanes", *(f"{objective}, {traffic}" for objective, traffic in FIGURES))
    for name, design in designs.items():
        print_row(
            [name, design.lanes, *(with_interval(measured(design, *figure)) for figure in FIGURES)]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
