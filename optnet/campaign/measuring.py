"""Measure the winner and the baselines afresh: the best of many noisy scores is biased upward."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from optnet.campaign.plan import Plan
from optnet.campaign.result import Figures
from optnet.errors import InputError
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.intervals import half_width
from optnet.routing.design import Design


def build_baselines(plan: Plan) -> tuple[dict[str, Design], dict[str, Figures]]:
    """The baselines that can be used, and for each baseline its figures so far."""
    designs, figures = {}, {}
    for name, build in plan.problem.baselines().items():
        try:
            design = build()
            fault = design.fault()
        except InputError as error:
            fault = str(error)
        figures[name] = Figures(problem=fault or "")
        if not fault:
            designs[name] = design
    return designs, figures


def measure_exact(
    plan: Plan, evaluator: Evaluator, designs: Mapping[str, Design], figures: Mapping[str, Figures]
) -> None:
    exact = [objective for objective in plan.reported if not objective.simulated]
    for name, design in designs.items():
        (score,) = evaluator.measure([(design, exact, plan.settings.seed)])
        figures[name].objectives |= score.values
        figures[name].problem = score.reason


def measure_simulated(
    plan: Plan, evaluator: Evaluator, designs: Mapping[str, Design], figures: Mapping[str, Figures]
) -> None:
    simulated = [objective for objective in plan.reported if objective.simulated]
    if not simulated:
        return
    stream = np.random.SeedSequence(plan.settings.seed, spawn_key=[1])
    seeds = stream.generate_state(plan.settings.evaluator.fresh_seeds, np.uint64).tolist()
    tasks = [(design, simulated, seed) for design in designs.values() for seed in seeds]
    scores = iter(evaluator.measure(tasks))
    for name in designs:
        runs, found = [next(scores) for _ in seeds], figures[name]
        if failures := [run.reason for run in runs if run.outcome != "ok"]:
            found.problem = failures[0]
            continue
        for objective in simulated:
            values = [run.values[objective.name] for run in runs]
            found.objectives[objective.name] = fmean(values)
            found.intervals[objective.name] = half_width(values)
