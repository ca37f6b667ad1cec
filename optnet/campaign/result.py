"""What a campaign found."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from optnet.routing.design import Design


@dataclass
class Figures:
    """Simulated objectives are means over fresh seeds, with the half-width of a 95% interval."""

    objectives: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, float] = field(default_factory=dict)
    problem: str = ""  # why figures are missing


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

    @property
    def all_failed(self) -> bool:
        return bool(self.failed) and not (self.best or self.nearest)

    @classmethod
    def from_json(
        cls, content: dict[str, Any], folder: Path, design: Design | None
    ) -> "CampaignResult":
        values = {one.name: content.get(one.name) for one in fields(cls)}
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
