"""What a campaign found."""

from dataclasses import asdict, dataclass, field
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
class CampaignResult:
    status: str  # optimal, feasible, infeasible or unknown
    design: Design | None  # the best one within the problem's limits
    best: Figures | None
    nearest: Figures | None  # with no design within the limits: the one that came closest
    baselines: dict[str, Figures]
    bounds: dict[str, float]
    ranked_by: list[str]
    evaluations: int
    failed: int
    rejected: int
    first_failure: str
    interrupted: bool
    seconds: float
    folder: Path
    notes: list[str]
    outputs: list[str]  # what the problem says of its best design and of the files for it

    def to_json(self) -> dict[str, Any]:
        usable = {name: found for name, found in self.baselines.items() if not found.problem}
        return {
            "status": self.status,
            "best": self.best and asdict(self.best),
            "nearest": self.nearest and asdict(self.nearest),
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
            "interrupted": self.interrupted,
            "seconds": round(self.seconds, 3),
            "folder": str(self.folder),
            "notes": self.notes,
            "outputs": self.outputs,
        }
