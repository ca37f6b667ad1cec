"""The campaign file and the commands that repeat a run."""

from typing import Any

import tomli_w

from optnet.campaign.store.folder import StoredCampaign
from optnet.searches.settings import BUDGETS

CAMPAIGN_FILE = "campaign.toml"


def first_campaign(stored: StoredCampaign) -> str:
    """With the budget that it began with, since a driver plans by its budget."""
    search = stored.tables["search"] | dict.fromkeys(BUDGETS) | stored.budgets[0]
    return tomli_w.dumps(_without_unset(stored.tables | {"search": search}))


def commands(stored: StoredCampaign) -> list[str]:
    flags = (
        " ".join(f"--{key.replace('_', '-')} {value}" for key, value in budget.items())
        for budget in stored.budgets[1:]
    )
    return [
        f"optnet run {CAMPAIGN_FILE} --out again",
        *(f"optnet resume again {one}" for one in flags),
    ]


def depends_on_the_clock(stored: StoredCampaign) -> bool:
    return any("seconds" in budget for budget in stored.budgets)


def _without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_unset(item) for key, item in value.items() if item not in (None, {}, [])
        }
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
