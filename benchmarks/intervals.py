"""How often a default run's 95% intervals cover the truth, at nine tenths of saturation."""

from statistics import fmean

from joblib import Parallel, delayed

from benchmarks.common import measure_on_seeds, print_header, print_row
from optnet import Design, Point, SimulationSettings, load_fabric, route_with, simulate

CASES = (
    ("switch:16", "minhop", "uniform"),
    ("torus:4x4", "dor", "uniform"),
    ("torus:8", "dor", "tornado"),
    ("fattree:k=4,n=2,failed=2", "ftree", "uniform"),
    ("dragonfly:a=4,h=2,p=2", "min", "adv+1"),
)
SEEDS = range(200)
LONG = {"warmup": 100_000, "cycles": 3_000_000}


def default_run(design: Design, load: float, traffic: str, seed: int) -> Point:
    return simulate(design, load, SimulationSettings(traffic=traffic), seed=seed)[0]


def main() -> None:
    print_header("fabric", "traffic", "load", "latency", "accepted", "steady", "cycles, mean")
    for spec, routing, traffic in CASES:
        design, settings = (
            route_with(load_fabric(spec), routing),
            SimulationSettings(traffic=traffic),
        )
        load = 0.9 * fmean(measure_on_seeds(design, "throughput", settings, 0))
        (truth,) = simulate(design, load, settings.model_copy(update=LONG), seed=1000)
        runs = Parallel(-1, backend="threading")(
            delayed(default_run)(design, load, traffic, seed) for seed in SEEDS
        )
        shares = (
            fmean(abs(run.latency - truth.latency) <= run.latency_interval for run in runs),
            fmean(abs(run.accepted - truth.accepted) <= run.accepted_interval for run in runs),
            fmean(run.steady for run in runs),
        )
        cycles = fmean(run.cycles for run in runs)
        print_row([spec, traffic, load, *(f"{share:.1%}" for share in shares), cycles])


if __name__ == "__main__":
    main()
