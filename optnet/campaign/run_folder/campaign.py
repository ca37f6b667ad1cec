"""`campaign.json`: the resolved campaign, with its goals and its inputs' digests."""

import os
import platform
import shlex
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.read.plan import Plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run_folder.journal import JOURNAL
from optnet.campaign.run_folder.record import CHECKPOINT
from optnet.designs.archive import BEST
from optnet.designs.export_settings import KEPT_FILES
from optnet.evaluators.goal import Goal
from optnet.helpers.errors import InputError
from optnet.searches.settings import BUDGETS
from optnet.store.documents import decoding, read_json, write_json
from optnet.store.folders import OutputFolder
from optnet.store.run_inputs import (
    BASELINES,
    CAMPAIGN,
    FRONT,
    PLUGIN_FACTS,
    changed_files,
    folder_of_inputs,
)

RESULT = "result.json"
HISTORY = "history.csv"
BASELINE_FILES = (f"{BASELINES}/index.json", f"{BASELINES}/*/{BEST}")
FRONT_FILES = (f"{FRONT}/front.csv", f"{FRONT}/*/{BEST}")
RESULT_FILES = (BEST, RESULT, HISTORY, *BASELINE_FILES, *FRONT_FILES, *KEPT_FILES)
RUN_FILES = (CAMPAIGN, JOURNAL, CHECKPOINT, *RESULT_FILES)
LIBRARIES = ("optnet-hpc", "numpy", "numba", "scipy", "deap", "ortools", "joblib")


class StoredGoal(NamedTuple):
    """What a column of a run's results measures, and under which traffic."""

    objective: str
    direction: str
    unit: str
    traffic: list[str]
    mapping: str
    allocations: str  # the file of jobs that each run the collective, if any
    measured_under: str  # the traffic as the column's heading names it, if it plays a part
    is_asked_for: bool  # else its problem shows it anyway

    @classmethod
    def of(cls, goal: Goal, plan: Plan) -> "StoredGoal":
        """Describe one of the plan's goals for `campaign.json`."""
        traffic = plan.traffic[goal.label]
        asked = (one.label for one in (*plan.evaluation.goals, *plan.evaluation.closing_goals))
        return cls(
            objective=goal.objective.name,
            direction=goal.direction,
            unit=goal.unit,
            traffic=traffic.names,
            mapping=traffic.mapping,
            allocations=traffic.allocations,
            measured_under=traffic.heading,
            is_asked_for=goal.label in asked,
        )


class StoredCampaign(NamedTuple):
    """A run's campaign as `campaign.json` holds it, with every default written out."""

    tables: dict[str, Any]
    folder: Path  # where its relative paths start
    inputs: Mapping[str, str]  # digests, by path from there
    command: str
    versions: Mapping[str, str]
    ranked: list[str]  # the labels of the objectives, in their order
    earlier_budgets: list[dict[str, Any]]  # before each resume that raised it
    pinned: list[str]  # dotted keys that keep an older run's meaning, whatever its file says today
    goals: Mapping[str, StoredGoal]  # all that its results show, by label
    # How many of the journal's first scores do not compare with new ones. It is None for a run of
    # an earlier release, until that goes on.
    outdated_scores: int | None
    notes: Sequence[str]  # for its result, from the command that made it

    @property
    def budgets(self) -> list[dict[str, Any]]:
        """Each budget that the run has had, from the first to the present one."""
        search = self.tables["search"]
        present = {key: search[key] for key in BUDGETS if search[key] is not None}
        return [*self.earlier_budgets, present]

    def as_begun(self) -> "StoredCampaign":
        """The campaign with the budget that it had before any resume raised it."""
        search = self.tables["search"] | dict.fromkeys(BUDGETS) | self.budgets[0]
        return self._replace(tables=self.tables | {"search": search}, earlier_budgets=[])

    def changed_inputs(self) -> list[Path]:
        """The input files that have changed or gone since the run began."""
        return changed_files(self.folder, self.inputs)

    def with_budget(self, budget: Mapping[str, float | None]) -> "StoredCampaign":
        """Return the campaign with the totals of `budget` in place of its own, or itself if they
        change nothing. A smaller total is refused."""
        search = self.tables["search"]
        new = {key: value for key, value in budget.items() if value is not None}
        for key, value in new.items():
            if search[key] is not None and not value >= search[key]:
                flag = key.replace("_", "-")
                raise InputError(
                    f"--{flag}: the budget is {search[key]:g} already. Give a larger total."
                )
        if all(search[key] == value for key, value in new.items()):
            return self
        # A limit of another kind that is used up would end the run again at once.
        search = search | dict.fromkeys(BUDGETS) | new
        return self._replace(tables=self.tables | {"search": search}, earlier_budgets=self.budgets)

    def source(self, run_folder: Path, given: Mapping[str, Any]) -> CampaignSource:
        """The campaign in the form that a plan is made from. `given` are the functions and classes
        that it held."""
        name = str(run_folder / CAMPAIGN)
        return CampaignSource(
            self.tables, self.folder, name, given=given, command=self.command, notes=(*self.notes,)
        )


def check_free(path: Path, names: Sequence[str] = RUN_FILES) -> None:
    """Raise an InputError if the folder holds a run already, or any of the files `names`."""
    OutputFolder(path).check_free([CAMPAIGN], ", or go on with optnet resume")
    OutputFolder(path).check_free(names)


def present_versions() -> dict[str, str]:
    """The installed versions of Python, optnet and the libraries that a result may depend on."""
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def save_campaign(plan: Plan, out: OutputFolder, before: StoredCampaign | None = None) -> None:
    """Write the plan as `campaign.json`. A resumed run passes what was stored `before`, whose
    history of budgets is kept."""
    folder = plan.source.folder.resolve()
    inputs = {os.path.relpath(file, folder): digest for file, digest in plan.inputs.items()}
    content = {
        "versions": present_versions(),
        "command": plan.source.command,
        "notes": list(plan.source.notes),
        "ranked": [goal.label for goal in plan.goals],
        "goals": {goal.label: StoredGoal.of(goal, plan)._asdict() for goal in plan.reported},
        "folder": str(folder),
        "folder_from_here": os.path.relpath(folder, out.path.resolve()),
        "inputs": inputs,
        "earlier_budgets": before.earlier_budgets if before else [],
        "pinned": before.pinned if before else [],
        "outdated_scores": before.outdated_scores if before else 0,
        "campaign": plan.tables(),
    }
    with out.writing() as draft:
        write_json(draft / CAMPAIGN, content)


def load_campaign(path: Path) -> StoredCampaign:
    """Read the `campaign.json` in the run folder `path`."""
    if (path / PLUGIN_FACTS).is_file() and not (path / CAMPAIGN).is_file():
        raise InputError(
            f"{path}: holds a plug-in's tables, and no search to report on or resume. For a page "
            f"on them, run optnet what-if {shlex.quote(str(path))} --out DIR, and then optnet "
            "report DIR."
        )
    if not (path / CAMPAIGN).is_file():
        raise InputError(
            f"{path}: holds no {CAMPAIGN}. Give a run folder, or start with optnet run."
        )
    content = read_json(path / CAMPAIGN)
    with decoding(path / CAMPAIGN):
        return StoredCampaign(
            tables=content["campaign"],
            folder=folder_of_inputs(path, content),
            inputs=content["inputs"],
            command=content["command"],
            versions=content["versions"],
            ranked=content["ranked"],
            earlier_budgets=content["earlier_budgets"],
            pinned=content["pinned"],
            goals={label: StoredGoal(**one) for label, one in content["goals"].items()},
            outdated_scores=content["outdated_scores"],
            notes=content["notes"],
        )
