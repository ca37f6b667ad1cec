"""Measure the winner and the baselines afresh: the best of many noisy scores is biased upward."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optnet.campaign.plan import Plan
from optnet.campaign.result import Figures
from optnet.errors import InputError
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.intervals import half_width
from optnet.evaluators.objective import Objective
from optnet.evaluators.scoring import Score, score
from optnet.routing.design import Design


class Entrant(NamedTuple):
    designs: Sequence[Design]  # several are reported by their mean; none if it cannot be used
    figures: Figures


def build_baselines(plan: Plan) -> dict[str, Entrant]:
    baselines = {}
    for name, build in plan.problem.baselines().items():
        try:
            built = build()
            group = [built] if isinstance(built, Design) else built
            fault = group[0].fault()
        except InputError as error:
            fault = str(error)
        baselines[name] = Entrant([] if fault else group, Figures(problem=fault or ""))
        measure_quickly(plan, baselines[name])
    return baselines


def winner(plan: Plan, design: Design, searched: Score) -> Entrant:
    """Its exact values are known from the search."""
    exact = [objective.name for objective in plan.measured if not objective.simulated]
    entrant = Entrant([design], Figures({name: searched.values[name] for name in exact}))
    measure_quickly(plan, entrant)
    return entrant


def measure_quickly(plan: Plan, entrant: Entrant) -> None:
    """The figures that need neither a simulation nor a user's code, so that Ctrl-C leaves some."""
    quick = [o for o in _missing(plan, entrant) if not (o.simulated or o.foreign)]
    if entrant.designs and quick:
        _summarise([score(one, quick, plan.conditions) for one in entrant.designs], entrant.figures)


def measure_fully(plan: Plan, evaluator: Evaluator, entrants: Sequence[Entrant]) -> None:
    stream = np.random.SeedSequence(plan.settings.seed, spawn_key=[1])
    seeds = stream.generate_state(plan.settings.evaluator.fresh_seeds, np.uint32).tolist()
    jobs = []
    for entrant in entrants:
        missing = _missing(plan, entrant)
        if exact := [objective for objective in missing if not objective.simulated]:
            jobs.append((entrant, [(one, exact, plan.settings.seed) for one in entrant.designs]))
        if noisy := [objective for objective in missing if objective.simulated]:
            pairs = zip(cycle(entrant.designs), seeds)
            jobs.append((entrant, [(one, noisy, seed) for one, seed in pairs]))
    scores = iter(evaluator.measure([task for _, tasks in jobs for task in tasks]))
    for entrant, tasks in jobs:
        _summarise([next(scores) for _ in tasks], entrant.figures)


def confirm(plan: Plan, evaluator: Evaluator, winners: Sequence[Entrant]) -> list[str]:
    """Score a resumed run's winners again on a user's code, whose own data nothing watches."""
    own = [
        objective for objective in plan.measured if objective.foreign and not objective.simulated
    ]
    tasks = [(one.designs[0], own, plan.settings.seed) for one in winners] if own else []
    notes = {}
    for (_, figures), again in zip(winners, evaluator.measure(tasks), strict=False):
        for name, value in again.values.items():
            if not math.isclose(value, figures.objectives[name]):
                notes[name] = (
                    f"{name} gave a design {figures.objectives[name]:g} in the search, and now "
                    f"{value:g}. If its data has changed, start a new run."
                )
                figures.objectives[name] = value
    return list(notes.values())


def losses(plan: Plan, best: Figures, baselines: Mapping[str, Entrant]) -> list[str]:
    """A note for each baseline within the limits that clearly beats the best design."""
    first, notes = plan.objectives[0], []
    for name, (designs, figures) in baselines.items():
        values = figures.objectives
        if first.name not in values.keys() & best.objectives or plan.problem.excess(designs[0]):
            continue
        if any(rule.excess(values.get(rule.name, math.inf)) for rule in plan.constraints):
            continue
        noise = sum(one.intervals.get(first.name, 0) for one in (best, figures))
        if first.cost(values[first.name]) + noise < first.cost(best.objectives[first.name]):
            notes.append(
                f"The baseline {name} is better on {first.name}. It lies outside the space that "
                "was searched, or the search needs a larger budget."
            )
    return notes


def _missing(plan: Plan, entrant: Entrant) -> list[Objective]:
    known = entrant.figures
    return [] if known.problem else [o for o in plan.reported if o.name not in known.objectives]


def _summarise(runs: Sequence[Score], found: Figures) -> None:
    if failures := [run.reason for run in runs if run.outcome != "ok"]:
        found.problem = failures[0]
    elif len(runs) == 1:
        found.objectives |= runs[0].values
    else:
        for name in runs[0].values:
            values = [run.values[name] for run in runs]
            found.objectives[name] = fmean(values)
            found.intervals[name] = half_width(values)
