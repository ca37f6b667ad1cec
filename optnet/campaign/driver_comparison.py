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


class DriverRun(NamedTuple):
    """The run of one driver on one seed."""

    seed: int
    result: CampaignResult
    value: float  # NaN if it found nothing within the limits
    curve: Array  # the best so far, at each of the comparison's `marks`


@dataclass(frozen=True)
class DriverTrials:
    """The runs of several drivers on the same seeds, and the figure that they are compared by."""

    figure: str  # the first objective, or the hypervolume
    higher_is_better: bool
    axis: str  # evaluations, or simulated cycles if those are the budget
    marks: Array  # the places along that axis at which the curves are sampled
    trials: dict[str, list[DriverRun]]  # by driver, seed by seed

    def values(self, driver: str) -> Array:
        """The final figure of each of a driver's runs, seed by seed."""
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
    """The campaign of a comparison of drivers, and the folder of each of its runs."""

    plan: Plan
    folders: dict[tuple[int, str], Path]  # by seed and driver


def planned_runs(
    source: CampaignSource, drivers: Sequence[str], seeds: int, out: Path
) -> PlannedRuns:
    """Check the drivers and the folders in `out`, and plan a run of each driver and of the control
    on each of `seeds` seeds."""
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
        check_continues(_plan_with(plan, name, seed), folder)
    return PlannedRuns(plan, dict(zip(runs, folders, strict=True)))


def compare_drivers(
    planned: PlannedRuns, resources: Resources, watch: ProgressCallback
) -> DriverTrials:
    """Make the planned runs, and gather their figures. Runs that are there already are resumed, so
    a comparison can be stopped and taken up."""
    plan = planned.plan
    runs = list(planned.folders)
    folders = list(planned.folders.values())
    results: dict[str, dict[int, CampaignResult]] = {name: {} for _, name in runs}
    is_mixed = has_new_runs(folders)
    for done, (seed, name) in enumerate(runs):

        def show(text: str, share: float, done: int = done) -> None:
            """Report one run's progress as a share of the whole comparison."""
            watch(f"{runs[done][1]}, seed {runs[done][0]}: {text}", (done + share) / len(runs))

        results[name][seed] = run_or_resume(
            _plan_with(plan, name, seed), folders[done], resources, show, is_mixed
        )
        if results[name][seed].interrupted:
            raise KeyboardInterrupt
    return _gathered(plan, results)


def _plan_with(plan: Plan, driver: str, seed: int) -> Plan:
    """The same campaign with another driver and seed, and without baselines."""
    source = plan.source
    search = {"fair": True} | plan.source.table("search") | {"driver": driver}
    if driver != plan.settings.search.driver:
        search.pop("params", None)
    evaluator = source.table("evaluator") | {"baselines": False}
    changed = {"seed": seed, "search": search, "evaluator": evaluator}
    return make_plan(replace(source, tables={**source.tables, **changed}))


def _gathered(plan: Plan, results: dict[str, dict[int, CampaignResult]]) -> DriverTrials:
    """Read each run's final figure and its curve of convergence. `results` are by driver and
    seed."""
    everything = [result for by_seed in results.values() for result in by_seed.values()]
    by_cycles = bool(plan.settings.search.simulated_cycles)
    longest = max(
        1, *(one.simulated_cycles if by_cycles else one.evaluations for one in everything)
    )
    marks = np.unique(np.linspace(1, longest, CURVE_POINTS).round().astype(int))
    first = plan.goals[0]
    pareto = plan.settings.search.pareto
    reference = reference_point(plan, [one.folder for one in everything]) if pareto else []

    def figure(costs: list[list[float]]) -> float:
        """The hypervolume of these designs' costs, or else the best value of the first
        objective."""
        if pareto:
            return hypervolume([cost for cost in costs if np.isfinite(cost).all()], reference)
        usable = [cost[0] for cost in costs if np.isfinite(cost[0])]
        return first.cost(min(usable)) if usable else np.nan

    def trial(seed: int, result: CampaignResult) -> DriverRun:
        """One run's final figure, and its best figure so far at each mark."""
        winners = [result.best] if result.best else []
        if result.front:
            winners = result.front.members
        scores = [entry.score for entry in read_journal(result.folder)]
        costs = [plan.costs_of({} if s.excess or s.estimated else s.values) for s in scores]
        spent = np.cumsum([score.cycles if by_cycles else 1 for score in scores])
        counts = np.searchsorted(spent, marks, side="right")
        final = figure([plan.costs_of(one.objectives) for one in winners])
        return DriverRun(seed, result, final, np.array([figure(costs[:count]) for count in counts]))

    trials = {name: [trial(*pair) for pair in by_seed.items()] for name, by_seed in results.items()}
    name = "hypervolume" if pareto else first.label
    return DriverTrials(
        name,
        pareto or first.direction == "max",
        "simulated cycles" if by_cycles else "evaluations",
        marks,
        trials,
    )
