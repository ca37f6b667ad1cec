"""The drivers on public problems taken as black boxes, against pymoo, Nevergrad and Optuna's TPE.

The problems are from QAPLIB, of which you give a folder of .dat files, and from the pseudo-Boolean
suite of IOHprofiler. All get the same evaluations. A value is the mean over the seeds of the best
so far. The last column is the share of the evaluations after which the default driver's mean has
reached the final mean of the best rival.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from benchmarks.common import print_header, print_row
from optnet import Design, run_campaign

EVALUATIONS = 400
# These were chosen before any tuning. The first set was then used for it, and the second was not.
TUNED = {"nug15": 0, "tai20a": 0, "F1": 64, "F2": 36, "F19": 64, "F22": 36}
HELD_OUT = {"had16": 0, "chr18a": 0, "scr20": 0, "rou20": 0, "nug25": 0}
HELD_OUT |= dict.fromkeys(("F3", "F4", "F7", "F10", "F18", "F20", "F21", "F23", "F24", "F25"), 49)
DRIVERS = ("bayesian", "cpsat", "genetic", "local", "random")


@dataclass(frozen=True)
class BlackBox:
    """A cost to lower: of a permutation, or of so many bits."""

    name: str
    bits: int
    qaplib: Path

    @property
    def size(self) -> int:
        return self.bits or len(_matrices(self.qaplib / f"{self.name}.dat")[0])

    def cost(self, values: Any) -> float:
        if self.bits:
            return -float(_pseudo_boolean(int(self.name[1:]), self.bits)([*map(int, values)]))
        flows, distances = _matrices(self.qaplib / f"{self.name}.dat")
        return float((flows * distances[np.ix_(values, values)]).sum())

    def __call__(self, design: Design) -> float:
        return self.cost(design.parameters["x"])


@cache
def _matrices(path: Path) -> NDArray[Any]:
    size, *cells = map(int, path.read_text().split())
    return np.reshape(cells[-2 * size * size :], (2, size, size))


@cache
def _pseudo_boolean(function: int, bits: int) -> Callable[[list[int]], float]:
    import ioh

    # In the second instance the optimum is a random string, and not all ones.
    return ioh.get_problem(function, 2, bits, ioh.ProblemClass.PBO)


def by_optnet(box: BlackBox, seed: int, driver: str) -> list[float]:
    table = {"from": 0, "to": 1, "count": box.bits} if box.bits else {"permutation": box.size}
    campaign = {
        "seed": seed,
        "problem": {"kind": "parameters", "parameters": {"x": table}},
        "search": {"driver": driver, "evaluations": EVALUATIONS},
        "objective": [{"name": box, "label": "cost"}],
    }
    return [row["cost"] for row in run_campaign(campaign, jobs=1).history]


def by_pymoo(box: BlackBox, seed: int) -> list[float]:
    """Its GA with the operators that its manual gives for the kind, and a population of 20."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.crossover import ox, pntx
    from pymoo.operators.mutation import bitflip, inversion
    from pymoo.operators.sampling import rnd
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    costs: list[float] = []

    def noted(values: Any) -> float:
        costs.append(box.cost(values.astype(int)))
        return costs[-1]

    operators = rnd.BinaryRandomSampling(), pntx.TwoPointCrossover(), bitflip.BitflipMutation()
    if not box.bits:
        operators = (
            rnd.PermutationRandomSampling(),
            ox.OrderCrossover(),
            inversion.InversionMutation(),
        )
    named = dict(zip(("sampling", "crossover", "mutation"), operators, strict=True))
    problem = FunctionalProblem(box.size, noted, xl=0, xu=1 if box.bits else box.size - 1)
    minimize(
        problem, GA(20, eliminate_duplicates=True, **named), ("n_eval", EVALUATIONS), seed=seed
    )
    return costs


def by_nevergrad(box: BlackBox, seed: int) -> list[float]:
    """Its wizard NGOpt. A permutation is the order of real keys, as its manual advises."""
    import nevergrad as ng

    warnings.simplefilter("ignore")
    np.random.seed(seed)
    space: Any = ng.p.Array(shape=(box.size,))
    if box.bits:
        space = ng.p.TransitionChoice(range(2), repetitions=box.bits, ordered=False)
    space.random_state = np.random.RandomState(seed)
    optimiser, costs = ng.optimizers.NGOpt(space, EVALUATIONS), []
    for _ in range(EVALUATIONS):
        asked = optimiser.ask()
        costs.append(box.cost(asked.value if box.bits else np.argsort(asked.value)))
        optimiser.tell(asked, costs[-1])
    return costs


def by_tpe(box: BlackBox, seed: int) -> list[float]:
    """Optuna's TPE. A permutation is the order of real keys."""
    import optuna

    def objective(trial: optuna.Trial) -> float:
        names = map(str, range(box.size))
        if box.bits:
            return box.cost([trial.suggest_categorical(name, (0, 1)) for name in names])
        return box.cost(np.argsort([trial.suggest_float(name, 0, 1) for name in names]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, EVALUATIONS)
    return [trial.values[0] for trial in study.trials]


RIVALS = {"pymoo": by_pymoo, "Nevergrad": by_nevergrad, "TPE": by_tpe}


def best_so_far(box: BlackBox, search: str, seed: int, kept: Path | None) -> NDArray[Any]:
    """The least cost after each evaluation. A rival's is read from `kept`, if it is there."""
    path = kept / f"{box.name}-{search}-{seed}.json" if kept and search in RIVALS else None
    if path and path.exists():
        costs = json.loads(path.read_text())
    else:
        costs = RIVALS[search](box, seed) if search in RIVALS else by_optnet(box, seed, search)
        if path:
            path.write_text(json.dumps(costs))
    padded = [*costs, *[min(costs)] * EVALUATIONS][:EVALUATIONS]
    return np.minimum.accumulate(padded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qaplib", type=Path)
    parser.add_argument("--problems", nargs="+", choices=TUNED | HELD_OUT, default=list(HELD_OUT))
    parser.add_argument("--searches", nargs="+", default=[*DRIVERS, *RIVALS])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder for the rivals' runs, to be used again")
    asked = parser.parse_args()
    print_header("problem", *asked.searches, "share")
    for name in asked.problems:
        box, curves = BlackBox(name, (TUNED | HELD_OUT)[name], asked.qaplib), {}
        for search in asked.searches:
            runs = (
                delayed(best_so_far)(box, search, seed, asked.keep) for seed in range(asked.seeds)
            )
            curves[search] = np.mean(Parallel(-1)(runs), axis=0)
        to_reach = min((curves[one][-1] for one in RIVALS if one in curves), default=-np.inf)
        reached = np.flatnonzero(curves[asked.searches[0]] <= to_reach + 1e-9)
        share = f"{(reached[0] + 1) / EVALUATIONS:.2f}" if len(reached) else "never"
        print_row([name, *(f"{curve[-1]:.6g}" for curve in curves.values()), share])


if __name__ == "__main__":
    # Workers can find the cached functions only under the module's own name.
    import_module("benchmarks.black_boxes").main()
