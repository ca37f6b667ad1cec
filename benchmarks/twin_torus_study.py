"""Twin tori against plain tori with as many hosts, ports and buffers; best against worst ports.

Each figure is a mean over five seeds with its 95% interval. A trace has no randomness of its own,
so its seeds shuffle the ranks over the hosts; `in order` is the one exact run without shuffling.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row
from optnet import Design, load_fabric, route_with
from optnet.campaign.plan import make_plan
from optnet.campaign.run import run_plan
from optnet.campaign.source import read_campaign
from optnet.cli.common import number
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.intervals import half_width
from optnet.evaluators.objective import Conditions
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.network.traffic.loading import load_traffic

RUNS = Path(__file__).parent.parent / "runs"
RIVALS = {"ndt-3d": "torus:16x8", "ndt-5d": "torus:9x9x6"}
SEEDS = range(101, 106)
SETTINGS = SimulationSettings(warmup=1500, cycles=2500)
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
    source = read_campaign(RUNS / f"{campaign}.toml")
    objective = [{"name": "internal-crossings", "direction": direction}]
    plan = make_plan(replace(source, tables={**source.tables, "objective": objective}))
    with tempfile.TemporaryDirectory() as folder:
        design = run_plan(plan, Path(folder), jobs=1).design
    assert design is not None
    return design


def measured(design: Design, objective: str, traffic: str, mapping: str, seed: int) -> float:
    sent = load_traffic(design.fabric, traffic.format(seed=seed), mapping.format(seed=seed))
    return OBJECTIVES[objective].measure(design, Conditions(SETTINGS, sent, seed=seed))


def main() -> None:
    for campaign, rival in RIVALS.items():
        designs = [configured(campaign, "min"), configured(campaign, "max")]
        designs.append(route_with(load_fabric(rival), "dor"))
        print_header("figure", "traffic", f"{designs[0].fabric.name}, best", "worst", rival)
        print_row(["lanes", "", *(design.lanes for design in designs)])
        for objective, traffic, mapping in WORKLOADS:
            exact = objective == "completion-time" and mapping == "linear"
            cells = []
            for design in designs:
                runs = (
                    delayed(measured)(design, objective, traffic, mapping, seed)
                    for seed in SEEDS[: 1 if exact else None]
                )
                values = Parallel(-1, backend="threading")(runs)
                cells.append(number(fmean(values), half_width(values)))
            print_row([objective, traffic.partition(":seed")[0] + ", in order" * exact, *cells])
        print()


if __name__ == "__main__":
    main()
