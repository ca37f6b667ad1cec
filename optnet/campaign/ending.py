"""From a search that is ready to its stored result. Ctrl-C ends it with what it has."""

import time
from collections.abc import Callable, Sequence

from optnet.campaign.outdated import measure_leaders_again
from optnet.campaign.read.plan import Plan
from optnet.campaign.read.traffic import notes_on_mappings
from optnet.campaign.run_folder.campaign import FRONT_FILES, HISTORY
from optnet.campaign.run_folder.history import History
from optnet.campaign.run_folder.journal import read_journal
from optnet.campaign.run_folder.record import RunRecord
from optnet.campaign.run_folder.result import CampaignResult, Duration, save_front, save_result
from optnet.campaign.search import claims, measuring
from optnet.campaign.search.claims import Baselines
from optnet.campaign.search.finalists import choose_finalist
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import Figures
from optnet.campaign.search.settling import Settling
from optnet.campaign.search.winners import Winners
from optnet.designs.archive import save_design
from optnet.designs.export_settings import load_export_settings
from optnet.designs.exporting import verdict_on_design
from optnet.evaluators.builtin import COMPLETION_TIME
from optnet.evaluators.objective import TrafficUse
from optnet.helpers.outputs import Output, sentences
from optnet.opensm.check.verdict import Verdict
from optnet.problems.campaign_problem import RefinesWinner
from optnet.problems.findings import Findings
from optnet.searches.driver import Scored

# It is told what is being done, and the share of the budget that is spent.
ProgressCallback = Callable[[str, float], None]
SECONDS_BETWEEN_REPORTS = 0.1


def search_to_the_end(
    search: Search,
    record: RunRecord,
    baselines: Baselines,
    watch: ProgressCallback,
    first_notes: Sequence[str],
) -> CampaignResult:
    """Run the search, measure its winners and the baselines afresh, and store the result.

    Ctrl-C skips what is left of the first two steps, and the result is stored as interrupted.
    """
    plan = search.plan
    notes = [*first_notes, *_notes_on_the_input(plan)]
    for baseline in claims.in_the_space(plan, baselines):  # A false proof must not end the search.
        record.evidence.add_design(baseline.figures.objectives)
    interrupted = False
    try:
        best = _search_for_the_best(search, record, watch, notes)
    except KeyboardInterrupt:
        best = search.best
        interrupted = True
    winners = Winners(search, best)
    winners.replace_unusable(baselines)
    every_design_failed = record.first_failure is not None and not winners.members
    if not (interrupted or every_design_failed):
        try:
            watch("Measuring the result", 1)
            _measure_afresh(search, record, winners, baselines)
        except KeyboardInterrupt:
            interrupted = True
    if interrupted and winners.are_fully_measured:
        winners.yield_to_better_baselines(baselines)
    winners.check_proof(baselines)
    result = _result_of(search, record, winners, baselines, notes, interrupted)
    _write_designs(plan, record, winners, baselines, result)
    _add_closing_outputs(plan, result)
    with record.out.writing() as draft:  # The result goes last: it says that the run is finished.
        History(result.folder, result.ranked_by).write(draft / HISTORY)
        save_result(result, draft.path)
    return result


def _notes_on_the_input(plan: Plan) -> list[str]:
    """What the user should know of the fabric, the traffic and the jobs, whatever is found."""
    fabric = plan.problem.built_fabric
    fabric_notes = list(fabric.notes) if fabric else []
    sampled = [
        note
        for goal in plan.reported
        if goal.objective.traffic is TrafficUse.PHASES
        for workload in goal.workloads
        for note in workload.notes_on_counting(
            f"The figure {goal.label}, with any bound or proof,", plan.problem.fabric
        )
    ]
    on_jobs = [
        note
        for goal in plan.evaluation.goals
        for workload in goal.workloads
        if workload.allocations
        for note in workload.notes_on(plan.problem.fabric)
    ]
    on_mappings = notes_on_mappings(plan.traffic)
    return [*fabric_notes, *plan.source.notes, *on_mappings, *sampled, *dict.fromkeys(on_jobs)]


def _search_for_the_best(
    search: Search, record: RunRecord, watch: ProgressCallback, notes: list[str]
) -> Scored | None:
    """Spend the budget, finish the races, and rank the finalists. Their notes go into `notes`."""
    plan = search.plan
    watch("Searching", search.progress)
    if record.outdated_checkpoint:
        measure_leaders_again(search, record.outdated_checkpoint)
    search.run(_progress_reporter(watch))
    notes += search.notes_on_ending
    if plan.evaluation.stages and search.status not in ("optimal", "infeasible"):
        watch("Finishing the races", 1)
        notes += Settling(search).run()
    if not (plan.finalists_goal and search.best):
        return search.best
    watch("Ranking the finalists", 1)
    is_optimal = search.status == "optimal"
    best, on_ranking = choose_finalist(plan, search.evaluator, search.leaders.best, is_optimal)
    notes += on_ranking
    return best


def _measure_afresh(
    search: Search, record: RunRecord, winners: Winners, baselines: Baselines
) -> None:
    """Measure the winners and the baselines on fresh seeds, and let that decide who wins."""
    plan = search.plan
    if isinstance(plan.problem, RefinesWinner) and winners.are_usable:
        winners.refine(plan.problem)
    measuring.measure_fully(plan, search.evaluator, [*winners.measured, *baselines.values()])
    if record.is_resumed:
        winners.confirm()
    winners.add_runners_up()
    winners.hold_to_fresh_seeds()
    winners.yield_to_better_baselines(baselines)


def _result_of(
    search: Search,
    record: RunRecord,
    winners: Winners,
    baselines: Baselines,
    notes: Sequence[str],
    interrupted: bool,
) -> CampaignResult:
    """Gather the result, but for its front and for the problem's outputs."""
    plan = search.plan
    failure = record.first_failure
    first = winners.members[0] if winners.members else None
    found = first.measured if first and winners.are_usable else None
    winning_baseline = first.baseline if first and found else None
    comparisons = claims.compare_with_baselines(plan, found, baselines) if found else {}
    gain = claims.gain_over_best_baseline(plan, comparisons, baselines)
    notes = [*notes, *winners.notes, *search.proofs.notes]
    notes += claims.notes_on_losses(plan, comparisons, baselines)
    if not winning_baseline:
        notes += claims.notes_on_gain(gain, comparisons)
    notes += measuring.notes_of_programs({"the result": found, **baselines})
    given = {name: plan.rivals[name] for name in plan.in_use} | plan.problem.given_loops()
    return CampaignResult(
        status=winners.status,
        design=found.designs[0] if found else None,
        best=found.figures if found else None,
        nearest=first.measured.figures if first and not found else None,
        front=None,
        baselines={name: baseline.figures for name, baseline in baselines.items()},
        bounds=search.proofs.bounds,
        ranked_by=[goal.label for goal in plan.goals],
        measured_under={label: one.heading for label, one in plan.traffic.items() if one.heading},
        evaluations=search.evaluations,
        failed=record.outcomes["failed"],
        rejected=record.outcomes["rejected"],
        first_failure=failure.reason if failure else "",
        first_traceback=failure.traceback if failure else "",
        interrupted=interrupted,
        folder=record.out.path,
        notes=notes,
        outputs=[],
        facts=_times_in_seconds(plan, found.figures) if found else [],
        seconds=round(search.elapsed, 3),
        simulated_cycles=record.cycles,
        gain=gain,
        comparisons=comparisons,
        outside_the_limits=claims.outside_the_limits(plan, baselines),
        in_use=claims.in_use(plan, baselines),
        winning_baseline=winning_baseline,
        is_in_use=found is not None and found.is_in_use,
        beaten=winners.beaten,
        given_loops={name: one.routing.described_cycle for name, one in given.items() if one.cycle},
        unmeasured=any(one.may_work_later for one in (*winners.measured, *baselines.values())),
    )


def _times_in_seconds(plan: Plan, figures: Figures) -> list[Output]:
    """Convert the completion times among `figures` from cycles to seconds: those that are
    objectives, or else the first."""
    cycle_ns = plan.settings.simulation.cycle_ns
    times = [
        goal
        for goal in plan.reported
        if goal.objective == COMPLETION_TIME and goal.label in figures.objectives
    ]
    return [
        Duration(
            label=goal.label,
            seconds=figures.objectives[goal.label] * cycle_ns / 1e9,
            cycle_ns=cycle_ns,
        )
        for goal in [goal for goal in times if goal in plan.evaluation.goals] or times[:1]
    ]


def _write_designs(
    plan: Plan, record: RunRecord, winners: Winners, baselines: Baselines, result: CampaignResult
) -> None:
    """Write the best design, the front and the problem's files, and enter them in `result`.

    A problem that exports its design gives the verdict on those files. Any other design gets the
    verdict on its routes here.
    """
    with record.out.writing((*FRONT_FILES, *plan.problem.output_files)) as draft:
        if result.design is None:
            return
        save_design(result.design, draft.path, record.origin)
        if plan.settings.search.pareto:
            members = winners.measured
            comparisons = [claims.compare_with_baselines(plan, one, baselines) for one in members]
            result.front = save_front(plan, members, comparisons, draft, record.origin)
        scored = winners.members[0].scored
        genome = scored.genome if scored else None
        result.facts += plan.problem.write_outputs(result.design, genome, draft)
    if result.fact(Verdict) is None:
        result.facts.append(verdict_on_design(result.design))
    result.design = result.design.with_export_settings(load_export_settings(result.folder))


def _add_closing_outputs(plan: Plan, result: CampaignResult) -> None:
    """Let the problem have the last word on `result`, and turn all outputs into sentences.

    That word may take a short search. After Ctrl-C the problem is asked again, for a quick one.
    """

    def ask_problem() -> list[Output]:
        """Get the problem's closing outputs for the result as it stands."""
        findings = Findings(
            design=result.design,
            figures=result.best.objectives if result.best else {},
            bounds=result.bounds,
            goals=plan.reported,
            comparisons=result.comparisons,
            outputs=tuple(result.facts),
            is_in_use=result.is_in_use,
            interrupted=result.interrupted,
            scores=lambda: (entry.score for entry in read_journal(result.folder)),
        )
        return plan.problem.closing_outputs(findings)

    try:
        result.facts += ask_problem()
    except KeyboardInterrupt:
        result.interrupted = True
        result.facts += ask_problem()
    result.outputs = sentences(result.facts, result.folder, result.is_in_use)


def _progress_reporter(watch: ProgressCallback) -> Callable[[Search], None]:
    """Make a function that tells `watch` of a search's best values, no faster than anyone reads."""
    last_shown = 0.0

    def report(search: Search) -> None:
        nonlocal last_shown
        if time.time() - last_shown > SECONDS_BETWEEN_REPORTS:
            values = search.score_of(search.best).values if search.best else {}
            last_shown = time.time()
            best = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
            done = f"{search.evaluations} evaluated"
            watch(f"{done}, best {best}" if best else done, search.progress)

    return report
