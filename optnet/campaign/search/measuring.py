"""Measure the winner and the baselines afresh: the best of many noisy scores is biased upward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.designs.design import Design
from optnet.errors import InputError
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.goal import Goal
from optnet.evaluators.scoring import Score, score
from optnet.intervals import half_width
from optnet.routing.first_fit import first_fit
from optnet.routing.routed import DEADLOCK
from optnet.routing.tables import MAX_LANES


@dataclass
class Figures:
    """Simulated objectives are means over fresh seeds, with the half-width of a 95% interval."""

    objectives: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    problem: str = ""  # why figures are missing


class MeasuredDesign(NamedTuple):
    designs: Sequence[Design]  # several are reported by their mean; none if it cannot be used
    figures: Figures


def build_baselines(plan: Plan, evaluator: Evaluator) -> dict[str, MeasuredDesign]:
    baselines = {}
    for name in plan.problem.baselines():
        try:
            built = evaluator.baseline(name)
        except InputError as error:
            built = Score("failed", str(error))
        designs, fault = (
            ([], built.reason) if isinstance(built, Score) else (built, built[0].fault())
        )
        baselines[name] = MeasuredDesign([] if fault else designs, Figures(problem=fault or ""))
        _measure_quickly(plan, baselines[name])
    return baselines


def measure_rivals(plan: Plan) -> dict[str, MeasuredDesign]:
    """A file of tables holds no SLs. Where it needs some, it gets them first-fit, as in DFSSSP."""
    rivals = {}
    for name, design in plan.rivals.items():
        if design.fault() == DEADLOCK and design.lanes == 1:
            layers = first_fit(
                design.fabric, design.routing.ports, np.arange(design.fabric.host_count)
            )
            design = Design.from_tables(
                design.fabric, design.routing.ports, layers.clip(0, MAX_LANES - 1)
            )
        fault = design.fault()
        rivals[name] = MeasuredDesign([] if fault else [design], Figures(problem=fault or ""))
        _measure_quickly(plan, rivals[name])
    return rivals


def winner(plan: Plan, design: Design, searched: Score) -> MeasuredDesign:
    """Its exact values are known from the search."""
    exact = [goal.label for goal in plan.evaluation.goals if not goal.simulated]
    measured = MeasuredDesign([design], Figures({name: searched.values[name] for name in exact}))
    _measure_quickly(plan, measured)
    return measured


def _measure_quickly(plan: Plan, measured: MeasuredDesign) -> None:
    """The figures that need neither a simulation nor a user's code, so that Ctrl-C leaves some."""
    quick = [g for g in _missing(plan, measured) if not (g.simulated or g.objective.is_plugin)]
    if measured.designs and quick:
        scores = [score(one, quick, plan.evaluation.conditions) for one in measured.designs]
        _summarise(scores, measured.figures)


def measure_fully(plan: Plan, evaluator: Evaluator, everyone: Sequence[MeasuredDesign]) -> None:
    stream = np.random.SeedSequence(plan.settings.seed, spawn_key=[1])
    seeds = stream.generate_state(plan.settings.evaluator.fresh_seeds, np.uint32).tolist()
    jobs = []
    for measured in everyone:
        missing = _missing(plan, measured)
        if exact := [goal for goal in missing if not goal.simulated]:
            jobs.append((measured, [(one, exact, plan.settings.seed) for one in measured.designs]))
        if noisy := [goal for goal in missing if goal.simulated]:
            pairs = zip(cycle(measured.designs), seeds)
            jobs.append((measured, [(one, noisy, seed) for one, seed in pairs]))
    scores = iter(evaluator.measure([task for _, tasks in jobs for task in tasks]))
    for measured, tasks in jobs:
        _summarise([next(scores) for _ in tasks], measured.figures)


def confirm(plan: Plan, evaluator: Evaluator, winners: Sequence[MeasuredDesign]) -> list[str]:
    """Score a resumed run's winners again on a user's code, whose own data nothing watches."""
    own = [g for g in plan.evaluation.goals if g.objective.is_plugin and not g.simulated]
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


def losses(plan: Plan, best: Figures, baselines: Mapping[str, MeasuredDesign]) -> list[str]:
    """A note for each baseline within the limits that clearly beats the best design."""
    first, constraints, notes = plan.goals[0], plan.evaluation.constraints, []
    for name, (designs, figures) in baselines.items():
        values = figures.objectives
        if first.label not in values.keys() & best.objectives or plan.problem.excess(designs[0]):
            continue
        if any(rule.excess(values.get(rule.goal.label, math.inf)) for rule in constraints):
            continue
        noise = sum(one.intervals.get(first.label, 0) for one in (best, figures))
        if first.cost(values[first.label]) + noise < first.cost(best.objectives[first.label]):
            notes.append(
                f"The baseline {name} is better on {first.label}. It lies outside the space that "
                "was searched, or the search needs a larger budget."
            )
    return notes


def _missing(plan: Plan, measured: MeasuredDesign) -> list[Goal]:
    known = measured.figures
    return [] if known.problem else [g for g in plan.reported if g.label not in known.objectives]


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
