"""Run several drivers over several seeds at one budget, with `random` as the control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.campaign.ending import ProgressCallback
from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import check_continues, has_new_runs, run_or_resume
from optnet.campaign.run_folder.journal import read_journal
from optnet.campaign.run_folder.result import CampaignResult, reference_point
from optnet.helpers.comparison import Comparison, compare
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.registry import Plugins, plain_name
from optnet.searches.pareto import hypervolume
from optnet.searches.registry import DRIVERS, find_driver

CONTROL = "random"
CURVE_POINTS = 200


class Trial(NamedTuple):
    seed: int
    result: CampaignResult
    value: float  # NaN if it found nothing within the limits
    curve: Array  # the best so far, at each of the comparison's `marks`


@dataclass(frozen=True)
class DriverTrials:
    figure: str  # the first objective, or the hypervolume
    higher_is_better: bool
    axis: str  # evaluations, or simulated cycles if those are the budget
    marks: Array
    trials: dict[str, list[Trial]]

    def values(self, driver: str) -> Array:
        return np.array([trial.value for trial in self.trials[driver]])

    def against_control(self, driver: str) -> Comparison | None:
        """Compare a driver with the control, over the seeds on which both found a design.

        This is None for the control itself, and if there is no such seed.
        """
        ours, theirs = self.values(driver), self.values(CONTROL)
        both = ~(np.isnan(ours) | np.isnan(theirs))
        if driver == CONTROL or not both.any():
            return None
        return compare(
            ours[both].tolist(), theirs[both].tolist(), higher_is_better=self.higher_is_better
        )


class PlannedRuns(NamedTuple):
    plan: Plan
    folders: dict[tuple[int, str], Path]  # by seed and driver


def planned_runs(
    source: CampaignSource, drivers: Sequence[str], seeds: int, out: Path
) -> PlannedRuns:
    plan = make_plan(source)
    names = [plain_name(name) if DRIVERS.is_built_in(name) else name for name in drivers]
    names = list(dict.fromkeys([*names, CONTROL]))
    with located("--drivers"):
        for name in names:
            find_driver(Plugins(source.folder), name)
    if plan.settings.search.rounds:
        raise InputError(
            f"{source.place('search', 'rounds')}: a round is not the same work in two drivers. "
            "Give evaluations, seconds or simulated_cycles."
        )
    runs = [(plan.settings.seed + offset, name) for offset in range(seeds) for name in names]
    folders = [out / f"{name.rpartition(':')[2]}-{seed}" for seed, name in runs]
    if len(set(folders)) < len(folders):
        raise InputError("--drivers: two of them have one name, and so one folder. Rename one.")
    for (seed, name), folder in zip(runs, folders, strict=True):
        check_continues(_variant(plan, name, seed), folder)
    return PlannedRuns(plan, dict(zip(runs, folders, strict=True)))


def compare_drivers(
    planned: PlannedRuns, resources: Resources, watch: ProgressCallback
) -> DriverTrials:
    """Runs that are there already are resumed, so a comparison can be stopped and taken up."""
    plan, runs, folders = planned.plan, list(planned.folders), list(planned.folders.values())
    results: dict[str, dict[int, CampaignResult]] = {name: {} for _, name in runs}
    is_mixed = has_new_runs(folders)
    for done, (seed, name) in enumerate(runs):

        def show(text: str, share: float, done: int = done) -> None:
            watch(f"{runs[done][1]}, seed {runs[done][0]}: {text}", (done + share) / len(runs))

        results[name][seed] = run_or_resume(
            _variant(plan, name, seed), folders[done], resources, show, is_mixed
        )
        if results[name][seed].interrupted:
            raise KeyboardInterrupt
    return _comparison(plan, results)


def _variant(plan: Plan, driver: str, seed: int) -> Plan:
    source = plan.source
    search = {"fair": True} | plan.source.table("search") | {"driver": driver}
    if driver != plan.settings.search.driver:
        search.pop("params", None)
    evaluator = source.table("evaluator") | {"baselines": False}
    changed = {"seed": seed, "search": search, "evaluator": evaluator}
    return make_plan(replace(source, tables={**source.tables, **changed}))


def _comparison(plan: Plan, results: dict[str, dict[int, CampaignResult]]) -> DriverTrials:
    everything = [result for by_seed in results.values() for result in by_seed.values()]
    by_cycles = bool(plan.settings.search.simulated_cycles)
    longest = max(
        1, *(one.simulated_cycles if by_cycles else one.evaluations for one in everything)
    )
    marks = np.unique(np.linspace(1, longest, CURVE_POINTS).round().astype(int))
    first, pareto = plan.goals[0], plan.settings.search.pareto
    reference = reference_point(plan, [one.folder for one in everything]) if pareto else []

    def figure(costs: list[list[float]]) -> float:
        usable = [cost for cost in costs if np.isfinite(cost[: None if pareto else 1]).all()]
        if pareto:
            return hypervolume(usable, reference)
        return first.cost(min(usable)[0]) if usable else np.nan

    def trial(seed: int, result: CampaignResult) -> Trial:
        winners = result.front.members if result.front else [result.best] if result.best else []
        scores = [entry.score for entry in read_journal(result.folder)]
        costs = [plan.costs_of({} if s.excess or s.estimated else s.values) for s in scores]
        spent = np.cumsum([score.cycles if by_cycles else 1 for score in scores])
        counts = np.searchsorted(spent, marks, side="right")
        final = figure([plan.costs_of(one.objectives) for one in winners])
        return Trial(seed, result, final, np.array([figure(costs[:count]) for count in counts]))

    trials = {name: [trial(*pair) for pair in by_seed.items()] for name, by_seed in results.items()}
    name = "hypervolume" if pareto else first.label
    return DriverTrials(
        name,
        pareto or first.direction == "max",
        "simulated cycles" if by_cycles else "evaluations",
        marks,
        trials,
    )
