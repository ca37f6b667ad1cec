"""The campaign file, the commands and the inputs that repeat a run or a study."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from optnet.campaign.store.folder import StoredCampaign, load_campaign
from optnet.searches.settings import BUDGETS

CAMPAIGN_FILE = "campaign.toml"


class Steps(NamedTuple):
    commands: list[str]
    inputs: Mapping[str, str]  # digests, by path
    versions: Mapping[str, str]
    campaign: str = ""  # as TOML
    is_timed: bool = False
    campaign_file: str = CAMPAIGN_FILE


def steps_of_run(stored: StoredCampaign) -> Steps:
    """With the budget that it began with, since a driver plans by its budget."""
    search = stored.tables["search"] | dict.fromkeys(BUDGETS) | stored.budgets[0]
    commands = [f"optnet run {CAMPAIGN_FILE} --out again"]
    for budget in stored.budgets[1:]:
        flags = (f"--{key.replace('_', '-')} {value}" for key, value in budget.items())
        commands.append(" ".join(["optnet resume again", *flags]))
    return _steps(commands, stored.tables | {"search": search}, [stored])


def steps_of_study(command: str, tables: Mapping[str, Any], runs: Iterable[Path]) -> Steps:
    return _steps([f"optnet {command} --out again"], tables, list(map(load_campaign, runs)))


def _steps(commands: list[str], tables: Mapping[str, Any], runs: list[StoredCampaign]) -> Steps:
    return Steps(
        commands,
        {name: digest for run in runs for name, digest in run.inputs.items()},
        runs[0].versions,
        tomli_w.dumps(_without_unset(dict(tables))),
        any("seconds" in budget for run in runs for budget in run.budgets),
    )


def _without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_unset(item) for key, item in value.items() if item not in (None, {}, [])
        }
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
