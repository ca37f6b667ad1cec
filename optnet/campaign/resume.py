"""Go on with a run that was stopped, or whose budget is to grow."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optnet.campaign.folder import RESULT, StoredCampaign, load_campaign, read_json, save_campaign
from optnet.campaign.journal import read_journal
from optnet.campaign.lock import locked
from optnet.campaign.plan import make_plan
from optnet.campaign.result import CampaignResult
from optnet.campaign.run import Watcher, go_on, unwatched
from optnet.campaign.source import CampaignSource
from optnet.errors import InputError
from optnet.evaluators.pool import Machines
from optnet.problems.design_file import load_design

Budget = Mapping[str, float | None]  # new totals, by their keys in [search]


def resume_folder(
    out: Path,
    machines: Machines,
    watch: Watcher = unwatched,
    budget: Budget | None = None,
    given: Mapping[str, Any] | None = None,
) -> CampaignResult:
    started, stored = time.time(), load_campaign(out)
    tables = _extended(stored, budget or {})
    changed = stored.changed_inputs()
    if tables == stored.tables and (result := finished_result(out)):
        result.notes += [f"{path} has changed or gone since this run." for path in changed]
        return result
    with locked(out):
        if changed:
            raise InputError(
                f"{changed[0]}: changed or gone since the run in {out} began, so its scores would "
                "not compare. Put the file back, or start a new run."
            )
        source = CampaignSource(
            tables,
            stored.folder,
            str(out / "campaign.json"),
            given=given or {},
            command=stored.command,
        )
        plan = make_plan(source)
        (out / RESULT).unlink(missing_ok=True)  # first, or a kill now would leave the run finished
        if tables != stored.tables:
            save_campaign(plan, out)
        return go_on(plan, out, machines, watch, started)


def finished_result(out: Path) -> CampaignResult | None:
    if not (out / RESULT).is_file():
        return None
    content = read_json(out / RESULT, "interrupted", "evaluations", "best")
    if content["interrupted"] or content["evaluations"] > sum(1 for _ in read_journal(out)):
        return None
    return CampaignResult.from_json(content, out, content["best"] and load_design(out))


def _extended(stored: StoredCampaign, budget: Budget) -> dict[str, Any]:
    search = stored.tables["search"]
    new = {key: value for key, value in budget.items() if value is not None}
    for key, value in new.items():
        if search[key] is not None and not value >= search[key]:
            raise InputError(
                f"--{key}: the budget is {search[key]:g} already. Give a larger total."
            )
    if all(search[key] == value for key, value in new.items()):
        return stored.tables
    # A limit of another kind that is used up would end the run again at once.
    return {
        **stored.tables,
        "search": search | dict.fromkeys(("evaluations", "seconds", "rounds")) | new,
    }
