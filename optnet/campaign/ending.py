"""From a search that is ready to its stored result. Ctrl-C ends it with what it has."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from optnet.campaign.read.plan import Plan
from optnet.campaign.run_folder.campaign import FRONT_FILES, HISTORY
from optnet.campaign.run_folder.history import History
from optnet.campaign.run_folder.record import RunRecord
from optnet.campaign.run_folder.result import CampaignResult, save_front, save_result
from optnet.campaign.search import claims, measuring
from optnet.campaign.search.finalists import choose_finalist
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import MeasuredDesign
from optnet.campaign.search.settling import Settling
from optnet.campaign.search.winners import Winners
from optnet.designs.archive import save_design
from optnet.evaluators.objective import TrafficUse
from optnet.helpers.outputs import sentences

# (what is being done, the share of the budget that is spent)
ProgressCallback = Callable[[str, float], None]
Baselines = Mapping[str, MeasuredDesign]


def search_to_the_end(
    search: Search,
    record: RunRecord,
    baselines: Baselines,
    watch: ProgressCallback,
    first_notes: Sequence[str],
) -> CampaignResult:
    plan, evaluator = search.plan, search.evaluator
    best, notes = None, [*first_notes, *plan.problem.notes(), *plan.source.notes]
    notes += _notes_on_samples(plan)
    workloads = (one for goal in plan.evaluation.goals for one in goal.workloads if one.allocations)
    notes += dict.fromkeys(note for one in workloads for note in one.notes_on(plan.problem.fabric))
    searched = measured = False
    for baseline in claims.in_the_space(plan, baselines):  # A false proof must not end the search.
        record.evidence.add_design(baseline.figures.objectives)
    with suppress(KeyboardInterrupt):
        watch("Searching", search.progress)
        search.run(_reporter(watch))
        if plan.evaluation.stages and search.status not in ("optimal", "infeasible"):
            watch("Finishing the races", 1)
            notes += Settling(search).run()
        if plan.finalists_goal and search.best:
            watch("Ranking the finalists", 1)
            is_optimal = search.status == "optimal"
            best, ranking = choose_finalist(plan, evaluator, search.leaders.best, is_optimal)
            notes += ranking
        searched = True
    winners = Winners(search, best or search.best)
    winners.replace_unusable(baselines)
    has_failed = record.first_failure and not winners.members
    with suppress(KeyboardInterrupt):
        if searched and not has_failed:
            watch("Measuring the result", 1)
            if plan.problem.refining_share and winners.are_usable:
                winners.refine()
            measuring.measure_fully(plan, evaluator, [*winners.measured, *baselines.values()])
            if record.is_resumed:
                winners.confirm()
            winners.add_runners_up()
            winners.hold_to_fresh_seeds()
            winners.meet(baselines)
        measured = True
    if not (searched and measured) and winners.are_fully_measured:
        winners.meet(baselines)
    winners.check_proof(baselines)
    result = _result(search, record, winners, baselines)
    result.notes, result.interrupted = notes + result.notes, not (searched and measured)
    _store(plan, record, winners, result)
    return result


def _notes_on_samples(plan: Plan) -> list[str]:
    return [
        note
        for goal in plan.reported
        if goal.objective.traffic is TrafficUse.PHASES
        for workload in goal.workloads
        for note in workload.notes_on_counting(
            f"The figure {goal.label}, with any bound or proof,", plan.problem.fabric
        )
    ]


def _result(
    search: Search, record: RunRecord, winners: Winners, baselines: Baselines
) -> CampaignResult:
    plan, failure, notes = search.plan, record.first_failure, [*winners.notes, *search.proofs.notes]
    first = winners.members[0] if winners.members else None
    found = first.measured if first and winners.are_usable else None
    won = first.baseline if first and found else None
    gain = claims.gain_over(plan, found, baselines) if found else None
    if found and not found.figures.problem:
        notes += claims.losses(plan, found.figures, baselines)
        notes += gain.notes if gain and not won else []
    notes += measuring.programs_notes({"the result": found, **baselines})
    facts = claims.beside_adaptive(plan, found, baselines) if found else []
    facts += measuring.times_in_seconds(plan, found.figures) if found and not facts else []
    looping = {name: plan.rivals[name] for name in plan.in_use} | plan.problem.given_loops()
    return CampaignResult(
        status=winners.status,
        design=found.designs[0] if found else None,
        best=found.figures if found else None,
        nearest=first.measured.figures if first and not found else None,
        front=None,
        baselines={name: baseline.figures for name, baseline in baselines.items()},
        bounds=search.proofs.bounds,
        ranked_by=[goal.label for goal in plan.goals],
        evaluations=search.evaluations,
        failed=record.outcomes["failed"],
        rejected=record.outcomes["rejected"],
        first_failure=failure.reason if failure else "",
        first_traceback=failure.traceback if failure else "",
        interrupted=False,
        folder=record.out.path,
        notes=notes,
        outputs=[],
        facts=facts,
        seconds=round(search.elapsed, 3),
        simulated_cycles=record.cycles,
        gain=gain,
        winning_baseline=won,
        is_in_use=bool(found and found.is_in_use),
        beaten=winners.beaten,
        given_loops={
            name: one.routing.described_cycle for name, one in looping.items() if one.cycle
        },
        unmeasured=any(one.may_work_later for one in (*winners.measured, *baselines.values())),
    )


def _store(plan: Plan, record: RunRecord, winners: Winners, result: CampaignResult) -> None:
    """The result goes last, since it says that the run is finished."""
    with record.out.writing((*FRONT_FILES, *plan.problem.output_files)) as draft:
        if result.design is not None:
            scored = winners.members[0].scored
            save_design(result.design, draft.path, record.origin)
            if plan.settings.search.pareto:
                result.front = save_front(plan, winners.measured, draft, record.origin)
            genome = scored.genome if scored else None
            result.facts += plan.problem.write_outputs(result.design, genome, draft)
    result.outputs = sentences(result.facts, result.folder, result.is_in_use)
    with record.out.writing() as draft:
        History(result.folder, result.ranked_by).write(draft / HISTORY)
        save_result(result, draft.path)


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
