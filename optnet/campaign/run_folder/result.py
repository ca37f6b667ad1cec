"""What a campaign found, and the files of its result, its baselines and its front."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from optnet.campaign.read.plan import Plan
from optnet.campaign.run_folder.campaign import (
    BASELINE_FILES,
    BASELINES,
    FRONT,
    RESULT,
    load_campaign,
)
from optnet.campaign.run_folder.history import History
from optnet.campaign.run_folder.journal import read_journal
from optnet.campaign.search.claims import Gain
from optnet.campaign.search.measuring import Figures, MeasuredDesign
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.helpers.comparison import Comparisons, comparisons_from_json, comparisons_to_json
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import JsonFields, Output, Remark, read_outputs
from optnet.helpers.quantities import duration
from optnet.opensm.check.verdict import Verdict
from optnet.problems.registry import outputs_of
from optnet.searches.pareto import hypervolume, reference_beyond
from optnet.store.documents import decoding, read_json, write_json
from optnet.store.folders import Draft, OutputFolder

_INDEX = BASELINE_FILES[0]
Fact = TypeVar("Fact")


class Duration(Output):
    """A completion time of the best design, in seconds."""

    kind: Literal["duration"] = "duration"
    label: str
    seconds: float
    cycle_ns: float

    def lines(self, folder: Path) -> list[str]:
        time = duration(self.seconds)
        return [
            f'At {self.cycle_ns:g} ns a cycle, its time in the column "{self.label}" is {time}.'
        ]


@dataclass
class Front:
    """The designs of which none beats another on every objective."""

    members: list[Figures]  # in the order of the objectives, numbered as their folders are
    hypervolume: float
    reference: dict[str, float]
    comparisons: list[Comparisons]  # of each member with the baselines

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Front":
        members = [Figures(**member) for member in content["members"]]
        comparisons = [comparisons_from_json(one) for one in content["comparisons"]]
        return cls(members, content["hypervolume"], content["reference"], comparisons)

    def to_json(self) -> dict[str, Any]:
        comparisons = [comparisons_to_json(one) for one in self.comparisons]
        return asdict(self) | {"comparisons": comparisons}


@dataclass
class CampaignResult:
    """Everything that a campaign found. `result.json` stores it, and the terminal, the JSON and the
    report only format it."""

    status: str  # optimal, feasible, infeasible or unknown
    design: Design | None  # the best one within the problem's limits
    best: Figures | None
    nearest: Figures | None  # with no design within the limits: the one that came closest
    front: Front | None
    baselines: dict[str, Figures]
    bounds: dict[str, float]
    ranked_by: list[str]
    measured_under: dict[str, str]  # the traffic of each figure that depends on any, by its label
    evaluations: int
    failed: int
    rejected: int
    first_failure: str
    first_traceback: str
    interrupted: bool
    seconds: float
    folder: Path
    notes: list[str]
    outputs: list[str]  # what was said of the best design and of its files, when the run ended
    facts: list[Output]  # the values that those sentences were made from
    simulated_cycles: int  # by the search
    gain: Gain | None
    comparisons: Comparisons  # of the best design with the baselines
    outside_the_limits: list[str]  # the baselines that break a rule which the result had to keep
    in_use: list[str]  # the baselines that the user has already
    winning_baseline: str | None = None  # the name of the baseline that is the best design, if any
    is_in_use: bool = False  # That baseline is the design that the user has already.
    beaten: Figures | None = None  # the search's best, if a baseline took its place
    given_loops: dict[str, list[str]] = field(default_factory=dict)  # channels, by given tables
    unmeasured: bool = False  # A last measurement failed, and resuming tries it again.

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """A flat record for each evaluation. It is read when it is first asked for."""
        return History(self.folder, self.ranked_by).records()

    def detached(self) -> "CampaignResult":
        """Read the history now, since the folder is about to be deleted, and return this result."""
        vars(self)["history"] = self.history
        return self

    def fact(self, kind: type[Fact]) -> Fact | None:
        """The first of the result's outputs that is of the class `kind`, if any is."""
        return next((one for one in self.facts if isinstance(one, kind)), None)

    @property
    def is_negative(self) -> bool:
        """Whether the run has no design that serves, so that its command exits with 1."""
        if self.design is None or (self.given_loops and self.design.cycle):
            return True
        of_problem = self.fact(JsonFields)
        return of_problem is not None and of_problem.is_negative

    @property
    def all_failed(self) -> bool:
        """Whether evaluations failed, and none gave a design, even over the limits."""
        return bool(self.failed) and not (self.best or self.nearest)

    @classmethod
    def from_json(
        cls, content: dict[str, Any], folder: Path, design: Design | None
    ) -> "CampaignResult":
        """Rebuild a result from the content of `result.json`, for a run that now lies in
        `folder`."""
        values = {one.name: content[one.name] for one in fields(cls) if one.name in content}
        values["gain"] = Gain(**content["gain"]) if content["gain"] else None
        values["comparisons"] = comparisons_from_json(content["comparisons"])
        values["facts"] = read_outputs(content["facts"], _output_classes(folder))
        for key in ("best", "nearest", "beaten"):
            values[key] = Figures(**content[key]) if content.get(key) else None
        if front := content["front"]:
            values["front"] = Front.from_json(front)
        baselines = {name: Figures(**one) for name, one in content["baseline_figures"].items()}
        return cls(**values | {"baselines": baselines, "folder": folder, "design": design})  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`, which `--json` prints too."""
        usable = {name: found for name, found in self.baselines.items() if found.objectives}
        of_problem = self.fact(JsonFields)
        verdict = self.fact(Verdict)
        return {
            **(of_problem.values if of_problem else {}),
            "status": self.status,
            "verdict": verdict.as_json() if verdict else None,
            "best": asdict(self.best) if self.best else None,
            "nearest": asdict(self.nearest) if self.nearest else None,
            "front": self.front.to_json() if self.front else None,
            "baselines": {name: found.objectives for name, found in usable.items()},
            "baseline_intervals": {name: found.intervals for name, found in usable.items()},
            "unusable_baselines": {
                name: found.problem for name, found in self.baselines.items() if found.problem
            },
            "refused": {
                name: found.refused for name, found in self.baselines.items() if found.refused
            },
            "baseline_figures": {name: asdict(found) for name, found in self.baselines.items()},
            "bound": self.bounds.get(self.ranked_by[0]),
            "bounds": self.bounds,
            "ranked_by": self.ranked_by,
            "measured_under": self.measured_under,
            "evaluations": self.evaluations,
            "simulated_cycles": self.simulated_cycles,
            "gain": asdict(self.gain) if self.gain else None,
            "comparisons": comparisons_to_json(self.comparisons),
            "outside_the_limits": self.outside_the_limits,
            "in_use": self.in_use,
            "failed": self.failed,
            "rejected": self.rejected,
            "first_failure": self.first_failure,
            "first_traceback": self.first_traceback,
            "interrupted": self.interrupted,
            "seconds": self.seconds,
            "folder": str(self.folder),
            "notes": self.notes,
            "outputs": self.outputs,
            "facts": [fact.model_dump(mode="json") for fact in self.facts],
            "winning_baseline": self.winning_baseline,
            "is_in_use": self.is_in_use,
            "beaten": asdict(self.beaten) if self.beaten else None,
            "given_loops": self.given_loops,
            "unmeasured": self.unmeasured,
        }


def _output_classes(folder: Path) -> list[type[Output]]:
    """The kinds of output that the run in `folder` may have stored."""
    problem = load_campaign(folder).tables["problem"]["kind"]
    return [Remark, JsonFields, Duration, Verdict, *outputs_of(problem)]


def save_result(result: CampaignResult, folder: Path) -> None:
    write_json(folder / RESULT, result.to_json())


def finished_result(out: Path) -> CampaignResult | None:
    """Read the result of the run in `out`, or return None unless the run has come to its end."""
    is_stored = (out / RESULT).is_file()
    if is_stored and not read_json(out / RESULT, "interrupted")["interrupted"]:
        return stored_result(out)
    return None


def stored_result(out: Path) -> CampaignResult | None:
    """Read the result that the run in `out` stored when it ended or was interrupted.

    Return None if the run is under way or was killed, or if its journal has lost evaluations.
    """
    if not (out / RESULT).is_file():
        return None
    content = read_json(out / RESULT, "evaluations", "best")
    if content["evaluations"] > sum(1 for _ in read_journal(out)):
        return None
    design = load_design(out) if content["best"] else None
    with decoding(out / RESULT):
        return CampaignResult.from_json(content, out, design)


def save_baselines(
    baselines: Mapping[str, MeasuredDesign],
    bounds: Mapping[str, float],
    out: OutputFolder,
    origin: str | None,
) -> None:
    """Write the baselines' designs and figures, and the problem's bounds. This is done before the
    search, so that the report of a running campaign shows them.

    Names may be a plug-in's, so the designs' folders are numbered.
    """
    figures = {name: asdict(one.figures) for name, one in baselines.items()}
    with out.writing(BASELINE_FILES) as draft:
        for number, baseline in enumerate(baselines.values()):
            if len(baseline.designs) == 1:
                save_design(baseline.designs[0], baseline_folder(draft.path, number), origin)
        write_json(draft / _INDEX, {"figures": figures, "bounds": bounds})


def load_baselines(folder: Path) -> tuple[dict[str, Figures], dict[str, float]]:
    """Read what `save_baselines` wrote: the baselines' figures by name, and the problem's bounds by
    label."""
    if not (folder / _INDEX).is_file():
        return {}, {}
    content = read_json(folder / _INDEX, "figures", "bounds")
    return {name: Figures(**one) for name, one in content["figures"].items()}, content["bounds"]


def baseline_folder(folder: Path, number: int) -> Path:
    """The folder in the run `folder` that holds the design of the baseline with that number."""
    return folder / BASELINES / str(number)


def save_front(
    plan: Plan,
    members: Sequence[MeasuredDesign],
    comparisons: list[Comparisons],
    draft: Draft,
    origin: str | None,
) -> Front:
    """Write each member's design and `front.csv`, and return the Front with its hypervolume.

    Each member gets a folder, which serves as a `--routing` as the run's own does.
    """
    for number, member in enumerate(members):
        save_design(member.designs[0], draft / FRONT / str(number), origin)
    figures = [member.figures for member in members]
    names = [o.label for o in plan.reported]
    parameters = list({name: None for one in figures for name in one.parameters})
    rows = (
        [number, *map(one.parameters.get, parameters), *map(one.objectives.get, names)]
        for number, one in enumerate(figures)
    )
    headings = (f"{name} (objective)" if name in parameters else name for name in names)
    write_csv(draft / FRONT / "front.csv", ["design", *parameters, *headings], rows)
    reference = reference_point(plan, [draft.destination])
    costs = [cost for one in figures if np.isfinite(cost := plan.costs_of(one.objectives)).all()]
    corner = {o.label: o.cost(cost) for o, cost in zip(plan.goals, reference, strict=True)}
    return Front(figures, hypervolume(costs, reference), corner, comparisons)


def reference_point(plan: Plan, folders: Iterable[Path]) -> list[float]:
    """The costs from which a hypervolume is measured: those that the campaign gives, or else a
    point just beyond every usable design of the runs in `folders`."""
    low = np.full(len(plan.goals), np.inf)
    high = np.full(len(plan.goals), -np.inf)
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
