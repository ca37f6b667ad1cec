"""The cost of the machinery around a cheap objective, beside Optuna's and pymoo's.

All three minimise one function of 32 bits with a genetic algorithm, or Optuna's NSGA-II. Each run
is a process of its own. Overhead is the extra time of a longer run, per extra evaluation, less the
function's own; so starting up does not count. Optuna keeps a journal file, as optnet does; pymoo
stores nothing.
"""

import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import measure, print_header, print_row

BITS, POPULATION = 32, 100
WEIGHTS = np.random.default_rng(0).normal(size=(BITS, BITS))
SIZES = {"optnet": (10_000, 100_000), "optuna": (1000, 10_000), "pymoo": (10_000, 100_000)}


def cost(bits: Any) -> float:
    """Rugged, so that no search runs out of new designs."""
    return float(np.sin(1000 * (bits @ WEIGHTS @ bits)))


def cost_of_design(design: Any) -> float:
    return cost(design.routing.layout.cards[0])


def run_optnet(evaluations: int, folder: Path) -> int:
    from optnet import run_campaign

    campaign = {
        "problem": {"kind": "ndt-ports", "fabric": "ndt:" + "x".join(["3"] * (BITS // 2))},
        "search": {"driver": "genetic", "evaluations": evaluations, "population": POPULATION},
        "objective": [{"name": cost_of_design}],
    }
    result = run_campaign(campaign, folder, jobs=1)
    assert not result.failed, result.first_failure
    return result.evaluations


def run_optuna(evaluations: int, folder: Path) -> int:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def objective(trial: optuna.Trial) -> float:
        return cost(np.array([trial.suggest_int(f"b{bit}", 0, 1) for bit in range(BITS)]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(folder / "journal")))
    sampler = optuna.samplers.NSGAIISampler(population_size=POPULATION, seed=1)
    study = optuna.create_study(storage=storage, sampler=sampler)
    study.optimize(objective, n_trials=evaluations)
    return len(study.get_trials(deepcopy=False))


def run_pymoo(evaluations: int, folder: Path) -> int:
    from pymoo.algorithms.soo.nonconvex.ga import BGA
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    problem = FunctionalProblem(BITS, lambda bits: cost(bits.astype(int)), xl=0, xu=1, vtype=bool)
    result = minimize(problem, BGA(pop_size=POPULATION), ("n_eval", evaluations), seed=1)
    return result.algorithm.evaluator.n_eval


RUNNERS = {"optnet": run_optnet, "optuna": run_optuna, "pymoo": run_pymoo}


def main() -> None:
    own = timeit.timeit(lambda: cost(np.arange(BITS) % 2), number=10_000) / 10_000
    print_header("tool", "evaluations", "overhead, ms", "times optnet's", "peak MB")
    overheads = {}
    for tool, sizes in SIZES.items():
        short, long = (measure(sys.executable, "-m", __spec__.name, tool, n) for n in sizes)
        overheads[tool] = (long.seconds - short.seconds) / (long.json - short.json) - own
        counts, memory = f"{short.json:,} and {long.json:,}", (short.megabytes, long.megabytes)
        ratio = overheads[tool] / overheads["optnet"]
        print_row(
            [tool, counts, 1000 * overheads[tool], ratio, "{:.0f} and {:.0f}".format(*memory)]
        )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print(RUNNERS[sys.argv[1]](int(sys.argv[2]), Path(scratch)))
