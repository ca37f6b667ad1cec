"""Resuming a run of an earlier release, whose scores may no longer compare with new ones."""

import math
from contextlib import closing
from pathlib import Path

from optnet.campaign.read.plan import Plan, blaming_plugin
from optnet.campaign.run_folder.journal import read_journal
from optnet.campaign.run_folder.record import best_genomes
from optnet.campaign.search.loop import Checkpoint, Search
from optnet.designs.archive import BEST, read_stored
from optnet.evaluators.evaluator import genome_key
from optnet.evaluators.scoring import Score
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.pool import Resources


def count_outdated(plan: Plan, folder: Path, resources: Resources) -> int:
    """Return the length of the journal if its scores must be measured again, and else 0.

    Simulations and formulas have changed. Any other score stands if the best design still gets it.
    """
    origin = read_stored(folder).origin if (folder / BEST).is_file() else None
    if origin and origin != plan.cabling_digest:
        raise InputError(
            f"{folder}: an earlier release read this run's fabric differently, so its designs do "
            "not fit. Start a new run."
        )
    goals = plan.evaluation.goals
    has_changed = any(goal.simulated or goal.objective.formula for goal in goals)
    if has_changed or not _best_scores_as_before(plan, folder, resources):
        return sum(1 for _ in read_journal(folder))
    return 0


def measure_leaders_again(search: Search, old: Checkpoint) -> None:
    """Give the leaders and the driver's designs of an outdated checkpoint their new scores.

    The driver forgets all else. The old checkpoint stays on disk until all of them are ranked, so a
    run that stops here loses none.
    """
    leading = [*old.best, *old.front, *old.reserves, *old.driver.kept]
    distinct = {genome_key(one.genome): one.genome for one in leading}
    search.begin_with(list(distinct.values()), kept=[one.genome for one in old.driver.kept])


def outdated_note(count: int) -> str:
    """The note for a result whose first `count` evaluations have outdated scores."""
    return (
        f"The first {count:,} evaluations were made by an earlier release, whose scores do not "
        "compare with today's. Its leading designs, and any that the search came back to, were "
        "measured again. The others keep their old scores in the history."
    )


def _best_scores_as_before(plan: Plan, folder: Path, resources: Resources) -> bool:
    """Whether the run's best design gets the same score today as its journal holds."""
    with (
        blaming_plugin(plan.evaluation.problem_is_plugin),
        closing(plan.evaluator(resources)) as evaluator,
    ):
        plan.problem.prepare()
        today = {one.key: one.score for one in evaluator.evaluate(best_genomes(folder)[:1])}
    before = [entry for entry in read_journal(folder) if entry.key in today]
    return bool(before) and all(_agree(entry.score, today[entry.key]) for entry in before)


def _agree(before: Score, today: Score) -> bool:
    """Whether two scores have the same figures, with the same values but for rounding."""
    return before.values.keys() == today.values.keys() and all(
        math.isclose(value, today.values[label]) for label, value in before.values.items()
    )
