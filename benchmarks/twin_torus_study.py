"""Twin tori against plain tori with as many hosts, ports and buffers; best against worst ports.

Each figure is a mean over five seeds with its 95% interval. A trace has no randomness of its own,
so its seeds shuffle the ranks over the hosts; `in order` is the one exact run without shuffling.
"""

import tomllib
from pathlib import Path

from benchmarks.common import FRESH_SEEDS, measure_on_seeds, print_header, print_row, with_interval
from optnet import Design, SimulationSettings, load_fabric, route_with, run_campaign
from optnet.evaluators.registry import OBJECTIVES

RUNS = Path(__file__).parent.parent / "runs"
RIVALS = {"ndt-3d": "torus:16x8", "ndt-5d": "torus:9x9x6"}
LATENCY_LOAD = 0.1
WORKLOADS = [
    ("throughput", "uniform", "linear"),
    ("throughput", "permutation:seed={seed}", "linear"),
    ("latency", "uniform", "linear"),
    ("completion-time", "all-to-all:flits=8", "random:seed={seed}"),
    ("completion-time", "all-reduce:algorithm=doubling", "random:seed={seed}"),
    ("completion-time", "all-reduce:algorithm=doubling", "linear"),
    ("completion-time", "all-reduce:algorithm=ring", "linear"),
]


def configured(campaign: str, direction: str) -> Design:
    tables = tomllib.loads((RUNS / f"{campaign}.toml").read_text())
    objective = [{"name": "internal-crossings", "direction": direction}]
    design = run_campaign(tables | {"objective": objective}, jobs=1).design
    assert design is not None
    return design


def main() -> None:
    for campaign, rival in RIVALS.items():
        designs = [configured(campaign, "min"), configured(campaign, "max")]
        designs += [route_with(load_fabric(rival), name) for name in ("dor", "adaptive")]
        print_header(
            "figure", "traffic", f"{designs[0].fabric.name}, best", "worst", rival, "`adaptive`"
        )
        print_row(["lanes", "", *(design.lanes for design in designs)])
        for objective, traffic, mapping in WORKLOADS:
            exact = objective == "completion-time" and mapping == "linear"
            settings = SimulationSettings(traffic=traffic, mapping=mapping)
            seeds = FRESH_SEEDS[: 1 if exact else None]
            cells = [
                with_interval(
                    measure_on_seeds(design, objective, settings, LATENCY_LOAD, seeds),
                    OBJECTIVES[objective],
                )
                for design in designs
            ]
            print_row([objective, traffic.partition(":seed")[0] + ", in order" * exact, *cells])
        print()


if __name__ == "__main__":
    main()
