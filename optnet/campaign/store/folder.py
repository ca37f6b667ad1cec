"""The run folder: the resolved campaign with its inputs' digests, and the lock on it."""

import fcntl
import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.read.plan import Plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.store.journal import JOURNAL
from optnet.campaign.store.record import CHECKPOINT
from optnet.designs.archive import BEST
from optnet.errors import InputError, StorageError
from optnet.evaluators.builtin import CROSSINGS
from optnet.files.formats import FORMAT, check_format, damaged
from optnet.files.inputs import digest_of
from optnet.files.text import read_text
from optnet.files.writing import replacing
from optnet.infiniband.export import EXPORTED_FILES
from optnet.loading import as_first_released
from optnet.plugins import plain_name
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
        tables, problem = self.tables, self.tables["problem"]
        if self.format < 3:
            tables = tables | {
                "problem": problem | {"fabric": as_first_released(problem["fabric"], self.folder)}
            }
        return CampaignSource(tables, self.folder, name, given=given, command=self.command)


def check_free(
    path: Path, names: tuple[str, ...] = RUN_FILES + EXPORTED_FILES, mend: str = ""
) -> None:
    for name in names:
        if (path / name).exists():
            resume = ", or go on with optnet resume" if name == CAMPAIGN else mend
            raise InputError(f"{path}: holds {name} already. Choose another folder{resume}.")


def save_campaign(plan: Plan, path: Path, earlier_budgets: Sequence[dict[str, Any]] = ()) -> None:
    folder = plan.source.folder.resolve()
    inputs = {os.path.relpath(file, folder): digest for file, digest in plan.inputs.items()}
    content = {
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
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
    if content["format"] == 1:
        content["campaign"] = _from_format_1(content["campaign"])
    if content["format"] < 3:
        content["campaign"] = _from_format_2(content["campaign"])
    moved, stayed = (
        StoredCampaign(content["campaign"], folder, *known)
        for folder in ((path / content["folder_from_here"]).resolve(), Path(content["folder"]))
    )
    along = all((moved.folder / name).is_file() for name in moved.inputs)
    return moved if along else stayed


def _from_format_1(tables: dict[str, Any]) -> dict[str, Any]:
    """Keep the meaning of its scores: all links were equally fast, each table's traffic served that
    table alone, and `internal-crossings` ignored a traffic of its own."""

    def migrated(row: dict[str, Any]) -> dict[str, Any]:
        if plain_name(row["name"]) != CROSSINGS.name or not row["traffic"]:
            return row
        return row | {"traffic": [], "label": row["label"] or f"{row['combine']} {CROSSINGS.name}"}

    rows = {key: list(map(migrated, tables[key])) for key in ("objective", "constraint")}
    return tables | rows | {"share_traffic": False, "link_rates": False}


def _from_format_2(tables: dict[str, Any]) -> dict[str, Any]:
    """Each design was measured once and in full, under one draw of the traffic.

    `halo` took the grid of the fabric.
    """
    tables = _with_fabrics_grid(tables)
    return tables | {
        "evaluator": tables["evaluator"] | {"race": False, "redraw": False},
        "search": tables["search"] | {"simulated_cycles": None},
    }


def _with_fabrics_grid(value: Any, key: str = "") -> Any:
    if isinstance(value, dict) and key != "params":
        return {name: _with_fabrics_grid(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_fabrics_grid(item, key) for item in value]
    if key == "traffic" and isinstance(value, str) and plain_name(value.split(":")[0]) == "halo":
        return f"{value}{',' if ':' in value else ':'}grid=fabric"
    return value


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


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The kernel frees the lock however the process ends, so none is ever stale."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("a")
    except OSError as error:
        raise StorageError(
            f"{path}: cannot be written ({error.strerror}). Choose another place."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{path}: another optnet is running here. Wait for it, or stop it."
            ) from None
        except OSError:
            pass  # some cluster file systems have no locks, and a campaign must still run on them
        yield


def is_running(path: Path) -> bool:
    try:
        with (path / ".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
