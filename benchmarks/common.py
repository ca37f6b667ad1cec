"""Run optnet as a user would, and print tables in Markdown."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from optnet import Design, SimulationSettings
from optnet.evaluators.objective import Conditions, Objective
from optnet.evaluators.registry import OBJECTIVES
from optnet.helpers.intervals import half_width
from optnet.helpers.quantities import number
from optnet.traffic.workload import Workload

FRESH_SEEDS = range(101, 106)


class Measured(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the largest process
    status: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def measure(*command: object) -> Measured:
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert process.stdout is not None
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    return Measured(
        output,
        time.perf_counter() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024,
        os.waitstatus_to_exitcode(status),
    )


def optnet(*arguments: object) -> Measured:
    return measure(sys.executable, "-m", "optnet", *arguments, "--json")


def measure_on_seeds(
    design: Design,
    objective: str,
    settings: SimulationSettings,
    load: float,
    seeds: Sequence[int] = FRESH_SEEDS,
    redraws: bool = False,
) -> list[float]:
    """`{seed}` in the traffic or the mapping stands for the seed. `redraws` shakes a trace."""

    def once(seed: int) -> float:
        traffic, mapping = (one.format(seed=seed) for one in (settings.traffic, settings.mapping))
        conditions = Conditions(settings, Workload(traffic, mapping), load, seed, redraws=redraws)
        return OBJECTIVES[objective].measure(design, conditions)

    return Parallel(-1, backend="threading")(map(delayed(once), seeds))


def with_interval(values: Sequence[float], objective: Objective | None = None) -> str:
    """Given the objective that measured them, the interval includes its resolution."""
    return number(fmean(values), objective.interval_of(values) if objective else half_width(values))


def print_header(*columns: str) -> None:
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Sequence[object]) -> None:
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 1000
        else f"{cell:,.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)
