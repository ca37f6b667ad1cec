"""The default driver's front on half the simulated cycles, against those of Optuna's samplers.

The space is that of `benchmarks.fronts`: a dragonfly's throughput against its buffers. Optuna runs
as its users run it, one full simulation after the other. Every front is measured on fresh seeds.
A search that races finishes some races after its budget, and those cycles are not counted here.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row, with_interval
from benchmarks.fronts import MODEL, campaign
from benchmarks.optuna_drivers import GaussianProcess, Nsga2, Tpe
from optnet import run_campaign

CYCLES = 4_000_000  # That is about 125 evaluations without racing.
MOST_TRIALS = 200  # of Optuna, whose repeats cost no cycles here
SEARCHES: dict[str, dict[str, Any]] = {
    "default": {"simulated_cycles": CYCLES // 2},
    "default, no racing": {"simulated_cycles": CYCLES // 2},
    "GPSampler": {"driver": GaussianProcess, "rounds": MOST_TRIALS},
    "TPESampler": {"driver": Tpe, "rounds": MOST_TRIALS},
    "NSGAIISampler": {"driver": Nsga2, "rounds": MOST_TRIALS},
}


def front_of(search: str, seed: int) -> tuple[float, int, int]:
    """The hypervolume of a search's front, with the search's simulated cycles and evaluations."""
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.py")
        model.write_text(MODEL)
        tables = campaign(seed, model)
        tables["search"] = {"pareto": True, "simulated_cycles": CYCLES} | SEARCHES[search]
        tables["evaluator"] = {"race": search == "default", "fresh_seeds": 2}
        result = run_campaign(tables, jobs=1)
    assert result.front is not None
    return result.front.hypervolume, result.simulated_cycles, result.evaluations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*", default=list(SEARCHES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11))
    asked = parser.parse_args()
    print_header("search", "hypervolume", "million cycles", "evaluations")
    for search in asked.searches:
        found = Parallel(-1)(delayed(front_of)(search, seed) for seed in asked.seeds)
        volumes, cycles, evaluations = zip(*found, strict=True)
        print_row([search, with_interval(volumes), fmean(cycles) / 1e6, fmean(evaluations)])


if __name__ == "__main__":
    main()
