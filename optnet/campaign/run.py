"""Run a campaign: the one place where its parts are wired together."""

import shlex
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from optnet.campaign.baseline_files import save_baselines
from optnet.campaign.folder import RESULT, check_free, save_campaign, write_json
from optnet.campaign.front import save_front
from optnet.campaign.ledger import Ledger
from optnet.campaign.lock import locked
from optnet.campaign.loop import Search
from optnet.campaign.measuring import (
    Entrant,
    build_baselines,
    confirm,
    losses,
    measure_fully,
    winner,
)
from optnet.campaign.plan import Plan
from optnet.campaign.result import CampaignResult
from optnet.campaign.verdict import proven_bounds
from optnet.errors import StorageError
from optnet.evaluators.evaluator import Bench, Evaluator
from optnet.evaluators.pool import Machines
from optnet.searches.driver import DriverState, by_cost

# (what is being done, the share of the budget that is spent)
Watcher = Callable[[str, float], None]


def unwatched(text: str, share: float) -> None:
    pass


def run_plan(
    plan: Plan,
    out: Path,
    machines: Machines,
    watch: Watcher = unwatched,
    started: float | None = None,
) -> CampaignResult:
    check_free(out)
    with locked(out):
        check_free(out)  # another may have come and gone before we had the lock
        save_campaign(plan, out)
        return go_on(plan, out, machines, watch, started or time.time())


def evaluator_for(plan: Plan, machines: Machines) -> Evaluator:
    timeout, foreign = plan.settings.evaluator.timeout, plan.has_foreign_problem
    bench = Bench(plan.problem, plan.measured, plan.conditions, timeout, plan.constraints, foreign)
    return Evaluator(bench, machines, plan.plugin_files)


def go_on(
    plan: Plan, out: Path, machines: Machines, watch: Watcher, started: float
) -> CampaignResult:
    """Take a locked folder from wherever it stands to its result."""
    watch("Routing the baselines", 0)
    plan.problem.prepare()
    baselines = build_baselines(plan) if plan.settings.evaluator.baselines else {}
    try:
        save_baselines(baselines, proven_bounds(plan, DriverState()), out)
        with closing(evaluator_for(plan, machines)) as evaluator:
            ledger = Ledger(out, evaluator.memo)
            with closing(ledger.journal):
                result = _search(Search(plan, evaluator, ledger, out, started), baselines, watch)
        write_json(out / RESULT, result.to_json())
    except StorageError as error:
        raise StorageError(f"{error} Then: optnet resume {shlex.quote(str(out))}") from None
    return result


def _search(search: Search, baselines: dict[str, Entrant], watch: Watcher) -> CampaignResult:
    """Ctrl-C ends the campaign with what it has; the result says so."""
    plan, ledger, interrupted = search.plan, search.ledger, False
    resumed, notes = ledger.journal.length > 0, [*plan.problem.notes()]
    try:
        watch("Searching", search.progress)
        search.run(_reporter(watch))
    except KeyboardInterrupt:
        interrupted = True
    # The best design is the first of the front, or at least its equal on every objective.
    chosen = [search.best, *sorted(search.front, key=by_cost)[1:]] if search.best else []
    winners = [
        winner(plan, plan.problem.decode(one.genome), search.score_of(one)) for one in chosen
    ]
    try:
        if not interrupted and (winners or not ledger.first_failure):
            watch("Measuring the result", 1)
            measure_fully(plan, search.evaluator, [*winners, *baselines.values()])
            if resumed:
                notes += confirm(plan, search.evaluator, winners)
    except KeyboardInterrupt:
        interrupted = True
    status, out, failure = search.status, search.folder, ledger.first_failure
    found = status in ("optimal", "feasible")
    if found:
        notes += losses(plan, winners[0].figures, baselines)
    return CampaignResult(
        status=status,
        design=winners[0].designs[0] if found else None,
        best=winners[0].figures if found else None,
        nearest=winners[0].figures if winners and not found else None,
        front=save_front(plan, winners, out) if search.front else None,
        baselines={name: baseline.figures for name, baseline in baselines.items()},
        bounds=search.bounds,
        ranked_by=[objective.name for objective in plan.objectives],
        evaluations=ledger.evaluations,
        failed=ledger.outcomes["failed"],
        rejected=ledger.outcomes["rejected"],
        first_failure=failure.reason if failure else "",
        first_traceback=failure.traceback if failure else "",
        interrupted=interrupted,
        folder=out,
        notes=notes,
        outputs=plan.problem.write_outputs(chosen[0].genome, out) if found else [],
        seconds=round(search.elapsed, 3),
    )


def _reporter(watch: Watcher) -> Callable[[Search], None]:
    """Cheap evaluations come faster than anyone reads."""
    shown = 0.0

    def report(search: Search) -> None:
        nonlocal shown
        if time.time() - shown > 0.1:
            values = search.score_of(search.best).values if search.best else {}
            shown = time.time()
            best = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
            done = f"{search.ledger.evaluations} evaluated"
            watch(f"{done}, best {best}" if best else done, search.progress)

    return report
