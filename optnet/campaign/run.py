"""Run or resume a campaign: the one place where its parts are wired together."""

import shlex
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from optnet.campaign.read.objects import INPUTS, with_files
from optnet.campaign.read.plan import Plan, blaming_plugin, make_plan
from optnet.campaign.read.source import CampaignSource, name_objects, source_of
from optnet.campaign.search import claims, measuring
from optnet.campaign.search.finalists import choose_finalist
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import MeasuredDesign
from optnet.campaign.search.proofs import problem_bounds
from optnet.campaign.store.folder import (
    CAMPAIGN,
    RESULT,
    StoredCampaign,
    check_free,
    load_campaign,
    save_campaign,
)
from optnet.campaign.store.lock import locked
from optnet.campaign.store.record import RunRecord
from optnet.campaign.store.result import (
    CampaignResult,
    finished_result,
    save_baselines,
    save_front,
    save_result,
)
from optnet.designs.archive import save_design
from optnet.errors import InputError, StorageError
from optnet.evaluators.cluster import connect
from optnet.evaluators.pool import Resources, job_count
from optnet.files.formats import FORMAT
from optnet.simulator.precompile import simulator_compiling

# (what is being done, the share of the budget that is spent)
ProgressCallback = Callable[[str, float], None]
_NEWER_KEYS: dict[str, Any] = dict.fromkeys(("share_traffic", "link_rates"), True) | {
    "evaluator": {"race", "redraw"},
    "search": {"fair"},
}


def run_campaign(
    campaign: Mapping[str, Any] | str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CampaignResult:
    """Run a campaign file, or its tables as a dictionary. Without `out` no files are kept.

    In a dictionary, a function or a class may stand where a name would, a graph or a Fabric for
    the fabric, and an array for traffic or a mapping.
    """
    with campaign_in(campaign, out) as (source, folder):
        plan = make_plan(source)
        with resources_for(jobs, scheduler) as resources:
            return run_plan(plan, folder, resources)


@contextmanager
def campaign_in(
    campaign: Mapping[str, Any] | str | Path, out: str | Path | None
) -> Iterator[tuple[CampaignSource, Path]]:
    """With the folder for its run, which keeps the graphs and arrays of a dictionary."""
    with tempfile.TemporaryDirectory() if out is None else nullcontext(str(out)) as folder:
        yield source_of(with_files(campaign, Path(folder, INPUTS))), Path(folder)


def resume_campaign(
    folder: str | Path,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    simulated_cycles: int | None = None,
    given: Iterable[Any] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CampaignResult:
    """Go on with a run, up to a new total if one is named.

    `given` are the functions and classes that the campaign held, in its order.
    """
    totals = {"evaluations": evaluations, "seconds": seconds, "simulated_cycles": simulated_cycles}
    budget = source_of(totals).tables
    with resources_for(jobs, scheduler) as resources:
        return resume_folder(Path(folder), resources, budget=budget, given=name_objects(given))


@contextmanager
def resources_for(jobs: int | None, scheduler: str | None = None) -> Iterator[Resources]:
    with nullcontext() if scheduler is None else connect(scheduler) as client:
        yield Resources(job_count(jobs), client)


def unwatched(text: str, share: float) -> None:
    pass


def run_plan(
    plan: Plan,
    out: Path,
    resources: Resources,
    watch: ProgressCallback = unwatched,
    started: float | None = None,
) -> CampaignResult:
    check_free(out)
    with locked(out):
        check_free(out)  # another may have come and gone before we had the lock
        save_campaign(plan, out)
        return _run_to_the_end(plan, out, resources, watch, started or time.time())


def resume_folder(
    out: Path,
    resources: Resources,
    watch: ProgressCallback = unwatched,
    budget: Mapping[str, float | None] | None = None,
    given: Mapping[str, Any] | None = None,
) -> CampaignResult:
    """`budget` holds new totals, by their keys in [search]."""
    started, stored = time.time(), load_campaign(out)
    extended, changed = stored.with_budget(budget or {}), stored.changed_inputs()
    if extended is stored and (result := finished_result(out)):
        result.notes += [f"{path} has changed or gone since this run." for path in changed]
        return result
    with locked(out):
        if changed:
            raise InputError(
                f"{changed[0]}: changed or gone since the run in {out} began, so its scores would "
                "not compare. Put the file back, or start a new run."
            )
        plan = make_plan(extended.source(out, given or {}))
        (out / RESULT).unlink(missing_ok=True)  # first, or a kill now would leave the run finished
        if extended is not stored:
            save_campaign(plan, out, extended.earlier_budgets)
        return _run_to_the_end(plan, out, resources, watch, started)


def run_or_resume(
    plan: Plan, folder: Path, resources: Resources, watch: ProgressCallback
) -> CampaignResult:
    if not (folder / CAMPAIGN).exists():
        return run_plan(plan, folder, resources, watch)
    stored = load_campaign(folder)
    meaning = _NEWER_KEYS if stored.format < FORMAT else None  # an older format keeps its own

    def is_asked_for(one: StoredCampaign) -> bool:
        """As it resolves today, with any defaults that are newer."""
        settings = make_plan(one.source(folder, plan.source.given)).settings
        return settings.model_dump(exclude=meaning) == plan.settings.model_dump(exclude=meaning)

    # The run may have been given a larger budget since it began.
    if stored.changed_inputs() or not (is_asked_for(stored) or is_asked_for(stored.as_begun())):
        raise InputError(f"{folder}: holds a run of another campaign. Choose another --out.")
    return resume_folder(folder, resources, watch, given=plan.source.given)


def _run_to_the_end(
    plan: Plan, out: Path, resources: Resources, watch: ProgressCallback, started: float
) -> CampaignResult:
    """Take a locked folder from wherever it stands to its result."""
    watch("Routing the baselines", 0)
    try:
        with (
            blaming_plugin(plan.evaluation.problem_is_plugin),
            closing(plan.evaluator(resources)) as evaluator,
            simulator_compiling(resources.jobs > 1 and plan.simulates_only_at_the_end),
        ):
            plan.problem.prepare()
            wanted, bounds = plan.settings.evaluator.baselines, problem_bounds(plan)
            baselines = measuring.measure_rivals(plan)
            baselines |= measuring.build_baselines(plan, evaluator) if wanted else {}
            origin = plan.problem.cabling_digest
            save_baselines(baselines, bounds, out, origin)
            with closing(RunRecord(out, evaluator.scores, origin, plan.standings())) as record:
                search = Search(plan, bounds, evaluator, record, started)
                result = _search_and_measure(search, record, baselines, watch)
        save_result(result)
    except StorageError as error:
        raise StorageError(f"{error} Then: optnet resume {shlex.quote(str(out))}") from None
    return result


def _search_and_measure(
    search: Search,
    record: RunRecord,
    baselines: dict[str, MeasuredDesign],
    watch: ProgressCallback,
) -> CampaignResult:
    """Ctrl-C ends the campaign with what it has; the result says so."""
    plan, evaluator, notes = search.plan, search.evaluator, [*search.plan.problem.notes()]
    searched = measured = False
    best, times = None, list[str]()
    with suppress(KeyboardInterrupt):
        watch("Searching", search.progress)
        search.run(_reporter(watch))
        if plan.judge and search.best:
            watch("Ranking the finalists", 1)
            is_optimal = search.status == "optimal"
            best, ranking = choose_finalist(plan, evaluator, search.leaders.best, is_optimal)
            notes += ranking
            save_design(evaluator.decode_again(best.genome), record.folder, record.origin)
        searched = True
    winners = claims.Winners(search, best or search.best)
    out, failure = record.folder, record.first_failure
    with suppress(KeyboardInterrupt):
        if searched and (winners.measured or not failure):
            watch("Measuring the result", 1)
            measuring.measure_fully(plan, evaluator, [*winners.measured, *baselines.values()])
            if record.is_resumed:
                notes += measuring.confirm(plan, evaluator, winners.measured)
            notes += winners.hold_to_fresh_seeds()
        measured = True
    first, status, gain = next(iter(winners.measured), None), winners.status, None
    found = first if status in ("optimal", "feasible") else None
    if found:
        if winners.has_changed:
            save_design(found.designs[0], out, record.origin)
        gain = claims.gain_over(plan, found, baselines)
        notes += claims.losses(plan, found.figures, baselines, status == "optimal")
        notes += gain.notes if gain else []
        times = measuring.times_in_seconds(plan, found.figures)
    has_front = search.leaders.front and found
    return CampaignResult(
        status=status,
        design=found.designs[0] if found else None,
        best=found.figures if found else None,
        nearest=first.figures if first and not found else None,
        front=save_front(plan, winners.measured, out, record.origin) if has_front else None,
        baselines={name: baseline.figures for name, baseline in baselines.items()},
        bounds=search.bounds,
        ranked_by=[goal.label for goal in plan.goals],
        evaluations=search.evaluations,
        failed=record.outcomes["failed"],
        rejected=record.outcomes["rejected"],
        first_failure=failure.reason if failure else "",
        first_traceback=failure.traceback if failure else "",
        interrupted=not (searched and measured),
        folder=out,
        notes=notes,
        outputs=times + plan.problem.write_outputs(winners.scored[0].genome, out) if found else [],
        seconds=round(search.elapsed, 3),
        simulated_cycles=record.cycles,
        gain=gain,
    )


def _reporter(watch: ProgressCallback) -> Callable[[Search], None]:
    """Cheap evaluations come faster than anyone reads."""
    shown = 0.0

    def report(search: Search) -> None:
        nonlocal shown
        if time.time() - shown > 0.1:
            values = search.score_of(search.best).values if search.best else {}
            shown = time.time()
            best = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
            done = f"{search.evaluations} evaluated"
            watch(f"{done}, best {best}" if best else done, search.progress)

    return report
