"""Measure the winner and the baselines afresh: the best of many noisy scores is biased upward."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean

import numpy as np

from optnet.campaign.plan import Plan
from optnet.campaign.result import Figures
from optnet.errors import InputError
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.intervals import half_width
from optnet.evaluators.scoring import Score
from optnet.routing.design import Design

Designs = Mapping[str, Sequence[Design]]  # several under one name are reported by their mean


def build_baselines(plan: Plan) -> tuple[dict[str, Sequence[Design]], dict[str, Figures]]:
    """The baselines that can be used, and for each baseline its figures so far."""
    designs, figures = dict[str, Sequence[Design]](), {}
    for name, build in plan.problem.baselines().items():
        try:
            built = build()
            group = [built] if isinstance(built, Design) else built
            fault = group[0].fault()
        except InputError as error:
            fault = str(error)
        figures[name] = Figures(problem=fault or "")
        if not fault:
            designs[name] = group
    return designs, figures


def measure_exact(
    plan: Plan, evaluator: Evaluator, designs: Designs, figures: Mapping[str, Figures]
) -> None:
    exact = [objective for objective in plan.reported if not objective.simulated]
    for name, group in designs.items():
        # One at a time, so that no worker process has to start for so little.
        runs = [evaluator.measure([(design, exact, plan.settings.seed)])[0] for design in group]
        _summarise(runs, figures[name])


def measure_simulated(
    plan: Plan, evaluator: Evaluator, designs: Designs, figures: Mapping[str, Figures]
) -> None:
    simulated = [objective for objective in plan.reported if objective.simulated]
    if not simulated:
        return
    stream = np.random.SeedSequence(plan.settings.seed, spawn_key=[1])
    seeds = stream.generate_state(plan.settings.evaluator.fresh_seeds, np.uint64).tolist()
    tasks = [
        (design, simulated, seed)
        for group in designs.values()
        for design, seed in zip(cycle(group), seeds)
    ]
    scores = iter(evaluator.measure(tasks))
    for name in designs:
        _summarise([next(scores) for _ in seeds], figures[name])


def _summarise(runs: Sequence[Score], found: Figures) -> None:
    if failures := [run.reason for run in runs if run.outcome != "ok"]:
        found.problem = failures[0]
    elif len(runs) == 1:
        found.objectives |= runs[0].values
    else:
        for name in runs[0].values:
            values = [run.values[name] for run in runs]
            found.objectives[name], found.intervals[name] = fmean(values), half_width(values)
