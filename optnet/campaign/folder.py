"""The run folder: the resolved campaign with its inputs' digests, and the result."""

import json
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.checkpoint import CHECKPOINT
from optnet.campaign.journal import JOURNAL
from optnet.campaign.plan import Plan
from optnet.errors import InputError
from optnet.files.inputs import digest_of
from optnet.files.text import read_text
from optnet.files.writing import replacing
from optnet.infiniband.export import EXPORTED_FILES
from optnet.problems.design_file import FORMAT, check_format

CAMPAIGN, RESULT, FRONT = "campaign.json", "result.json", "front"
BASELINES = "baselines"
RUN_FILES = (CAMPAIGN, JOURNAL, CHECKPOINT, "best.npz", RESULT, FRONT, BASELINES)
LIBRARIES = ("optnet-hpc", "numpy", "numba", "scipy", "deap", "ortools", "joblib")


class StoredCampaign(NamedTuple):
    tables: dict[str, Any]
    folder: Path  # its relative paths start here
    inputs: Mapping[str, str]  # digests, by path from there
    command: str
    versions: Mapping[str, str]
    directions: Mapping[str, str]  # of the objectives, in their order

    def changed_inputs(self) -> list[Path]:
        paths = {self.folder / name: digest for name, digest in self.inputs.items()}
        return [path.resolve() for path, digest in paths.items() if digest_of(path) != digest]


def check_free(path: Path, names: tuple[str, ...] = RUN_FILES + EXPORTED_FILES) -> None:
    for name in names:
        if (path / name).exists():
            resume = ", or go on with optnet resume" if name == CAMPAIGN else ""
            raise InputError(f"{path}: holds {name} already. Choose another folder{resume}.")


def save_campaign(plan: Plan, path: Path) -> None:
    folder = plan.source.folder.resolve()
    inputs = {os.path.relpath(file, folder): digest for file, digest in plan.inputs.items()}
    content = {
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "command": plan.source.command,
        "directions": {objective.name: objective.direction for objective in plan.objectives},
        "folder": str(folder),
        "folder_from_here": os.path.relpath(folder, path.resolve()),
        "inputs": inputs,
        "campaign": plan.settings.model_dump(mode="json"),
    }
    write_json(path / CAMPAIGN, content)


def load_campaign(path: Path) -> StoredCampaign:
    """The inputs may have moved along with the run folder, or have stayed behind."""
    if not (path / CAMPAIGN).is_file():
        raise InputError(
            f"{path}: holds no {CAMPAIGN}. Give a run folder, or start with optnet run."
        )
    facts = "inputs", "command", "versions", "directions"
    content = read_json(path / CAMPAIGN, "campaign", "folder", "folder_from_here", *facts)
    moved, stayed = (
        StoredCampaign(content["campaign"], folder, *(content[key] for key in facts))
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
    raise InputError(f"{path}: the file is damaged. Copy it again, or repeat the run.")
