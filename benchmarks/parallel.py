"""A racing campaign on one job and on two, and how busy it keeps a Dask cluster.

The first two rounds, in which the workers start and load their code, are left out of the times.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from distributed import LocalCluster

from benchmarks.common import print_header, print_row
from optnet import Design, run_campaign

SIMULATED = {
    "problem": {"kind": "dragonfly-lanes", "fabric": "dragonfly:a=6,h=3,p=3", "lanes": 4},
    "search": {"driver": "genetic", "evaluations": 160},
    "evaluator": {"baselines": False, "fresh_seeds": 2},
}
WORKERS = 8
WAIT_SECONDS = 1.5


def waiting(design: Design, seed: int, fidelity: float, log: str) -> float:
    """It only waits, so that two cores can stand for many."""
    started = time.time()
    time.sleep(WAIT_SECONDS * fidelity)
    with Path(log).open("a") as file:
        print(started, time.time(), file=file)
    ports = design.layout.cards[0]  # type: ignore[attr-defined]
    return ports @ np.arange(len(ports)) + np.random.default_rng([seed, *ports]).normal()


def after_the_start(campaign: dict[str, Any], **where: Any) -> tuple[float, float, Any]:
    """The seconds that passed, those of the measurements that counted, and the best figures."""
    with tempfile.TemporaryDirectory() as folder:
        best = run_campaign(campaign, folder, **where).best
        lines = list(map(json.loads, Path(folder, "journal.jsonl").read_text().splitlines()))
    later = [line for line in lines if line["round"] > 1]
    passed = later[-1]["elapsed"] - lines[-len(later) - 1]["elapsed"]
    return passed, sum(line["seconds"] for line in later), best


def on_two_jobs() -> None:
    print_header("measured cycles", "1 job, s", "2 jobs, s", "speed-up", "same result")
    for cycles in (6000, 24_000):
        campaign = SIMULATED | {"simulation": {"warmup": cycles // 2, "cycles": cycles}}
        (one, _, best), (two, _, same) = (after_the_start(campaign, jobs=n) for n in (1, 2))
        print_row([cycles, one, two, f"{one / two:.2f}", best == same])


def on_a_cluster() -> None:
    print_header("Dask workers", "batch", "share of time busy", "with runs that count")
    with LocalCluster(n_workers=1, threads_per_worker=WORKERS, dashboard_address=None) as cluster:
        for batch in (2 * WORKERS, 8 * WORKERS):
            with tempfile.NamedTemporaryFile() as log:
                campaign = {
                    "problem": {"kind": "ndt-ports", "fabric": "ndt:" + "x".join("4" * 12)},
                    "search": {"driver": "genetic", "batch": batch, "rounds": 7},
                    "objective": [{"name": waiting, "params": {"log": log.name}}],
                    "evaluator": {"baselines": False, "fresh_seeds": 2},
                }
                passed, counted, _ = after_the_start(campaign, scheduler=cluster.scheduler_address)
                runs = np.loadtxt(log.name)[:-2]  # without those on the fresh seeds
            busy = np.diff(runs.clip(runs.max() - passed)).sum()
            print_row([WORKERS, batch, busy / passed / WORKERS, counted / passed / WORKERS])


if __name__ == "__main__":
    on_two_jobs()
    print()
    on_a_cluster()
