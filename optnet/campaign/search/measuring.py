"""Measure the winner and the baselines afresh: the best of many noisy scores is biased upward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from operator import itemgetter
from statistics import fmean
from typing import Any

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.designs.design import Design
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.goal import Goal
from optnet.evaluators.scoring import Score, score
from optnet.helpers.comparison import Measurement
from optnet.helpers.errors import InputError, MachineFault


@dataclass
class Figures:
    """What was measured on one design, by label.

    A simulated figure is a mean over fresh seeds, and `intervals` has the half-width of its 95%
    interval.
    """

    objectives: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    problem: str = ""  # why the design could not be measured
    refused: dict[str, str] = field(default_factory=dict)  # why a figure is missing, by label
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass
class MeasuredDesign:
    """A winner or a baseline, with the figures that have been measured on it so far."""

    designs: Sequence[Design]  # several are reported by their mean; none if it cannot be used
    figures: Figures
    samples: dict[str, list[float]] = field(default_factory=dict)  # by label, seed by seed
    searched: Mapping[str, float] = field(default_factory=dict)  # the search's values, if any
    is_in_use: bool = False  # The user gave it, as a file of tables or a run folder.
    may_work_later: bool = False  # Its measurement failed, and a resumed run tries again.
    notes: list[str] = field(default_factory=list)  # from a user's program

    @property
    def is_usable(self) -> bool:
        """Whether it was built, is sound, and no measurement of it has failed."""
        return bool(self.designs) and not self.figures.problem

    def measurement(self, label: str) -> Measurement:
        """The values of a figure seed by seed, or its one value if it is exact."""
        return self.samples.get(label, self.figures.objectives[label])


def build_baselines(plan: Plan, evaluator: Evaluator) -> dict[str, MeasuredDesign]:
    """Build the problem's own baselines, and measure their quick figures. One that cannot be built
    holds the reason instead."""
    baselines = {}
    for name in plan.problem.baselines():
        try:
            built = evaluator.baseline(name)
        except MachineFault:
            raise
        except InputError as error:
            built = Score("failed", str(error))
        if isinstance(built, Score):
            baselines[name] = MeasuredDesign([], Figures(problem=built.reason))
        else:
            baselines[name] = measured_quickly(plan, built)
    return baselines


def measure_rivals(plan: Plan) -> dict[str, MeasuredDesign]:
    """Measure the quick figures of the baselines that the campaign adds, by name.

    Tables in use that can deadlock are still counted as they are, and keep that fault beside their
    figures.
    """
    rivals = {}
    for name, design in plan.rivals.items():
        measured = measured_quickly(plan, [design])
        rivals[name] = measured
        measured.is_in_use = name in plan.in_use
        if measured.is_in_use and design.cycle and not design.routing.incompleteness():
            conditions = replace(plan.evaluation.conditions, tolerates_loop=True)
            goals = [
                goal for goal in _quick_goals(plan.reported) if not goal.why_not_of(design.routing)
            ]
            measured.figures.objectives = score(design, goals, conditions).values
    return rivals


def measured_winner(plan: Plan, design: Design, searched: Score) -> MeasuredDesign:
    """Start the measurement of a design that the search found. Its exact values are taken from its
    score `searched`."""
    exact = [goal.label for goal in plan.evaluation.goals if not goal.simulated]
    known = {name: searched.values[name] for name in exact if name in searched.values}
    measured = measured_quickly(plan, [design], known)
    measured.searched = searched.values
    measured.notes = [*searched.notes]
    return measured


def measured_quickly(
    plan: Plan, designs: Sequence[Design], known: Mapping[str, float] | None = None
) -> MeasuredDesign:
    """Check designs, and measure the figures that need neither a simulation nor a user's code.

    These come first, so that Ctrl-C leaves some figures. `known` values are not measured again.
    """
    conditions = plan.evaluation.conditions
    if fault := conditions.fault_in(designs[0]):
        return MeasuredDesign([], Figures(problem=fault))
    reasons = {goal.label: goal.why_not_of(designs[0].routing) for goal in plan.reported}
    refused = {label: reason for label, reason in reasons.items() if reason}
    figures = Figures(dict(known or {}), refused=refused, parameters={**designs[0].parameters})
    measured = MeasuredDesign(designs, figures)
    if quick := _quick_goals(_unmeasured_goals(plan, measured)):
        _enter_runs(plan, [score(one, quick, conditions) for one in designs], measured)
    return measured


def _quick_goals(goals: Sequence[Goal]) -> list[Goal]:
    """The goals that need neither a simulation nor a user's code."""
    return [goal for goal in goals if not (goal.simulated or goal.objective.is_plugin)]


def measure_fully(plan: Plan, evaluator: Evaluator, everyone: Sequence[MeasuredDesign]) -> None:
    """Measure every figure that these designs still lack, the noisy ones on the same fresh seeds
    for all.

    A program that only adds a figure is run apart, so that its failure costs no other figure.
    """
    seeds = _fresh_seeds(plan, plan.settings.evaluator.fresh_seeds)
    jobs = []
    for measured in everyone:
        groups: dict[tuple[bool, str], list[Goal]] = {}
        for goal in _unmeasured_goals(plan, measured):
            is_aside = goal.objective.is_program and goal not in plan.evaluation.goals
            program = goal.objective.name.rpartition(":")[0] if is_aside else ""
            groups.setdefault((goal.simulated, program), []).append(goal)
        for (is_noisy, program), goals in sorted(groups.items(), key=itemgetter(0)):
            its_seeds = seeds if is_noisy else [plan.settings.seed] * len(measured.designs)
            tasks = [(one, goals, seed) for one, seed in zip(cycle(measured.designs), its_seeds)]
            jobs.append((measured, tasks, goals if program else []))
    scores = iter(evaluator.measure([task for _, tasks, _ in jobs for task in tasks]))
    for measured, tasks, aside in jobs:
        runs = [next(scores) for _ in tasks]
        measured.notes += [note for run in runs for note in run.notes]
        if aside and (failure := next((run for run in runs if run.outcome != "ok"), None)):
            reason = failure.reason.partition(": ")[2] or failure.reason
            measured.figures.refused |= {goal.label: reason.rstrip(".") for goal in aside}
            measured.may_work_later = True
        else:
            _enter_fresh_runs(plan, runs, measured)


def notes_of_programs(designs: Mapping[str, MeasuredDesign | None]) -> list[str]:
    """List each note that a user's program made once, with the names of the designs that it was
    made for."""
    by_note: dict[str, dict[str, None]] = {}
    for name, measured in designs.items():
        for note in measured.notes if measured else ():
            by_note.setdefault(note, {})[name] = None
    return [f"For {', '.join(names)}: {note}" for note, names in by_note.items()]


def measure_more(plan: Plan, evaluator: Evaluator, measured: MeasuredDesign, goal: Goal) -> None:
    """Measure one figure of a design on as many fresh seeds again as it has had."""
    count = len(measured.samples[goal.label])
    seeds = _fresh_seeds(plan, 2 * count)[count:]
    tasks = [(measured.designs[0], [goal], seed) for seed in seeds]
    _enter_fresh_runs(plan, evaluator.measure(tasks), measured)


def _enter_fresh_runs(plan: Plan, runs: Sequence[Score], measured: MeasuredDesign) -> None:
    """Enter the scores of fresh runs in `measured`. If one failed, the search's own values stand,
    and are marked as such."""
    _enter_runs(plan, runs, measured)
    figures = measured.figures
    if failure := next((run for run in runs if run.outcome != "ok"), None):
        by_chance = plan.evaluation.needs_guard or any(g.objective.is_plugin for g in plan.reported)
        measured.may_work_later = by_chance or bool(measured.searched)
        if measured.searched:
            figures.objectives = {**measured.searched, **figures.objectives}
            figures.problem = (
                f"it could not be measured afresh ({failure.reason}), so these are the search's "
                "own scores, which may flatter it"
            )


def _fresh_seeds(plan: Plan, count: int) -> list[int]:
    """The first `count` seeds of a stream that the search never uses."""
    stream = np.random.SeedSequence(plan.settings.seed, spawn_key=[1])
    return stream.generate_state(count, np.uint32).tolist()


def rescore_on_users_code(
    plan: Plan, evaluator: Evaluator, winners: Sequence[MeasuredDesign]
) -> list[str]:
    """Score a resumed run's winners again on the user's exact objectives, whose own data may have
    changed.

    A value that differs replaces the old one. Return a note for each objective that changed.
    """
    own = [g for g in plan.evaluation.goals if g.objective.is_plugin and not g.simulated]
    tasks = [(one.designs[0], own, plan.settings.seed) for one in winners] if own else []
    notes = {}
    for figures, again in zip(
        (one.figures for one in winners), evaluator.measure(tasks), strict=False
    ):
        for name, value in again.values.items():
            if not math.isclose(value, figures.objectives.get(name, value)):
                notes[name] = (
                    f"{name} gave a design {figures.objectives[name]:g} in the search, and now "
                    f"{value:g}. If its data has changed, start a new run."
                )
                figures.objectives[name] = value
    return list(notes.values())


def _unmeasured_goals(plan: Plan, measured: MeasuredDesign) -> list[Goal]:
    """The reported goals that a design has neither a value nor a refusal for. There are none after
    a failure."""
    known = measured.figures
    settled = known.objectives.keys() | known.refused
    return [] if known.problem else [goal for goal in plan.reported if goal.label not in settled]


def _enter_runs(plan: Plan, runs: Sequence[Score], measured: MeasuredDesign) -> None:
    """Enter scores in `measured`: one run as exact values, several as means with intervals, or else
    the first failure."""
    found = measured.figures
    objectives = {goal.label: goal.objective for goal in plan.reported}
    if failures := [run.reason for run in runs if run.outcome != "ok"]:
        found.problem = failures[0]
    elif len(runs) == 1:
        found.objectives |= runs[0].values
    else:
        for name in runs[0].values:
            values = measured.samples.setdefault(name, [])
            values += [run.values[name] for run in runs]
            found.objectives[name] = fmean(values)
            found.intervals[name] = objectives[name].interval_of(values)
