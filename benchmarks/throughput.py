"""The objective `throughput` against closed forms, and what a search under it costs.

Usage: [CHECKOUT]. Each case is measured on 100 seeds, and each interval is over five of them, as a
campaign's is. With the folder of another checkout, searches are timed under both.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import measure, measure_on_seeds, print_header, print_row
from optnet import SimulationSettings
from optnet.evaluators.builtin import THROUGHPUT
from optnet.evaluators.known_answers import KnownAnswer
from optnet.evaluators.registry import KNOWN_ANSWERS

SEEDS, SEEDS_OF_AN_INTERVAL = range(100), 5
# The count of the busiest link gives no hint of these, so the search has to find them.
NOT_COUNTED = {
    # A credit takes 7 + 10 + 2 + 10 cycles to come back, and the buffer holds two packets.
    KnownAnswer("torus:16", "minhop", "neighbour", 16 / 29, ""): {"buffer_flits": 16},
    KnownAnswer("leafspine:leaves=32,spines=4,hosts=32", "adaptive", "tornado", 1 / 8, ""): {},
}
# Both checkouts must simulate the same links.
SIMULATION = "[simulation]\nglobal_link_delay = 100\n"
SEARCHES = {
    "dragonfly-lanes": ("dragonfly:a=4,h=2,p=2", SIMULATION),
    "lash-layers": ("irregular:switches=48,links=96", ""),
    "ndt-ports": ("ndt:4x3x3x3", ""),
    "adaptive-tuning": ("dragonfly:a=4,h=2,p=2", f'routing = "ugal"\n{SIMULATION}'),
}
EVALUATIONS, REPEATS = 100, 3


def against_closed_forms() -> None:
    print_header("case", "hosts", "exact", "mean error", "worst error", "intervals that cover it")
    cases = {answer: {} for answer in KNOWN_ANSWERS["throughput"]} | NOT_COUNTED
    for answer, hardware in cases.items():
        design, settings = answer.design(), SimulationSettings(traffic=answer.traffic, **hardware)
        values = np.array(measure_on_seeds(design, "throughput", settings, 0, SEEDS))
        errors = values / answer.exact - 1
        covers = [
            abs(some.mean() - answer.exact) <= THROUGHPUT.interval_of(some)
            for some in values.reshape(-1, SEEDS_OF_AN_INTERVAL)
        ]
        shares = f"{errors.mean():+.1%}", f"{max(errors, key=abs):+.1%}", f"{np.mean(covers):.0%}"
        print_row([answer, design.fabric.host_count, answer.exact, *shares])


def seconds_of_searches(checkout: Path, text: str) -> float:
    """The first run only compiles."""
    with tempfile.TemporaryDirectory() as scratch:
        (campaign := Path(scratch, "campaign.toml")).write_text(text)
        command = "env", "-C", checkout, f"PYTHONPATH={checkout}", sys.executable, "-m", "optnet"
        runs = [
            measure(*command, "run", campaign, "--seed", seed, "--out", Path(scratch, str(seed)))
            for seed in range(1 + REPEATS)
        ]
    assert not any(run.status for run in runs)
    return sum(run.seconds for run in runs[1:]) / REPEATS


def against_checkout(checkout: Path) -> None:
    print_header("problem", "the checkout's seconds", "seconds", "ratio")
    for kind, (fabric, more) in SEARCHES.items():
        text = (
            f'[search]\nevaluations = {EVALUATIONS}\n[[objective]]\nname = "throughput"\n'
            f'[problem]\nkind = "{kind}"\nfabric = "{fabric}"\n{more}'
        )
        theirs, ours = (seconds_of_searches(one, text) for one in (checkout, Path.cwd()))
        print_row([kind, theirs, ours, ours / theirs])


def main(checkout: str = "") -> None:
    against_closed_forms()
    if checkout:
        print()
        against_checkout(Path(checkout).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
