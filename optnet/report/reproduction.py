"""The campaign file, the commands and the inputs that repeat a run or an analysis."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.run_folder.campaign import StoredCampaign, load_campaign, present_versions

CAMPAIGN_FILE = "campaign.toml"


class Steps(NamedTuple):
    """What it takes to repeat a run or an analysis: commands, inputs, versions and the campaign."""

    commands: list[str]
    folder: Path  # where the paths of its inputs start
    inputs: Mapping[str, str]  # digests, by path
    versions: Mapping[str, str]
    campaign: Mapping[str, Any] = {}
    is_timed: bool = False  # Its budget is in seconds, so it may end elsewhere on another machine.


def steps_of_run(stored: StoredCampaign) -> Steps:
    """The steps that repeat a run. They begin with its first budget and then extend it, since a
    driver plans by its budget."""
    search = stored.as_begun().tables["search"]
    search["fair"] = search.get("fair") or None  # A written false would make `compare` unfair.
    commands = [f"optnet run {CAMPAIGN_FILE} --out again", *_extensions(stored, "again")]
    return _steps(commands, stored.tables | {"search": search}, [stored])


def steps_of_analysis(
    command: str, tables: Mapping[str, Any], folder: Path, runs: Iterable[Path]
) -> Steps:
    """The steps that repeat a sweep or a comparison of drivers, which `command` made in `folder`.

    If any of its `runs` was extended, they extend it too, and then gather the results again.
    """
    stored = {f"again/{run.relative_to(folder)}": load_campaign(run) for run in runs}
    first = f"optnet {command} --out again"
    extensions = [line for name, run in stored.items() for line in _extensions(run, name)]
    commands = [first, *extensions, first] if extensions else [first]
    return _steps(commands, tables, list(stored.values()))


def steps_of_command(command: str, inputs: Mapping[Path, str], is_timed: bool = False) -> Steps:
    """The steps for a single command that has no campaign. `inputs` has the digests of the files
    that it read."""
    digests = {os.path.relpath(path): digest for path, digest in inputs.items()}
    return Steps([command], Path(), digests, present_versions(), is_timed=is_timed)


def _extensions(stored: StoredCampaign, folder: str) -> Iterator[str]:
    """Yield the `optnet resume` command for each time that the run's budget was raised."""
    for budget in stored.budgets[1:]:
        flags = (f"--{key.replace('_', '-')} {value}" for key, value in budget.items())
        yield " ".join(["optnet resume", shlex.quote(folder), *flags])


def _steps(commands: list[str], tables: Mapping[str, Any], runs: list[StoredCampaign]) -> Steps:
    """Gather the Steps for `commands`, with the inputs of all `runs`."""
    return Steps(
        commands,
        runs[0].folder,
        {name: digest for run in runs for name, digest in run.inputs.items()},
        runs[0].versions,
        _without_unset(dict(tables)),
        any("seconds" in budget for run in runs for budget in run.budgets),
    )


def _without_unset(value: Any) -> Any:
    """Return nested tables without their keys that are None or empty, so that they can be written
    as TOML."""
    if isinstance(value, dict):
        return {
            key: _without_unset(item) for key, item in value.items() if item not in (None, {}, [])
        }
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
