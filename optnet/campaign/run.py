"""Run a campaign: the one place where its parts are wired together."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from optnet.campaign.folder import RunFolder
from optnet.campaign.loop import Search
from optnet.campaign.measuring import build_baselines, measure_exact, measure_simulated
from optnet.campaign.plan import Plan
from optnet.campaign.result import CampaignResult, Figures
from optnet.evaluators.evaluator import Evaluator

# (what is being done, the share of the budget that is spent)
Watcher = Callable[[str, float], None]
_BEST = "\0best"  # no baseline has this name


def run_plan(
    plan: Plan, out: Path, jobs: int, watch: Watcher = lambda *_: None, started: float | None = None
) -> CampaignResult:
    """Ctrl-C ends the campaign with what it has; the result says so."""
    started, problem = started or time.time(), plan.problem
    watch("Routing the baselines", 0)
    problem.prepare()
    evaluator = Evaluator(
        problem, plan.objectives, plan.conditions, jobs, plan.settings.evaluator.timeout
    )
    designs, figures = build_baselines(plan)
    measure_exact(plan, evaluator, designs, figures)
    with closing(RunFolder(out, plan)) as folder:
        search, interrupted = Search(plan, evaluator, folder, started), False
        try:
            watch("Searching", 0)
            search.run(lambda search: watch(_summary(search), search.progress))
        except KeyboardInterrupt:
            interrupted = True
        if search.best is not None:
            designs[_BEST], figures[_BEST] = [problem.decode(search.best.genome)], Figures()
            measure_exact(plan, evaluator, {_BEST: designs[_BEST]}, figures)
        try:
            if not interrupted:
                watch("Measuring the result", 1)
                measure_simulated(plan, evaluator, designs, figures)
        except KeyboardInterrupt:
            interrupted = True
        status, best = search.status, figures.pop(_BEST, None)
        found = status in ("optimal", "feasible")
        result = CampaignResult(
            status=status,
            design=designs[_BEST][0] if found else None,
            best=best if found else None,
            nearest=None if found else best,
            baselines=figures,
            bounds=search.bounds,
            ranked_by=[objective.name for objective in plan.objectives],
            evaluations=search.evaluations,
            failed=search.outcomes["failed"],
            rejected=search.outcomes["rejected"],
            first_failure=search.first_failure,
            interrupted=interrupted,
            seconds=time.time() - started,
            folder=out,
            notes=problem.notes(),
            outputs=problem.write_outputs(search.best.genome, out) if found and search.best else [],
        )
        folder.save_result(result.to_json())
    return result


def _summary(search: Search) -> str:
    values = search.best_score.values if search.best_score else {}
    best = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
    return f"{search.evaluations} evaluated" + (f", best {best}" if best else "")
