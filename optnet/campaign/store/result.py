"""What a campaign found, and the files of its result, its baselines and its front."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.campaign.search.claims import Gain
from optnet.campaign.search.measuring import Figures, MeasuredDesign
from optnet.campaign.store.folder import BASELINES, FRONT, RESULT, read_json, write_json
from optnet.campaign.store.journal import read_journal
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.files.writing import write_csv
from optnet.searches.pareto import hypervolume, reference_beyond

_INDEX = Path(BASELINES, "index.json")


@dataclass
class Front:
    members: list[Figures]  # in the order of the objectives, numbered as their folders are
    hypervolume: float
    reference: dict[str, float]


@dataclass
class CampaignResult:
    status: str  # optimal, feasible, infeasible or unknown
    design: Design | None  # the best one within the problem's limits
    best: Figures | None
    nearest: Figures | None  # with no design within the limits: the one that came closest
    front: Front | None
    baselines: dict[str, Figures]
    bounds: dict[str, float]
    ranked_by: list[str]
    evaluations: int
    failed: int
    rejected: int
    first_failure: str
    first_traceback: str
    interrupted: bool
    seconds: float
    folder: Path
    notes: list[str]
    outputs: list[str]  # what the problem says of its best design and of the files for it
    simulated_cycles: int = 0  # by the search; formats 1 and 2 did not count them
    gain: Gain | None = None

    @property
    def all_failed(self) -> bool:
        return bool(self.failed) and not (self.best or self.nearest)

    @classmethod
    def from_json(
        cls, content: dict[str, Any], folder: Path, design: Design | None
    ) -> "CampaignResult":
        values = {one.name: content[one.name] for one in fields(cls) if one.name in content}
        values["gain"] = content.get("gain") and Gain(**content["gain"])
        values |= {key: content[key] and Figures(**content[key]) for key in ("best", "nearest")}
        if front := content["front"]:
            values["front"] = Front(**front | {"members": [Figures(**m) for m in front["members"]]})
        intervals, unusable = content["baseline_intervals"], content["unusable_baselines"]
        baselines = {n: Figures(found, intervals[n]) for n, found in content["baselines"].items()}
        baselines |= {name: Figures(problem=problem) for name, problem in unusable.items()}
        return cls(**values | {"baselines": baselines, "folder": folder, "design": design})  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        usable = {name: found for name, found in self.baselines.items() if not found.problem}
        return {
            "status": self.status,
            "best": self.best and asdict(self.best),
            "nearest": self.nearest and asdict(self.nearest),
            "front": self.front and asdict(self.front),
            "baselines": {name: found.objectives for name, found in usable.items()},
            "baseline_intervals": {name: found.intervals for name, found in usable.items()},
            "unusable_baselines": {
                name: found.problem for name, found in self.baselines.items() if found.problem
            },
            "bound": self.bounds.get(self.ranked_by[0]),
            "bounds": self.bounds,
            "ranked_by": self.ranked_by,
            "evaluations": self.evaluations,
            "simulated_cycles": self.simulated_cycles,
            "gain": self.gain and asdict(self.gain),
            "failed": self.failed,
            "rejected": self.rejected,
            "first_failure": self.first_failure,
            "first_traceback": self.first_traceback,
            "interrupted": self.interrupted,
            "seconds": self.seconds,
            "folder": str(self.folder),
            "notes": self.notes,
            "outputs": self.outputs,
        }


def save_result(result: CampaignResult) -> None:
    write_json(result.folder / RESULT, result.to_json())


def finished_result(out: Path) -> CampaignResult | None:
    if not (out / RESULT).is_file():
        return None
    content = read_json(out / RESULT, "interrupted", "evaluations", "best")
    if content["interrupted"] or content["evaluations"] > sum(1 for _ in read_journal(out)):
        return None
    return CampaignResult.from_json(content, out, content["best"] and load_design(out))


def save_baselines(
    baselines: Mapping[str, MeasuredDesign],
    bounds: Mapping[str, float],
    folder: Path,
    origin: str | None,
) -> None:
    """They are written first, so that a running campaign shows them.

    Names may be a plug-in's, so the designs' folders are numbered.
    """
    for number, baseline in enumerate(baselines.values()):
        if len(baseline.designs) == 1:
            save_design(baseline.designs[0], baseline_folder(folder, number), origin)
    figures = {name: asdict(one.figures) for name, one in baselines.items()}
    write_json(folder / _INDEX, {"figures": figures, "bounds": bounds})


def load_baselines(folder: Path) -> tuple[dict[str, Figures], dict[str, float]]:
    """With the problem's bounds."""
    if not (folder / _INDEX).is_file():
        return {}, {}
    content = read_json(folder / _INDEX, "figures", "bounds")
    return {name: Figures(**one) for name, one in content["figures"].items()}, content["bounds"]


def baseline_folder(folder: Path, number: int) -> Path:
    return folder / BASELINES / str(number)


def save_front(
    plan: Plan, members: Sequence[MeasuredDesign], folder: Path, origin: str | None
) -> Front:
    """Each member gets a folder, which serves as a `--routing` as the run's own does."""
    shutil.rmtree(folder / FRONT, ignore_errors=True)  # of the run before it was extended
    for number, member in enumerate(members):
        save_design(member.designs[0], folder / FRONT / str(number), origin)
    figures = [member.figures for member in members]
    names = [o.label for o in plan.reported]
    rows = ([n, *(one.objectives.get(name, "") for name in names)] for n, one in enumerate(figures))
    write_csv(folder / FRONT / "front.csv", ["design", *names], rows)
    reference = reference_point(plan, [folder])
    costs = [cost for one in figures if np.isfinite(cost := plan.costs_of(one.objectives)).all()]
    corner = {o.label: o.cost(cost) for o, cost in zip(plan.goals, reference, strict=True)}
    return Front(figures, hypervolume(costs, reference), corner)


def reference_point(plan: Plan, folders: Iterable[Path]) -> list[float]:
    """As costs: what the campaign gives, or else just beyond all that the runs found usable."""
    low, high = np.full(len(plan.goals), np.inf), np.full(len(plan.goals), -np.inf)
    for folder in folders:
        for _, score, *_ in read_journal(folder):
            if score.outcome == "ok" and not score.excess:
                costs = plan.costs_of(score.values)
                low = np.minimum(low, costs)
                high = np.maximum(high, costs)
    beyond = reference_beyond(np.nan_to_num([low, high], posinf=0, neginf=0))
    return [
        default if asked.reference is None else goal.cost(asked.reference)
        for goal, asked, default in zip(plan.goals, plan.settings.objective, beyond, strict=True)
    ]
