"""The default driver on half the simulated cycles, against Optuna's TPE and `random` on all.

TPE runs as its users run it, one full simulation after the other, and also with optnet's racing.
It gets numbers as numbers, and combinations outside the formulas cost it no simulation,
and it is told how far outside they are.
A figure is the mean over the runs' winners, each measured on fresh seeds, with its 95% interval.
"""

import argparse
import math
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row, with_interval
from benchmarks.optuna_drivers import Tpe
from optnet import run_campaign

SPACES = Path(__file__).with_name("spaces")
CYCLES = {"buffers": 2_000_000, "adaptive": 2_000_000, "fabrics": 600_000, "held-out": 3_000_000}
MOST_TRIALS = 600  # of TPE, whose repeats cost no cycles here


# The share of the cycles, the [search] table, and whether candidates race
RIVALS: dict[str, tuple[float, dict[str, Any], bool]] = {
    "default, half the cycles": (0.5, {}, True),
    "TPE": (1, {"driver": Tpe, "rounds": MOST_TRIALS}, False),
    "TPE, racing": (1, {"driver": Tpe, "batch": 4, "rounds": MOST_TRIALS // 4}, True),
    "`random`, half the cycles": (0.5, {"driver": "random", "batch": 8}, True),
    "`random`": (1, {"driver": "random", "batch": 8}, True),
}


def winner(space: str, rival: str, seed: int) -> tuple[float, int]:
    share, search, races = RIVALS[rival]
    campaign = tomllib.loads((SPACES / f"{space}.toml").read_text())
    search = search | {"simulated_cycles": int(CYCLES[space] * share)}
    campaign |= {"seed": seed, "search": search, "evaluator": {"race": races, "fresh_seeds": 3}}
    result = run_campaign(campaign, jobs=1)
    value = result.best.objectives[result.ranked_by[0]] if result.best else math.nan
    return value, result.simulated_cycles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="*", default=list(CYCLES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="+", help="columns, from 0")
    asked = parser.parse_args()
    rivals = [name for n, name in enumerate(RIVALS) if not asked.only or n in asked.only]
    seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
    print_header("space", *(f"{name}; million cycles" for name in rivals))
    for space in asked.spaces:
        cells = []
        for rival in rivals:
            found = Parallel(-1)(delayed(winner)(space, rival, seed) for seed in seeds)
            values, cycles = zip(*found, strict=True)
            usable = [value for value in values if not math.isnan(value)]
            lost = f" ({len(values) - len(usable)} found nothing)" * (len(usable) < len(values))
            cells.append(f"{with_interval(usable)}{lost}; {np.mean(cycles) / 1e6:.2f}")
        print_row([space, *cells])


if __name__ == "__main__":
    main()
