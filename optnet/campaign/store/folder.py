"""The run folder: the resolved campaign with its inputs' digests."""

import json
import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.read.plan import Plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.store.journal import JOURNAL
from optnet.campaign.store.migrations import migrated, with_fabric_as_read
from optnet.campaign.store.record import CHECKPOINT
from optnet.designs.archive import BEST
from optnet.errors import InputError
from optnet.files.formats import FORMAT, check_format, damaged
from optnet.files.inputs import digest_of
from optnet.files.text import read_text
from optnet.files.writing import replacing
from optnet.infiniband.export import EXPORTED_FILES
from optnet.searches.settings import BUDGETS

CAMPAIGN, RESULT, FRONT = "campaign.json", "result.json", "front"
BASELINES = "baselines"
RUN_FILES = (CAMPAIGN, JOURNAL, CHECKPOINT, BEST, RESULT, FRONT, BASELINES)
LIBRARIES = ("optnet-hpc", "numpy", "numba", "scipy", "deap", "ortools", "joblib")


class StoredCampaign(NamedTuple):
    tables: dict[str, Any]
    folder: Path  # its relative paths start here
    inputs: Mapping[str, str]  # digests, by path from there
    command: str
    versions: Mapping[str, str]
    directions: Mapping[str, str]  # of the objectives, in their order
    format: int
    earlier_budgets: list[dict[str, Any]]  # before each resume that raised it

    @property
    def budgets(self) -> list[dict[str, Any]]:
        """From the first to the present one."""
        search = self.tables["search"]
        present = {key: search[key] for key in BUDGETS if search[key] is not None}
        return [*self.earlier_budgets, present]

    def as_begun(self) -> "StoredCampaign":
        """With the budget that it had before any resume raised it."""
        search = self.tables["search"] | dict.fromkeys(BUDGETS) | self.budgets[0]
        return self._replace(tables=self.tables | {"search": search}, earlier_budgets=[])

    def changed_inputs(self) -> list[Path]:
        paths = {self.folder / name: digest for name, digest in self.inputs.items()}
        return [path.resolve() for path, digest in paths.items() if digest_of(path) != digest]

    def with_budget(self, budget: Mapping[str, float | None]) -> "StoredCampaign":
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
        name = str(run_folder / CAMPAIGN)
        tables = with_fabric_as_read(self.tables, self.format, self.folder)
        return CampaignSource(tables, self.folder, name, given=given, command=self.command)


def check_free(
    path: Path, names: tuple[str, ...] = RUN_FILES + EXPORTED_FILES, mend: str = ""
) -> None:
    for name in names:
        if (path / name).exists():
            resume = ", or go on with optnet resume" if name == CAMPAIGN else mend
            raise InputError(f"{path}: holds {name} already. Choose another folder{resume}.")


def present_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def save_campaign(plan: Plan, path: Path, earlier_budgets: Sequence[dict[str, Any]] = ()) -> None:
    folder = plan.source.folder.resolve()
    inputs = {os.path.relpath(file, folder): digest for file, digest in plan.inputs.items()}
    content = {
        "versions": present_versions(),
        "command": plan.source.command,
        "directions": {goal.label: goal.direction for goal in plan.goals},
        "folder": str(folder),
        "folder_from_here": os.path.relpath(folder, path.resolve()),
        "inputs": inputs,
        "earlier_budgets": earlier_budgets,
        "campaign": plan.settings.model_dump(mode="json"),
    }
    write_json(path / CAMPAIGN, content)


def load_campaign(path: Path) -> StoredCampaign:
    """The inputs may have moved along with the run folder, or have stayed behind."""
    if not (path / CAMPAIGN).is_file():
        raise InputError(
            f"{path}: holds no {CAMPAIGN}. Give a run folder, or start with optnet run."
        )
    facts = "inputs", "command", "versions", "directions", "format"
    content = read_json(path / CAMPAIGN, "campaign", "folder", "folder_from_here", *facts)
    known = [*(content[key] for key in facts), content.get("earlier_budgets", [])]
    tables = migrated(content["campaign"], content["format"])
    moved, stayed = (
        StoredCampaign(tables, folder, *known)
        for folder in ((path / content["folder_from_here"]).resolve(), Path(content["folder"]))
    )
    along = all((moved.folder / name).is_file() for name in moved.inputs)
    return moved if along else stayed


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        json.dump({"format": FORMAT, **content}, file, indent=2)
        file.write("\n")


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text)
        check_format(content["format"], path)
        if content.keys() >= set(keys):
            return content
    except (json.JSONDecodeError, KeyError, TypeError):
        pass
    raise damaged(path)
