"""The default driver against Optuna's GPSampler and TPE, on COCO's suite bbob-mixint.

Each function has ten dimensions, and each search gets 80 evaluations. A seed also picks the
function's instance. A search is ahead on a function if it ends lower on more of the seeds.
"""

import argparse
import json
import time
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row
from optnet import Design, run_campaign

DIMENSIONS, EVALUATIONS, FUNCTIONS = 10, 80, 24
SEARCHES = ("optnet", "GPSampler", "TPESampler")


@dataclass(frozen=True)
class Function:
    number: int
    instance: int

    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """The ends of each variable, as whole numbers for those that are whole."""
        problem = _problem(self)
        ends = enumerate(zip(problem.lower_bounds, problem.upper_bounds, strict=True))
        whole = problem.number_of_integer_variables
        return {f"x{n}": tuple(map(int if n < whole else float, pair)) for n, pair in ends}

    def cost(self, values: dict[str, Any]) -> float:
        return float(_problem(self)([values[f"x{n}"] for n in range(DIMENSIONS)]))

    def __call__(self, design: Design) -> float:
        return self.cost(dict(design.parameters))


@cache
def _problem(function: Function) -> Any:
    import cocoex

    options = f"dimensions:{DIMENSIONS} function_indices:{function.number}"
    return cocoex.Suite("bbob-mixint", f"instances:{function.instance}", options).get_problem(0)


def by_optnet(function: Function, seed: int) -> float:
    ranges = {name: {"from": low, "to": high} for name, (low, high) in function.ranges().items()}
    campaign = {
        "seed": seed,
        "problem": {"kind": "parameters", "parameters": ranges},
        "search": {"evaluations": EVALUATIONS},
        "objective": [{"name": function, "label": "cost"}],
    }
    return min(row["cost"] for row in run_campaign(campaign, jobs=1).history)


def by_optuna(function: Function, seed: int, sampler: str) -> float:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        values = {
            name: (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(
                name, low, high
            )
            for name, (low, high) in function.ranges().items()
        }
        return function.cost(values)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    study.optimize(objective, EVALUATIONS)
    return study.best_value


def timed(search: str, number: int, seed: int, kept: Path | None) -> list[float]:
    """The least cost, and the seconds. A rival's are read from `kept`, if they are there."""
    path = kept / f"f{number}-{search}-{seed}.json" if kept and search != "optnet" else None
    if path and path.exists():
        return json.loads(path.read_text())
    function, started = Function(number, seed), time.perf_counter()
    cost = by_optnet(function, seed) if search == "optnet" else by_optuna(function, seed, search)
    found = [cost, time.perf_counter() - started]
    if path:
        path.write_text(json.dumps(found))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11))
    parser.add_argument("--keep", type=Path, help="a folder for the rivals' runs, to be used again")
    asked = parser.parse_args()
    cases = [(number, seed) for number in range(1, FUNCTIONS + 1) for seed in asked.seeds]
    costs, seconds = {}, {}
    for search in SEARCHES:
        found = np.array(Parallel(-1)(delayed(timed)(search, *one, asked.keep) for one in cases))
        costs[search], seconds[search] = found[:, 0].reshape(FUNCTIONS, -1), found[:, 1].mean()
    print_header("rival", "optnet is ahead on", "behind on", "which are", "seconds / the rival's")
    for rival in SEARCHES[1:]:
        lead = np.sign(costs[rival] - costs["optnet"]).sum(axis=1)
        behind = " ".join(f"f{number + 1}" for number in np.flatnonzero(lead < 0))
        time_taken = f"{seconds['optnet']:.2f} / {seconds[rival]:.2f}"
        print_row([rival, (lead > 0).sum(), (lead < 0).sum(), behind, time_taken])


if __name__ == "__main__":
    # Workers can find the cached functions only under the module's own name.
    import_module("benchmarks.mixed_integer").main()
