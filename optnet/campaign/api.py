"""Campaigns from Python."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from joblib import cpu_count

from optnet.campaign.plan import make_plan
from optnet.campaign.result import CampaignResult
from optnet.campaign.resume import resume_folder
from optnet.campaign.run import run_plan
from optnet.campaign.source import name_objects, source_of
from optnet.evaluators.cluster import connect
from optnet.evaluators.pool import Machines


def run_campaign(
    campaign: Mapping[str, Any] | str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CampaignResult:
    """Run a campaign file, or its tables as a dictionary. Without `out` no files are kept.

    In a dictionary, a function or a class may stand where a name would.
    """
    plan = make_plan(source_of(campaign))
    keeping = tempfile.TemporaryDirectory() if out is None else nullcontext(str(out))
    with keeping as folder, machines_for(jobs, scheduler) as machines:
        return run_plan(plan, Path(folder), machines)


def resume_campaign(
    folder: str | Path,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    given: Iterable[Any] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CampaignResult:
    """Go on with a run, up to a new total if one is named.

    `given` are the functions and classes that the campaign held, in its order.
    """
    budget = {"evaluations": evaluations, "seconds": seconds}
    with machines_for(jobs, scheduler) as machines:
        return resume_folder(Path(folder), machines, budget=budget, given=name_objects(given))


@contextmanager
def machines_for(jobs: int | None, scheduler: str | None = None) -> Iterator[Machines]:
    with nullcontext() if scheduler is None else connect(scheduler) as client:
        yield Machines(jobs or cpu_count(), client)
