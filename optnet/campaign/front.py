"""The Pareto front of a campaign: its files and its hypervolume."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from optnet.campaign.folder import FRONT
from optnet.campaign.journal import read_journal
from optnet.campaign.measuring import Entrant
from optnet.campaign.plan import Plan
from optnet.campaign.result import Front
from optnet.files.writing import write_csv
from optnet.problems.design_file import save_design
from optnet.searches.pareto import hypervolume, reference_beyond


def save_front(plan: Plan, members: Sequence[Entrant], folder: Path) -> Front:
    """Each member gets a folder, which serves as a `--routing` as the run's own does."""
    shutil.rmtree(folder / FRONT, ignore_errors=True)  # of the run before it was extended
    for number, member in enumerate(members):
        save_design(member.designs[0], folder / FRONT / str(number) / "best.npz")
    figures = [member.figures for member in members]
    names = [o.name for o in plan.reported]
    rows = ([n, *(one.objectives.get(name, "") for name in names)] for n, one in enumerate(figures))
    write_csv(folder / FRONT / "front.csv", ["design", *names], rows)
    reference = reference_point(plan, [folder])
    costs = [cost for one in figures if np.isfinite(cost := plan.costs_of(one.objectives)).all()]
    corner = {o.name: o.cost(cost) for o, cost in zip(plan.objectives, reference, strict=True)}
    return Front(figures, hypervolume(costs, reference), corner)


def reference_point(plan: Plan, folders: Iterable[Path]) -> list[float]:
    """As costs: what the campaign gives, or else just beyond all that the runs found usable."""
    low, high = np.full(len(plan.objectives), np.inf), np.full(len(plan.objectives), -np.inf)
    for folder in folders:
        for _, score, *_ in read_journal(folder):
            if score.outcome == "ok" and not score.excess:
                costs = plan.costs_of(score.values)
                low = np.minimum(low, costs)
                high = np.maximum(high, costs)
    beyond = reference_beyond(np.nan_to_num([low, high], posinf=0, neginf=0))
    return [
        default if asked.reference is None else objective.cost(asked.reference)
        for objective, asked, default in zip(
            plan.objectives, plan.settings.objective, beyond, strict=True
        )
    ]
