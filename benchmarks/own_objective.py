"""The Gini coefficient of link loads, which the compiled search knows nothing of, with defaults.

A figure is the mean over the runs' winners, with its 95% interval. Lower is better.
"""

import argparse
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row, with_interval
from optnet import Design, run_campaign

FABRICS = ("irregular:switches=16,links=28", "irregular:switches=32,links=64", "torus:4x4")
SEARCHES: dict[str, dict[str, Any]] = {
    "default": {},
    "improve = false": {"improve": False},
    "random": {"driver": "random"},
    "fair random": {"driver": "random", "fair": True},
}


def gini(design: Design) -> float:
    loads = design.channel_loads
    return np.abs(loads[:, None] - loads).mean() / (2 * loads.mean())


def best_gini(fabric: str, search: dict[str, Any], seed: int) -> float:
    problem = {"kind": "lash-layers", "fabric": fabric}
    campaign = {"seed": seed, "problem": problem, "search": search, "objective": [{"name": gini}]}
    result = run_campaign(campaign, jobs=1)
    assert result.best is not None
    return result.best.objectives["gini"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", default=FABRICS)
    parser.add_argument("--seeds", type=int, default=5)
    asked = parser.parse_args()
    print_header("fabric", *SEARCHES)
    for fabric in asked.fabrics:
        found = (
            Parallel(-1)(delayed(best_gini)(fabric, one, seed) for seed in range(asked.seeds))
            for one in SEARCHES.values()
        )
        print_row([fabric, *map(with_interval, found)])


if __name__ == "__main__":
    main()
